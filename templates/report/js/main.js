// Starts the page, and leads from findings to their evidence.

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    update({ theme: document.documentElement.dataset.theme });
  };
  apply(system.matches);
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () => apply(state.theme !== "dark"));
}

function startRangeButtons() {
  const buttons = all(".range");
  for (const button of buttons) button.addEventListener("click", () => update({ range: null }));
  watch(["range"], () => {
    for (const button of buttons) {
      button.hidden = !state.range;
      if (state.range) button.textContent = `${state.range.map(formatTime).join(" to ")}  ×`;
    }
  });
}

function startContents() {
  byId("contents").append(...all("section[data-title]").map((section) =>
    el("a", { href: `#${section.id}` }, section.dataset.title)));
}

/** A link may carry a view of the profile to open, or a metric to chart. */
function followLink(event, revealMetric) {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  const { view, metric, app } = link.dataset;
  if (view) {
    const blank = { range: null, window: "", app: "", place: "", variant: "", against: "", search: "" };
    update({ ...blank, ...JSON.parse(view) });
  }
  if (metric && revealMetric?.(metric, app)) event.preventDefault();
}

Object.assign(state, DATA.opening_view);
startTheme();
startContents();
startRangeButtons();
if (byId("choose-scope")) startCounters(byId("choose-scope"));
const explorerReady = DATA.profile ? startExplorer() : Promise.resolve();
const revealMetric = byId("timeline") && startTimeline();
for (const holder of all("[data-charts]")) {
  holder.append(...DATA.charts[holder.dataset.charts].map((panel) => createChart(panel)));
}
document.addEventListener("click", (event) => followLink(event, revealMetric));
document.addEventListener("scroll", hideTip, { passive: true });
explorerReady.then(() => (document.body.dataset.ready = ""));
