"""`planted.py N`: about N seconds of work, 70% of it in `planted_hot`. It prints what that took."""

import sys
import time


def planted_hot(x):
    for n in range(1_300_000):
        x = (x * 31 + n) % 1_000_003
    return x


def planted_rest(x):
    for n in range(560_000):
        x = (x * 37 + n) % 1_000_003
    return x


def caller(turns):
    hot, x = 0.0, 1
    for _ in range(turns):
        began = time.process_time()
        x = planted_hot(x)
        hot += time.process_time() - began
        x = planted_rest(x)
    return hot


if __name__ == "__main__":
    print(f"hot {caller(round(10 * float(sys.argv[1]))):.3f}")
    print(f"total {time.process_time():.3f}")
