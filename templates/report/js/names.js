// Long names, shortened so that they stay distinct.

const LONG_LABEL = 14;
const LONGEST_LABEL = 24;

/** Labels such as hosts' names, without what they share, for as long as they are too long. */
function shortLabels(names) {
  const withoutDomain = (labels) => labels.map((label) => label.replace(/\.[a-z][\w.-]*/i, ""));
  const withoutStart = (labels) => {
    let shared = labels.length > 1 ? labels[0] : "";
    do shared = shared.replace(/[^-_.]*.$/s, "");
    while (!labels.every((label) => label.startsWith(shared)));
    return shared.length > 3 ? labels.map((label) => `…${label.slice(shared.length)}`) : labels;
  };
  const backwards = (labels) => labels.map((label) => [...label].reverse().join(""));
  const withoutEnd = (labels) => backwards(withoutStart(backwards(labels)));
  const withoutMiddle = (labels) =>
    labels.map((label) => (label.length > LONGEST_LABEL ? `${label.slice(0, 11)}…${label.slice(-12)}` : label));
  return [withoutDomain, withoutStart, withoutEnd, withoutMiddle].reduce((labels, shorten) => {
    if (labels.every((label) => label.length <= LONG_LABEL)) return labels;
    const shorter = shorten(labels);
    return distinct(shorter).length === distinct(names).length ? shorter : labels;
  }, names);
}

/** A function's name as [its scope, the rest]: where there is little room, the scope gives way. */
function splitScope(name) {
  let [depth, cut] = [0, 0];
  for (const { 0: token, index } of name.matchAll(/operator\b.*|::|[<>()]/gs)) {
    if (token === "::" && !depth) cut = index + 2;
    else if (token.length === 1) depth += "<(".includes(token) ? 1 : -1;
  }
  return [name.slice(0, cut), name.slice(cut)];
}

/** Arguments that report/page/document.py folded open on a click. */
function startFolds() {
  const toggle = (event) => {
    if (!event.target.matches(".fold") || (event.key && !["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    event.target.ariaExpanded = event.target.ariaExpanded !== "true";
  };
  for (const type of ["click", "keydown"]) document.addEventListener(type, toggle);
}
