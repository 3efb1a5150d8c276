// What can be chosen in this run. A view from an old or mistyped URL is brought within it.

const SHORTEST_RANGE = 1e-4; // seconds

function placeOptions(sources) {
  const hosts = distinct(sources.map((source) => source.host));
  const ranks = new Map(sources.filter((source) => source.rank != null)
    .sort((a, b) => a.rank - b.rank)
    .map((source) => [rankKey(source), `${source.app} rank ${source.rank} · ${source.host}`]));
  if (hosts.length + ranks.size < 2) return [["", "All hosts"]];
  return [["", "All hosts"], ...hosts.map((host) => [hostKey(host), host]), ...ranks];
}

function appOptions(sources) {
  const apps = new Map(sources.map((source) => [appKey(source), source.app ?? "Whole hosts"]));
  return [["", apps.size === 1 ? [...apps.values()][0] : "All apps"], ...(apps.size > 1 ? apps : [])];
}

/** Within the run, and to few enough digits for a URL to hold it exactly. */
function soundRange(range) {
  if (!DATA.extent || range?.length !== 2 || !range.every(Number.isFinite)) return null;
  const [from, to] = range.map((time) => Number(clamp(time, ...DATA.extent).toFixed(5)));
  return to - from >= SHORTEST_RANGE ? [from, to] : null;
}

/** The [value, label] pairs on offer for each of the profile's menus. */
const offered = {};

/** Work out what is on offer now, and drop a choice that no longer is. */
function settleView() {
  // A URL cannot hold the lone surrogates that stand for bytes which are not UTF-8.
  const asInUrl = (value) => `${value}`.toWellFormed();
  const offer = (key, options) => settle(key, (offered[key] = options));
  const settle = (key, options) => {
    state[key] = (options.find(([value]) => asInUrl(value) === asInUrl(state[key])) ?? options[0] ?? [BLANK_VIEW[key]])[0];
  };
  state.range = soundRange(state.range);
  if (!["light", "dark"].includes(state.theme)) state.theme = "";
  state.dark = !isPrinting() && (state.theme ? state.theme === "dark" : systemIsDark.matches);

  for (const [key, options] of Object.entries(DATA.curves ? curveOptions() : {})) settle(key, options);
  offer("kind", (DATA.profile?.kinds ?? []).map((kind, index) => [index, kind.name]));
  // The bars of time follow these choices too, so a host or an app with only waits is on offer.
  const sources = (DATA.profile?.sources ?? []).filter((source) => isOfKind(source) || isOfWaits(source));
  state.idle &&= sources.some((source) => source.idle);
  offer("app", appOptions(sources));
  offer("place", placeOptions(sources.filter((source) => !state.app || appKey(source) === state.app)));
  offer("window", windowOptions());
  const variants = state.window && !DATA.merged ? [] : DATA.variants ?? distinct(sources.map((source) => source.variant)).filter(Boolean);
  offer("variant", variants.map((name) => [name, name]));
  if (!state.place && state.against === "peers") state.against = "";
  offer("against", [
    ["", "Nothing"],
    ...(offered.place.length > 1 ? [["peers", state.place ? "Its peers" : "Peers of the busiest host"]] : []),
    ...variants.filter((name) => name !== state.variant).map((name) => [`variant:${name}`, name]),
  ]);
  settleOwner(settle);
}
