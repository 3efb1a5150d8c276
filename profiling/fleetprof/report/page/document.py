"""Fills a template, and inlines the styles, scripts and data, so that the page needs no network."""

import functools
import io
import json
import os
import re
import shlex
import shutil
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from fleetprof import __version__
from fleetprof.analysis.pools import STAGES
from fleetprof.errors import UsageError
from fleetprof.function_names import long_arguments
from fleetprof.report.comparison.rows import wait_rows, waits_title, why_lines
from fleetprof.report.page import numbers
from fleetprof.report.page.account import part_of
from fleetprof.report.page.packing import as_columns
from fleetprof.shipped import shipped
from fleetprof.text import count, fold_hosts, printable

# Its 5 MB are copied as bytes: decoding them would double the time that a small page takes.
PLOTLY_GOES_HERE = "<plotly.min.js>"
STYLES = ("theme", "layout", "tables", "charts", "account", "print")
# One scope, in this order.
SCRIPTS = (
    *("dom", "numbers", "names", "state", "windows", "owners", "choices", "address", "print"),
    *("profile", "means", "figures", "search", "flame", "functions", "lines", "matrix"),
    *("activity", "explorer", "charts", "timeline", "plot", "curves"),
    *("causes", "account", "bars", "strips", "main"),
)


def write_page(path: Path, template: str, data: dict[str, Any], **context: object) -> None:
    folder = shipped("templates") / "report"
    layout = _environment().get_template(template)
    page = layout.render(
        data=data,
        data_json=Markup(_script_safe_json(_compact(data))),
        styles=_joined([folder / "css" / f"{name}.css" for name in STYLES]),
        scripts=_joined([folder / "js" / f"{name}.js" for name in SCRIPTS]),
        plotly=Markup(PLOTLY_GOES_HERE),
        **context,
    )
    before, _, after = page.encode().partition(PLOTLY_GOES_HERE.encode())
    plotly = _plotly().open("rb") if any(data["charts"].values()) else io.BytesIO()
    # A full disk or Ctrl-C must not leave half a page in place of a whole one.
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with plotly, partial.open("wb") as file:
            file.write(before)
            shutil.copyfileobj(plotly, file)
            file.write(after)
        partial.replace(path)
    except OSError as error:
        raise UsageError(f"{path}: cannot write the report: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def compile_templates() -> None:
    """Those that most runs need. The others would take longer than these, and can wait."""
    parts = ("verdict", "account", "profile", "counters", "hosts", "logs")
    for name in ("page", "run", *(f"parts/{part}" for part in parts)):
        _environment().get_template(f"{name}.html")


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(shipped("templates") / "report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        optimized=False,  # each template runs once
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(version=__version__, stages=STAGES, axis_reach=numbers.axis_reach)
    environment.globals.update(
        part_of=part_of, wait_rows=wait_rows, waits_title=waits_title, why_lines=why_lines
    )
    environment.filters.update(
        along_axis=numbers.along_axis,
        amount=numbers.amount,
        change=numbers.change,
        times=numbers.times,
        counted=count,
        fold=fold_hosts,
        brief=_brief,
        symbol=_brief,
        code=_with_code,
        date=_date,
        json=json.dumps,
        shell=shlex.join,
    )
    return environment


def _shown(value: object) -> object:
    if value is None:
        return numbers.NOT_MEASURED
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _brief(text: str) -> Markup:
    """Long C++ arguments fold to "…", which a click opens. A copy has the whole name."""
    text, pieces, done = printable(text), [], 0
    fold = Markup('<span class="fold" role="button" tabindex="0" aria-expanded="false">{}</span>')
    for start, end in long_arguments(text):
        pieces += [text[done:start], fold.format(text[start:end])]
        done = end
    return Markup().join([*pieces, text[done:]])


def _with_code(text: str) -> Markup:
    """Advice quotes commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(_brief(text))))


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _compact(part: dict[str, Any]) -> dict[str, Any]:
    """Every list of `sources` as columns: their keys would be most of a page of many hosts."""
    inner = {key: _compact(part[key]) for key in ("profile", "lines", "account") if part.get(key)}
    return part | inner | ({"sources": as_columns(part["sources"])} if "sources" in part else {})


def _script_safe_json(data: dict[str, Any]) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _joined(paths: list[Path]) -> Markup:
    return Markup("\n".join(path.read_text(encoding="utf-8") for path in paths))


def _plotly() -> Path:
    """Found without importing plotly, which would take longer than building a small page."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise UsageError("The report's charts need plotly. Install it: pip install plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
