// The hottest lines of one function, with their source.

const HOTTEST_LINES = 10; // by own time, and as many by total
const CONTEXT_LINES = 2;

/** Unpack what report/page/lines.py wrote. A row's stack is twice an entry of the tree, plus one if its time was in a callee. */
async function loadSites({ lines: packed, sources }) {
  const [rows, treeSite, treeDepth, siteFunction, siteFile, siteLine, fileBytes] = await Promise.all([
    loadRows(packed),
    unpack(packed.tree_site, Uint32Array),
    unpack(packed.tree_depth, Uint32Array),
    unpack(packed.site_function, Int32Array),
    unpack(packed.site_file, Uint32Array),
    unpack(packed.site_line, Uint32Array),
    unpack(packed.files, Uint8Array),
  ]);
  const path = [];
  const parents = Int32Array.from(treeDepth, (depth, entry) => ((path[depth] = entry), depth ? path[depth - 1] : -1));
  return {
    ...rows, treeSite, parents, siteFunction, siteFile, siteLine,
    count: 2 * treeSite.length,
    files: JSON.parse(new TextDecoder().decode(fileBytes)),
    functions: new Set(siteFunction.filter((_, site) => siteLine[site])),
    // Each source has other buckets here than in the flame graph.
    buckets: new Map(sources.map((source, index) => [source, packed.sources[index]])),
  };
}

function weighLines(lines, members) {
  const here = (source) => ({ ...source, ...lines.buckets.get(source) });
  return weighMeans(lines, members.map((passes) => passes.map((pass) => ({ ...pass, sources: pass.sources.map(here) }))));
}

/**
 * Own time, and time in calls, of each site of a function. Site -1 is the function as a whole.
 *
 * The table of functions may show a median. It is shared among the lines as the mean is.
 */
function bySite({ treeSite, parents, siteFunction }, weights, frame, totals) {
  const sites = new Map();
  const add = (site, stack, isOwn, isLeaf) => {
    if (!sites.has(site)) sites.set(site, { self: 0, aboveOwn: 0, aboveOthers: 0 });
    const sums = sites.get(site);
    if (sums.lastStack === stack) return; // a recursive call counts once
    sums[isLeaf ? "self" : isOwn ? "aboveOwn" : "aboveOthers"] += weights[stack];
    sums.lastStack = stack;
  };
  for (let stack = 0; stack < weights.length; stack++) {
    if (!weights[stack]) continue;
    const leaf = stack >> 1;
    const isOwn = !(stack & 1) && siteFunction[treeSite[leaf]] === frame;
    for (let entry = leaf; entry >= 0; entry = parents[entry]) {
      if (siteFunction[treeSite[entry]] !== frame) continue;
      for (const site of [treeSite[entry], -1]) add(site, stack, isOwn, isOwn && entry === leaf);
    }
  }
  const whole = sites.get(-1);
  sites.delete(-1);
  const ofOwn = whole?.self ? totals.self[frame] / whole.self : 0;
  const ofCalls = whole?.aboveOthers ? Math.max(0, totals.total[frame] - totals.self[frame]) / whole.aboveOthers : 0;
  return new Map([...sites].map(([site, { self, aboveOwn, aboveOthers }]) =>
    [site, { self: self * ofOwn, total: (self + aboveOwn) * ofOwn + aboveOthers * ofCalls }]));
}

/** The function's sites, each with its figures on each side: the `hottest`, the `others`, and those `unknown`. */
function linesOf(lines, sides) {
  const sites = distinct(sides.flatMap((side) => [...side.keys()])).map((site) => ({
    line: lines.siteLine[site],
    file: lines.files[lines.siteFile[site]],
    figures: sides.map((side) => side.get(site) ?? { self: 0, total: 0 }),
  }));
  const heat = (site, key) => Math.max(...site.figures.map((side) => side[key]));
  const known = sites.filter((site) => site.line && heat(site, "total"));
  const top = (key) => highest(known.length, HOTTEST_LINES, (index) => heat(known[index], key)).map((index) => known[index]);
  const hottest = distinct([...top("self"), ...top("total")]);
  return { hottest, others: known.filter((site) => !hottest.includes(site)), unknown: sites.filter((site) => !site.line) };
}

function lineColumns(selection, totals, frame, unit) {
  const amounts = (title, side, key) =>
    ({ title, key, value: (figures) => figures[side][key], text: (value) => formatAmount(value, unit) });
  const [self, total] = [amounts("Self", 0, "self"), amounts("Total", 0, "total")];
  if (!selection.base) {
    return [{ ...self, bar: true }, { ...self, title: "Share", text: (value) => formatShare(value, totals[0].self[frame]) }, { ...total, bar: true }];
  }
  const value = ([own, base]) => difference(own.self, base.self);
  const change = { title: "Change", key: "self", value, text: (by) => formatChange(by, unit), bar: true, signed: true };
  return [change, self, amounts("Base", 1, "self"), total, amounts("Base total", 1, "total")];
}

/** A file's lines in their order with those around them, where it has text; else hottest first. */
function withContext(sites) {
  const [{ file }] = sites;
  if (!sites.some(({ line }) => line in file.text)) return sites.map(({ line }) => line);
  const around = (line) => Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, step) => line - CONTEXT_LINES + step);
  return distinct(sites.flatMap(({ line }) => around(line).filter((near) => near === line || near in file.text))).sort((a, b) => a - b);
}

