"""From the flags of `export` to the part of a run that they name."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Final

from fleetprof.errors import UsageError
from fleetprof.model.run import StoredRun, Window
from fleetprof.model.selection import Selection, captures_of
from fleetprof.model.window_names import axes_of, repeated_name, variant_labels, windows_matching

KINDS: Final = ("cpu", "waits", "wall")
_MOST_LISTED = 12


def select(
    run: StoredRun,
    host: str = "",
    app: str = "",
    window: str = "",
    collector: str = "",
    variant: str = "",
    kind: str = "cpu",
) -> Selection:
    if kind not in KINDS:
        raise UsageError(f'--kind: "{kind}" is unknown. Use one of {", ".join(KINDS)}.')
    _must_have("host", host, run.hosts)
    _must_have("app", app, run.apps)
    windows = _of_variant(run, variant) if variant else run.windows
    if window:
        matches = windows_matching(windows, window)
        if not matches:
            names = [w.variant or (w.id if w.is_round else repeated_name(w)) for w in windows]
            has = _listed([*names, *(one.id for one in windows)])
            whose = f'"{variant}"' if variant else "the run"
            raise UsageError(f'--window: {whose} has no window "{window}". It has {has}.')
        is_one = len(matches) == 1 and matches[0].variant != window
        windows = matches if is_one else _sound(run, matches, f'--window: "{window}"')
    elif variant:
        windows = _sound(run, windows, f'--variant: "{variant}"')
    chosen = _outermost(run, windows) if window or variant else []
    of_waits = {c.collector for _, c in captures_of(run.executions) if c.reading.wall_time}
    kind = "waits" if kind == "cpu" and collector in of_waits else kind
    whole = Selection(run, host or None, app or None, chosen, collector=collector or None)
    return replace(whole, kind=KINDS[KINDS.index(kind)])


def _must_have(noun: str, name: str, names: Collection[str]) -> None:
    if name and name not in names:
        raise UsageError(f'--{noun}: the run has no {noun} "{name}". It has {_listed(names)}.')


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    shown = [f'"{name}"' if "," in name else name for name in distinct[:_MOST_LISTED]]
    return ", ".join(shown + ["..."] * (len(distinct) > _MOST_LISTED)) or "none"


def _of_variant(run: StoredRun, text: str) -> list[Window]:
    """The rounds of each variant that has all these values, given in any order."""
    variants = variant_labels(run)
    if not variants:
        raise UsageError(f"--variant: {run.id} is no sweep. For a window's label, use --window.")
    wanted = {(key.strip(), value.strip()) for key, value in axes_of(text).items()}
    names = {name for name, labels in variants.items() if name == text or wanted <= labels.items()}
    if not names:
        _must_have("variant", text, variants)
    if rounds := [window for window in run.windows if window.variant in names]:
        return rounds
    raise UsageError(f'--variant: the run ended before "{text}" began.')


def _sound(run: StoredRun, windows: list[Window], asked: str) -> list[Window]:
    """A warm-up, or what failed, is exported only when it is named by itself."""
    counted = {window.id for window in Selection(run).counted_rounds}
    if sound := [w for w in windows if (w.id in counted if w.is_round else not w.error)]:
        return sound
    raise UsageError(
        f"{asked} has only what does not count: failures, warm-ups, or rounds without collectors. "
        f"To export one anyway, give --window one of {_listed(one.id for one in windows)}."
    )


def _outermost(run: StoredRun, windows: list[Window]) -> list[Window]:
    """A window within another would count twice."""
    covered: set[str | None] = {window.id for window in windows}
    for window in run.windows:  # each comes after its parent
        covered |= {window.id} if window.parent in covered else set()
    return [window for window in windows if window.parent not in covered]
