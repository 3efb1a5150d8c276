// What a choice of window stands for: one window, or all that have a name or match a glob.

const WINDOWS = new Map(DATA.windows.map((each) => [each.id, each]));
const ALL_OF = "all:"; // before a name, which is often the id of its first iteration too
const chosenWindow = () => WINDOWS.get(state.window);
const patternOf = (choice) => (choice.startsWith(ALL_OF) ? choice.slice(ALL_OF.length) : choice);

/** As fnmatch does, without `[...]`. A regular expression could take for ever over many stars. */
function matchesGlob(text, glob) {
  let [at, next, star, resume] = [0, 0, -1, 0];
  while (at < text.length) {
    if (glob[next] === "*") [star, resume] = [next++, at];
    else if (glob[next] === "?" || glob[next] === text[at]) [at, next] = [at + 1, next + 1];
    else if (star >= 0) [at, next] = [++resume, star + 1];
    else return false;
  }
  return /^\**$/.test(glob.slice(next));
}

const matched = new Map();

/** The ids of the windows that match, as in model/window_names.py, and that count. */
function windowsOf(choice) {
  if (!choice || WINDOWS.has(choice)) return [choice];
  if (!matched.has(choice)) {
    const pattern = patternOf(choice);
    const names = (each) => [each.id, each.name, each.bare, `window ${each.name}`];
    const tests = [
      (each) => each.name === pattern,
      (each) => names(each).includes(pattern),
      (each) => names(each).some((name) => matchesGlob(name, pattern)),
    ];
    const opened = DATA.windows.filter((each) => !each.round);
    const found = tests.map((test) => opened.filter(test)).find((some) => some.length) ?? [];
    const ids = new Set(found.filter((each) => each.counted).map((each) => each.id));
    // A window within another would count twice.
    const isWithin = (id) => id != null && (ids.has(id) || isWithin(WINDOWS.get(id)?.parent));
    matched.set(choice, [...ids].filter((id) => !isWithin(WINDOWS.get(id).parent)));
  }
  return matched.get(choice);
}

let fixedWindowOptions;

function windowOptions() {
  if (DATA.merged) return [...(DATA.whole_runs ? [["", "Whole run"]] : []), ...DATA.merged.map((name) => [name, name])];
  const option = (choice, noun) => {
    const count = windowsOf(choice).length;
    return [choice, `${patternOf(choice)} · ${count} ${noun}${count === 1 ? "" : "s"}`];
  };
  fixedWindowOptions ??= [
    ["", "Whole run"],
    ...(DATA.repeated ?? []).map(([name, count]) => [ALL_OF + name, `${name} · ${count} iterations`]),
    ...DATA.windows.map(({ id, label }) => [id, label]),
  ];
  const isTyped = !fixedWindowOptions.some(([value]) => value === state.window) && windowsOf(state.window).length;
  return isTyped ? [...fixedWindowOptions, option(state.window, "window")] : fixedWindowOptions;
}

function startWindowGlob(box) {
  const show = () => {
    box.value = fixedWindowOptions.some(([value]) => value === state.window) ? "" : patternOf(state.window);
    box.setCustomValidity("");
  };
  box.addEventListener("input", () => box.setCustomValidity(""));
  box.addEventListener("change", () => {
    const choice = box.value.trim() && ALL_OF + box.value.trim();
    if (windowsOf(choice).length) return update({ window: choice, range: null, finding: "" });
    box.setCustomValidity("No window that ended well matches this. Try a name from the menu, with * for any text.");
    box.reportValidity();
  });
  watch(["window"], show);
  show();
}
