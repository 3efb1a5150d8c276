"""An app's output with the controller's time, in UTC, before each line."""

import os
import time
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.loop import Loop


class Stamper:
    def __init__(self, loop: Loop, path: str, clock_shift: float) -> None:
        self._loop, self._shift = loop, clock_shift
        self._file = files.appender(path)
        self._source, self.their_fd = os.pipe()
        self._at_line_start = True
        os.set_blocking(self._source, False)
        loop.watch(self._source, self.drain)

    def drain(self) -> None:
        try:
            data = os.read(self._source, 1 << 20) if self._source >= 0 else b""
        except BlockingIOError:
            return
        if not data:
            self._close()
            return
        from datetime import datetime, timezone

        moment = datetime.fromtimestamp(time.monotonic() + self._shift, timezone.utc)
        stamp = moment.isoformat(timespec="microseconds").replace("+00:00", "Z ").encode()
        text = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
        with suppress(OSError):  # a full disk, which the supervisor reports
            files.write_all(self._file, stamp + text if self._at_line_start else text)
        self._at_line_start = data.endswith(b"\n")

    def _close(self) -> None:
        if self._source >= 0:
            self._loop.forget(self._source)
            os.close(self._source)
            os.close(self._file)
            self._source = -1
