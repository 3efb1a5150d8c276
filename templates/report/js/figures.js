// What the page says about the chosen data.

const CROWD = 32; // as in analysis/peers.py
const MOST_NAMED = 5;

/** The finding whose link was followed, for as long as the view is still its own. */
function followedFinding() {
  const finding = state.finding && DATA.findings?.[Number(state.finding)];
  const isOwn = finding && !state.range && ["kind", "app", "variant", "window", ...OWNER_KEYS].every((key) =>
    !state[key] || state[key] === finding.view[key]);
  return isOwn && state.window === finding.view.window ? finding : null;
}

/** The windows to look at: the chosen one, or several if a finding, a name or a glob takes them together. */
function chosenRepeats() {
  const finding = followedFinding();
  return state.window && finding?.rounds.length ? finding.rounds : DATA.merged ? [state.window] : windowsOf(state.window);
}

/** The chosen sources of every host, without those that have nothing in the chosen time. */
function present(profile, variant = state.variant) {
  const sources = candidates(profile, variant, chosenRepeats());
  return state.range ? sources.filter((source) => isInRange(profile, source)) : sources;
}

function busiestHost(profile) {
  const hosts = groupsOf(soundest(present(profile), (source) => source.app), (source) => source.host);
  const busy = hosts.map((own) => [own[0].host, sumOf(own.map((source) => weightOf(profile, source)))]);
  return busy.sort((a, b) => b[1] - a[1])[0]?.[0];
}

/** What the reader chose: `own` weights by stack, `base` weights if differential, the `members` of each, and notes. */
function select(profile) {
  const pool = present(profile);
  const chosen = pool.filter((source) => isAt(source, state.place));
  let compared = {};
  if (state.against.startsWith("variant:")) compared = againstVariant(profile, state.against.slice("variant:".length));
  if (state.against === "peers" && chosen.length) compared = againstPeers(profile, pool, chosen);
  // The strip above the graph shows all of the time, also outside the range.
  const sources = candidates(profile).filter((source) => isAt(source, state.place));
  if (compared.base) return { sources, ...compared };
  const used = soundest(chosen, (source) => source.app);
  const members = membersOf(profile, used, workerOf, chosenRepeats());
  const notes = [compared.whyNot, iterationsNote([used]) ?? roundsNote("mean", members), ...marksNotes(chosen, used)];
  return { sources, own: weighMeans(profile, members), base: null, members: [members], notes };
}

/** Mean rounds of the very executions that the verdict rests on. A crash is never a side. */
function againstVariant(profile, baseName) {
  const names = [state.variant, baseName];
  const chosen = names.map((name) => present(profile, name).filter((source) => isAt(source, state.place)));
  let sides = chosen.map((sources) => sources.filter((source) => source.compared && isWhole(source)));
  const lacking = sides.findIndex((sources) => !sources.length);
  if (lacking >= 0) {
    let why = chosen[lacking].length ? "has no round that ended well and is whole" : "has no samples here";
    if (chosen[lacking].some((source) => markOf(source) === "restarted")) why = "was not recorded during a restart";
    if (chosen[lacking].some((source) => source.tasks)) why = "has profiles of only some tasks";
    return { whyNot: `not compared, as ${names[lacking]} ${why}` };
  }
  if (!DATA.other_hosts) {
    const workers = sides.map((sources) => new Set(sources.map(workerOf)));
    const shared = sides.map((sources, side) => sources.filter((source) => workers[1 - side].has(workerOf(source))));
    if (shared[0].length) sides = shared;
  }
  const members = sides.map((sources) => membersOf(profile, sources, workerOf));
  const [own, base] = members.map((side) => weighMeans(profile, side));
  const notes = [iterationsNote(sides) ?? "mean of one round", ...marksNotes(chosen.flat(), sides.flat())];
  return { own, base, members, ownName: state.variant, baseName, notes };
}

