"""The core asks collectors what they can do, and knows none of them."""

import ast
import re
from pathlib import Path

from fleetprof.collectors import BUILT_IN

CHECKOUT = Path(__file__).parents[2]
SOURCE = CHECKOUT / "profiling/fleetprof"
# These name the formats of files, which are called after the same tools.
ABOUT_FORMATS = (
    "formats/detect.py",
    "formats/folded.py",
    "formats/py_spy.py",
    "store/importing.py",
)
DECLARED = {metric.name for collector in BUILT_IN.values() for metric in collector.metrics}


def nodes(pattern, exempt=()):
    for file in SOURCE.glob(pattern):
        if not (name := str(file.relative_to(SOURCE))).startswith(exempt):
            yield from ((name, node) for node in ast.walk(ast.parse(file.read_text())))


def texts(pattern, exempt=()):
    constants = (one for one in nodes(pattern, exempt) if isinstance(one[1], ast.Constant))
    return [(file, node.value) for file, node in constants if isinstance(node.value, str)]


def test_no_other_file_names_a_collector():
    """The agent's samplers have the names of the collectors that ask for them."""
    found = texts("**/*.py", ("collectors/", "store/format1.py", "agent/samplers", *ABOUT_FORMATS))
    names = BUILT_IN.keys() - {"waits"}  # which is also a table, and a kind of profile
    as_process = ("agent/context/survey.py", "py-spy")  # the program, which is no app's neighbour
    assert [one for one in found if one[1] in names and one != as_process] == []


def test_no_other_file_imports_a_built_in_collector_or_tests_its_class():
    public = ("fleetprof.collectors.base", "fleetprof.collectors.own")
    for file, node in nodes("**/*.py", ("collectors/",)):
        if isinstance(node, ast.ImportFrom) and "fleetprof.collectors." in (node.module or ""):
            assert node.module in public, file
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
            assert not re.search(r"\b(Own|Collector)\b", ast.unparse(node.args[1])), file


def test_the_base_class_knows_no_tool():
    text = (SOURCE / "collectors/base.py").read_text()
    assert re.findall(rf"(?i)\b(?:perf|Events \w+abled|{'|'.join(BUILT_IN)})\b", text) == []


def test_the_analysis_uses_only_metrics_that_a_collector_declares():
    """Any text that is shaped like a metric's name must be one."""
    found = {
        text for _, text in texts("analysis/**/*.py") if re.fullmatch(r"[a-z]+\.[a-z_]+", text)
    }
    assert found - DECLARED == set()
    assert {"tcp.retransmits", "throttle.cgroup", "pressure.io", "cache.miss_rate"} <= found


def test_the_docs_list_the_metrics_of_system_with_their_units():
    section = (
        (CHECKOUT / "docs/collectors.md").read_text().split("\n## system\n")[1].split("\n## ")[0]
    )
    rows = re.findall(r"(?m)^\| (`.*?`) \| *(.*?) *\| (gauge|delta) \|", section)
    listed = {
        (name, unit, kind)
        for names, unit, kind in rows
        for name in re.findall(r"`([a-z_.]+?)(?:\.<\w+>)?`", names)
    }
    assert listed == {metric[:3] for metric in BUILT_IN["system"].metrics}
