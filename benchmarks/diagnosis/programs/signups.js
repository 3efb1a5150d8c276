// `node signups.js ROUNDS` checks and encodes the addresses that a file of the host's lists.
const fs = require("fs");

const listed = "/tmp/etc/addresses";
const addresses = fs.existsSync(listed) ? fs.readFileSync(listed, "utf8").split("\n") : [];
while (addresses.length < 4000) addresses.push(`user${addresses.length}@example.org`);

function countRepeats(address) {
  let repeats = 0;
  for (let i = 0; i < address.length; i++)
    for (let j = 0; j < i; j++) if (address.charCodeAt(i) === address.charCodeAt(j)) repeats++;
  return repeats;
}

function encodeAll() {
  return JSON.parse(JSON.stringify(addresses.map((address) => ({ address })))).length;
}

let total = 0;
for (let round = Number(process.argv[2]); round > 0; round--) {
  for (const address of addresses) total += countRepeats(address);
  total += encodeAll();
}
console.log(total);
