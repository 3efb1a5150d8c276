// Starts the page.

function startTheme() {
  const paint = () => (document.documentElement.dataset.theme = state.dark ? "dark" : "light");
  paint();
  watch(["dark"], paint);
  systemIsDark.addEventListener("change", () => applyView({}));
  byId("theme").addEventListener("click", () => update({ theme: state.dark ? "light" : "dark" }));
}

function startRangeButton() {
  const button = document.querySelector(".range");
  const show = () => {
    button.hidden = !state.range;
    if (state.range) button.textContent = `${state.range.map(formatTime).join(" to ")}  ×`;
  };
  show();
  watch(["range"], show);
  button.addEventListener("click", () => update({ range: null }));
}

function startContents() {
  byId("contents").append(...all("section[data-title]").map((section) =>
    el("a", { href: `#${section.id}` }, section.dataset.title)));
}

startAddress();
startTheme();
startContents();
startRangeButton();
startLinks();
startFolds();
startPrinting();
if (kindOf("waits") >= 0) startParts();
if (byId("choose-scope")) startCounters(byId("choose-scope"));
if (DATA.curves) startCurves(byId("curve"));
if (byId("window-glob")) startWindowGlob(byId("window-glob"));
const explorerReady = Promise.all([DATA.profile && startExplorer(), DATA.account && startAccount()]);
if (byId("timeline")) startTimeline();
for (const holder of all("[data-charts]")) {
  holder.append(...DATA.charts[holder.dataset.charts].map((panel) => createChart(panel)));
}
document.addEventListener("scroll", hideTip, { passive: true });
Promise.all([followAddress(), ...chartsLoading]).then(() => (document.body.dataset.ready = ""));
