// The timeline of causes: for each host, how many threads were in each part of their time.

const STRIP_ROW = 30;
const STRIP_GAP = 4;
const NARROWEST_COLUMN = 3; // pixels

/** Columns over the visible time, each a whole number of the recorded steps. */
function columnsOver(width) {
  const [first, last] = visibleRange();
  const step = DATA.account.step * Math.ceil((NARROWEST_COLUMN * (last - first)) / width / DATA.account.step);
  const from = Math.floor(first / step) * step;
  return { from, step, count: Math.ceil((last - from) / step) };
}

/** One host's parts, stacked from the bottom. */
function stripAreas(columns, xOf, yOf) {
  const below = new Float64Array(columns.length);
  return shownParts().map((part) => {
    const d = columns.map((threads, i) => {
      if (!threads[part.index]) return "";
      const [bottom, top] = [below[i], (below[i] += threads[part.index])].map((level) => yOf(level).toFixed(1));
      return `M${xOf(i)} ${bottom}V${top}H${xOf(i + 1)}V${bottom}z`;
    }).join("");
    return d && svgNode("path", { d, fill: part.fill });
  });
}

function stripsFigure(account, { app, places }, sourcesOf, fullWidth) {
  const [first, last] = visibleRange();
  const [left, width] = [leftMargin(), Math.max(1, fullWidth - leftMargin() - MARGIN.r)];
  const grid = columnsOver(width);
  const rows = places.map(({ id }) => threadsOverTime(account, sourcesOf.get(id) ?? [], grid));
  const most = Math.max(...rows.map((columns) => Math.max(...columns.map(shownSeconds)))) || 1;
  const xAt = (time) => left + clamp((time - first) / (last - first), 0, 1) * width;
  const timeOf = (column) => grid.from + column * grid.step;
  const height = places.length * STRIP_ROW;
  const box = ([from, to], row, count = 1) =>
    ({ x: xAt(from), width: Math.max(xAt(to) - xAt(from), 1), y: row * STRIP_ROW + STRIP_GAP, height: count * STRIP_ROW - STRIP_GAP });

  const labels = shortLabels(places.map(({ name }) => name));
  const stallsAt = (row, [from, to]) => stallsOf(app, places[row].host).filter(({ span }) => span[1] > from && span[0] < to);
  const strips = places.map((place, row) => svgNode("g", { class: place.isChosen ? "strip chosen" : "strip" },
    svgNode("rect", { class: "ground", ...box([first, last], row) }),
    svgNode("text", { x: left - 6, y: (row + 0.5) * STRIP_ROW + 6, "text-anchor": "end" }, fitted(labels[row], left * 1.15 - 6)),
    stripAreas(rows[row], (column) => Math.round(xAt(timeOf(column))), (threads) => (row + 1) * STRIP_ROW - (threads / most) * (STRIP_ROW - STRIP_GAP)),
    stallsAt(row, [first, last]).map(({ span }) => svgNode("rect", { class: "stall", rx: 2, ...box(span, row) }))));
  const marks = evenTicks(first, last).map((time) => [`${tickText(time)} s`, time]);
  const ticks = spaced(marks, xAt, textWidth).filter(([text, time]) => xAt(time) + textWidth(text) / 2 < fullWidth)
    .map(([text, time]) => svgNode("text", { x: xAt(time), y: height + 16, "text-anchor": "middle" }, text));
  const cursor = svgNode("rect", { class: "cursor" });
  const plot = svgNode("svg", {
    height: height + MARGIN.b, role: "application", tabindex: 0,
    "aria-label": "Causes over time, a row for each host. The arrow keys move, and Enter narrows the page to that time.",
  }, strips, ticks, cursor);

  const spanOfColumn = (column) => [timeOf(column), timeOf(column + 1)];
  const place = (attributes) => Object.entries(attributes).forEach(([name, value]) => cursor.setAttribute(name, value));
  function point(row, column, event) {
    const [threads, span] = [rows[row][column], spanOfColumn(column)];
    const figures = PARTS.filter(({ index }) => threads[index]).map((part) =>
      [[partSwatch(part), partName(part)], `${threeDigits(threads[part.index])} threads`]);
    const stalls = stallsAt(row, span).map(({ kind, span: own }) => [kind, own.map(formatTime).join(" to ")]);
    const title = `${places[row].name}, ${span.map(formatTime).join(" to ")}`;
    place(box(span, row));
    if (event) showTip(event, title, [...figures, ...stalls]);
    else showTipAt(cursor, title, [...figures, ...stalls]);
  }

  let [anchor, row, column] = [null, 0, clamp(Math.ceil(-grid.from / grid.step), 0, grid.count - 1)];
  const timeAt = ({ clientX }) => first + clamp((clientX - plot.getBoundingClientRect().left - left) / width, 0, 1) * (last - first);
  const dragged = (event) => [anchor, timeAt(event)].sort((a, b) => a - b);
  const leave = () => ((anchor = null), place({ width: 0 }), hideTip());
  plot.addEventListener("pointerdown", (event) => ((anchor = timeAt(event)), plot.setPointerCapture(event.pointerId)));
  plot.addEventListener("pointermove", (event) => {
    if (anchor != null) return place(box(dragged(event), 0, places.length));
    row = clamp(Math.floor((event.clientY - plot.getBoundingClientRect().top) / STRIP_ROW), 0, places.length - 1);
    column = clamp(Math.floor((timeAt(event) - grid.from) / grid.step), 0, grid.count - 1);
    point(row, column, event);
  });
  plot.addEventListener("pointerup", (event) => {
    const range = anchor != null && dragged(event);
    leave();
    if (range && xAt(range[1]) - xAt(range[0]) > 3) update({ range });
  });
  for (const type of ["pointerleave", "pointercancel", "blur"]) plot.addEventListener(type, leave);
  plot.addEventListener("dblclick", () => update({ range: null }));
  plot.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (event.key === "Enter") update({ range: spanOfColumn(column) });
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    [row, column] = [clamp(row + move[0], 0, places.length - 1), clamp(column + move[1], 0, grid.count - 1)];
    point(row, column);
  });

  const drawn = shownParts().filter(({ index }) => rows.some((columns) => columns.some((threads) => threads[index])));
  const about = `${app ?? "whole hosts"}${ownerNote() && ` · ${ownerNote()}`} · a full row is ${Number(most.toPrecision(2))} thread${most.toPrecision(2) === "1.0" ? "" : "s"}`;
  return el("figure", { className: "strips" },
    el("figcaption", {}, el("b", {}, "time by cause"), el("small", {}, about), el("div", { className: "key" }, partsKey(drawn))), plot);
}

function createStrips(account, holder) {
  return function show(apps) {
    const focused = all("figure > svg", holder).indexOf(document.activeElement);
    const sourcesOf = new Map(groupsOf(candidates(account), placeOf).map((own) => [placeOf(own[0]), own]));
    holder.replaceChildren(...apps.map((ofApp) => stripsFigure(account, ofApp, sourcesOf, holder.clientWidth)));
    all("figure > svg", holder)[focused]?.focus({ preventScroll: true });
  };
}
