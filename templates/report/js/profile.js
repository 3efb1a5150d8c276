// Sampled stacks: choosing them, and adding them up. Nothing here draws.

/** Unpack what report/page/stacks.py wrote. Stack i is frames[starts[i]..starts[i + 1]). */
async function loadProfile(packed) {
  const [treeFrame, treeDepth, isSampled, rowStack, rowWeight, bucketTime, bucketEnd, nameBytes, binaryOf] = await Promise.all([
    unpack(packed.tree_frame, Uint32Array),
    unpack(packed.tree_depth, Uint32Array),
    unpack(packed.tree_sampled, Uint8Array),
    unpack(packed.row_stack, Uint32Array),
    unpack(packed.row_weight, Float32Array),
    unpack(packed.bucket_time, Float64Array),
    unpack(packed.bucket_end, Uint32Array),
    unpack(packed.names, Uint8Array),
    unpack(packed.binary_of, Uint32Array),
  ]);
  const { count, starts, frames } = stacksOf(treeFrame, treeDepth, isSampled);
  const { kinds, sources, binaries } = packed;
  // How a source lies in each window: "whole", "cut", or not at all. model/selection.py decides.
  const overlaps = packed.overlaps.map((pairs) => new Map(pairs));
  for (const source of sources) source.overlap = overlaps[source.placing];
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(nameBytes);
  const names = text.split("\0");
  const modules = Array.from(binaryOf, (index) => binaries[index] || null);
  return {
    names, kinds, sources, modules, binaryOf, count, starts, frames,
    rowStack, rowWeight, bucketTime, bucketEnd,
    kernel: new Set(packed.kernel),
    spinning: new Set(packed.spinning),
  };
}

/** The stacks of a call tree that is listed depth first: one for each entry that was sampled. */
function stacksOf(treeFrame, treeDepth, isSampled) {
  const ends = [0];
  isSampled.forEach((sampled, at) => sampled && ends.push(ends.at(-1) + treeDepth[at] + 1));
  const frames = new Uint32Array(ends.at(-1));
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
const isAt = (source, place) => !place || placeKeys(source).includes(place);
const chosenWindow = () => DATA.windows.find((each) => each.id === state.window);

/** The sources of the chosen profile, app and window, from every host. */
function candidates(profile, variant = state.variant) {
  return profile.sources.filter((source) => {
    if (source.kind !== state.kind) return false;
    if (state.app ? appKey(source) !== state.app : source.repeats_apps) return false;
    if (state.window) return source.overlap.has(state.window);
    if (variant && source.variant !== variant) return false;
    return source.measured || state.range;
  });
}

const appKey = (source) => (source.app == null ? "host" : `app:${source.app}`);

/** The stretch of a source that counts: buckets that begin in [from, to). */
function spanOf(source, range) {
  const chosen = chosenWindow();
  let [from, to] = [-Infinity, Infinity];
  if (!source.timed) return range ? [Infinity, Infinity] : [from, to];
  if (source.overlap.get(state.window) === "cut") {
    [from, to] = Object.hasOwn(chosen.spans, source.host) ? chosen.spans[source.host] : chosen.span;
  }
  if (!range) return [from, to];
  // A bucket counts if its middle is in the range, which is never narrower than one bucket.
  const middle = (range[0] + range[1] - source.step) / 2;
  const half = Math.max(range[1] - range[0], source.step) / 2;
  return [Math.max(from, middle - half), Math.min(to, middle + half)];
}

/** Call visit(firstRow, endRow, time) for each chosen time bucket of a source. */
function eachBucket(profile, source, range, visit) {
  const [from, to] = spanOf(source, range);
  for (let bucket = source.buckets[0]; bucket < source.buckets[1]; bucket++) {
    const time = profile.bucketTime[bucket];
    if (time < from || time >= to) continue;
    visit(bucket ? profile.bucketEnd[bucket - 1] : 0, profile.bucketEnd[bucket], time);
  }
}

function weightOf(profile, source) {
  let sum = 0;
  eachBucket(profile, source, state.range, (first, end) => {
    for (let row = first; row < end; row++) sum += profile.rowWeight[row];
  });
  return sum;
}

function weigh(profile, sources, scaleOf = () => 1) {
  const { rowStack, rowWeight } = profile;
  const weights = new Float64Array(profile.count);
  for (const source of sources) {
    const scale = scaleOf(source);
    eachBucket(profile, source, state.range, (first, end) => {
      for (let row = first; row < end; row++) weights[rowStack[row]] += rowWeight[row] * scale;
    });
  }
  return weights;
}

/** Weights for the mean of the places that ran the same apps as `own`, and whose data is whole. */
function weighPeers(profile, pool, own) {
  const byRank = state.place.startsWith("rank:");
  const memberOf = (source) => (byRank ? source.rank : source.host);
  const members = new Map(own.map((source) => [source.app, new Set()]));
  const peers = pool.filter((source) =>
    source.whole && members.has(source.app) && !isAt(source, state.place));
  for (const source of peers) members.get(source.app).add(memberOf(source));
  return {
    // An app that ran nowhere else has nothing to be set against.
    own: own.filter((source) => members.get(source.app).size),
    base: weigh(profile, peers, (source) => 1 / members.get(source.app).size),
    count: distinct(peers.map(memberOf)).length,
  };
}

function weighPerRound(profile, variant) {
  const sources = candidates(profile, variant).filter((source) =>
    source.whole && source.measured && isAt(source, state.place));
  // Counted for each place, since a damaged file takes a round from one host only.
  const keyOf = (source) => JSON.stringify([source.app, source.host, source.rank]);
  const rounds = new Map(sources.map((source) => [keyOf(source), new Set()]));
  for (const source of sources) rounds.get(keyOf(source)).add(source.round);
  return weigh(profile, sources, (source) => 1 / rounds.get(keyOf(source)).size);
}

/** What the reader chose: `own` weights by stack, `base` weights if differential, and a caption. */
function select(profile) {
  const pool = candidates(profile);
  const sources = pool.filter((source) => isAt(source, state.place));
  if (state.against.startsWith("variant:")) {
    const baseName = state.against.slice("variant:".length);
    const [own, base] = [state.variant, baseName].map((name) => weighPerRound(profile, name));
    return { sources, own, base, ownName: state.variant, baseName, note: "mean of one round" };
  }
  if (state.against === "peers" && sources.length) {
    const { own, base, count } = weighPeers(profile, pool, sources);
    const ownName = state.place.startsWith("rank:") ? `rank ${sources[0].rank}` : sources[0].host;
    const baseName = count === 1 ? "its peer" : `mean of ${count} peers`;
    if (count) return { sources: own, own: weigh(profile, own), base, ownName, baseName };
  }
  return { sources, own: weigh(profile, sources), base: null };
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
