// The table of the top functions.

const TOP_ROWS = 100;

/** The indices of the `limit` highest scores above zero. */
function highest(count, limit, score) {
  const scores = Float64Array.from({ length: count }, (_, index) => score(index));
  const indices = [];
  scores.forEach((value, index) => value > 0 && indices.push(index));
  return indices.sort((a, b) => scores[b] - scores[a]).slice(0, limit);
}

function functionCell(profile, frame) {
  const name = profile.names[frame];
  const [scope, method] = splitScope(profile.shortNames[frame]);
  const part = partOfFrame(profile, frame);
  const onclick = () => update({ search: state.search === exactly(name) ? "" : exactly(name) });
  return el("th", { className: "symbol", scope: "row" },
    el("button", { title: name, onclick },
      part ? partSwatch(part) : el("i", { className: "swatch", style: { background: frameColour(profile, frame) } }),
      scope && el("span", { className: "namespace" }, scope.slice(0, -2)), el("span", {}, scope.slice(-2), method)));
}

function createTopTable(profile, table) {
  let own, base;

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
    const sortedBy = shown.find(({ title }) => title === state.sort) ?? shown[0];
    const present = (frame) => (own.total[frame] || base?.total[frame]) && (!hits || hits[frame]);
    const tieBreak = (frame) => 1e-12 * (own.total[frame] + (base?.total[frame] ?? 0));
    const frames = highest(profile.names.length, TOP_ROWS, (frame) =>
      present(frame) ? Math.abs(sortedBy.value(frame)) + tieBreak(frame) : 0);
    const largest = Math.max(...frames.map((frame) => Math.abs(sortedBy.value(frame))));
    const heading = (column, index) => {
      const onclick = () => update({ sort: index ? column.title : "" });
      return el("th", { className: "number", ariaSort: column === sortedBy ? "descending" : null },
        el("button", { onclick }, column.title));
    };
    const cell = (column, frame) => {
      const value = column.value(frame);
      const tone = column.signed ? (value > 0 ? "more" : "less") : "";
      const style = column === sortedBy ? { "--bar": `${(100 * Math.abs(value)) / largest || 0}%` } : {};
      return el("td", { className: `number bar ${tone}`, style }, column.text(value));
    };
    const focused = all("button", table).find((button) => button === document.activeElement)?.textContent;
    byId("no-match").hidden = !hits || frames.length > 0;
    table.replaceChildren(
      el("thead", {}, el("tr", {}, el("th", {}, "Function"), shown.map(heading))),
      el("tbody", {}, frames.map((frame) =>
        el("tr", {}, functionCell(profile, frame), shown.map((column) => cell(column, frame))))));
    // Or the keyboard would start again from the top of the page.
    if (focused) all("button", table).find((button) => button.textContent === focused)?.focus({ preventScroll: true });
  }

  return function show(totals, hits) {
    [own, base] = totals;
    draw(hits);
  };
}
