// `tiles.js COUNT` keeps an index of tiles, and encodes some. It collects after each, if it may.
const index = Array.from({ length: 200000 }, (_, id) => ({ id, corner: [id % 512, id >> 9] }));

function encodeTile(number) {
  return JSON.stringify(index.slice(number * 100, number * 100 + 50000)).length;
}

for (let number = 0; number < Number(process.argv[2]); number++) {
  encodeTile(number);
  globalThis.gc?.();
}
