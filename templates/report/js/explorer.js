// The profile section: its controls, and keeping the graph and the tables in step with them.

/** The bars of time have some of the same menus. */
function showChoices() {
  for (const menu of all("[data-choice]")) setOptions(menu, offered[menu.dataset.choice], state[menu.dataset.choice]);
  const buttons = all("[data-kind]");
  for (const button of buttons) button.ariaPressed = Number(button.dataset.kind) === state.kind;
  if (buttons.length === KINDS.length) byId("choose-kind").closest("label").hidden = true;
  const hasIdle = DATA.profile.sources.some((source) => source.idle);
  for (const button of all("[data-idle]")) {
    Object.assign(button, { ariaPressed: state.idle, hidden: !hasIdle || (!!button.closest("#profile") && !showsWaits()) });
  }
}

function showThinning(sources) {
  if (!byId("thinned")) return;
  byId("thinned").hidden = !sources.some(({ thinned }) => thinned);
  byId("resampled").hidden = !sources.some(({ resampled }) => resampled);
}

async function startExplorer() {
  const [profile, lines] = await Promise.all([loadProfile(DATA.profile), DATA.profile.lines && loadSites(DATA.profile)]);
  const showFlame = createFlame(profile, byId("flame"));
  const showTop = createTopTable(profile, byId("top-functions"));
  const showLines = createLines(profile, lines);
  const showActivity = DATA.extent && createActivity(profile, byId("activity"));
  const search = createSearch(profile);
  let selection, totals;
  let found = {};

  function redraw() {
    byId("invert").ariaPressed = state.inverted;
    const parts = [caption(profile, selection), searchCaption(profile, selection, found)];
    byId("flame-caption").textContent = printable(parts.filter(Boolean).join("  ·  "));
    byId("key-plain").hidden = !!selection.base || showsWaits();
    byId("key-waits").hidden = !!selection.base || !showsWaits();
    byId("key-change").hidden = !selection.base;
    showTop(totals, found.hits);
    redrawFlame();
  }

  /** Under the graph are the lines of the function clicked or zoomed to, and its whole name if that was shortened. */
  function redrawFlame() {
    const zoomed = showFlame(selection, found.hits);
    const first = found.hits?.findIndex(Boolean);
    const only = first === found.hits?.findLastIndex(Boolean) ? first : -1;
    const frame = [only, zoomed].find((each) => profile.shortNames[each] !== profile.names[each]);
    byId("whole-name").hidden = frame == null;
    byId("whole-name").textContent = profile.names[frame] ?? "";
    showLines(selection, totals, only >= 0 ? only : zoomed, found.hits);
  }

  function reselect() {
    showChoices();
    showOwners(profile);
    showThinning(profile.sources.filter(isOfKind));
    selection = select(profile);
    totals = [selection.own, selection.base].filter(Boolean).map((weights) => byFunction(profile, weights));
    showActivity?.(selection);
    redraw();
  }

  async function searchAgain() {
    const box = byId("search");
    if (box.value !== state.search) box.value = state.search;
    const result = search(state.search);
    const mine = (found = result instanceof Promise ? { problem: "searching…" } : result);
    box.ariaBusy = found !== result;
    if (selection) redraw();
    if (found === result) return;
    const answer = await result;
    if (found !== mine) return; // another search has begun since
    [found, box.ariaBusy] = [answer, false];
    redraw();
  }

  const redrawMatrices = () => byId("matrices") && drawMatrices(profile, byId("matrices"));
  const scope = ["range", "window", "kind", "idle", "app", "variant", "finding", "dark", ...OWNER_KEYS];
  watch([...scope, "place", "against"], reselect);
  watch(["search"], searchAgain);
  watch(["inverted", "sort"], redraw);
  watch(["zoom"], redrawFlame);
  watch(scope, redrawMatrices);
  onWidthChange(byId("flame"), redrawFlame);

  const onChoice = (key, changes = (value) => ({ [key]: value })) =>
    all(`[data-choice=${key}]`).forEach((menu) => menu.addEventListener("change", () =>
      update({ ...changes(offered[key][menu.selectedIndex][0]), finding: "" })));
  for (const key of ["kind", "variant"]) onChoice(key);
  for (const key of ["app", "place"]) onChoice(key, (value) => ({ [key]: value, ...ownerAfter(profile, { [key]: value }) }));
  onChoice("window", (value) => ({ window: value, range: null }));
  onChoice("against", (against) => ({
    against,
    place: state.place || (against === "peers" ? hostKey(busiestHost(profile)) : ""),
  }));
  for (const button of all("[data-kind]")) {
    button.addEventListener("click", () => update({ kind: Number(button.dataset.kind), zoom: [], finding: "" }));
  }
  for (const button of all("[data-idle]")) button.addEventListener("click", () => update({ idle: !state.idle }));
  byId("invert").addEventListener("click", () => update({ inverted: !state.inverted, zoom: [] }));
  byId("flame-reset").addEventListener("click", () => update({ zoom: [] }));
  byId("search").addEventListener("input", ({ target }) => update({ search: target.value }, "typing"));
  // Esc undoes one thing: that of the control it is pressed in.
  document.addEventListener("keydown", ({ key, target }) => {
    if (key !== "Escape" || target.tagName === "SELECT") return;
    update({ search: { search: "" }, activity: { range: null } }[target.id] ?? { zoom: [] });
  });

  searchAgain();
  reselect();
  redrawMatrices();
}
