// The timeline section: lanes for phases and windows, and a chart for each chosen metric.

const MOST_LANES = 3;

function drawLanes(container) {
  const [from, to] = visibleRange();
  const percent = (time) => (100 * (clamp(time, from, to) - from)) / (to - from);
  const block = (name, span, className, onclick) => el("button", {
    className, onclick,
    title: `${name}: ${formatAmount(span[1] - span[0], "s")}`,
    style: { left: `${percent(span[0])}%`, width: `${percent(span[1]) - percent(span[0])}%` },
  }, el("bdi", {}, name));
  const inView = ({ span }) => span[1] > from && span[0] < to;
  const lane = (title, blocks) =>
    blocks.length ? [el("div", { className: "lane" }, el("span", {}, title), el("div", {}, blocks))] : [];
  const chosen = new Set(windowsOf(state.window));
  const windowLane = (depth) => lane(depth ? "" : "windows",
    DATA.windows.filter((each) => each.depth === depth && inView(each)).map(({ id, label, span, failed }) =>
      block(label, span, `window ${failed ? "failed" : ""} ${chosen.has(id) ? "chosen" : ""}`, () =>
        update({ window: id === state.window ? "" : id, range: null }))));
  container.replaceChildren(
    ...lane("phases", DATA.phases.filter(inView).map(({ name, span }) =>
      block(name, span, name === "measure" ? "measure" : "", () => update({ range: span })))),
    ...Array.from({ length: MOST_LANES }, (_, depth) => windowLane(depth)).flat(),
    ...groupsOf(DATA.stalls.filter(inView), ({ kind }) => kind).flatMap((stalls) => lane(`${stalls[0].kind}s`,
      stalls.map(({ name, span }) => block(name, span, "stall", () => update({ range: span }))))));
}

/** What the URL calls a chart. */
const chartName = (panel) => `${panel.metric}@${panel.source}`;

function chartOf(metric, app) {
  const named = DATA.charts.timeline.filter((panel) => panel.metric === printable(metric));
  const panel = named.find((each) => each.app === app) ?? named[0];
  return panel ? chartName(panel) : "";
}

function startTimeline() {
  const panels = new Map(DATA.charts.timeline.map((panel) => [chartName(panel), panel]));
  const opening = [...panels.keys()].filter((name) => panels.get(name).shown);
  const [chooser, holder] = [byId("add-metric"), byId("timeline-charts")];
  const figures = new Map();
  const without = (names, name) => names.filter((each) => each !== name);

  function figureOf(name) {
    if (!figures.has(name)) {
      const onclick = () =>
        update({ chart: without(state.chart, name), hide: opening.includes(name) ? [...state.hide, name] : state.hide });
      const close = el("button", { className: "close", ariaLabel: "Hide this chart", onclick }, "×");
      figures.set(name, createChart(panels.get(name), close));
    }
    figures.get(name).classList.toggle("added", state.chart.includes(name));
    return figures.get(name);
  }

  function showCharts() {
    const kept = opening.filter((name) => !state.hide.includes(name) && !state.chart.includes(name));
    holder.replaceChildren(...[...kept, ...state.chart.filter((name) => panels.has(name))].map(figureOf));
  }

  for (const source of distinct(DATA.charts.timeline.map((panel) => panel.source))) {
    chooser.append(el("optgroup", { label: source }, [...panels].flatMap(([name, panel]) =>
      panel.source === source ? [el("option", { value: name }, panel.metric)] : [])));
  }
  chooser.addEventListener("change", () => {
    const name = chooser.value;
    update({ chart: distinct([...state.chart, name]), hide: without(state.hide, name) });
    figureOf(name).scrollIntoView({ block: "nearest" });
    chooser.value = "";
  });
  byId("lanes").style.setProperty("--gutter", `${leftMargin()}px`);
  showCharts();
  drawLanes(byId("lanes"));
  watch(["chart", "hide"], showCharts);
  watch(["range", "window"], () => drawLanes(byId("lanes")));
}
