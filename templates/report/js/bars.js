// The section on where the time went: a stacked bar for each host of an app, and its largest waits.

const BAR_HEIGHT = 22;
const MORE_PLACES = 50;
const LARGEST_WAITS = 6;
const SMALLEST_WAIT = 0.005; // of the time in the bars

function barTip(place, usual) {
  const total = shownSeconds(place.seconds);
  const rows = PARTS.filter(({ index }) => place.seconds[index] || usual?.[index]).map((part) => {
    const seconds = place.seconds[part.index];
    const share = total > 0 && shownParts().includes(part) ? ` (${formatShare(seconds, total)})` : "";
    const against = usual ? ` · median ${formatAmount(usual[part.index], "s")}` : "";
    return [[partSwatch(part), partName(part)], formatAmount(seconds, "s") + share + against];
  });
  return [...rows, ["All threads", formatAmount(sumOf(place.seconds), "s")], place.mark && ["Partial", place.mark]];
}

function drawBar(seconds, pixelsPerSecond) {
  let x = 0;
  const pieces = shownParts().filter(({ index }) => seconds[index]).flatMap((part) => {
    const [left, width] = [x, seconds[part.index] * pixelsPerSecond];
    x += width;
    const amount = formatAmount(seconds[part.index], "s");
    const words = [`${part.key} ${amount}`, part.key.replace("queued: ", "")].find((text) => textWidth(text) + 8 < width);
    return [
      svgNode("rect", { x: left, width: width > 3 ? width - 1 : width, height: BAR_HEIGHT, rx: 2, fill: part.fill }),
      words && svgNode("text", { x: left + 6, y: BAR_HEIGHT / 2 + 4, ...(part === IDLE ? { class: "idle" } : { stroke: part.colour }) }, words),
    ];
  });
  return svgNode("svg", { height: BAR_HEIGHT, "aria-hidden": true }, pieces);
}

/** Returns the element, and what draws its bars once it has a width. */
function barsOf(ofApp, count) {
  const places = firstPlaces(ofApp, count);
  const labels = shortLabels(places.map(({ name }) => name));
  const usual = ofApp.places.length > 2 ? ofApp.usual : null;
  const middle = { name: `median of ${ofApp.places.length.toLocaleString("en")}`, seconds: ofApp.usual };
  const rows = [...(ofApp.isCrowd ? [[middle, middle.name]] : []), ...places.map((place, i) => [place, labels[i]])];
  const hasIdle = rows.some(([{ seconds }]) => seconds[IDLE.index]);

  function row([place, label]) {
    const figures = () => barTip(place, place === middle ? null : usual);
    const canChoose = offered.place.some(([key]) => key === place.key);
    const node = el("button", {
      className: `place ${place === middle ? "usual" : ""} ${place.mark ? "partial" : ""}`,
      name: `${ofApp.key} ${place.name}`,
      ariaPressed: !!place.isChosen,
      ariaLabel: printable([place.name, ...figures().filter(Boolean).map(([name, value]) => `${[name].flat().at(-1)} ${value}`)].join(", ")),
      onclick: () => update({ place: place.key === state.place || !canChoose ? "" : place.key, pid: "", finding: "" }),
      onmousemove: (event) => showTip(event, place.name, figures()),
      onmouseleave: hideTip,
      onblur: hideTip,
      // After the frame in which focusing scrolls the page, which hides any tip.
      onfocus: () => requestAnimationFrame(() => node.matches(":focus-visible") && showTipAt(node.children[1], place.name, figures())),
    },
    el("span", {}, place.mark ? `${label} (${place.mark})` : label),
    el("div"),
    el("span", { className: "number" }, formatAmount(shownSeconds(place.seconds), "s")),
    el("span", { className: "number idle" }, hasIdle && formatAmount(place.seconds[IDLE.index], "s")));
    return node;
  }

  const nodes = rows.map(row);
  const heading = el("div", { className: "columns" }, el("span"), el("span"),
    el("span", { className: "number" }, state.idle || !hasIdle ? "Total" : "Not idle"), el("span", { className: "number idle" }, hasIdle && "Idle"));
  const longest = Math.max(...rows.map(([{ seconds }]) => shownSeconds(seconds))) || 1;
  const draw = () => {
    const scale = nodes[0].children[1].clientWidth / longest;
    nodes.forEach((node, i) => node.children[1].replaceChildren(drawBar(rows[i][0].seconds, scale)));
  };
  return [el("div", { className: "bars" }, heading, nodes), draw];
}

