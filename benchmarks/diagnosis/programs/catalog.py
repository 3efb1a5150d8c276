#!/usr/bin/python3
"""`catalog.py COUNT` looks up random rows of an SQLite file, which it maps into memory."""

import random
import sqlite3
import sys


def look_up(database, key):
    return database.execute("select length(body) from items where id = ?", (key,)).fetchone()


database = sqlite3.connect("file:/var/tmp/catalog.db?immutable=1", uri=True)
database.execute("pragma mmap_size = 1000000000")
(rows,) = database.execute("select max(id) from items").fetchone()
random.seed(1)
for _ in range(int(sys.argv[1])):
    look_up(database, random.randint(1, rows))
    sum(range(7000))
