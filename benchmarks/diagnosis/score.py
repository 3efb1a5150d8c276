"""Judges the findings of a stored run against its truth. It needs no bed.

The *answer* is the first finding of the true kind about the true host; failing that, the first
that blames that host. To *blame* a host is to name it in a slow-host, stall or hang finding.

host      There is an answer, and no other host is blamed. For an imbalance, none is.
kind      The answer is of the true kind.
cause     The answer has a true cause.
culprit   The answer's `function` or `culprit` matches the truth, where that names any.
alarm     A healthy run has a slow-host, stall or hang finding.
no use    Every finding but the answer and the true statements of a limit, whatever its severity.
          Such a statement is an app's first `bottleneck`, with a cause that the workload lists
          for that app and that is not the answer's. So each repeat of the fault's cause counts,
          a timeout beside its hang too, and so does every doubt about the data.

A fault that slowed its host by less than 1.5x did not bite, and is reported but not scored.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fleetprof.analysis.findings import Finding

LEAST_SLOWDOWN = 1.5
_BLAMING = ("slow-host", "stall", "hang")
_FILE = "truth.json"


@dataclass(frozen=True)
class Known:
    """What is true of one run. Of a healthy one, `kind` is None."""

    case: str
    set: str
    limits: dict[str, list[str]]
    kind: str | None = None
    host: str | None = None
    causes: list[str] = field(default_factory=list)
    names: str | None = None
    slowdown: float | None = None  # as measured; a hang has none

    @property
    def is_weak(self) -> bool:
        return self.slowdown is not None and self.slowdown < LEAST_SLOWDOWN

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, folder: Path) -> "Known | None":
        file = folder / _FILE
        return cls(**json.loads(file.read_text())) if file.exists() else None


@dataclass(frozen=True)
class Score:
    known: Known
    findings: Sequence[Finding]
    useless: Sequence[Finding]
    right: dict[str, bool]  # by measure; a healthy run has only "quiet"

    @property
    def wrong(self) -> list[str]:
        return [measure for measure, is_right in self.right.items() if not is_right]


def judge(known: Known, findings: Sequence[Finding]) -> Score:
    blaming = [each for each in findings if each.kind in _BLAMING]
    if known.kind is None:
        return Score(known, findings, _useless(known, findings, None), {"quiet": not blaming})
    answers = [each for each in findings if each.kind == known.kind]
    if known.host:
        answers = [each for each in answers + blaming if known.host in each.hosts]
    answer = answers[0] if answers else None
    others = {host for each in blaming for host in each.hosts} - {known.host}
    right = {
        "host": bool(answer) and not others,
        "kind": bool(answer) and answer.kind == known.kind,
        "cause": bool(answer) and answer.cause in known.causes,
    }
    if known.names:
        named = (answer.function, answer.culprit) if answer else ()
        right["culprit"] = any(re.search(known.names, name) for name in named if name)
    return Score(known, findings, _useless(known, findings, answer), right)


def _useless(known: Known, findings: Sequence[Finding], answer: Finding | None) -> list[Finding]:
    unstated, useless = dict(known.limits), []
    for each in findings:
        if each is answer:
            continue
        is_limit = each.kind == "bottleneck" and each.cause in unstated.pop(each.app, ())
        if not is_limit or (answer and answer.cause == each.cause):
            useless.append(each)
    return useless