function waitsTable(account, ofApp) {
  const chosen = ofApp.places.filter(({ isChosen }) => isChosen);
  const whole = ofApp.places.filter(({ mark }) => !mark);
  const places = [chosen, whole, ofApp.places].find((some) => some.length);
  const least = SMALLEST_WAIT * sumOf(places.map(({ seconds }) => shownSeconds(seconds)));
  const every = waitsOf(account, places);
  // Among thousands of hosts, the one that waits is a small share of all the time.
  const waits = every.filter(({ seconds, hosts }) => seconds >= (least * hosts.size) / places.length).slice(0, LARGEST_WAITS);
  if (!waits.length) return null;
  const hosts = distinct(places.map(({ host }) => host));
  const where = places.length === 1 ? places[0].name : hosts.length === 1 ? hosts[0] : `${hosts.length.toLocaleString("en")} hosts together`;

  function functionButton({ name, short }) {
    const onclick = () => {
      const place = chosen.length ? state.place : "";
      update({ kind: kindOf("waits"), app: ofApp.key, place, search: exactly(name), zoom: [], finding: "" });
      byId("profile").scrollIntoView();
    };
    return el("button", { title: name, onclick }, el("span", {}, short));
  }

  const holderOf = ({ holder, pid, pids }) => holder && (pids.size > 1 ? holder : `${holder} (pid ${pid})`);
  const columns = [
    ["Function", "symbol", (wait) => wait.name && functionButton(wait)],
    ["Target", "prose", ({ target }) => target],
    ["Holder or other end", "prose", holderOf],
    ["Thread", "", ({ thread }) => thread],
    ["On", "", (wait) => hosts.length > 1 && (wait.hosts.size > 1 ? `${wait.hosts.size.toLocaleString("en")} hosts` : [...wait.hosts][0])],
  ].filter(([, , cell]) => waits.some(cell));
  const row = (wait) => el("tr", {},
    el("th", { scope: "row" }, partSwatch(wait.cause), partName(wait.cause), wait.part === IDLE && el("small", {}, " idle")),
    el("td", { className: "number bar", style: { "--bar": `${(100 * wait.seconds) / waits[0].seconds}%` } }, formatAmount(wait.seconds, "s")),
    columns.map(([, className, cell]) => el("td", { className }, cell(wait) || NOT_MEASURED)));
  return el("div", { className: "scroll" }, el("table", { className: "waits" },
    el("thead", {}, el("tr", {}, el("th", {}, `Largest waits on ${where}`), el("th", { className: "number" }, "Time"), columns.map(([title]) => el("th", {}, title)))),
    el("tbody", {}, waits.map(row))));
}

/** The bars and the timeline of causes show the same hosts, in the same order. */
async function startAccount() {
  const account = await loadAccount(DATA.account);
  const [holder, showStrips] = [byId("accounts"), createStrips(account, byId("causes"))];
  const counts = new Map();
  const countOf = ({ key }) => counts.get(key) ?? FIRST_PLACES;
  let apps;

  function moreButton(ofApp) {
    const left = ofApp.places.length - firstPlaces(ofApp, countOf(ofApp)).length;
    const onclick = () => (counts.set(ofApp.key, countOf(ofApp) + MORE_PLACES), draw());
    return left > 0 && el("p", { className: "note" }, `${left.toLocaleString("en")} more are nearer to the median. `,
      el("button", { className: "more hint", name: `more ${ofApp.key}`, onclick }, `Show ${Math.min(left, MORE_PLACES)} more`));
  }

  function draw() {
    const focused = holder.contains(document.activeElement) && document.activeElement.name;
    const bars = apps.map((ofApp) => barsOf(ofApp, countOf(ofApp)));
    holder.replaceChildren(...apps.map((ofApp, i) => el("div", { className: "account" },
      el("h3", {}, ofApp.app ?? "Whole hosts", " ", el("small", {}, ofApp.notes.join(" · "))),
      bars[i][0], moreButton(ofApp), waitsTable(account, ofApp))));
    if (!apps.length) holder.append(el("p", { className: "empty" }, "No thread was recorded in this selection."));
    for (const [, drawBars] of bars) drawBars();
    const shown = apps.flatMap((ofApp) => firstPlaces(ofApp, countOf(ofApp)));
    byId("parts").replaceChildren(...partsKey(shownParts().filter(({ index }) => shown.some(({ seconds }) => seconds[index]))));
    if (focused) all("button", holder).find(({ name }) => name === focused)?.focus({ preventScroll: true });
    showStrips(apps.map((ofApp) => ({ ...ofApp, places: firstPlaces(ofApp, countOf(ofApp)) })));
  }

  const reselect = () => ((apps = accountsOfApps(account)), draw());
  watch(["range", "window", "app", "place", "variant", "finding", "idle", ...OWNER_KEYS], reselect);
  onWidthChange(holder, draw);
  reselect();
}
