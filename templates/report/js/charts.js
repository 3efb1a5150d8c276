// Charts over time, drawn by plotly. They share one time axis; dragging on any narrows them all.

const LINE_COLOURS = [
  "#4c7df0", "#f0862b", "#22a884", "#d8508f", "#8e63e6", "#1fb0d0",
  "#c9a512", "#e2504c", "#76a832", "#8a93a6", "#b0713c", "#5b5fc7",
];
const HEAT_COLUMNS = 240;
const MARGIN = { r: 8, t: 6, b: 22 }; // the right as for .lane in charts.css
const LABEL_HEIGHT = 14;
const MOST_LABELS = 64;
const MOST_SHADED = 200;

// Plotly reads its labels as a kind of HTML.
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const visibleRange = () => [...(state.range ?? DATA.extent)];
const isHeatMap = (panel) => !panel.bars && panel.lines.length > LINE_COLOURS.length;

/** A host has one colour in every chart, while there are enough colours. */
function lineColour(panel, index) {
  const byHost = DATA.hosts.length <= LINE_COLOURS.length
    && panel.lines.every((line) => DATA.hosts.includes(line.name));
  return LINE_COLOURS[(byHost ? DATA.hosts.indexOf(panel.lines[index].name) : index) % LINE_COLOURS.length];
}

async function loadLines(panel) {
  const [times, values] = await Promise.all(
    [panel.times, panel.values].map((text) => unpack(text, Float32Array)));
  let end = 0;
  return panel.lines.map((line) => {
    const start = end;
    end += line.count;
    return { ...line, x: times.subarray(start, end), y: values.subarray(start, end) };
  });
}

/** Each value holds over the interval that ends at its time, which is plotly's "vh" step. */
function lineTraces(panel, lines) {
  return lines.map(({ name, x, y, scattered }, index) => ({
    type: "scatter", name: plain(name), x, y, hoverinfo: "none",
    mode: scattered || x.length < 2 ? "markers" : "lines",
    marker: { size: 4, color: lineColour(panel, index) },
    line: { width: 1.6, color: lineColour(panel, index), shape: x.length > 400 ? "linear" : "vh" },
  }));
}

/** One row for each line. A cell shows the value furthest from its row's median: spikes stay. */
function heatTraces(lines) {
  const [from, to] = visibleRange();
  const step = (to - from) / HEAT_COLUMNS;
  const z = lines.map(({ x, y, scattered }) => {
    const usual = median(y.filter(Number.isFinite));
    const cells = new Array(HEAT_COLUMNS).fill(null);
    y.forEach((value, i) => {
      if (!Number.isFinite(value)) return;
      const begins = Math.floor(((i && !scattered ? x[i - 1] : x[i]) - from) / step);
      const ends = Math.min(Math.floor((x[i] - from) / step), HEAT_COLUMNS - 1);
      for (let cell = Math.max(begins, 0); cell <= ends; cell++) {
        if (cells[cell] == null || Math.abs(value - usual) > Math.abs(cells[cell] - usual)) cells[cell] = value;
      }
    });
    return cells;
  });
  const colorscale = heatColours().map((colour, i, { length }) => [i / (length - 1), colour]);
  // From zero, or the noise among equal hosts would use every colour.
  const values = Float64Array.from(z.flat().filter((value) => value != null)).sort();
  const [zmin, zmax] = [Math.min(0, values[0] ?? 0), Math.max(0, values.at(-1) ?? 0) || 1];
  return [{
    type: "heatmap", z, zmin, zmax, x0: from + step / 2, dx: step, colorscale,
    showscale: false, hoverinfo: "none", hoverongaps: false,
  }];
}

const heatColours = () => cssValue("--heat-scale").split(",").map((colour) => colour.trim());

/** Tasks as bars, each in the lane of a slot. */
function barTraces({ bars }) {
  return [{
    type: "bar", orientation: "h", hoverinfo: "none", width: 0.8,
    base: bars.start, x: bars.seconds, y: bars.lane,
    marker: {
      color: bars.ok.map((ok) => cssValue(ok ? "--accent" : "--bad")),
      opacity: 0.8,
      line: { width: bars.ok.length > 600 ? 0 : 0.7, color: cssValue("--card") },
    },
  }];
}

