"""A benchmark harness: a window around the suite, and one around each execution of a query.

    python examples/harness.py [HOSTS]
    fleetprof query --sql "SELECT labels['query'] AS query, avg(value) AS busy
        FROM scalars JOIN windows USING (run, window)
        WHERE metric = 'cpu.busy' AND name = 'query' GROUP BY 1"

The database here is SQLite, in this process. For a real one, give a cluster file that attaches to
its daemons, such as `apps: {db: {attach: {name: postgres}}}`, and send the queries to it.
"""

import sqlite3
import sys

import fleetprof

NUMBERS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 200000) "
QUERIES = {
    "sum": NUMBERS + "SELECT sum(n) FROM t",
    "distinct": NUMBERS + "SELECT count(DISTINCT n * n % 9973) FROM t",
}

database = sqlite3.connect(":memory:")
hosts = sys.argv[1] if len(sys.argv) > 1 else "local"
with fleetprof.start(hosts) as run, run.window("suite", database="sqlite"):
    for name, sql in QUERIES.items():
        for iteration in range(2):
            with run.window("query", query=name, iteration=iteration):
                database.execute(sql).fetchall()

for window in run.summary["windows"]:
    print(f"{window['seconds']:7.3f} s  {window['id']}")
print(run.folder / "report.html")
