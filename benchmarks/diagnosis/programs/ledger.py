"""`ledger.py COUNT` commits so many entries to SQLite, at the pace at which they come."""

import sqlite3
import sys
import time


def commit_entry(database, number):
    with database:
        database.execute("update entries set amount = amount + 1 where id = ?", (number % 50,))


database = sqlite3.connect("/var/tmp/ledger.db")
database.executescript("""
    pragma journal_mode = persist;
    create table entries (id integer primary key, amount);
""")
with database:
    database.executemany("insert into entries values (?, 0)", [(n,) for n in range(50)])
for number in range(int(sys.argv[1])):
    time.sleep(0.02)
    commit_entry(database, number)