/** On the comparison page: whose functions these are, and whether there are samples enough. */
function iterationsNote(sides) {
  if (!DATA.merged || !state.window || sides.some((sources) => !sources.length)) return null;
  const iterations = distinct(sides.map(([source]) => source.merged[1]));
  const note = `window ${state.window}, mean of ${iterations.join(" and ")} iteration${iterations.join() === "1" ? "" : "s"}`;
  if (showsWaits()) return note;
  const samples = sides.map((sources) => sumOf(sources.map((source) => source.merged[2] ?? Infinity)));
  if (Math.max(...samples) >= DATA.fewest_samples) return note;
  return `${note}  ·  too few samples (${samples.join(" and ")}) for its functions to mean anything`;
}

function peersOf(own, pool, finding) {
  const [{ app, host, rank }] = own;
  const byRank = state.place.startsWith("rank:");
  const memberOf = (source) => (byRank ? source.rank : source.host);
  const same = pool.filter((source) => source.app === app && !source.tasks);
  // A finding may rest on hosts that were all stopped together, each of which has a mark.
  const sound = finding?.peers.length
    ? soundest(same.filter((source) => source.host === host || finding.peers.includes(source.host)), memberOf)
    : same.filter((source) => !markOf(source));
  const members = groupsOf(sound, memberOf);
  if (members.length > CROWD) return members;
  const elsewhere = members.filter(([source]) => source.host !== host);
  return elsewhere.length > 1 || !byRank ? elsewhere : members.filter(([source]) => source.rank !== rank);
}

/** Medians over rounds and then over peers, for each app that also ran elsewhere. */
function againstPeers(profile, pool, chosen) {
  const followed = followedFinding();
  const finding = followed?.view.place === state.place ? followed : null;
  const windows = chosenRepeats();
  const [own, base] = [0, 1].map(() => new Float64Array(profile.count));
  const [used, ownMembers, baseMembers] = [[], [], []];
  let count = 0;
  for (const sources of groupsOf(soundest(chosen, (source) => source.app), (source) => source.app)) {
    const peers = peersOf(sources, pool, finding);
    if (!peers.length) continue;
    const sides = [[sources], peers].map((side) => side.map((member) => passesOf(profile, member, windows)));
    weighMedians(profile, sides, finding).forEach((weights, side) =>
      weights.forEach((weight, stack) => ([own, base][side][stack] += weight)));
    used.push(...sources, ...peers.flat());
    ownMembers.push(...sides[0]);
    baseMembers.push(...sides[1].map((passes) => passes.map((pass) => ({ ...pass, scale: pass.scale / peers.length }))));
    count = Math.max(count, peers.length);
  }
  if (!count) return { whyNot: "no peer with whole data ran this app" };
  const apps = new Set(used.map((source) => source.app));
  return {
    own, base,
    members: [ownMembers, baseMembers],
    ownName: state.place.startsWith("rank:") ? `rank ${chosen[0].rank}` : chosen[0].host,
    baseName: count === 1 ? "its peer" : `median of ${count} peers`,
    notes: [
      roundsNote("median", ownMembers),
      findingNote(profile, finding),
      ...marksNotes(pool.filter((source) => apps.has(source.app)), used),
    ],
  };
}

function findingNote(profile, finding) {
  if (!finding) return null;
  const frame = profile.names.indexOf(finding.function);
  // One about wall time or a metric has figures that no profile holds.
  if (frame < 0 || showsWaits() || finding.value == null || finding.peers_value == null) return `the finding: ${finding.claim}`;
  const [own, usual] = [finding.value, finding.peers_value].map((value) => formatAmount(value, finding.unit));
  return `the finding: ${profile.shortNames[frame]} ${own} against ${usual}`;
}

function roundsNote(average, members) {
  if (state.range) return members.some(([{ scale }]) => scale < 1) ? "mean round of the range" : null;
  const most = Math.max(0, ...members.map((passes) => passes.length));
  return most > 1 ? `${average} of ${most} ${state.window ? "windows" : "rounds"}` : null;
}

