// Narrowing the page to a process or a thread. report/page/owners.py says which can be chosen.

const OWNERS = (DATA.owners ?? []).map(([process, pool, thread, host, pid]) => ({ process, pool, thread, host, pid: pid && `${pid}` }));
const ANY_OWNER = { process: "", pid: "", thread: "" };
const NEARLY_ALL = 0.9;
const OWNER_KEYS = Object.keys(ANY_OWNER);

const isOfProcess = (owner) => (!state.process || owner.process === state.process) && (!state.pid || (owner.pid === state.pid && isOnChosenHost(owner)));
const isOfThread = (owner) => !state.thread || owner.pool === state.thread || owner.thread === state.thread;
const isOnChosenHost = ({ host }) => state.place === hostKey(host) || DATA.hosts?.length === 1;

/** Drop what no row has. What only the chosen hosts or time lack stays chosen. */
function settleOwner(settle) {
  const among = (key, values) => state[key] && settle(key, [[""], ...values.filter(Boolean).map((value) => [value])]);
  among("process", OWNERS.map(({ process }) => process));
  // A pid has no like on another host, or in another run.
  among("pid", OWNERS.map((owner) => !state.against && owner.process === state.process && isOnChosenHost(owner) && owner.pid));
  among("thread", OWNERS.filter(isOfProcess).flatMap(({ pool, thread }) => [pool, thread]));
}

let chosenOwners = {};

/** For each of OWNERS, whether it is chosen; null if all are. */
function ownerMask() {
  if (!state.process && !state.thread) return null;
  const key = JSON.stringify([state.process, state.pid, state.thread, state.place]);
  if (chosenOwners.key !== key) chosenOwners = { key, mask: Uint8Array.from(OWNERS, (owner) => isOfProcess(owner) && isOfThread(owner)) };
  return chosenOwners.mask;
}

/** Call visit(stack, weight) for those of these rows that are of the chosen process and thread. */
function eachChosenRow({ rowStack, rowWeight, rowOwner }, first, end, visit, mask = ownerMask()) {
  for (let row = first; row < end; row++) if (!mask || mask[rowOwner[row]]) visit(rowStack[row], rowWeight[row]);
}

/** By place, the owners that have rows there, if only of waiting. */
function ownersByPlace(profile) {
  return (profile.ownersByPlace ??= new Map(groupsOf(profile.sources, placeOf).map((sources) => {
    const found = new Set();
    for (const { buckets: [first, end] } of sources) {
      let last = -1;
      for (const owner of profile.rowOwner.subarray(profile.bucketEnd[first - 1] ?? 0, profile.bucketEnd[end - 1] ?? 0)) {
        if (owner !== last) found.add((last = owner));
      }
    }
    return [placeOf(sources[0]), [...found]];
  })));
}

/** A host that does not run the chosen process is no peer of those that do, and has no bar. */
function withChosenOwner(profile, sources) {
  const mask = ownerMask();
  if (!mask) return sources;
  const places = new Set([...ownersByPlace(profile)].filter(([, owners]) => owners.some((owner) => mask[owner])).map(([place]) => place));
  return sources.filter((source) => places.has(placeOf(source)) && (!state.pid || isAt(source, state.place)));
}

/** What to change along with the host or the app, so as not to be left with an empty graph. */
function ownerAfter(profile, changes) {
  const { place, app } = { ...state, ...changes };
  const sources = profile.sources.filter((source) => isAt(source, place) && (!app || appKey(source) === app));
  const owners = ownerMask() ? distinct(sources.map(placeOf)).flatMap((one) => ownersByPlace(profile).get(one)).map((index) => OWNERS[index]) : [];
  const its = owners.filter(({ process }) => !state.process || process === state.process);
  return its.length ? { pid: "", thread: its.some(isOfThread) ? state.thread : "" } : ANY_OWNER;
}

