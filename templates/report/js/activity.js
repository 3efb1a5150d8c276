// The strip above the flame graph: samples over time. Drag across it, or use the arrow keys, to narrow the profile.

const STRIP_HEIGHT = 46;
const KEY_STEPS = 50; // presses of an arrow key from one end to the other

function createActivity(profile, canvas) {
  const [first, last] = DATA.extent;
  const xOf = (time) => ((time - first) / (last - first)) * levels.length;
  const timeOf = (x) => first + clamp(x / canvas.clientWidth, 0, 1) * (last - first);
  let sources = [];
  let levels = [];
  let anchor = null;

  /** Weight under each pixel, with every bucket spread over the time it covers. */
  function measure() {
    levels = new Float64Array(canvas.clientWidth);
    const mask = ownerMask();
    for (const source of sources) {
      const buckets = [];
      eachBucket(profile, source, null, (firstRow, endRow, time) => {
        let weight = 0;
        eachChosenRow(profile, firstRow, endRow, (_, own) => (weight += own), mask);
        buckets.push([time, weight]);
      });
      buckets.forEach(([time, weight], i) => {
        const from = xOf(time);
        const to = xOf(Math.min(time + source.step, buckets[i + 1]?.[0] ?? Infinity));
        for (let x = Math.max(0, Math.floor(from)); x < Math.min(to, levels.length); x++) {
          levels[x] += (weight * (Math.min(to, x + 1) - Math.max(from, x))) / (to - from || 1);
        }
      });
    }
  }

  function draw(range = state.range) {
    const context = sizeCanvas(canvas, STRIP_HEIGHT);
    const top = Math.max(...levels) || 1;
    const [from, to] = range ? range.map(xOf) : [0, levels.length];
    context.fillStyle = cssValue("--accent");
    // One path for each shade: separate rectangles show seams on screens with a fractional scale.
    const [inside, outside] = [new Path2D(), new Path2D()];
    levels.forEach((level, x) => {
      const height = (level / top) * (STRIP_HEIGHT - 8);
      (x >= from && x <= to ? inside : outside).rect(x, STRIP_HEIGHT - height, 1, height);
    });
    for (const [path, alpha] of [[inside, 0.45], [outside, 0.13]]) {
      context.globalAlpha = alpha;
      context.fill(path);
    }
    context.globalAlpha = 1;
    if (range) for (const x of [from, to]) context.fillRect(x - 1, 0, 2, STRIP_HEIGHT);
  }

  const dragged = (event) => [anchor, event.offsetX].map(timeOf).sort((a, b) => a - b);
  canvas.addEventListener("pointerdown", (event) => {
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => anchor != null && draw(dragged(event)));
  canvas.addEventListener("pointercancel", () => ((anchor = null), draw()));
  canvas.addEventListener("pointerup", (event) => {
    if (anchor == null) return;
    const range = Math.abs(event.offsetX - anchor) > 3 ? dragged(event) : null;
    anchor = null;
    update({ range });
    draw();
  });
  canvas.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey || event.metaKey) return;
    event.preventDefault();
    const range = [...(state.range ?? DATA.extent)];
    range[event.shiftKey ? 1 : 0] += (direction * (last - first)) / KEY_STEPS;
    if (soundRange(range)) update({ range }, "arrows");
  });
  onWidthChange(canvas, () => (measure(), draw()));
  byId("activity-from").textContent = formatTime(first);
  byId("activity-to").textContent = formatTime(last);

  return function show(selection) {
    sources = selection.sources.filter((source) => source.timed);
    canvas.parentElement.hidden = !sources.length && !state.range;
    byId("activity-range").textContent = state.range?.map(formatTime).join(" to ") ?? (showsWaits() ? `${state.kind === kindOf("waits") ? "Waiting threads" : "Threads"} over time` : "Samples over time");
    measure();
    draw();
  };
}
