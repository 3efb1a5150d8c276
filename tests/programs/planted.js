// `node planted.js N` works for about N seconds, and prints how many of them plantedHot took.
"use strict";

let hot = 0;
let sink = 1;

function plantedHot(x) {
  for (let n = 0; n < 1400000; n++) x = (x * 31 + n) % 1000003;
  return x;
}

function other(x) {
  for (let n = 0; n < 600000; n++) x = (x * 37 + n) % 1000033;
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

const turns = Math.round(100 * Number(process.argv[2]));
for (let turn = 0; turn < turns; turn++) caller();
console.log(`hot ${hot.toFixed(3)}\ntotal ${seconds().toFixed(3)}`);
