// The view in the URL, as in #profile?place=host:node2&against=peers, and in the browser's history.

const REPEATED = ["chart", "hide"]; // lists of names, which may hold commas

let openingView; // what a bare URL shows; a URL says only how a view differs from it
let section = ""; // the id of the part of the page that the reader is at
let lastGesture = null;

function addressOf(id, view) {
  const query = new URLSearchParams();
  for (const key of Object.keys(BLANK_VIEW)) {
    if (!(key in view) || same(view[key], openingView[key])) continue;
    for (const value of REPEATED.includes(key) ? view[key] : [view[key] ?? ""]) query.append(key, value);
  }
  const readable = `${query}`.replace(/%(3A|2C|2F|40)/g, decodeURIComponent);
  return `#${id}${readable && `?${readable}`}`;
}

/** The id and the whole view that an address names. settleView checks the values. */
function readAddress(hash) {
  const [, id, rest] = hash.match(/^#?([^?]*)(.*)/s);
  const query = new URLSearchParams(rest);
  const view = { ...openingView };
  for (const key of Object.keys(BLANK_VIEW).filter((each) => query.has(each))) {
    const text = query.get(key);
    if (key === "range") view.range = text.split(",").map(parseFloat);
    else if (key === "zoom") view.zoom = text.split(",").filter(Boolean);
    else if (typeof BLANK_VIEW[key] === "boolean") view[key] = ["true", "1"].includes(text);
    else view[key] = REPEATED.includes(key) ? distinct(query.getAll(key)) : text;
  }
  return [byId(id) ? id : "", view];
}

function recordView(gesture = null) {
  const [, before] = readAddress(location.hash);
  if (addressOf("", before) === addressOf("", state)) return;
  history[gesture && gesture === lastGesture ? "replaceState" : "pushState"]({}, "", addressOf(section, state));
  lastGesture = gesture;
}

/** Show what the URL says. The browser itself scrolls back to where a known step was left. */
async function followAddress(scroll = !history.state) {
  const [id, view] = readAddress(location.hash);
  [section, lastGesture] = [id, null];
  applyView(view);
  history.replaceState({}, "", location.hash && addressOf(section, state));
  await explorerReady;
  const target = (id === "timeline" && byId("timeline-charts").querySelector(".added:last-child")) || byId(id);
  for (let node = target; node; node = node.parentElement) if (node.tagName === "DETAILS") node.open = true;
  if (scroll) target?.scrollIntoView();
}

/** A finding's link names a whole view, so that it shows the same in a new tab. Others only scroll. */
function startLinks() {
  const whole = new Set(all("a[data-view], a[data-metric], .findings a[href^='#']"));
  for (const link of whole) {
    const { view, metric, app } = link.dataset;
    const chart = metric ? { chart: [chartOf(metric, app)] } : {};
    link.href = addressOf(link.hash.slice(1), { ...(view && { place: "" }), ...JSON.parse(view ?? "{}"), ...chart });
  }
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const [id, view] = readAddress(link.hash);
    const address = addressOf(id, whole.has(link) ? { ...view, theme: state.theme } : state);
    if (address !== location.hash) history.pushState({}, "", address);
    followAddress(true);
  });
}

function startAddress() {
  applyView(DATA.opening_view);
  openingView = { ...state };
  for (const type of ["pointerdown", "focusin", "change"]) {
    document.addEventListener(type, ({ target }) => (section = target.closest?.("section[id]")?.id ?? section), true);
  }
  document.addEventListener("focusout", () => (lastGesture = null));
  addEventListener("popstate", () => followAddress());
  applyView(readAddress(location.hash)[1]);
}
