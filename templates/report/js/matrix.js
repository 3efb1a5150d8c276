// The tables of hosts × functions.

const MATRIX_ROWS = 15;
const SMALLEST_ROW = 0.02; // of the largest
const MOST_NUMBER_COLUMNS = 24;

/** One column for each host or rank of an app. One with no samples has no passes. */
function matrixColumns(profile, app, sources) {
  const byPlace = new Map(groupsOf(soundest(sources, placeOf), placeOf).map((own) => [placeOf(own[0]), own]));
  const places = DATA.places.filter(([own, host, rank]) => own === app && (!ownerMask() || byPlace.has(placeOf({ app, host, rank }))));
  return places.map(([, host, rank, mark]) => {
    const own = byPlace.get(placeOf({ app, host, rank })) ?? [];
    return {
      place: placeKeys({ app, host, rank }).at(-1),
      name: placeName({ host, rank }),
      mark: own.length ? partialMark(own[0]) : mark,
      passes: own.length ? passesOf(profile, own, chosenRepeats()) : [],
    };
  });
}

/** The functions with the most own time in any column. */
function matrixFrames(profile, columns) {
  const [peak, self] = [0, 1].map(() => new Float32Array(profile.names.length));
  for (const { passes } of columns) {
    eachMeanRow(profile, passes, (stack, weight) => (self[profile.leaves[stack]] += weight));
    self.forEach((value, i) => value > peak[i] && (peak[i] = value));
    self.fill(0);
  }
  return highest(peak.length, MATRIX_ROWS, (frame) => peak[frame])
    .filter((frame, _, [first]) => peak[frame] >= peak[first] * SMALLEST_ROW);
}

function matrixTable(profile, app, sources) {
  const unit = profile.kinds[state.kind].unit;
  const columns = matrixColumns(profile, app, sources);
  if (ownerMask() && columns.length === 1) return el("p", { className: "empty" }, `Only ${columns[0].name} has it.`);
  const compact = columns.length > MOST_NUMBER_COLUMNS;
  const frames = matrixFrames(profile, columns);
  if (!frames.length) return el("p", { className: "empty" }, nothingHere());
  const rowOfLeaf = new Uint8Array(profile.names.length).fill(frames.length);
  frames.forEach((frame, index) => (rowOfLeaf[frame] = index));
  const rowOf = profile.leaves.map((frame) => rowOfLeaf[frame]);
  const sampled = columns.filter(({ passes }) => passes.length);
  for (const column of sampled) column.self = medianPass(profile, column.passes, rowOf, frames.length + 1);
  const whole = sampled.filter(({ mark }) => !mark);
  const largest = Math.max(...sampled.map(({ self }) => self[0]));

  function row(frame, index) {
    const middle = median(whole.map(({ self }) => self[index]));
    const cell = (column) => {
      if (!column.self) return el("td", { className: "number", title: "No samples" }, NOT_MEASURED);
      const value = column.self[index];
      // Against a floor, so that a sample or two in a minor function does not light up.
      const excess = (value - middle) / Math.max(middle, largest / 5);
      const heat = !column.mark && Math.abs(excess) > 0.1 ? clamp(Math.abs(excess), 0, 1) : 0;
      const against = whole.length > 1 && !column.mark ? "peers" : "";
      return el("td", {
        className: `number heat ${excess > 0 ? "more" : "less"} ${column.mark ? "partial" : ""}`,
        style: { "--heat": heat },
        onmousemove: (event) => showTip(event, profile.shortNames[frame], [
          [column.name, formatAmount(value, unit)],
          ["Median", formatAmount(middle, unit)],
          column.mark ? ["Partial", column.mark] : middle > 0 && ["Ratio", `${(value / middle).toFixed(2)}×`],
        ]),
        onmouseleave: hideTip,
        onclick: () => {
          update({ place: column.place, app: appKey(sources[0]), against, search: exactly(profile.names[frame]), zoom: [] });
          byId("profile").scrollIntoView();
        },
      }, compact ? "" : formatAmount(value, unit));
    };
    return el("tr", {}, functionCell(profile, frame),
      el("td", { className: "number median" }, formatAmount(middle, unit)), columns.map(cell));
  }

  const labels = shortLabels(columns.map(({ name }) => name));
  const heading = ({ name, mark }, i) =>
    el("th", { className: "number place", title: name }, el("span", {}, mark ? `${labels[i]} (${mark})` : labels[i]));
  return el("div", { className: "scroll" },
    el("table", { className: compact ? "matrix compact" : "matrix" },
      el("thead", {}, el("tr", {}, el("th", {}, "Function"),
        el("th", { className: "number median" }, "Median"), columns.map(heading))),
      el("tbody", {}, frames.map(row))));
}

/** A table for each app, since only hosts that do the same work can be compared. */
function drawMatrices(profile, container) {
  const tables = groupsOf(present(profile), (source) => source.app).flatMap((sources) => {
    const [{ app }] = sources;
    const used = soundest(sources, placeOf);
    const rounds = roundsNote("median", membersOf(profile, used, placeOf, chosenRepeats()));
    const notes = [ownerNote(), showsWaits() && profile.kinds[state.kind].name, state.variant, rounds, marksNotes(sources, used)[0], ...poolNotes(profile, sources)];
    return [
      el("h3", {}, app ?? "Whole hosts", " ", el("small", {}, notes.filter(Boolean).join(" · "))),
      app == null && DATA.unlike_hosts && !state.process && OWNERS.length
        ? el("p", { className: "empty" }, "These hosts do different things. Choose a process to compare those that run it.")
        : matrixTable(profile, app, sources),
    ];
  });
  container.replaceChildren(...(tables.length ? tables : [el("p", { className: "empty" }, nothingHere())]));
}
