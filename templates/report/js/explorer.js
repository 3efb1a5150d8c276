// The profile section: its controls, and keeping the graph and the tables in step with them.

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

/** Offer the choices that make sense now, and drop a choice that no longer does. */
function syncControls(profile) {
  const offer = (key, options) => {
    if (!options.some(([value]) => value === state[key])) state[key] = options[0][0];
    setOptions(byId(`choose-${key}`), options, state[key]);
  };
  offer("kind", profile.kinds.map((kind, index) => [index, kind.name]));
  const sources = profile.sources.filter((source) => source.kind === state.kind);
  offer("app", appOptions(sources));
  offer("place", placeOptions(sources.filter((source) => !state.app || appKey(source) === state.app)));
  offer("window", [["", "Whole run"], ...DATA.windows.map(({ id, label }) => [id, label])]);
  const variants = state.window ? [] : distinct(sources.map((source) => source.variant)).filter(Boolean);
  offer("variant", [...(DATA.two_runs ? [] : [["", "All variants"]]), ...variants.map((name) => [name, name])]);
  const manyPlaces = !byId("choose-place").closest("label").hidden;
  if (!state.place && state.against === "peers") state.against = "";
  offer("against", [
    ["", "Nothing"],
    ...(manyPlaces ? [["peers", state.place ? "Its peers" : "Peers of the busiest host"]] : []),
    ...variants.filter((name) => state.variant && name !== state.variant).map((name) => [`variant:${name}`, name]),
  ]);
}

async function startExplorer() {
  const profile = await loadProfile(DATA.profile);
  const showFlame = createFlame(profile, byId("flame"));
  const showTop = createTopTable(profile, byId("top-functions"));
  const showActivity = DATA.extent && createActivity(profile, byId("activity"));
  let selection;

  function redraw() {
    const hits = searchHits(profile);
    byId("search").value = state.search;
    byId("invert").ariaPressed = state.inverted;
    const found = hits ? [searchCaption(profile, selection, hits)] : [];
    byId("flame-caption").textContent = printable([caption(profile, selection), ...found].join("  ·  "));
    byId("key-plain").hidden = !!selection.base;
    byId("key-change").hidden = !selection.base;
    showFlame(selection, hits);
    showTop(selection, hits);
  }

  function reselect() {
    syncControls(profile);
    selection = select(profile);
    showActivity?.(selection);
    redraw();
  }

  const redrawMatrices = () => byId("matrices") && drawMatrices(profile, byId("matrices"));
  const scope = ["range", "window", "kind", "app", "variant", "theme"];
  watch([...scope, "place", "against"], reselect);
  watch(["inverted", "search"], redraw);
  watch(scope, redrawMatrices);

  const onChoice = (key, changes) =>
    byId(`choose-${key}`).addEventListener("change", ({ target }) => update(changes(target.value)));
  for (const key of ["app", "place", "variant"]) onChoice(key, (value) => ({ [key]: value }));
  onChoice("kind", (value) => ({ kind: Number(value) }));
  onChoice("window", (value) => ({ window: value, range: null }));
  onChoice("against", (against) => ({
    against,
    place: state.place || (against === "peers" ? hostKey(busiestHost(profile)) : ""),
  }));
  byId("invert").addEventListener("click", () => update({ inverted: !state.inverted }));
  byId("search").addEventListener("input", ({ target }) => update({ search: target.value }));

  reselect();
  redrawMatrices();
}
