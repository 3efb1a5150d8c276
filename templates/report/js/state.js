// The run's data, and what the reader has chosen to look at.

const DATA = JSON.parse(byId("data").textContent);

/** The inverse of as_columns in report/page/packing.py. */
function fromColumns({ count, same, varying }) {
  const records = Array.from({ length: count }, () => ({ ...same }));
  for (const [key, values] of Object.entries(varying)) values.forEach((value, index) => (records[index][key] = value));
  return records;
}

for (const part of [DATA.profile, DATA.profile?.lines, DATA.account].filter(Boolean)) {
  part.sources = fromColumns(part.sources);
  // How a source lies in each window: "whole", "cut", or not at all. model/profile_choice.py decides.
  const overlaps = part.overlaps?.map((pairs) => new Map(pairs));
  for (const source of overlaps ? part.sources : []) source.overlap = overlaps[source.placing];
}

// All of it is in the URL: see address.js.
const BLANK_VIEW = {
  range: null, // [from, to] in seconds
  window: "", // a window's id; or a name or a glob, see windows.js
  kind: 0, // index into DATA.profile.kinds
  idle: false, // whether the waits of idle threads are shown
  app: "",
  place: "", // see placeKeys
  process: "", // a name; see owners.js
  pid: "",
  thread: "", // a name, or that of a pool: "worker*"
  variant: "",
  against: "", // "", "peers", or "variant:" and a name
  finding: "", // index into DATA.findings
  zoom: [], // see pathOf
  inverted: false,
  search: "",
  sort: "", // a column of the top functions
  chart: [], // charts added to the timeline; see chartName
  hide: [], // and those taken off it
  x: "", // of the curves; see curveOptions
  y: "",
  log: "",
  theme: "", // "light", "dark", or as the system is
};
const state = { ...BLANK_VIEW, dark: false };

const watchers = [];

function watch(keys, callback) {
  watchers.push({ keys, callback });
}

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** Change the view, and redraw what depends on it. */
function applyView(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  settleView();
  const changed = Object.keys(state).filter((key) => !same(state[key], before[key]));
  for (const { keys, callback } of watchers) {
    if (keys.some((key) => changed.includes(key))) callback();
  }
}

/** A change that Back undoes. Changes in a row by the same `gesture`, such as typing, are one step. */
function update(changes, gesture = null) {
  applyView(changes);
  recordView(gesture);
}

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** The inverse of report/page/packing.py. */
async function unpack(text, ArrayType) {
  // Not a Blob, whose bytes would travel to the browser's main process and back.
  const source = new ReadableStream({ start: (queue) => (queue.enqueue(fromBase64(text)), queue.close()) });
  const stream = source.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const width = ArrayType.BYTES_PER_ELEMENT;
  const count = planes.length / width;
  const packed = new Uint8Array(planes.length);
  for (let byte = 0; byte < width; byte++) {
    for (let i = 0; i < count; i++) packed[i * width + byte] = planes[byte * count + i];
  }
  return new ArrayType(packed.buffer);
}
