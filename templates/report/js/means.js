// Means and medians of profiles, taken as the findings and the verdict take them.
//
// A member is a host or a rank that ran one app. It has a pass for each of its rounds, or for each
// repeat of a window: {sources, window, scale}.

const MAJOR_SHARE = 0.01; // a function with less has too few samples for a median of its own

const sumOf = (values) => values.reduce((total, value) => total + value, 0);

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.has(key) ? groups.get(key).push(item) : groups.set(key, [item]);
  }
  return [...groups.values()];
}

const placeOf = (source) => JSON.stringify([source.app, source.host, source.rank]);
const workerOf = (source) => (source.pooled ? JSON.stringify(source.app) : placeOf(source));
// Nobody sampled a daemon while it restarted, which is not to say that it did nothing.
const restartedIn = (source, window) => source.restarted_in != null && (!window || source.restarted_in.includes(window));
const hasNoWholePass = (source) => source.restarted_in != null && chosenRepeats().every((window) => restartedIn(source, window));
const markOf = (source) => source.mark ?? (hasNoWholePass(source) ? "restarted" : source.measured ? null : "warm-up");
const partialMark = (source) => markOf(source) ?? (source.tasks && "some tasks");
const isWhole = (source) => !markOf(source) && !source.tasks;

/** In each group, the sources without a mark; the marked ones only where there is no other. */
function soundest(sources, keyOf) {
  return groupsOf(sources, keyOf).flatMap((group) => {
    const sound = group.filter((source) => !markOf(source));
    return sound.length ? sound : group;
  });
}

function passesOf(profile, sources, windows = [state.window]) {
  const rounds = groupsOf(sources, (source) => source.round);
  if (state.range) {
    // A round that the range only touches must not count as a whole one.
    const weight = (round, range) => sumOf(round.map((source) => weightOf(profile, source, range)));
    const covered = sumOf(rounds.map((round) => weight(round, state.range) / weight(round, null) || 0));
    return [{ sources, window: state.window, scale: 1 / Math.max(1, covered) }];
  }
  if (windows.length > 1) {
    const whole = windows.filter((window) => !sources.some((source) => restartedIn(source, window)));
    return (whole.length ? whole : windows).map((window) => ({ sources: sources.filter((one) => one.overlap.has(window)), window, scale: 1 }));
  }
  return rounds.map((round) => ({ sources: round, window: state.window, scale: 1 }));
}

const membersOf = (profile, sources, keyOf, windows) =>
  groupsOf(sources, keyOf).map((own) => passesOf(profile, own, windows));

/** Call visit(stack, weight) for each row of a member, with its weight in the mean pass. */
function eachMeanRow(profile, passes, visit) {
  for (const { sources, window, scale } of passes) {
    const share = scale / passes.length;
    for (const source of sources) eachRow(profile, source, window, (stack, weight) => visit(stack, weight * share));
  }
}

/** Weights by stack: the sum of the members' mean passes. */
function weighMeans(profile, members, weights = new Float64Array(profile.count)) {
  for (const passes of members) eachMeanRow(profile, passes, (stack, weight) => (weights[stack] += weight));
  return weights;
}

/** For each of `count` groups of stacks, its median over a member's passes. */
function medianPass(profile, passes, groupOf, count) {
  const tallies = passes.map(({ sources, window, scale }) => {
    const tally = new Float64Array(count);
    for (const source of sources) eachRow(profile, source, window, (stack, weight) => (tally[groupOf[stack]] += weight * scale));
    return tally;
  });
  return columnMedians(tallies);
}

const columnMedians = (rows) => rows[0].map((_, column) => median(rows.map((row) => row[column])));

/** The stacks in groups: one for each major function, and group 0 for all the rest. */
function majorGroups(profile, sides) {
  const groupOfLeaf = new Uint16Array(profile.names.length);
  let count = 1;
  for (const weights of sides) {
    const { self } = byFunction(profile, weights);
    const least = MAJOR_SHARE * sumOf(weights);
    self.forEach((weight, frame) => weight > least && (groupOfLeaf[frame] ||= count++));
  }
  return { groupOf: profile.leaves.map((frame) => groupOfLeaf[frame]), count };
}

/**
 * Weights by stack for the median member of each side, in its median pass.
 *
 * Medians do not add up along a stack. So each major function gets its median, which is shared
 * among its callers as its mean is. What a finding's function calls is one group, so that its
 * total holds too; for a finding about all CPU time, everything is.
 */
function weighMedians(profile, sides, finding) {
  const means = sides.map((members) => weighMeans(profile, members));
  const { groupOf, count } = majorGroups(profile, means);
  if (finding) {
    const { starts, frames, leaves } = profile;
    const blamed = profile.names.indexOf(finding.function);
    for (let stack = 0; stack < profile.count; stack++) {
      if (blamed < 0 || leaves[stack] === blamed) groupOf[stack] = count;
      else if (frames.subarray(starts[stack], starts[stack + 1]).includes(blamed)) groupOf[stack] = count + 1;
    }
  }
  return sides.map((members, side) => {
    const wanted = columnMedians(members.map((passes) => medianPass(profile, passes, groupOf, count + 2)));
    const present = new Float64Array(count + 2);
    means[side].forEach((weight, stack) => (present[groupOf[stack]] += weight));
    return means[side].map((weight, stack) => weight && (weight * wanted[groupOf[stack]]) / present[groupOf[stack]]);
  });
}
