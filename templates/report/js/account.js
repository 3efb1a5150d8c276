// Where the threads' wall time went, by app and by host, in the chosen time. Nothing here draws.

const FIRST_PLACES = 12; // of more than this, those furthest from the median come first

/** Unpack what report/page/account.py wrote. It is read as a profile is, with entries for stacks. */
async function loadAccount(packed) {
  const [rows, bytes] = await Promise.all([loadRows(packed), unpack(packed.entries, Uint8Array)]);
  const entries = JSON.parse(new TextDecoder().decode(bytes)).map(([key, isIdle, name, short, target, holder, pid, thread]) => {
    const cause = PART_OF.get(key);
    // A holder has another pid on each host.
    const wait = JSON.stringify([key, isIdle, name, target, holder, thread]);
    return { cause, part: isIdle ? IDLE : cause, name, short: short ?? name, target, holder, pid, thread, wait };
  });
  return { ...rows, entries, sources: packed.sources };
}

const shownParts = () => PARTS.filter((part) => part !== IDLE || state.idle);
const shownSeconds = (seconds) => sumOf(shownParts().map(({ index }) => seconds[index]));

/** A host or a rank of one app, with its seconds by part in a mean round. */
function accountOfPlace(account, sources) {
  const [{ host }] = sources;
  const passes = passesOf(account, sources, chosenRepeats());
  const seconds = new Float64Array(PARTS.length);
  eachMeanRow(account, passes, (entry, weight) => (seconds[account.entries[entry].part.index] += weight));
  return {
    host, passes, seconds,
    id: placeOf(sources[0]),
    key: placeKeys(sources[0]).at(-1),
    name: placeName(sources[0]),
    mark: partialMark(sources[0]),
    isChosen: !!state.place && isAt(sources[0], state.place),
  };
}

const stallsOf = (app, host) => DATA.stalls.filter((stall) => (stall.app ?? app) === app && (!stall.hosts.length || stall.hosts.includes(host)));

/** For each chosen app: its `places`, the `usual` seconds by part among them, and notes. */
function accountsOfApps(account) {
  return groupsOf(present(account), (source) => source.app).map((sources) => {
    const [{ app }] = sources;
    const used = soundest(sources, placeOf);
    const places = groupsOf(used, placeOf).map((own) => accountOfPlace(account, own));
    const whole = places.filter(({ mark }) => !mark);
    const usual = columnMedians((whole.length ? whole : places).map(({ seconds }) => seconds));
    const isCrowd = places.length > FIRST_PLACES;
    if (isCrowd) {
      for (const place of places) {
        place.distance = shownSeconds(place.seconds.map((value, part) => Math.abs(value - usual[part])));
        place.stalls = stallsOf(app, place.host).length;
      }
      places.sort((a, b) => b.stalls - a.stalls || b.distance - a.distance);
    }
    const rounds = roundsNote("mean", places.map(({ passes }) => passes));
    const some = sources.find(({ tasks }) => tasks)?.tasks;
    const notes = [ownerNote(), state.variant, rounds, marksNotes(sources, used)[0], some && `${some[0]} of ${some[1]} tasks were recorded`];
    return { app, key: appKey(sources[0]), places, usual, isCrowd, notes: notes.filter(Boolean) };
  });
}

/** The first so many places, and the chosen ones wherever they come. */
const firstPlaces = ({ places }, count) => places.filter((place, index) => index < count || place.isChosen);

/** The waits of these places, the largest first. */
function waitsOf(account, places) {
  const waits = new Map();
  for (const { passes, host } of places) {
    eachMeanRow(account, passes, (index, weight) => {
      const entry = account.entries[index];
      // An entry without a thread is the sum of those too small to keep.
      if (entry.part === RUNNING || entry.thread == null || (entry.part === IDLE && !state.idle)) return;
      if (!waits.has(entry.wait)) waits.set(entry.wait, { ...entry, seconds: 0, hosts: new Set(), pids: new Set() });
      const wait = waits.get(entry.wait);
      wait.seconds += weight;
      wait.hosts.add(host);
      wait.pids.add(entry.pid);
    });
  }
  return [...waits.values()].sort((a, b) => b.seconds - a.seconds);
}

/** For each of `count` columns of `step` seconds from `from`, the mean number of threads in each part. */
function threadsOverTime(account, sources, { from, step, count }) {
  const columns = Array.from({ length: count }, () => new Float64Array(PARTS.length));
  const mask = ownerMask();
  for (const source of sources) {
    eachBucket(account, source, null, (first, end, time) => {
      // A bucket that begins on a column's edge must not be rounded into the one before.
      const column = columns[Math.floor((time - from) / step + 1e-4)];
      if (column) eachChosenRow(account, first, end, (entry, weight) => (column[account.entries[entry].part.index] += weight / step), mask);
    });
  }
  return columns;
}