function linesTable({ hottest, others, unknown }, columns, mark) {
  const summed = (sites) => hottest.concat(unknown)[0].figures.map((_, side) => ({ self: sumOf(sites.map(({ figures }) => figures[side].self)) }));
  const largest = columns.map(({ value }) => Math.max(...[...hottest, ...unknown].map(({ figures }) => Math.abs(value(figures)))));
  const cells = (figures) => columns.map((column, index) => {
    const value = figures && column.value(figures);
    if (!value) return el("td");
    const tone = column.signed ? (value > 0 ? "more" : "less") : "";
    const style = column.bar ? { "--bar": `${Math.min(100, (100 * Math.abs(value)) / largest[index])}%` } : {};
    return el("td", { className: `number bar ${tone}`, style }, mark + column.text(value));
  });
  const row = (className, label, figures, text = "") =>
    el("tr", { className }, el("th", { className: "line", scope: "row" }, label), cells(figures), el("td", { className: "source" }, text));
  const files = groupsOf(hottest, (site) => site.file);
  const shown = new Set();

  function block(sites) {
    const [{ file }] = sites;
    const hasNamesake = files.some(([other]) => other.file !== file && other.file.name === file.name);
    const title = [file.name || "Its file is not known", hasNamesake && file.version].filter(Boolean).join(" · ");
    const numbers = withContext(sites);
    const hasText = numbers.some((line) => line in file.text);
    const indent = Math.min(...numbers.filter((line) => file.text[line]).map((line) => file.text[line].search(/[^ \t]|$/)));
    return el("tbody", {},
      el("tr", { className: "file" }, el("th", { colSpan: columns.length + 2, scope: "rowgroup" }, title)),
      numbers.map((line, index) => {
        const site = [...sites, ...others].find((each) => each.file === file && each.line === line);
        const figures = file.only_starts ? null : site?.figures;
        shown.add(site);
        const label = [site && file.name && el("span", {}, `${file.name.split("/").at(-1)}:`), `${line}`];
        const gap = hasText && index && line > numbers[index - 1] + 1 ? " after-gap" : "";
        return row((site ? "hot" : "context") + gap, label, figures, file.text[line]?.slice(indent));
      }));
  }

  const blocks = files.map(block);
  const left = others.filter((site) => !shown.has(site));
  const rest = [
    left.length > 0 && row("rest", `${left.length} more`, summed(left)),
    ...hottest.filter(({ file }) => file.only_starts).map(({ line, figures }) =>
      row("rest", "no line", figures, `The runtime tells only that the function begins at line ${line}.`)),
    ...unknown.map(({ figures }) => row("rest", "no line", figures)),
  ].filter(Boolean);
  const hasSource = hottest.some(({ file, line }) => line in file.text);
  const headings = columns.map(({ title }) => el("th", { className: "number" }, title));
  return [
    el("thead", {}, el("tr", {}, el("th", { className: "number" }, "Line"), headings, el("th", { className: "source" }, hasSource ? "Source" : ""))),
    ...blocks,
    ...(rest.length ? [el("tbody", {}, rest)] : []),
  ];
}

/** `lines` is null in a run that has none. */
function createLines(profile, lines) {
  const [panel, instead] = [byId("lines"), byId("no-lines")];
  let weighed, weights, drawn;

  /** With no function chosen, the first in the table of functions that has lines. */
  function firstWithLines([own, base], hits) {
    const score = (frame) => (base ? Math.abs(own.self[frame] - base.self[frame]) : own.self[frame]) + 1e-12 * own.total[frame];
    return highest(profile.names.length, 1, (frame) => (lines.functions.has(frame) && (!hits || hits[frame]) ? score(frame) : 0))[0];
  }

  function sayNone(frame) {
    const module = profile.modules[frame];
    instead.hidden = !DATA.profile.without_lines.includes(module);
    instead.replaceChildren(`No lines are known in ${module}. `,
      el("code", {}, "fleetprof report --symbols DIR"), " adds them from its debug file.");
  }

  return function show(selection, totals, chosen, hits) {
    const frame = chosen < 0 && lines ? firstWithLines(totals, hits) : chosen;
    if (drawn?.selection === selection && drawn.frame === frame && drawn.chosen === chosen) return;
    drawn = { selection, frame, chosen };
    panel.hidden = instead.hidden = true;
    if (!totals.some(({ total }) => total[frame])) return;
    if (!lines?.functions.has(frame)) return sayNone(frame);
    if (weighed !== selection) [weighed, weights] = [selection, selection.members.map((members) => weighLines(lines, members))];
    const found = linesOf(lines, weights.map((side, index) => bySite(lines, side, frame, totals[index])));
    const isEmpty = !found.hottest.length && !found.unknown.length;
    const packed = profile.sources.filter(isOfKind).map((source) => lines.buckets.get(source));
    const isEstimate = packed.some(({ resampled, thinned }) => resampled || (thinned && state.range));
    const columns = lineColumns(selection, totals, frame, profile.kinds[state.kind].unit);
    panel.hidden = false;
    panel.querySelector("table").replaceChildren(...(isEmpty ? [] : linesTable(found, columns, isEstimate ? "≈" : "")));
    byId("lines-function").textContent = profile.shortNames[frame];
    byId("lines-note").textContent = [
      isEmpty ? "The page has too few of this function's samples to tell its lines."
        : `Total includes what a line calls${selection.base ? "" : "; Share is of the function's own time"}.`,
      isEstimate && "To keep the page small, lines are estimated from a part of the samples; the table stacks has them all.",
      chosen < 0 && "For another function, click it above.",
    ].filter(Boolean).join(" ");
  };
}
