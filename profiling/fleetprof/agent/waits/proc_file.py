"""Files in /proc that are read again and again."""

import os
import resource

_SPARE_DESCRIPTORS = 256  # for binaries, and for the recordings' own files
_LONGEST = 2048


class ProcFile:
    """It is kept open while there are descriptors to spare, since opening costs the most."""

    __slots__ = ("_fd", "_path")
    _highest = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _SPARE_DESCRIPTORS

    def __init__(self, path: str) -> None:
        self._path, self._fd = path, -1

    def read(self, size: int = _LONGEST, offset: int = 0) -> bytes:
        """Raises OSError."""
        if self._fd >= 0:
            return os.pread(self._fd, size, offset)
        self._fd = os.open(self._path, os.O_RDONLY)
        try:
            return os.pread(self._fd, size, offset)
        finally:
            if self._fd > self._highest:
                self.close()

    def peek(self) -> bytes:
        """Empty if it is gone or hidden."""
        try:
            return self.read()
        except OSError:
            return b""

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
