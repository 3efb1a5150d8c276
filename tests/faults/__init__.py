"""Seeded rounds of faults: pick a job, a phase and one or two faults, and check the promise.

(a) nothing of ours is left, and settings are back; (b) nothing else is signalled; (c) nothing is
launched twice; (d) what was written comes home, byte for byte; (e) exit code and summary tell the
truth.
"""

from tests.faults.rounds import Plan, Round, choose

__all__ = ["Plan", "Round", "choose"]
