// `batches.js COUNT` builds batches of records that live for a moment, and sums each.
function buildBatch(size) {
  let batch = null;
  for (let id = 0; id < size; id++) batch = { id, tags: [id, id + 1], next: batch };
  return batch;
}

function sumBatch(batch) {
  let sum = 0;
  for (; batch; batch = batch.next) sum += batch.tags[1];
  return sum;
}

let total = 0;
for (let n = 0; n < Number(process.argv[2]); n++) total += sumBatch(buildBatch(10000));
console.log(total);
