// `node planted.js N` works for about N seconds, and prints how many of them plantedHot took.
"use strict";

const size = Math.round(200000 * Number(process.argv[2]));
let hot = 0;
let sink = 1;

function plantedHot(x) {
  for (let n = 0; n < 7 * size; n++) x = (x * 31 + n) % 1000003;
  return x;
}

function other(x) {
  for (let n = 0; n < 3 * size; n++) x = (x * 37 + n) % 1000033;
  return x;
}

function seconds() {
  const used = process.cpuUsage();
  return (used.user + used.system) / 1e6;
}

function caller() {
  const began = seconds();
  sink = plantedHot(sink);
  hot += seconds() - began;
  sink = other(sink);
}

// With more turns, plantedHot would be inlined, and V8's map would call it `caller`.
for (let turn = 0; turn < 100; turn++) caller();
console.log(`hot ${hot.toFixed(3)}\ntotal ${seconds().toFixed(3)}`);