function markTrace({ marks }) {
  return {
    type: "scatter", mode: "markers", hoverinfo: "none", yaxis: "y2", meta: "marks",
    x: marks.map((mark) => mark.time), y: marks.map(() => 0.06),
    marker: {
      size: 10,
      symbol: marks.map(({ kind }) => ({ cap: "triangle-down", release: "triangle-up", failed: "x" })[kind]),
      color: marks.map(({ kind }) => cssValue({ cap: "--warn", release: "--good", failed: "--bad" }[kind])),
    },
  };
}

function shading() {
  const band = ([x0, x1], fillcolor) =>
    ({ type: "rect", yref: "paper", y0: 0, y1: 1, x0, x1, fillcolor, line: { width: 0 }, layer: "below" });
  const windows = DATA.windows.filter((each) => !each.depth).slice(0, MOST_SHADED);
  return [
    ...DATA.phases.filter(({ name }) => name !== "measure").map(({ span }) => band(span, cssValue("--shade"))),
    ...windows.map(({ span }, i) => band(span, cssValue(i % 2 ? "--window-odd" : "--window-even"))),
  ];
}

const rowCount = (panel) => panel.bars?.lanes ?? (isHeatMap(panel) ? panel.lines.length : 0);

/** The [position, label] pairs of a chart that has rows: all of them, or if too many, every so-manieth. */
function rowLabels(panel) {
  const rows = panel.bars?.hosts ?? (isHeatMap(panel) ? panel.lines.map(({ name }, i) => [i, name]) : []);
  const labels = shortLabels(rows.map(([, name]) => name));
  const every = rows.length > MOST_LABELS ? Math.ceil(rows.length / (MOST_LABELS / 2)) : 1;
  return rows.map(([at], i) => [at, labels[i]]).filter((_, i) => i % every === 0);
}

function rowAxis(panel) {
  const labels = rowLabels(panel);
  return {
    range: [rowCount(panel) - 0.5, -0.5], showgrid: false, ticklabelstandoff: 4,
    tickvals: labels.map(([at]) => at), ticktext: labels.map(([, label]) => plain(label)),
  };
}

let gutter;

/** Room for the longest label. It is the same for all charts and lanes, so that their times line up. */
function leftMargin() {
  if (gutter) return gutter;
  const context = Object.assign(el("canvas").getContext("2d"), { font: `11px ${cssValue("--sans")}` });
  const ofCharts = Object.values(DATA.charts).flat().flatMap(rowLabels).map(([, label]) => label);
  const labels = distinct([...ofCharts, ...shortLabels(distinct(DATA.account?.sources.map(placeName) ?? []))]);
  gutter = clamp(Math.ceil(Math.max(...labels.map((label) => context.measureText(label).width))) + 10, 72, 200);
  return gutter;
}

function chartHeight(panel) {
  if (!rowCount(panel)) return panel.levels ? 230 : 130;
  const plot = Math.max(clamp(rowCount(panel) * LABEL_HEIGHT, 102, 272), rowLabels(panel).length * LABEL_HEIGHT);
  return plot + MARGIN.t + MARGIN.b;
}

function chartLayout(panel, width) {
  const grid = { gridcolor: cssValue("--grid"), zeroline: false, ticks: "" };
  const height = chartHeight(panel);
  const yaxis = rowCount(panel)
    ? rowAxis(panel)
    : { rangemode: "tozero", exponentformat: "SI", nticks: 4, ticksuffix: " " };
  const levels = Object.entries(panel.levels ?? {});
  const levelColour = (name) => cssValue(name === "high" ? "--bad" : "--good");
  return {
    width, height, margin: { ...MARGIN, l: leftMargin() }, showlegend: false, dragmode: "zoom", barmode: "overlay",
    hovermode: rowCount(panel) || panel.marks ? "closest" : "x",
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: cssValue("--sans"), size: 11, color: cssValue("--muted") },
    xaxis: { ...grid, type: "linear", range: visibleRange(), ticksuffix: " s", ticklabelstandoff: 3, exponentformat: "none" },
    yaxis: { ...grid, type: "linear", fixedrange: true, ...yaxis },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: [...shading(), ...levels.map(([name, y]) => ({
      type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y,
      line: { width: 1.2, dash: "dash", color: levelColour(name) },
    }))],
    annotations: levels.map(([name, y]) => ({
      text: `${name} ${formatAmount(y, panel.unit)}`, xref: "paper", x: 1, y, showarrow: false,
      xanchor: "right", yanchor: name === "high" ? "bottom" : "top", font: { color: levelColour(name) },
    })),
  };
}

