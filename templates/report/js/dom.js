// Building the page. Text only ever enters as text nodes, so no symbol or label can be markup.

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const distinct = (values) => [...new Set(values)];

/** Spell out control characters, as text.py does. */
const printable = (text) => text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu, (character) => {
  const code = character.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
});

function el(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  for (const [name, value] of Object.entries(style ?? {})) node.style.setProperty(name, value);
  const shown = children.flat().filter((child) => child != null && child !== false);
  node.append(...shown.map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

/** Fill a <select> from [value, label] pairs, and hide it if that leaves no choice. */
function setOptions(select, options, value) {
  select.replaceChildren(...options.map(([key, label]) => el("option", { value: key }, label)));
  select.value = value;
  select.closest("label").hidden = options.length < 2;
}

/** Size a canvas in CSS pixels, sharp on dense screens. Returns its cleared context. */
function sizeCanvas(canvas, height) {
  // Browsers draw nothing on a canvas that is too tall.
  const scale = Math.min(window.devicePixelRatio || 1, 16000 / height);
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * scale);
  canvas.height = Math.round(height * scale);
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  return context;
}

const widthChecks = [];

/** Call back when an element's width changes; its height is the callback's own doing. */
function onWidthChange(node, callback) {
  let width = node.clientWidth;
  const check = () => {
    if (node.clientWidth === width) return;
    width = node.clientWidth;
    callback();
  };
  widthChecks.push(check);
  new ResizeObserver(() => requestAnimationFrame(check)).observe(node);
}

function showTip(event, title, rows) {
  const tip = byId("tip");
  const lines = rows.filter(Boolean).map(([label, value]) =>
    el("div", {}, el("span", {}, label), el("b", {}, value)));
  tip.replaceChildren(el("header", {}, title), ...lines);
  tip.hidden = false;
  const left = Math.max(0, Math.min(event.clientX + 14, window.innerWidth - tip.offsetWidth - 20));
  const fitsBelow = event.clientY + tip.offsetHeight + 24 < window.innerHeight;
  tip.style.left = `${left}px`;
  tip.style.top = `${Math.max(0, event.clientY + (fitsBelow ? 16 : -tip.offsetHeight - 12))}px`;
}

/** For the keyboard, which has no pointer. */
function showTipAt(node, title, rows) {
  const { left, top, height } = node.getBoundingClientRect();
  showTip({ clientX: left, clientY: top + height / 2 }, title, rows);
}

function hideTip() {
  byId("tip").hidden = true;
}
