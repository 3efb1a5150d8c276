"""`invoices.py BATCHES` keeps its customers in memory, and renders their invoices as JSON."""

import gc
import json
import os
import sys


def render_invoice(customer):
    lines = [{"item": f"part {n}", "cents": n * customer["id"]} for n in range(20)]
    return json.dumps({"customer": customer, "lines": lines})


def release_memory():
    gc.collect()


customers = [{"id": n, "tags": [n]} for n in range(100_000)]
is_frugal = os.path.exists("/tmp/etc/collect_each_batch")
for _ in range(int(sys.argv[1])):
    for customer in customers[:100]:
        render_invoice(customer)
    if is_frugal:
        release_memory()
