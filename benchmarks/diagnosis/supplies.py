"""Programs and data, each made once for a bed. Hosts see them under /run/bed, with bin on PATH."""

import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.bed import Bed

PROGRAMS = Path(__file__).with_name("programs")
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))
AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"  # PostgreSQL refuses root
_CC = "-O1 -fno-optimize-sibling-calls -pthread"
_CERTIFY = "openssl req -x509 -nodes -subj /CN=bed -keyout - 2>/dev/null -newkey"
_RECIPES = {
    **{
        name: f"cc {_CC} $from/{name}.c -o bin/{name}"
        for name in ("ingest", "render", "logship", "scan")
    },
    **{
        name: f"install $from/{name} bin/"
        for name in ("ask.py", "catalog.py", "ledger.py", "quotes.py", "exporter")
    },
    **{name: f"install $from/{name} bin/" for name in ("uploader", "vectors.py", "carts.js")},
    **{
        name: f"cp $from/{name} bin/"
        for name in ("signups.js", "batches.js", "visits.js", "backend.js", "invoices.py")
    },
    **{
        name: f"install $from/{name} bin/"
        for name in ("teams.py", "accounts.py", "postings.py", "deliver.py", "syslogd", "tiles.js")
    },
    **{
        name: f"mpicc {_CC} $from/{name}.c -o bin/{name}"
        for name in ("stencil", "farm", "particles", "climate")
    },
    "libcompat.so": "cc -O1 -shared -fPIC $from/compat.c -o data/libcompat.so",
    **{
        name: f"javac -J-XX:TieredStopAtLevel=1 -d bin $from/{name}.java"
        for name in ("Orders", "Bookings", "Stock", "Checkout")
    },
    "graph": "go build -o bin/graph $from/graph.go",
    "locale": "localedef -i en_US -f ISO-8859-1 data/en_US",
    "certificates": f"{_CERTIFY} ec -pkeyopt ec_paramgen_curve:P-256 >data/ec.pem;"
    f" {_CERTIFY} rsa:4096 >data/rsa.pem",
    "postgres": f"ln -s {POSTGRES}/postgres bin/",
    "backup": "cp $(command -v sha256sum) bin/backup",
    "indexer": "cp $(command -v md5sum) bin/indexer",
}
_DATABASE = f"""
    mkdir -m 777 /run/bed/data/pg; cd /; PATH={POSTGRES}:$PATH
    {AS_NOBODY} initdb -N -A trust -U bench --no-locale --wal-segsize 1 /run/bed/data/pg/made
    {AS_NOBODY} pg_ctl -w -D /run/bed/data/pg/made -o '-F -k /tmp' -l /tmp/log start
    pgbench -h /tmp -U bench -i -q postgres
    {AS_NOBODY} pg_ctl -w -D /run/bed/data/pg/made stop
    rm -r /run/bed/data/pg/made/base/[14]  # the templates, which only make it slow to copy
"""


def supply(bed: Bed, name: str) -> None:
    for folder in ("bin", "data"):
        (bed.folder / folder).mkdir(exist_ok=True)
    if name == "text":
        _write_text(bed.folder / "data/text")
    elif name == "catalog":
        _write_catalog(bed.folder / "data/catalog.db")
    elif name == "database":
        bed.on("node1", f"set -e; {_DATABASE}")
    else:
        script = f"from=$1; umask 022; {_RECIPES[name]}"
        subprocess.run(["sh", "-c", script, "sh", PROGRAMS], cwd=bed.folder, check=True)


def _write_text(path: Path) -> None:
    """A megabyte in lines of words, which compresses about as prose does."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdluCM", k=rng.randint(2, 9))) for _ in range(3000)]
    lines = (" ".join(rng.choices(words, k=10)) for _ in range(15500))
    path.write_text("\n".join(lines) + "\n")


def _write_catalog(path: Path) -> None:
    """48 MB."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("create table items (id integer primary key, body)")
        database.executemany("insert into items values (null, zeroblob(?))", [(3900,)] * 12000)