function chartTip(panel, { event, points }) {
  const [{ x, y, z, data, pointNumber }] = points;
  if (data.meta === "marks") return showTip(event, panel.marks[pointNumber].text, [["At", formatTime(x)]]);
  if (panel.bars) {
    const { names, start, seconds } = panel.bars;
    return showTip(event, names[pointNumber], [
      ["Began", formatTime(start[pointNumber])], ["Held its slot", formatAmount(seconds[pointNumber], "s")]]);
  }
  const rows = isHeatMap(panel)
    ? [[panel.lines[y].name, z]]
    : points.map((point) => [panel.lines[point.curveNumber].name, point.y]).sort((a, b) => b[1] - a[1]);
  showTip(event, `${panel.metric} at ${formatTime(x)}`,
    rows.map(([name, value]) => [name, formatAmount(value, panel.unit)]));
}

function chartKey(panel, traces) {
  if (panel.bars || panel.keyless) return [];
  if (!isHeatMap(panel)) {
    const labels = shortLabels(panel.lines.map(({ name }) => name));
    return panel.lines.map(({ name }, i) =>
      el("span", { title: name }, el("i", { className: "swatch", style: { background: lineColour(panel, i) } }), labels[i]));
  }
  const [{ zmin, zmax }] = traces;
  const ramp = el("i", { className: "ramp", style: { background: `linear-gradient(90deg, ${heatColours()})` } });
  return [el("span", {}, formatAmount(zmin, panel.unit), ramp, formatAmount(zmax, panel.unit))];
}

/** A chart of one panel. It draws only while it is near the screen or being printed, since plotly is slow. */
function createChart(panel, ...buttons) {
  const plot = el("div", { className: "plot", style: { height: `${chartHeight(panel)}px` } });
  const key = el("div", { className: "key" });
  const about = [panel.source, panel.unit].filter(Boolean).join(" · ");
  const figure = el("figure", { className: "chart" },
    el("figcaption", {}, el("b", {}, panel.metric), el("small", {}, about), key, buttons), plot);
  let [near, stale, lines] = [false, true, null];
  // Unpacked at once, since printing waits for nothing.
  const loaded = (panel.bars ? Promise.resolve([]) : loadLines(panel)).then((result) => (lines = result));
  chartsLoading.push(loaded);

  async function draw() {
    if (!isPrinting()) {
      if (!near || !stale) return;
      await Promise.all([loaded, plotlyReady()]);
    }
    if (!stale || !lines || !plot.checkVisibility()) return;
    stale = false;
    runPlotly();
    const traces = panel.bars ? barTraces(panel) : isHeatMap(panel) ? heatTraces(lines) : lineTraces(panel, lines);
    key.replaceChildren(...chartKey(panel, traces));
    if (panel.marks) traces.push(markTrace(panel));
    const first = !plot.on;
    const config = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
    const drawn = Plotly.react(plot, traces, chartLayout(panel, plot.clientWidth), config);
    if (first) listen();
    await drawn;
    figure.dataset.drawn = "";
  }

  function listen() {
    plot.on("plotly_hover", (hover) => chartTip(panel, hover));
    plot.on("plotly_unhover", hideTip);
    plot.on("plotly_doubleclick", () => update({ range: null }));
    plot.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) update({ range: [change["xaxis.range[0]"], change["xaxis.range[1]"]] });
    });
  }

  const redraw = () => ((stale = true), draw());
  new IntersectionObserver((entries) => {
    near = entries.at(-1).isIntersecting;
    draw();
  }, { rootMargin: "600px" }).observe(figure);
  onWidthChange(plot, redraw);
  watch(["range", "dark"], redraw);
  beforePrinting.push(draw);
  return figure;
}

const pageRead = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
const chartsLoading = [];
let plotlyLoading;

function runPlotly() {
  if (!window.Plotly) document.head.append(el("script", { textContent: byId("plotly").textContent }));
}

/** Plotly waits until the rest is on screen: compiling it takes longer than all else together. */
function plotlyReady() {
  plotlyLoading ??= Promise.all([explorerReady, pageRead]).then(() => new Promise((resolve) => setTimeout(resolve, 20)));
  return plotlyLoading;
}
