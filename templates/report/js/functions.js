// The tables of functions: the top ones, and hosts × functions.

const TOP_ROWS = 100;
const MATRIX_ROWS = 15;
const SMALLEST_ROW = 0.02; // of the largest
const MOST_NUMBER_COLUMNS = 12;

/** The indices of the `limit` highest scores above zero. */
function highest(count, limit, score) {
  const scores = Float64Array.from({ length: count }, (_, index) => score(index));
  const indices = [];
  scores.forEach((value, index) => value > 0 && indices.push(index));
  return indices.sort((a, b) => scores[b] - scores[a]).slice(0, limit);
}

function functionCell(profile, frame) {
  const name = profile.names[frame];
  const onclick = () => update({ search: state.search === name ? "" : name });
  return el("th", { className: "symbol", scope: "row" },
    el("button", { title: name, onclick },
      el("i", { className: "swatch", style: { background: frameColour(profile, frame) } }), name));
}

function createTopTable(profile, table) {
  let order = 0;
  let selection, own, base;

  function columns() {
    const unit = profile.kinds[state.kind].unit;
    const amounts = (title, values) =>
      ({ title, value: (frame) => values[frame], text: (value) => formatAmount(value, unit) });
    if (!base) return [amounts("Self", own.self), amounts("Total", own.total)];
    const value = (frame) => difference(own.self[frame], base.self[frame]);
    const change = { title: "Change", value, text: (by) => formatChange(by, unit), signed: true };
    return [change, amounts("Self", own.self), amounts("Base", base.self)];
  }

  function draw(hits) {
    const shown = columns();
    const sortedBy = shown[Math.min(order, shown.length - 1)];
    const present = (frame) => (own.total[frame] || base?.total[frame]) && (!hits || hits[frame]);
    const tieBreak = (frame) => 1e-12 * (own.total[frame] + (base?.total[frame] ?? 0));
    const frames = highest(profile.names.length, TOP_ROWS, (frame) =>
      present(frame) ? Math.abs(sortedBy.value(frame)) + tieBreak(frame) : 0);
    const largest = Math.max(...frames.map((frame) => Math.abs(sortedBy.value(frame))));
    const heading = (column, index) => {
      const onclick = () => ((order = index), draw(hits));
      return el("th", { className: "number", ariaSort: column === sortedBy ? "descending" : null },
        el("button", { onclick }, column.title));
    };
    const cell = (column, frame) => {
      const value = column.value(frame);
      const tone = column.signed ? (value > 0 ? "more" : "less") : "";
      const style = column === sortedBy ? { "--bar": `${(100 * Math.abs(value)) / largest || 0}%` } : {};
      return el("td", { className: `number bar ${tone}`, style }, column.text(value));
    };
    table.replaceChildren(
      el("thead", {}, el("tr", {}, el("th", {}, "Function"), shown.map(heading))),
      el("tbody", {}, frames.map((frame) =>
        el("tr", {}, functionCell(profile, frame), shown.map((column) => cell(column, frame))))));
  }

  return function show(newSelection, hits) {
    if (newSelection !== selection) {
      if (!newSelection.base !== !base) order = 0;
      selection = newSelection;
      own = byFunction(profile, selection.own);
      base = selection.base && byFunction(profile, selection.base);
    }
    draw(hits);
  };
}

/** One column for each host, or rank, with the self weight of each function there. */
function matrixColumns(profile, sources) {
  const { starts, frames, rowStack, rowWeight } = profile;
  const leaves = Uint32Array.from({ length: profile.count }, (_, stack) => frames[starts[stack + 1] - 1]);
  const columns = new Map();
  for (const source of sources) {
    const place = placeKeys(source).at(-1);
    const name = source.rank == null ? source.host : `rank ${source.rank} · ${source.host}`;
    if (!columns.has(place)) {
      columns.set(place, { place, name, whole: true, self: new Float32Array(profile.names.length) });
    }
    const column = columns.get(place);
    column.whole &&= source.whole;
    eachBucket(profile, source, state.range, (first, end) => {
      for (let row = first; row < end; row++) {
        column.self[leaves[rowStack[row]]] += rowWeight[row];
      }
    });
  }
  return [...columns.values()];
}

function matrixTable(profile, sources) {
  const unit = profile.kinds[state.kind].unit;
  const columns = matrixColumns(profile, sources);
  const compact = columns.length > MOST_NUMBER_COLUMNS;
  const whole = columns.filter((column) => column.whole);
  const peak = new Float32Array(profile.names.length);
  for (const { self } of columns) self.forEach((value, i) => value > peak[i] && (peak[i] = value));
  const frames = highest(peak.length, MATRIX_ROWS, (frame) => peak[frame])
    .filter((frame, _, [first]) => peak[frame] >= peak[first] * SMALLEST_ROW);
  if (!frames.length) return el("p", { className: "empty" }, "No samples in this selection.");

  function row(frame) {
    const middle = median(whole.map((column) => column.self[frame]));
    const cell = (column) => {
      const value = column.self[frame];
      // Against a floor, so that a sample or two in a minor function does not light up.
      const excess = (value - middle) / Math.max(middle, peak[frames[0]] / 5);
      const heat = column.whole && Math.abs(excess) > 0.1 ? clamp(Math.abs(excess), 0, 1) : 0;
      const against = whole.length > 1 && column.whole ? "peers" : "";
      return el("td", {
        className: `number heat ${excess > 0 ? "more" : "less"} ${column.whole ? "" : "partial"}`,
        style: { "--heat": heat },
        onmousemove: (event) => showTip(event, profile.names[frame], [
          [column.name, formatAmount(value, unit)],
          ["Median", formatAmount(middle, unit)],
          column.whole ? middle > 0 && ["Ratio", `${(value / middle).toFixed(2)}×`] : ["Data", "partial"],
        ]),
        onmouseleave: hideTip,
        onclick: () => {
          update({ place: column.place, app: appKey(sources[0]), against, search: profile.names[frame] });
          byId("profile").scrollIntoView();
        },
      }, compact ? "" : formatAmount(value, unit));
    };
    return el("tr", {}, functionCell(profile, frame),
      el("td", { className: "number median" }, formatAmount(middle, unit)), columns.map(cell));
  }

  const heading = ({ name, whole }) =>
    el("th", { className: "number place" }, el("span", {}, whole ? name : `${name} (partial)`));
  return el("div", { className: "scroll" },
    el("table", { className: compact ? "matrix compact" : "matrix" },
      el("thead", {}, el("tr", {}, el("th", {}, "Function"),
        el("th", { className: "number median" }, "Median"), columns.map(heading))),
      el("tbody", {}, frames.map(row))));
}

/** A table for each app, since only hosts that do the same work can be compared. */
function drawMatrices(profile, container) {
  const sources = candidates(profile);
  const apps = distinct(sources.map((source) => source.app));
  container.replaceChildren(...apps.flatMap((app) => [
    el("h3", {}, app ?? "Whole hosts"),
    matrixTable(profile, sources.filter((source) => source.app === app)),
  ]));
}
