// Long names, shortened so that they stay distinct.

const LONG_LABEL = 14;

/** Labels such as hosts' without the domain that all share, and the start too if they are still long. */
function shortLabels(names) {
  const tooLong = (labels) => labels.some((label) => label.length > LONG_LABEL);
  if (!tooLong(names)) return names;
  const stillDistinct = (labels) => distinct(labels).length === distinct(names).length;
  const bare = names.map((name) => name.replace(/\.[a-z][\w.-]*/i, ""));
  const labels = stillDistinct(bare) ? bare : names;
  if (!tooLong(labels) || labels.length < 2) return labels;
  let shared = labels[0].match(/^.*[-_.]/)?.[0] ?? "";
  while (!labels.every((label) => label.startsWith(shared))) shared = shared.replace(/[^-_.]*.$/s, "");
  return shared.length > 3 ? labels.map((label) => `…${label.slice(shared.length)}`) : labels;
}
