// The flame graph: a canvas with the root at the top. Click or press Enter to zoom.

const ROW = 22;
const THINNEST = 0.7; // pixels
const THINNEST_ROW_ON_PAPER = 8;
const DEEPEST = 600; // rows below the zoomed frame
const USER_HUES = [215, 155, 262, 186, 110, 300];

function hashOf(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return hash >>> 0;
}

const partOfFrame = (profile, frame) => showsWaits() && frame >= 0 && partOfLeaf(profile.names[frame]);

/** A function's colour: one family of hues for each binary, orange for the kernel. */
function frameColour(profile, frame) {
  const part = partOfFrame(profile, frame);
  if (part) return part.colour;
  const hash = hashOf(profile.names[frame]) >>> 8;
  const light = (state.dark ? 65 : 74) + (hash % 9);
  if (profile.spinning.has(frame)) return `hsl(220 10% ${light}%)`;
  // Among waits, the strong colours are the causes'.
  if (profile.kernel.has(frame)) return `hsl(${24 + (hash % 17)} ${showsWaits() ? 28 : 88}% ${light - 4}%)`;
  const family = (profile.binaryOf[frame] ? profile.binaryOf[frame] - 1 : hash % 4) % USER_HUES.length;
  return `hsl(${USER_HUES[family] - 11 + (hash % 23)} ${showsWaits() ? 22 : 60}% ${light + (showsWaits() ? 5 : 0)}%)`;
}

/** Red for more than the base, blue for less; full strength at twice or half. */
function changeColour(own, base) {
  const strength = clamp((2 * Math.abs(own - base)) / Math.max(own, base), 0, 1);
  const grey = state.dark ? [150, 157, 170] : [218, 222, 229];
  const vivid = own > base ? [246, 108, 98] : [92, 162, 245];
  return `rgb(${grey.map((level, i) => Math.round(level + (vivid[i] - level) * strength))})`;
}

/** The call tree. Children are worked out when asked for: most are too thin ever to be drawn. */
function callTree(profile, { own, base }, inverted) {
  const { starts, frames, inlining } = profile;
  const newNode = (frame, parent) =>
    ({ frame, parent, depth: parent ? parent.depth + 1 : 0, own: 0, base: 0, inlining: 0, stacks: [] });
  const add = (node, stack) => {
    node.stacks.push(stack);
    node.own += own[stack];
    if (base) node.base += base[stack];
  };
  const root = newNode(-1, null);
  for (let stack = 0; stack < profile.count; stack++) {
    if (own[stack] || base?.[stack]) add(root, stack);
  }

  function childrenOf(node) {
    if (node.children) return node.children;
    const children = new Map();
    for (const stack of node.stacks) {
      if (node.depth >= starts[stack + 1] - starts[stack]) continue;
      const at = inverted ? starts[stack + 1] - 1 - node.depth : starts[stack] + node.depth;
      const frame = frames[at];
      let child = children.get(frame);
      if (!child) children.set(frame, (child = newNode(frame, node)));
      add(child, stack);
      if (inlining) child.inlining |= inlining[at];
    }
    node.stacks = null;
    node.children = [...children.values()].sort((a, b) => b.own + b.base - a.own - a.base);
    return node.children;
  }
  return { root, childrenOf };
}

/** The first of the ways to write a name that fits, or else the start of the last. */
function fitText(context, texts, width) {
  const fits = texts.find((text) => text.length < width / 3 && context.measureText(text).width <= width);
  if (fits) return fits;
  const text = texts.at(-1).slice(0, Math.ceil(width / 3));
  const keep = Math.floor((text.length * width) / context.measureText(text).width) - 2;
  return keep < 2 ? "" : `${text.slice(0, keep)}…`;
}

