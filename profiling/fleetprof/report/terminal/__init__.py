"""What commands print for people. Text from hosts is never read as markup."""

from fleetprof.report.terminal.screen import STYLES, Screen, plain, status_text
from fleetprof.report.terminal.summary import show_summary
from fleetprof.report.terminal.tables import Column

__all__ = ["STYLES", "Column", "Screen", "plain", "show_summary", "status_text"]
