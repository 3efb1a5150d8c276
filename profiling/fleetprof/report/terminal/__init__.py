"""What commands print for people. Text from hosts is never read as markup."""

from fleetprof.report.terminal.screen import STYLES, Screen, plain, status_text
from fleetprof.report.terminal.summary import make_console, show_summary, table
from fleetprof.report.terminal.tables import Column

__all__ = [
    "STYLES",
    "Column",
    "Screen",
    "make_console",
    "plain",
    "show_summary",
    "status_text",
    "table",
]
