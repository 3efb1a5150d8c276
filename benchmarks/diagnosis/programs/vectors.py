#!/usr/bin/python3
"""`vectors.py COUNT` scores random rows of a table of vectors, which it maps into memory."""

import mmap
import os
import random
import sys


def score_row(table, start):
    return sum(table[start : start + 8192])


table = mmap.mmap(os.open("/var/tmp/vectors.bin", os.O_RDONLY), 0, prot=mmap.PROT_READ)
table.madvise(mmap.MADV_RANDOM)
random.seed(1)
for _ in range(int(sys.argv[1])):
    score_row(table, random.randrange(len(table) // 8192) * 8192)
