// Sampled stacks: choosing them, and adding them up. Nothing here draws.

const [CALLED, INLINED] = [1, 2]; // how a frame came to be in its stack: bits, as it may be both

async function loadRows(packed) {
  const [rowStack, rowOwner, rowWeight, bucketTime, bucketEnd] = await Promise.all([
    unpack(packed.row_stack, Uint32Array),
    packed.row_owner && unpack(packed.row_owner, Uint32Array),
    unpack(packed.row_weight, Float32Array),
    unpack(packed.bucket_time, Float64Array),
    unpack(packed.bucket_end, Uint32Array),
  ]);
  return { rowStack, rowOwner: rowOwner ?? (OWNERS.length ? new Uint8Array(rowStack.length) : null), rowWeight, bucketTime, bucketEnd };
}

/** Unpack what report/page/stacks.py wrote. Stack i is frames[starts[i]..starts[i + 1]). */
async function loadProfile(packed) {
  const [treeFrame, treeDepth, isSampled, treeInlined, rows, nameBytes, shortBytes, binaryOf] = await Promise.all([
    unpack(packed.tree_frame, Uint32Array),
    unpack(packed.tree_depth, Uint32Array),
    unpack(packed.tree_sampled, Uint8Array),
    packed.tree_inlined && unpack(packed.tree_inlined, Uint8Array),
    loadRows(packed),
    unpack(packed.names, Uint8Array),
    unpack(packed.short_names, Uint8Array),
    unpack(packed.binary_of, Uint32Array),
  ]);
  const { count, starts, frames } = stacksOf(treeFrame, treeDepth, isSampled);
  const { kinds, sources, binaries } = packed;
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const [names, shorts] = [nameBytes, shortBytes].map((bytes) => decoder.decode(bytes).split("\0"));
  const modules = Array.from(binaryOf, (index) => binaries[index] || null);
  return {
    names, kinds, sources, modules, binaryOf, count, starts, frames, ...rows,
    inlining: treeInlined && stacksOf(treeInlined, treeDepth, isSampled).frames, // beside `frames`
    shortNames: names.map((name, i) => shorts[i] || name),
    leaves: Uint32Array.from({ length: count }, (_, stack) => frames[starts[stack + 1] - 1]),
    kernel: new Set(packed.kernel),
    spinning: new Set(packed.spinning),
  };
}

/** The stacks of a call tree that is listed depth first: one for each entry that was sampled. */
function stacksOf(treeFrame, treeDepth, isSampled) {
  const ends = [0];
  isSampled.forEach((sampled, at) => sampled && ends.push(ends.at(-1) + treeDepth[at] + 1));
  const frames = new treeFrame.constructor(ends.at(-1));
  const path = [];
  for (let at = 0, next = 0; at < treeFrame.length; at++) {
    path[treeDepth[at]] = treeFrame[at];
    for (let depth = 0; isSampled[at] && depth <= treeDepth[at]; depth++) frames[next++] = path[depth];
  }
  return { count: ends.length - 1, starts: Uint32Array.from(ends), frames };
}

const hostKey = (host) => `host:${host}`;
const rankKey = (source) => `rank:${source.rank}:${source.app}`;
const placeKeys = (source) => [hostKey(source.host), ...(source.rank == null ? [] : [rankKey(source)])];
const placeName = ({ host, rank }) => (rank == null ? host : `rank ${rank} · ${host}`);
const isAt = (source, place) => !place || placeKeys(source).includes(place);

const KINDS = DATA.profile?.kinds ?? [];
const kindOf = (shows) => KINDS.findIndex((kind) => kind.shows === shows);
const showsWaits = () => !!KINDS[state.kind]?.shows;
const isOfWaits = (source) => KINDS[source.kind].shows === "waits";
/** Wall time is its own sources and those of waits. The account's sources have no kind. */
const isOfKind = (source) => source.kind == null || source.kind === state.kind || (showsWaits() && isOfWaits(source));

/** Whether it is of the chosen app, and of these windows or this variant. */
function isInScope(source, variant, windows) {
  if (state.app ? appKey(source) !== state.app : source.repeats_apps) return false;
  // Two runs share no time, so their page has a mean iteration of each window, ready made.
  if (DATA.merged && (source.merged?.[0] ?? "") !== state.window) return false;
  if (state.window && !DATA.merged) return windows.some((window) => source.overlap.has(window));
  if (variant && source.variant != null && source.variant !== variant) return false;
  return source.measured || state.range;
}

/** The sources of the chosen profile, app and windows, from every host that has the chosen process. */
function candidates(profile, variant = state.variant, windows = windowsOf(state.window)) {
  const isShown = (source) => isOfKind(source) && (state.idle || !source.idle);
  return withChosenOwner(profile, profile.sources.filter((source) => isShown(source) && isInScope(source, variant, windows)));
}

const appKey = (source) => (source.app == null ? "host" : `app:${source.app}`);

/** The stretch of a source that counts: buckets that begin in [from, to). */
function spanOf(source, range, window) {
  let [from, to] = [-Infinity, Infinity];
  if (!source.timed) return range ? [Infinity, Infinity] : [from, to];
  if (source.overlap.get(window) === "cut") {
    const chosen = WINDOWS.get(window);
    [from, to] = Object.hasOwn(chosen.spans, source.host) ? chosen.spans[source.host] : chosen.span;
  }
  if (!range) return [from, to];
  // A bucket counts if its middle is in the range, which is never narrower than one bucket.
  const middle = (range[0] + range[1] - source.step) / 2;
  const half = Math.max(range[1] - range[0], source.step) / 2;
  return [Math.max(from, middle - half), Math.min(to, middle + half)];
}

/** Call visit(firstRow, endRow, time) for each chosen time bucket of a source. */
function eachBucket(profile, source, range, visit, window = state.window) {
  const ids = window && !DATA.merged ? windowsOf(window).filter((id) => source.overlap.has(id)) : [""];
  for (const [from, to] of ids.map((id) => spanOf(source, range, id))) {
    for (let bucket = source.buckets[0]; bucket < source.buckets[1]; bucket++) {
      const time = profile.bucketTime[bucket];
      if (time < from || time >= to) continue;
      visit(bucket ? profile.bucketEnd[bucket - 1] : 0, profile.bucketEnd[bucket], time);
    }
  }
}

/** Call visit(stack, weight) for each row of a source in the chosen time, process and thread. */
function eachRow(profile, source, window, visit, range = state.range) {
  const mask = ownerMask();
  eachBucket(profile, source, range, (first, end) => eachChosenRow(profile, first, end, visit, mask), window);
}

function weightOf(profile, source, range = state.range) {
  let sum = 0;
  eachRow(profile, source, state.window, (_, weight) => (sum += weight), range);
  return sum;
}

function isInRange(profile, source) {
  let found = false;
  eachBucket(profile, source, state.range, () => (found = true));
  return found;
}

/** Self and total weight of each function. A recursive function counts once in a stack. */
function byFunction(profile, weights) {
  const { starts, frames } = profile;
  const self = new Float64Array(profile.names.length);
  const total = new Float64Array(profile.names.length);
  const lastSeen = new Int32Array(profile.names.length).fill(-1);
  for (let stack = 0; stack < profile.count; stack++) {
    const weight = weights[stack];
    if (!weight) continue;
    self[frames[starts[stack + 1] - 1]] += weight;
    for (let at = starts[stack]; at < starts[stack + 1]; at++) {
      if (lastSeen[frames[at]] !== stack) total[frames[at]] += weight;
      lastSeen[frames[at]] = stack;
    }
  }
  return { self, total };
}
