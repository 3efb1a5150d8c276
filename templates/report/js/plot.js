// Lines of points with intervals, as an SVG that needs nothing from the page: no class and no variable.

const PLOT_FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif";
const PLOT_TEXT = 12; // px
const PLOT_LINE = 18; // of the key and the notes
const PAPER = { card: "#ffffff", text: "#1a2030", muted: "#626b80", grid: "#e2e5ec", bad: "#cc3232" };
// So that lines differ in black and white too. Each is a path around the origin.
const MARKERS = ["M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "M-3.6-3.6h7.2v7.2h-7.2z", "M0-5l4.6 8.2h-9.2z", "M0-5l5 5l-5 5l-5-5z", "M0 5l4.6-8.2h-9.2z"];
const CROSS = "M-4-4l8 8M-4 4l8-8";

function svgNode(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, typeof value === "number" ? Number(value.toFixed(2)) : value);
  }
  // XML cannot hold these two either.
  const safe = (text) => printable(text).replace(/[\ufffe\uffff]/g, "\ufffd");
  node.append(...children.flat().filter(Boolean).map((child) => (typeof child === "string" ? safe(child) : child)));
  return node;
}

let ruler;
function textWidth(text) {
  ruler ??= Object.assign(document.createElement("canvas").getContext("2d"), { font: `${PLOT_TEXT}px ${PLOT_FONT}` });
  return ruler.measureText(printable(text)).width * 1.08; // another machine has other fonts
}

function fitted(text, room) {
  if (textWidth(text) <= room) return text;
  const letters = [...text].slice(0, 400);
  while (letters.length && textWidth(`${letters.join("")}…`) > room) letters.pop();
  return `${letters.join("")}…`;
}

function wrappedLines(text, room) {
  const lines = [];
  for (const word of text.split(" ")) {
    if (lines.length && textWidth(`${lines.at(-1)} ${word}`) <= room) lines.push(`${lines.pop()} ${word}`);
    else lines.push(fitted(word, room));
  }
  return lines;
}

function tickText(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential().replace(/(\.\d{2})\d+/, "$1");
  const power = size < 1e4 ? 0 : Math.floor(Math.log10(size) / 3);
  return `${Number((value / 1000 ** power).toPrecision(6))}${["", "k", "M", "G", "T"][power]}`;
}

/** An axis that holds the values. `share` places a value on it, from 0 to 1. */
function axisOf({ log, ticks }, values, reach) {
  const warp = log ? Math.log10 : (value) => value;
  let [low, high] = [Math.min(...values), Math.max(...values)].map(warp);
  // A wild interval may not flatten the curve: it is cut off at the edge instead.
  const room = Math.max(high - low, log ? 0.5 : Math.abs(high));
  const ends = reach.filter((value) => !log || value > 0).map(warp);
  [low, high] = [Math.max(low - room / 2, Math.min(low, ...ends)), Math.min(high + room / 2, Math.max(high, ...ends))];
  if (!log && !ticks && Math.min(...values) >= 0) low = 0;
  if (low === high) high = low + (Math.abs(low) || 1);
  const pad = (high - low) * 0.05;
  [low, high] = [low === 0 && !log && !ticks ? 0 : low - pad, high + pad];
  const marks = ticks ?? (log ? logTicks(low, high) : evenTicks(low, high)).map((value) => [tickText(value), value]);
  return { ticks: marks, share: (value) => clamp((warp(Math.max(value, log ? 0 : value)) - low) / (high - low), 0, 1) };
}

function evenTicks(low, high) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 5, 10].map((times) => times * decade).find((each) => (high - low) / each <= 7);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

function logTicks(low, high) {
  if (high - low < 1) return evenTicks(10 ** low, 10 ** high);
  const powers = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, n) => Math.floor(low) + n);
  return powers.flatMap((power) => (high - low > 3 ? [1] : [1, 2, 5]).map((times) => Number(`${times}e${power}`)))
    .filter((value) => Math.log10(value) >= low && Math.log10(value) <= high);
}

/** Without those that would run into the one before. */
function spaced(ticks, place, size) {
  let edge = -Infinity;
  return ticks.filter(([text, value]) => {
    if (place(value) - size(text) / 2 < edge) return false;
    edge = place(value) + size(text) / 2 + 6;
    return true;
  });
}

/**
 * plot: {title, x, y, lines, notes}. An axis is {title, log, ticks}, and a line {name, points}.
 * A point is {x, y, xEnds, yEnds, failed, label, tip}; without an x or a y it is a gap.
 */
