"""A comparison as JUnit XML: one test for each quantity that decides the verdict."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fleetprof.analysis.changes import Change
from fleetprof.analysis.compare import Comparison
from fleetprof.report.comparison import change_row, function_rows
from fleetprof.text import printable


def junit(comparison: Comparison, limit: float = 0.0) -> str:
    """A test fails if it is surely slower, by more than `limit`; an inconclusive one is skipped."""
    name = _text(f"{comparison.run.label} against {comparison.base.label}")
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name)
    for change in comparison.changes:
        if change.decides:
            _case(suite, change, comparison, limit)
    if not len(suite):
        case = SubElement(suite, "testcase", classname="fleetprof", name="comparison")
        SubElement(case, "skipped", message=_text(comparison.text))
    suite.set("tests", str(len(suite)))
    for count, outcome in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{outcome}"))))
    SubElement(suite, "system-out").text = _text("\n".join([comparison.text, *comparison.notes]))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(suite: Element, change: Change, comparison: Comparison, limit: float) -> None:
    classname = _text("fleetprof" if change.app is None else f"fleetprof.{change.app}")
    case = SubElement(suite, "testcase", classname=classname, name=_text(change.name))
    _, base, run, percent, interval, verdict = change_row(change)
    figures = "; ".join(filter(None, [percent, interval and f"95% interval {interval}"]))
    message = _text(f"{verdict}: {run} against {base}" + (f" ({figures})" if figures else ""))
    if change.regressed(limit):
        where = "\n".join(f"{row[0]}: {row[-1]}" for row in function_rows(comparison, 10))
        SubElement(case, "failure", message=message, type="regression").text = _text(where)
    elif change.verdict == "inconclusive":
        SubElement(case, "skipped", message=message)
    else:
        SubElement(case, "system-out").text = message


def _text(text: str) -> str:
    """XML 1.0 cannot hold most control characters, nor these two, even as references."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
