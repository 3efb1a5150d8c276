// Numbers as people read them. Mirrors report/page/numbers.py.

const NOT_MEASURED = "–";
const SECONDS_IN = new Map(Object.entries({ s: 1, ms: 1e-3, msec: 1e-3, us: 1e-6, ns: 1e-9 }));

function threeDigits(value) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 99.95) return value.toFixed(0);
  return size < 0.001 ? value.toExponential(1) : value.toPrecision(3);
}

function scaled(value, base, prefixes) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index < prefixes.length - 1; index++) value /= base;
  return [Number.isInteger(value) ? String(value) : threeDigits(value), prefixes[index]];
}

function formatAmount(value, unit = "") {
  if (!Number.isFinite(value)) return NOT_MEASURED;
  if (unit === "%") return `${value.toFixed(1)}%`;
  if (["ms", "us", "ns"].includes(unit) && Math.abs(value) < 999.5) return `${threeDigits(value)} ${unit}`;
  if (SECONDS_IN.has(unit)) {
    value *= SECONDS_IN.get(unit);
    const small = value !== 0 && Math.abs(value) < 0.1;
    return small ? `${threeDigits(value * 1000)} ms` : `${threeDigits(value)} s`;
  }
  if (unit === "B" || unit === "B/s") {
    const [digits, prefix] = scaled(value, 1024, ["", "Ki", "Mi", "Gi", "Ti", "Pi"]);
    return `${digits} ${prefix}${unit}`;
  }
  const [digits, prefix] = scaled(value, 1000, ["", "k", "M", "G", "T", "P"]);
  if (unit === "1/s") return `${digits}${prefix}/s`;
  if (unit === "W" || unit === "J") return `${digits} ${prefix}${unit}`;
  return `${digits}${prefix} ${unit}`.trim();
}

const formatShare = (part, whole) => formatAmount((100 * part) / whole, "%");
const formatTime = (seconds) => `${seconds.toFixed(2)} s`;

/** Weights are stored to seven digits; a difference beyond those is rounding. */
const difference = (own, base) => (Math.abs(own - base) > 1e-6 * base ? own - base : 0);

function formatChange(value, unit) {
  const sign = value > 0 ? "+" : value < 0 ? "−" : "";
  return sign + formatAmount(Math.abs(value), unit);
}

function median(values) {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
