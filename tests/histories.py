"""A folder of many runs: copies of a real one, each with a rate and a commit of its own."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

CLUSTER = """
hosts: node1
transport: local
apps:
  load:
    run: echo rate 1234567
    collect: []
    decides: false
    metrics:
      rate: {pattern: 'rate ([\\d.]+)', unit: req/s, better: higher}
"""
DAY = 86400


def record(folder):
    (folder / "cluster.yml").write_text(CLUSTER)
    command = [Path(sys.executable).with_name("fleetprof"), "run", "--hosts", "cluster.yml"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return (folder / "runs/latest").resolve()


def plant(source, out, rates, tag="nightly-{}"):
    """Raw files only, a day apart, the oldest first."""
    derived = shutil.ignore_patterns("report.html", "tables", "figures.json")
    folders = []
    for number, rate in enumerate(rates):
        name = f"{source.name[:-6]}{number:06x}"
        folder = shutil.copytree(source, out / name, ignore=derived)
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest |= {"id": name, "tag": tag.format(number)}
        manifest["created"] -= DAY * (len(rates) - number)
        manifest["commit"] = hashlib.sha1(name[-6:].encode()).hexdigest()
        manifest["hosts"]["node1"]["checksums"] = {}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        _print(folder / "hosts/node1", rate)
        folders.append(folder)
    return folders


def _print(host, rate):
    """As many bytes as were printed, so that the times of the output still hold."""
    text = f"rate {rate:07.6g}\n"
    (host / "load/stdout").write_text(text)
    sums, digest = host / "_host/checksums.txt", hashlib.sha256(text.encode()).hexdigest()
    sums.write_text(re.sub(r"(?m)^\w+(?=  load/stdout$)", digest, sums.read_text()))