/** Which of the chosen sources have a mark: those that were left out, and those that are shown. */
function marksNotes(chosen, used) {
  const shown = new Set(used);
  const marked = chosen.filter((source) => markOf(source) || !source.compared);
  const leftOut = marked.filter((source) => !shown.has(source));
  const partial = marked.filter((source) => shown.has(source) && markOf(source));
  const whole = used.filter((source) => source.restarted_in && !markOf(source));
  const hit = chosenRepeats().filter((window) => whole.some((source) => restartedIn(source, window))).length;
  return [
    leftOut.length && `left out: ${namedMarks(leftOut)}`,
    hit && `left out: ${hit} window${hit === 1 ? "" : "s"} with a restart`,
    partial.length && `partial data: ${namedMarks(partial)}`,
  ];
}

function namedMarks(sources) {
  // A round is named once, by what failed in it.
  const isEcho = (source) => source.mark === "in a failed round" || !source.mark;
  const blamed = new Set(sources.filter((source) => !isEcho(source)).map((source) => source.round));
  const names = distinct(sources.filter((source) => !isEcho(source) || source.round == null || !blamed.has(source.round))
    .map((source) => {
      if (isEcho(source) && source.round != null && markOf(source)) return `${source.round} (${source.mark ? "failed" : "warm-up"})`;
      const who = source.pooled ? `tasks on ${source.host}` : source.host;
      return `${who}${source.round == null ? "" : ` in ${source.round}`} (${markOf(source) ?? "not in the verdict"})`;
    }));
  const more = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** For each pool of which only the first tasks were profiled: how many, and how to get all. */
function poolNotes(profile, sources) {
  const { collector } = profile.kinds[state.kind];
  return groupsOf(sources.filter((source) => source.tasks), (source) => source.app).map(([{ app, tasks }]) => {
    const [seen, ran] = tasks.map((count) => count.toLocaleString("en"));
    return `${seen} of ${ran} tasks were profiled: for all, add "collect: [${collector}]" to the app ${app}`;
  });
}

const nothingHere = () => `No ${state.kind === kindOf("waits") ? "waits" : "samples"} in this selection.`;

function threadsNote(profile, { base }) {
  const what = `${base ? `${profile.kinds[state.kind].name}, ` : ""}summed over threads`;
  return profile.sources.some((source) => source.idle) ? `${what}, ${state.idle ? "with" : "without"} idle ones` : what;
}

function caption(profile, selection) {
  const { unit, name } = profile.kinds[state.kind];
  const total = (weights) => formatAmount(sumOf(weights), unit);
  const figures = selection.base
    ? [`${selection.ownName}: ${total(selection.own)}`, `${selection.baseName}: ${total(selection.base)}`]
    : [`${state.variant ? `${state.variant}: ` : ""}${total(selection.own)} ${showsWaits() ? "of" : "in"} ${name}`];
  const failed = chosenWindow()?.failed && "this window failed";
  return [...figures, ownerNote(), showsWaits() && threadsNote(profile, selection), ...selection.notes, failed, ...poolNotes(profile, candidates(profile))].filter(Boolean).join("  ·  ");
}

/** The counters are written out for each variant and window. Show the one that the page is on. */
function startCounters(chooser) {
  const scopes = all(".scope");
  function show() {
    const isChosen = ({ dataset }) =>
      state.window ? dataset.window === state.window : !dataset.window && dataset.variant === state.variant;
    const index = scopes.findIndex(isChosen);
    chooser.selectedIndex = Math.max(0, index);
    scopes.forEach((scope, at) => (scope.hidden = at !== chooser.selectedIndex));
    byId("counters-unmoved").hidden = !state.range && !(state.window && index < 0);
    const finding = followedFinding();
    byId("counters-finding").hidden = !finding;
    byId("counters-claim").textContent = finding?.claim ?? "";
  }
  chooser.addEventListener("change", () => {
    const { window, variant } = scopes[chooser.selectedIndex].dataset;
    update({ window, variant, range: null });
  });
  watch(["window", "variant", "range", "finding"], show);
  show();
}