function createFlame(profile, canvas) {
  let selection, tree, focus, hits;
  let cursor; // the node that the arrow keys are at
  let rows = [];
  // A differential frame is as wide as both sides together, so that what vanished still shows.
  const widthOf = (node) => node.own + node.base;
  const nameOf = (node) => (node.frame < 0 ? "all" : profile.shortNames[node.frame]);
  // A path of hashes: names are too long for a URL, and their numbers change as a run grows.
  const stepOf = (node) => hashOf(profile.names[node.frame]).toString(36);
  const pathOf = (node) => (node.parent ? [...pathOf(node.parent), stepOf(node)] : []);
  const boxOf = (node) => rows[node?.depth]?.find((box) => box.node === node);
  const unit = () => profile.kinds[state.kind].unit;

  function layOut(width) {
    rows = [];
    for (let node = focus; node; node = node.parent) rows.unshift([{ node, x: 0, width }]);
    const scale = width / widthOf(focus);
    while (rows.length < focus.depth + DEEPEST) {
      const row = [];
      for (const box of rows.at(-1)) {
        let x = box.x;
        for (const node of tree.childrenOf(box.node)) {
          const wide = widthOf(node) * scale;
          if (wide < THINNEST) break;
          row.push({ node, x, width: wide });
          x += wide;
        }
      }
      // Paper does not scroll, and one rare, deep stack would take pages of it.
      if (!row.some((box) => !isPrinting() || box.width >= THINNEST_ROW_ON_PAPER)) break;
      rows.push(row);
    }
  }

  function colourOf(node) {
    if (selection.base) return changeColour(node.own, node.base);
    if (node.frame < 0) return state.dark ? "#969daa" : "#dadee5";
    return frameColour(profile, node.frame);
  }

  function draw() {
    const empty = !widthOf(tree.root);
    Object.assign(byId("flame-empty"), { hidden: !empty, textContent: nothingHere() });
    byId("flame-reset").disabled = focus === tree.root;
    if (empty) rows = [];
    else layOut(canvas.clientWidth);
    const context = sizeCanvas(canvas, Math.max(rows.length * ROW, 1));
    const font = `12px ${cssValue("--sans")}`;
    context.textBaseline = "middle";
    const fadedInk = cssValue("--text");
    rows.forEach((row, depth) => {
      for (const { node, x, width } of row) {
        const faded = hits ? !hits[node.frame] : depth < focus.depth;
        context.globalAlpha = faded ? 0.28 : 1;
        context.fillStyle = colourOf(node);
        context.beginPath();
        context.roundRect(x, depth * ROW, width > 2 ? width - 1 : width, ROW - 1, width > 6 ? 2.5 : 0);
        context.fill();
        if (width < 30) continue;
        context.globalAlpha = faded ? 0.7 : 1;
        context.fillStyle = faded ? fadedInk : "#11151c";
        context.font = node.inlining === INLINED ? `italic ${font}` : font;
        const amount = selection.base
          ? formatChange(difference(node.own, node.base), unit())
          : formatAmount(node.own, unit());
        const name = nameOf(node);
        const [scope, method] = splitScope(name);
        const texts = [`${name}  ${amount}`, name, ...(scope ? [`…::${method}`, method] : [])];
        context.fillText(fitText(context, texts, width - 11), x + 5, depth * ROW + ROW / 2);
      }
    });
    if (!boxOf(cursor)) cursor = focus;
    if (empty || !canvas.matches(":focus-visible")) return;
    const { x, width } = boxOf(cursor);
    Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: fadedInk });
    context.strokeRect(x + 1, cursor.depth * ROW + 1, Math.max(width - 3, 1), ROW - 3);
  }

  function nodeAt({ offsetX, offsetY }) {
    const row = rows[Math.floor(offsetY / ROW)] ?? [];
    return row.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node;
  }

  function describe(node) {
    const amount = (value) => formatAmount(value, unit());
    const module = profile.modules[node.frame] && ["Binary", profile.modules[node.frame]];
    const inlined = node.inlining & INLINED && ["Inlined", node.inlining & CALLED ? "in some calls" : "into its caller"];
    if (selection.base) {
      const ratio = node.base ? ` (${(node.own / node.base).toFixed(2)}×)` : "";
      return [
        [selection.ownName, amount(node.own)],
        [selection.baseName, amount(node.base)],
        ["Change", formatChange(difference(node.own, node.base), unit()) + ratio],
        module,
        inlined,
      ];
    }
    const below = tree.childrenOf(node).reduce((sum, child) => sum + child.own, 0);
    const self = node.own - below < node.own * 1e-9 ? 0 : node.own - below;
    const withShare = (value) => `${amount(value)} (${formatShare(value, tree.root.own)})`;
    const part = partOfFrame(profile, node.frame);
    if (part) return [[[partSwatch(part), partName(part)], withShare(node.own)]];
    return [["Total", withShare(node.own)], !state.inverted && ["Self", withShare(self)], module, inlined];
  }

  const zoom = (node) => node && update({ zoom: pathOf(node) });

  function moveCursor(node) {
    const box = boxOf(node);
    if (!box) return;
    cursor = node;
    draw();
    const [scroller, y] = [canvas.parentElement, node.depth * ROW];
    scroller.scrollTop = clamp(scroller.scrollTop, y + ROW - scroller.clientHeight, y);
    const { left, top } = canvas.getBoundingClientRect();
    showTip({ clientX: left + box.x, clientY: top + y + ROW / 2 }, nameOf(node), describe(node));
  }

  canvas.addEventListener("keydown", (event) => {
    if (!rows.length || event.altKey || event.metaKey) return;
    const beside = (step) => rows[cursor.depth][rows[cursor.depth].indexOf(boxOf(cursor)) + step]?.node;
    const moves = {
      ArrowLeft: beside(-1), ArrowRight: beside(1), ArrowUp: cursor.parent, ArrowDown: tree.childrenOf(cursor)[0],
    };
    if (event.key === "Enter" || event.key === " ") zoom(cursor);
    else if (event.key in moves) moveCursor(moves[event.key]);
    else return;
    event.preventDefault();
  });
  canvas.addEventListener("focus", draw);
  canvas.addEventListener("blur", () => (hideTip(), draw()));
  canvas.addEventListener("mousemove", (event) => {
    const node = nodeAt(event);
    canvas.style.cursor = node ? "pointer" : "";
    if (node) showTip(event, nameOf(node), describe(node));
    else hideTip();
  });
  canvas.addEventListener("mouseleave", hideTip);
  canvas.addEventListener("click", (event) => zoom((cursor = nodeAt(event) ?? focus)));

  /** Show a selection, zoomed as far as it has the frames. Returns the function zoomed to. */
  return function show(newSelection, newHits) {
    if (newSelection !== selection || tree.inverted !== state.inverted) {
      tree = { ...callTree(profile, newSelection, state.inverted), inverted: state.inverted };
    }
    [selection, hits, focus] = [newSelection, newHits, tree.root];
    for (const step of state.zoom) {
      const child = tree.childrenOf(focus).find((node) => stepOf(node) === step);
      if (!child) break;
      focus = child;
    }
    draw();
    return focus.frame;
  };
}
