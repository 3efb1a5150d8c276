// The curves of a sweep: which figure against which, and saving the chart.

const SAVED_WIDTH = 720;
const WIDEST_CURVE = 980;
const WIDE_RANGE = 30; // a variable that spans this factor opens on a logarithmic axis

const variableKey = (variable) => `sweep:${variable.name}`;

/** The [value, label] pairs of the menus. */
function curveOptions() {
  const { variables, measures } = DATA.curves;
  const measured = measures.map(({ key, title }) => [key, title]);
  const values = variables[0].values.map(([, value]) => value);
  const scales = [["none", "Neither axis"], ["x", "Across"], ["y", "Up"], ["both", "Both axes"]];
  if (values[0] > 0 && values.at(-1) >= WIDE_RANGE * values[0]) scales.unshift(...scales.splice(1, 1));
  return { y: measured, x: [...variables.map((each) => [variableKey(each), each.name]), ...measured], log: scales };
}

function curvePlot() {
  const { variables, measures, points } = DATA.curves;
  const [xAt, yAt] = [state.x, state.y].map((key) => measures.findIndex((measure) => measure.key === key));
  const variable = variables.find((each) => variableKey(each) === state.x) ?? variables[0];
  const numbers = new Map(variable.values);
  const titleOf = ({ title, unit, hosts }) => `${title}${hosts && `, ${hosts}`}${unit && ` (${unit})`}`;
  const told = (at, [value, ends, rounds]) => {
    const amount = (each) => formatAmount(each, measures[at].unit);
    const within = ends ? `, 95% interval ${ends.map(amount).join(" to ")}` : "";
    return `${measures[at].title} ${amount(value)}${within}, ${rounds} round${rounds === 1 ? "" : "s"}`;
  };
  const lines = variable.lines.map(([name, members]) => ({
    name,
    points: members.map(([at, value]) => {
      const { variant, failed, estimates } = points[at];
      const [x, y] = [xAt < 0 ? [numbers.get(value)] : estimates[xAt], estimates[yAt]];
      const tip = [variant, y && told(yAt, y), xAt >= 0 && x && told(xAt, x), failed && `failed rounds: ${failed}`];
      return {
        variant, failed, x: x?.[0], y: y?.[0], xEnds: x?.[1], yEnds: y?.[1],
        label: xAt >= 0 && value, tip: tip.filter(Boolean).join("\n"),
      };
    }),
  }));
  const every = lines.flatMap((line) => line.points);
  const wanted = (key) => [key, "both"].includes(state.log);
  const canBeLog = (key) => every.every((point) => point[key] == null || point[key] > 0);
  const axis = (key, title, ticks) => ({ title, ticks, log: wanted(key) && canBeLog(key) });
  const isGap = (point) => point.x == null || point.y == null;
  const listing = (words, some) => {
    const more = some.length > MOST_NAMED ? ` and ${some.length - MOST_NAMED} more` : "";
    return some.length && `${words}: ${some.slice(0, MOST_NAMED).map((each) => each.variant).join("; ")}${more}.`;
  };
  const onLines = new Set(every.map((point) => point.variant));
  const notes = [
    every.some((point) => point.yEnds) && "Bars are 95% intervals over rounds.",
    every.some((point) => !isGap(point) && !point.yEnds) && "A point without bars has fewer than 3 rounds.",
    xAt >= 0 && `Points are labelled with ${variable.name}.`,
    listing(xAt < 0 ? "Failed (×)" : "Failed, and not drawn", every.filter((point) => point.failed && isGap(point))),
    listing("Without the rounds that failed (hollow)", every.filter((point) => point.failed && !isGap(point))),
    listing("Not measured", every.filter((point) => !point.failed && isGap(point))),
    listing(`Not drawn, as ${variable.name} is no number`, points.filter((point) => !onLines.has(point.variant))),
    ["x", "y"].some((key) => wanted(key) && !canBeLog(key)) && "An axis with a value of 0 or less cannot be logarithmic.",
  ];
  const x = xAt < 0 ? axis("x", variable.name, variable.values) : axis("x", titleOf(measures[xAt]));
  const y = axis("y", titleOf(measures[yAt]));
  const title = `${measures[yAt].title} against ${measures[xAt]?.title ?? variable.name}`;
  return { title, x, y, lines, notes: [notes.filter(Boolean).join(" ")].filter(Boolean) };
}

/** On white and at one size, whatever the page's theme and width. */
function saveCurve() {
  const plot = curvePlot();
  const xml = new XMLSerializer().serializeToString(drawPlot(plot, SAVED_WIDTH, PAPER));
  const href = URL.createObjectURL(new Blob([`<?xml version="1.0" encoding="utf-8"?>\n${xml}\n`], { type: "image/svg+xml" }));
  el("a", { href, download: `${plot.title.replace(/[^\p{L}\p{N}_]+/gu, "-").slice(0, 100)}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function startCurves(holder) {
  const options = curveOptions();
  function draw() {
    for (const [key, own] of Object.entries(options)) setOptions(byId(`curve-${key}`), own, state[key]);
    const colours = Object.fromEntries(Object.keys(PAPER).map((name) => [name, cssValue(`--${name}`)]));
    const plot = curvePlot();
    holder.replaceChildren(drawPlot(plot, Math.min(holder.clientWidth, WIDEST_CURVE), colours));
    holder.firstChild.ariaLabel = printable(plot.title);
  }
  for (const [key, own] of Object.entries(options)) {
    byId(`curve-${key}`).addEventListener("change", ({ target }) => update({ [key]: own[target.selectedIndex][0] }));
  }
  byId("curve-save").addEventListener("click", saveCurve);
  watch([...Object.keys(options), "dark"], draw);
  onWidthChange(holder, draw);
  draw();
}
