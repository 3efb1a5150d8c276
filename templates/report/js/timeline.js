// The timeline section: lanes for phases and windows, and a chart for each chosen metric.

const MOST_LANES = 3;

function drawLanes(container) {
  const [from, to] = visibleRange();
  const percent = (time) => (100 * (clamp(time, from, to) - from)) / (to - from);
  const block = (name, span, className, onclick) => el("button", {
    className, onclick,
    title: `${name}: ${formatAmount(span[1] - span[0], "s")}`,
    style: { left: `${percent(span[0])}%`, width: `${percent(span[1]) - percent(span[0])}%` },
  }, name);
  const inView = ({ span }) => span[1] > from && span[0] < to;
  const lane = (title, blocks) =>
    blocks.length ? [el("div", { className: "lane" }, el("span", {}, title), el("div", {}, blocks))] : [];
  const windowLane = (depth) => lane(depth ? "" : "windows",
    DATA.windows.filter((each) => each.depth === depth && inView(each)).map(({ id, label, span }) =>
      block(label, span, id === state.window ? "window chosen" : "window", () =>
        update({ window: id === state.window ? "" : id, range: null }))));
  container.replaceChildren(
    ...lane("phases", DATA.phases.filter(inView).map(({ name, span }) =>
      block(name, span, name === "measure" ? "measure" : "", () => update({ range: span })))),
    ...Array.from({ length: MOST_LANES }, (_, depth) => windowLane(depth)).flat());
}

/** Returns a function that brings a metric's chart into view. */
function startTimeline() {
  const panels = DATA.charts.timeline;
  const chooser = byId("add-metric");
  const figures = new Map();

  function show(panel) {
    if (!figures.has(panel)) {
      const onclick = () => figures.get(panel).remove();
      figures.set(panel, createChart(panel, el("button", { className: "close", ariaLabel: "Hide this chart", onclick }, "×")));
    }
    const figure = figures.get(panel);
    if (!figure.isConnected) byId("timeline-charts").append(figure);
    return figure;
  }

  for (const source of distinct(panels.map((panel) => panel.source))) {
    chooser.append(el("optgroup", { label: source }, panels.flatMap((panel, index) =>
      panel.source === source ? [el("option", { value: index }, panel.metric)] : [])));
  }
  chooser.addEventListener("change", () => {
    show(panels[chooser.value]).scrollIntoView({ block: "nearest" });
    chooser.value = "";
  });
  panels.filter((panel) => panel.shown).forEach(show);
  drawLanes(byId("lanes"));
  watch(["range", "window"], () => drawLanes(byId("lanes")));

  return function reveal(metric, app) {
    const named = panels.filter((panel) => panel.metric === metric);
    const panel = named.find((each) => each.app === app) ?? named[0];
    if (panel) show(panel).scrollIntoView({ block: "center" });
    return !!panel;
  };
}
