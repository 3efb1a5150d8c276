// Searching for functions.

/** Which functions the search names, as a flag for each; null without a search. */
function searchHits(profile) {
  const query = state.search;
  if (!query) return null;
  if (profile.names.includes(query)) return profile.names.map((name) => name === query);
  let pattern = null;
  try {
    pattern = new RegExp(query, "i");
  } catch {
    // Not a regular expression, like "operator[": it is still looked for as text.
  }
  const text = query.toLowerCase();
  return profile.names.map((name) => name.toLowerCase().includes(text) || !!pattern?.test(name));
}

function weightUnder(profile, weights, hits) {
  let sum = 0;
  for (let stack = 0; stack < profile.count; stack++) {
    let at = profile.starts[stack];
    const end = weights[stack] ? profile.starts[stack + 1] : at;
    while (at < end && !hits[profile.frames[at]]) at++;
    if (at < end) sum += weights[stack];
  }
  return sum;
}
function searchCaption(profile, { own }, hits) {
  const matched = weightUnder(profile, own, hits);
  const total = own.reduce((sum, weight) => sum + weight, 0);
  return `search matches ${formatAmount(matched, profile.kinds[state.kind].unit)} (${formatShare(matched, total)})`;
}

/** The search for one function and no other. */
const exactly = (name) => name;
