"""Faults that the diagnosis was not tuned on."""

from benchmarks.diagnosis.case import Case

CASES: list[Case] = []
