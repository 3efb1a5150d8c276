"""`postings.py ROUNDS` builds an index of small lists, and drops it again."""

import sys


def build_index():
    return [[[], [word]] for word in range(300_000)]


for _ in range(int(sys.argv[1])):
    build_index()
