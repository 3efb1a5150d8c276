// What the page says about the chosen data.

function busiestHost(profile) {
  const totals = new Map();
  for (const source of candidates(profile)) {
    totals.set(source.host, (totals.get(source.host) ?? 0) + weightOf(profile, source));
  }
  return [...totals].sort((a, b) => b[1] - a[1])[0]?.[0];
}

function caption(profile, selection) {
  const { unit, name } = profile.kinds[state.kind];
  const sum = (weights) => weights.reduce((total, weight) => total + weight, 0);
  const total = sum(selection.own);
  const parts = [];
  if (selection.base) {
    const base = formatAmount(sum(selection.base), unit);
    parts.push(`${selection.ownName}: ${formatAmount(total, unit)}`, `${selection.baseName}: ${base}`);
  } else {
    parts.push(`${formatAmount(total, unit)} in ${name}`);
  }
  if (selection.note) parts.push(selection.note);
  if (state.against === "peers" && !selection.base) parts.push("no peer with whole data ran this app");
  const partial = distinct(selection.sources.filter((each) => !each.whole).map((each) => each.host));
  if (partial.length) parts.push(`partial data from ${partial.slice(0, 5).join(", ")}${partial[5] ? ", …" : ""}`);
  return parts.join("  ·  ");
}

/** The counters are written out for each window; show one, and follow the page's choice. */
function startCounters(chooser) {
  const show = () => all(".scope").forEach((scope, index) => (scope.hidden = index !== chooser.selectedIndex));
  chooser.addEventListener("change", show);
  watch(["window"], () => {
    chooser.selectedIndex = Math.max(0, [...chooser.options].findIndex(({ value }) => value === state.window));
    show();
  });
}
