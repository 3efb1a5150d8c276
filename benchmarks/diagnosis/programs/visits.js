// `visits.js ROUNDS` counts visits by browser. Halfway, it reads those of /tmp/etc/agents.
const fs = require("fs");

function validateAgent(agent) {
  return /^(\w+\s?)+$/.test(agent);
}

function countVisits(agents) {
  const counts = new Map();
  for (const agent of agents.filter(validateAgent)) counts.set(agent, (counts.get(agent) ?? 0) + 1);
  return JSON.stringify([...counts].sort());
}

const rounds = Number(process.argv[2]);
for (let round = 0; round < rounds; round++) {
  countVisits(Array.from({ length: 5000 }, (_, n) => `Browser ${(n * round) % 997}`));
  if (round === rounds >> 1 && fs.existsSync("/tmp/etc/agents"))
    countVisits(fs.readFileSync("/tmp/etc/agents", "utf8").split("\n"));
}
