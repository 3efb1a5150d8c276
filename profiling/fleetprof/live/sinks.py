"""Files that merged records are appended to as the run goes."""

import csv
import json
from pathlib import Path

from fleetprof.live.handlers import Handler, Message
from fleetprof.text import spreadsheet_safe

_COLUMNS = ("run", "time", "interval", "host", "app", "pid")


class _File(Handler):
    def __init__(self, path: Path) -> None:
        self._path = path

    def start(self, run: str) -> None:
        self._file = self._path.open("a", buffering=1, newline="", errors="backslashreplace")

    def end(self) -> None:
        self._file.close()


class JsonLines(_File):
    def message(self, message: Message) -> Message:
        if message["kind"] == "record":
            self._file.write(as_json(message) + "\n")
        return message


class Csv(_File):
    """A row for each value, since apps and hosts need not count the same events."""

    def start(self, run: str) -> None:
        super().start(run)
        self._writer = csv.writer(self._file)
        if not self._file.tell():
            self._writer.writerow([*_COLUMNS, "metric", "value"])

    def message(self, message: Message) -> Message:
        if message["kind"] == "record":
            about = [message.get(column) for column in _COLUMNS]
            for name, value in message.items():
                if name not in (*_COLUMNS, "kind"):
                    cells = [*about, name, value]
                    self._writer.writerow(
                        spreadsheet_safe(c) if isinstance(c, str) else c for c in cells
                    )
        return message


def as_json(record: Message) -> str:
    return json.dumps(
        {name: value for name, value in record.items() if name != "kind"}, default=str
    )
