// The tables of hosts × functions.

const MATRIX_ROWS = 15;
const SMALLEST_ROW = 0.02; // of the largest
const MOST_NUMBER_COLUMNS = 24;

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
          update({ place: column.place, app: appKey(sources[0]), against, search: exactly(profile.names[frame]), zoom: [] });
          byId("profile").scrollIntoView();
        },
      }, compact ? "" : formatAmount(value, unit));
    };
    return el("tr", {}, functionCell(profile, frame),
      el("td", { className: "number median" }, formatAmount(middle, unit)), columns.map(cell));
  }

  const labels = shortLabels(columns.map(({ name }) => name));
  const heading = ({ name, whole }, i) =>
    el("th", { className: "number place", title: name }, el("span", {}, whole ? labels[i] : `${labels[i]} (partial)`));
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
