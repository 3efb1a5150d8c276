// Searching for functions: by text, by a "whole name", or by a /regular expression/.

const PATTERN_SECONDS = 10;
// Signs that a C++ name does not have, unlike the brackets and stars of `operator()` and `char*`.
const LOOKS_LIKE_PATTERN = /^\^|\$$|\.[*+?]|\\.|[\w)]\|[\w(^]|\[\^?\w-\w/;

/** The search for one function and no other. */
const exactly = (name) => `"${name}"`;

function patternWorker() {
  let names;
  onmessage = ({ data }) => {
    if (Array.isArray(data)) names = data;
    else postMessage(Uint8Array.from(names, (name) => data.test(name)));
  };
}

/** Returns a function that matches a pattern in a worker, where one that never ends can be stopped. */
function createMatcher(names) {
  const script = URL.createObjectURL(new Blob([`(${patternWorker})()`], { type: "text/javascript" }));
  let worker, giveUp;
  const stop = () => giveUp?.();
  const match = (pattern) => new Promise((resolve) => {
    if (!worker) (worker = new Worker(script)).postMessage(names);
    const timer = setTimeout(stop, PATTERN_SECONDS * 1000);
    const finish = (hits) => (clearTimeout(timer), (giveUp = null), resolve(hits));
    giveUp = () => (worker.terminate(), (worker = null), finish(null));
    worker.onmessage = ({ data }) => finish(data);
    worker.onerror = stop;
    worker.postMessage(pattern);
  });
  return { match, stop };
}

/** `a.*b.*c` tries every a with every b, which takes minutes on C++ names. The first of each is enough. */
function withoutBacktracking(source) {
  const pieces = source.split(/\.\*\??/);
  const hasOneLength = (piece) => !/[\\|()[\]{}*+?]/.test(piece.replace(/\\[\Wbdsw]/gi, ""));
  if (pieces.length < 2 || !pieces.every(hasOneLength)) return source;
  return `^${pieces.map((piece, i) => `(?=(.*?${piece}))\\${i + 1}`).join("")}`;
}

/** Returns a search that gives `hits`, a flag for each function, or else a `problem`. */
function createSearch({ names, shortNames }) {
  const matcher = createMatcher(names);

  async function byPattern(source) {
    let pattern;
    try {
      pattern = new RegExp(withoutBacktracking(source), "is");
    } catch (error) {
      return { problem: `not a regular expression: ${error.message.split(": ").at(-1).toLowerCase()}` };
    }
    const hits = await matcher.match(pattern);
    return hits ? { hits, isPattern: true } : { problem: `the regular expression was stopped after ${PATTERN_SECONDS} s` };
  }

  return function search(typed) {
    matcher.stop();
    const query = typed.trim();
    if (!query) return {};
    const [, mark, inside] = query.match(/^(["/])(.+)\1$/s) ?? [];
    if (mark === '"') return { hits: names.map((name, i) => name === inside || shortNames[i] === inside) };
    if (mark === "/") return byPattern(inside);
    const text = query.toLowerCase();
    const has = (name) => name.toLowerCase().includes(text);
    const hits = names.map((name, i) => has(name) || (shortNames[i] !== name && has(shortNames[i])));
    return hits.includes(true) || !LOOKS_LIKE_PATTERN.test(query) ? { hits } : byPattern(query);
  };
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

function searchCaption(profile, { own }, { hits, problem, isPattern }) {
  if (!hits) return problem;
  const matched = weightUnder(profile, own, hits);
  const total = own.reduce((sum, weight) => sum + weight, 0);
  const amount = formatAmount(matched, profile.kinds[state.kind].unit);
  return `search matches ${amount} (${formatShare(matched, total)})${isPattern ? " as a regular expression" : ""}`;
}
