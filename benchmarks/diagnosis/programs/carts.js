// `carts.js THOUSANDS` keeps about 40 MB of carts, and serves requests that each leave a buffer.
const carts = Array.from({ length: 400000 }, (_, id) => ({ id, items: [id, id + 1] }));

function serveRequest(number) {
  const prices = new Array(20000).fill(number);
  carts[number % carts.length].prices = prices;
  delete carts[(number + carts.length - 20) % carts.length].prices;
  return prices[number % prices.length];
}

let total = 0;
for (let number = 0; number < 1000 * process.argv[2]; number++) total += serveRequest(number);
console.log(total);
