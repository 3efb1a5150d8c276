// The parts of a thread's time. Each has one colour and one hatching, wherever it is drawn.

const HATCH_SIZE = 8;
// In the order in which they are stacked. report/page/account.py writes these keys.
const PARTS = [
  ["running", "#6fcfa6", ""],
  ["queued: quota", "#f5cd5f", "M-2 2l4-4M0 8l8-8M6 10l4-4"],
  ["queued: affinity", "#f7b267", "M-2 2l4-4M0 4l4-4M0 8l8-8M4 8l4-4M6 10l4-4"],
  ["queued: contention", "#f2945a", "M0 8l8-8M0 0l8 8"],
  ["queued: unknown", "#e6d7ab", "M2 6l3-3"],
  ["memory", "#cba2f2", "M0 2h8M0 6h8"],
  ["disk", "#86aef9", "M1 2h2M2 1v2M5 6h2M6 5v2"],
  ["network", "#5fcbe3", "M-2 6l4 4M0 0l8 8M6-2l4 4"],
  ["peer", "#9a9cf5", "M2 0l4 4l-4 4"],
  ["lock", "#f78c8c", "M0 4h8M4 0v8"],
  ["pipe", "#c3d968", "M2 0v8M6 0v8"],
  ["sleep", "#b5d4ea", "M0 4q2-3 4 0t4 0"],
  ["child", "#d9b294", "M2 4a2 2 0 1 0 4 0a2 2 0 1 0-4 0"],
  ["stopped", "#ee8ccb", "M2 2h4v4h-4z"],
  ["unknown", "#b7bdca", "M2 2l3 3"],
  ["idle", "#dfe3ea", "M3.5 4h1"],
].map(([key, colour, hatch], index) => ({ key, colour, hatch, index, fill: `url(#part-${index})` }));
const PART_OF = new Map(PARTS.map((part) => [part.key, part]));
const [RUNNING, IDLE] = [PARTS[0], PARTS.at(-1)];

const partName = (part) => ([RUNNING, IDLE].includes(part) || part.key.includes(":") ? part.key : `blocked: ${part.key}`);

/** The part that a flame graph's leaf stands for, as in `[lock /data/log]`. See model/wall_profiles.py. */
function partOfLeaf(name) {
  const [, key] = name.match(/^\[(?:blocked: )?(queued: \w+|\w+)[ \]]/) ?? [];
  // A bare `[unknown]` may as well be a function without a name.
  return key === IDLE.key || name === "[unknown]" ? undefined : PART_OF.get(key);
}

const partSwatch = (part) =>
  svgNode("svg", { class: "part", width: 16, height: 12, "aria-hidden": true }, svgNode("rect", { width: 16, height: 12, rx: 2, fill: part.fill }));

const partsKey = (parts) => parts.map((part) => el("span", {}, partSwatch(part), partName(part)));

function startParts() {
  const tile = { width: HATCH_SIZE, height: HATCH_SIZE };
  const patterns = PARTS.map((part) => svgNode("pattern", { id: `part-${part.index}`, patternUnits: "userSpaceOnUse", ...tile },
    svgNode("rect", { ...tile, fill: part.colour, class: part === IDLE ? "idle" : "" }),
    svgNode("path", { d: part.hatch, fill: "none", stroke: "#11151c", opacity: 0.24 })));
  document.body.append(svgNode("svg", { id: "hatchings", "aria-hidden": true }, patterns));
  for (const cell of all("[data-part]")) cell.prepend(partSwatch(PART_OF.get(cell.dataset.part)));
}