function drawPlot(plot, width, colours) {
  const every = plot.lines.flatMap((line) => line.points);
  const isDrawn = (point) => point.x != null && point.y != null;
  const drawn = every.filter(isDrawn);
  const axis = (key, points) =>
    axisOf(plot[key], points.length ? points.map((point) => point[key]) : [1], drawn.flatMap((point) => point[`${key}Ends`] ?? []));
  const [xAxis, yAxis] = [axis("x", plot.x.ticks ? every.filter((point) => point.x != null) : drawn), axis("y", drawn)];
  const text = (x, y, words, more = {}) => svgNode("text", { x, y, fill: colours.muted, ...more }, words);
  const colourOf = (index) => LINE_COLOURS[index % LINE_COLOURS.length];
  const mark = (d, x, y, paint) => svgNode("path", { d, transform: `translate(${x.toFixed(2)} ${y.toFixed(2)})`, ...paint });
  const marker = (index, x, y, isHollow) => mark(MARKERS[index % MARKERS.length], x, y,
    { fill: isHollow ? colours.card : colourOf(index), stroke: colourOf(index), "stroke-width": isHollow ? 1.6 : 0.5 });

  const [left, right] = [38 + Math.max(...yAxis.ticks.map(([words]) => textWidth(words)), 0), width - 18];
  const key = [];
  let [keyX, keyY] = [left, 18];
  plot.lines.forEach(({ name }, index) => {
    if (!name) return;
    const words = fitted(name, right - left - 16);
    if (keyX > left && keyX + textWidth(words) + 16 > right) [keyX, keyY] = [left, keyY + PLOT_LINE];
    key.push(marker(index, keyX + 5, keyY - 4), text(keyX + 16, keyY, words, { fill: colours.text }));
    keyX += textWidth(words) + 30;
  });
  const top = key.length ? keyY + 14 : 14;
  const bottom = top + clamp(width * 0.45, 220, 380);
  const xOf = (value) => left + xAxis.share(value) * (right - left);
  const yOf = (value) => bottom - yAxis.share(value) * (bottom - top);
  // What failed has no height, so its cross is below the axis, where it cannot be read as 0.
  const isCrossed = (point) => point.failed && point.x != null && point.y == null && plot.x.ticks;
  const below = bottom + (every.some(isCrossed) ? 16 : 0);

  const grid = (d) => svgNode("path", { d, stroke: colours.grid, fill: "none" });
  const frame = [
    ...spaced(yAxis.ticks, (value) => -yOf(value), () => PLOT_TEXT).flatMap(([words, value]) =>
      [grid(`M${left} ${yOf(value)}H${right}`), text(left - 8, yOf(value) + 4, words, { "text-anchor": "end" })]),
    ...spaced(xAxis.ticks, xOf, textWidth).flatMap(([words, value]) =>
      [grid(`M${xOf(value)} ${top}V${bottom}`), text(xOf(value), below + 17, words, { "text-anchor": "middle" })]),
    svgNode("path", { d: `M${left} ${top}V${bottom}H${right}`, stroke: colours.muted, fill: "none" }),
    text((left + right) / 2, below + 37, fitted(plot.x.title, right - left), { "text-anchor": "middle", fill: colours.text }),
    text(0, 0, fitted(plot.y.title, bottom - top + 20),
      { "text-anchor": "middle", fill: colours.text, transform: `translate(18 ${(top + bottom) / 2}) rotate(-90)` }),
  ];

  const taken = [];
  function label(point) {
    const [size, x, y] = [textWidth(point.label), xOf(point.x), Math.max(top + 8, yOf(point.y) - 9)];
    const from = x - size - 6 < left ? x + 6 : x - size - 6;
    if (taken.some(([a, b, c]) => from < b && a < from + size && Math.abs(c - y) < PLOT_TEXT)) return null;
    taken.push([from, from + size, y]);
    return from > x ? text(from, y, point.label) : text(x - 6, y, point.label, { "text-anchor": "end" });
  }

  function bars({ x, y, xEnds, yEnds }) {
    const cap = (along, value, d) => (along.share(value) % 1 ? d : ""); // none where it is cut off
    const upright = yEnds ? `M${xOf(x)} ${yOf(yEnds[0])}V${yOf(yEnds[1])}${yEnds.map((end) => cap(yAxis, end, `M${xOf(x) - 4} ${yOf(end)}h8`)).join("")}` : "";
    const level = xEnds ? `M${xOf(xEnds[0])} ${yOf(y)}H${xOf(xEnds[1])}${xEnds.map((end) => cap(xAxis, end, `M${xOf(end)} ${yOf(y) - 4}v8`)).join("")}` : "";
    return upright + level;
  }

  const lines = plot.lines.map(({ points }, index) => {
    const stroke = { stroke: colourOf(index), fill: "none" };
    const path = points.map((point, at) =>
      (isDrawn(point) ? `${at && isDrawn(points[at - 1]) ? "L" : "M"}${xOf(point.x)} ${yOf(point.y)}` : "")).join("");
    const aside = (index - (plot.lines.length - 1) / 2) * Math.min(10, 40 / plot.lines.length);
    return svgNode("g", { "data-line": index },
      svgNode("path", { d: path, ...stroke, "stroke-width": 1.8, "stroke-linejoin": "round", "data-role": "line" }),
      points.filter(isDrawn).map((point) => [
        bars(point) && svgNode("path", { d: bars(point), ...stroke, opacity: 0.7, "data-role": "interval" }),
        point.label && label(point),
        svgNode("g", { "data-role": "point" }, svgNode("title", {}, point.tip), marker(index, xOf(point.x), yOf(point.y), point.failed)),
      ]).flat(),
      points.filter(isCrossed).map((point) => svgNode("g", { "data-role": "failed" }, svgNode("title", {}, point.tip),
        mark(CROSS, xOf(point.x) + aside, bottom + 11, { stroke: plot.lines.length > 1 ? colourOf(index) : colours.bad, "stroke-width": 2 }))));
  });

  const notes = plot.notes.flatMap((note) => wrappedLines(note, width - 24));
  const height = Math.ceil(below + 50 + notes.length * PLOT_LINE);
  return svgNode("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "font-family": PLOT_FONT, "font-size": PLOT_TEXT },
    svgNode("desc", {}, plot.title), svgNode("rect", { width, height, fill: colours.card }), frame, key, lines,
    notes.map((words, n) => text(12, below + 58 + n * PLOT_LINE, words)));
}