/** The owners of the chosen hosts and time, each with its `weight`: its CPU time, where that was recorded. */
function weighOwners(profile) {
  const first = showsWaits() ? KINDS.findIndex((kind) => kind.is_cpu_time) : state.kind;
  const busy = first < 0 ? kindOf("wall") : first;
  const [weights, isThere] = [new Float64Array(OWNERS.length), new Uint8Array(OWNERS.length)];
  const { rowOwner, rowWeight } = profile;
  const windows = chosenRepeats();
  for (const source of profile.sources) {
    const counts = Number(source.kind === busy);
    if (!(counts || isOfWaits(source)) || !isInScope(source, state.variant, windows) || !isAt(source, state.place)) continue;
    eachBucket(profile, source, state.range, (from, end) => {
      for (let row = from; row < end; row++) {
        weights[rowOwner[row]] += counts * rowWeight[row];
        isThere[rowOwner[row]] = 1;
      }
    });
  }
  return OWNERS.map((owner, index) => ({ ...owner, weight: weights[index] })).filter(({ process }, index) => process != null && isThere[index]);
}

const weightOfOwners = (owners) => sumOf(owners.map(({ weight }) => weight));

/** [changes to the view, label] for each group, the busiest first, with its single members below it. */
function ownerOptions(owners, groupOf, singleOf, viewOf, singleName) {
  const whole = weightOfOwners(owners);
  const ranked = (some, keyOf) => groupsOf(some.filter(keyOf), keyOf)
    .map((own) => ({ key: keyOf(own[0]), own, weight: weightOfOwners(own) }))
    .sort((a, b) => b.weight - a.weight || a.key.localeCompare(b.key));
  const share = (weight) => (!weight ? "" : ` · ${weight < 0.005 * whole ? "<1" : Math.round((100 * weight) / whole)}%`);
  return ranked(owners, groupOf).flatMap(({ key, own, weight }) => [
    [viewOf(key), key + share(weight)],
    ...ranked(own, singleOf).map((one) => [viewOf(key, one.key), `\u2003${singleName(key, one.key)}${share(one.weight)}`]),
  ]);
}

/** Fill the menus of processes and threads. One that leaves nothing to choose is hidden. */
function showOwners(profile) {
  if (!profile.rowOwner) return;
  const owners = weighOwners(profile);
  const its = owners.filter(isOfProcess);
  // Among several busy processes, a thread is chosen after its process.
  const each = groupsOf(its, ({ process }) => process);
  const main = each.find((own) => weightOfOwners(own) >= NEARLY_ALL * weightOfOwners(its)) ?? [];
  const hasThreads = state.thread || distinct(main.map((one) => one.thread ?? one.pool)).length > 1;
  const processes = ownerOptions(owners, ({ process }) => process, (owner) => isOnChosenHost(owner) && owner.pid,
    (process, pid = "") => ({ process, pid, thread: "", ...(pid && { against: "" }) }), (process, pid) => `${process} (pid ${pid})`);
  const threads = ownerOptions(hasThreads ? its : [], ({ pool }) => pool, ({ thread }) => thread,
    (pool, thread = pool) => ({ thread }), (_, thread) => thread);
  const menus = [
    ["process", processes, [ANY_OWNER, "All processes"], ["process", "pid"], processName()],
    ["thread", threads, [{ thread: "" }, "All threads"], ["thread"], state.thread],
  ];
  for (const [key, found, everything, keys, name] of menus) {
    const options = [everything, ...(found.length > 1 || state[key] ? found : [])];
    const isChosen = ([view]) => keys.every((one) => view[one] === state[one]);
    if (!options.some(isChosen)) options.push([{ process: state.process, pid: state.pid, thread: state.thread }, name]);
    for (const menu of all(`[data-owner=${key}]`)) {
      setOptions(menu, options.map(([, label], index) => [index, label]), options.findIndex(isChosen));
      menu.onchange = () => update({ ...options[menu.selectedIndex][0], zoom: [], finding: "" });
    }
  }
}

const processName = () => state.process + (state.pid && ` (pid ${state.pid})`);
/** For the caption of whatever follows the choice. */
const ownerNote = () => [processName(), state.thread && `thread ${state.thread}`].filter(Boolean).join(", ");
