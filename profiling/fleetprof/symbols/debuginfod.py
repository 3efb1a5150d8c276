"""Asking debuginfod servers, within one time limit for all."""

import base64
import contextlib
import http.client
import os
import shlex
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import IO, Any, BinaryIO
from urllib.parse import unquote, urlsplit

from fleetprof.secrecy import MASK

SILENT_SECONDS, MOST_SECONDS = 10, 60
LARGEST = 16 << 30
_PIECE = 1 << 20


class Servers:
    """One that has failed is not asked again. `troubles` has why, by its address."""

    def __init__(self, urls: Iterable[str]) -> None:
        self._urls = list(urls)
        # elfutils' own variables.
        self._silence = _seconds("DEBUGINFOD_TIMEOUT", SILENT_SECONDS)
        self._allowed = self._left = _seconds("DEBUGINFOD_MAXTIME", MOST_SECONDS)
        self.troubles: dict[str, str] = {}

    def answers(
        self, build_id: str, what: str, largest: int = LARGEST
    ) -> Iterator[tuple[str, BinaryIO]]:
        """Each server's address and file, for as long as more are wanted."""
        for place, url in enumerate(self._urls):
            parts, shown = urlsplit(url), _with_login(url, "")
            if parts.password and parts.password.startswith(MASK):
                self.troubles[shown] = "needs a password, which a run does not keep"
            if shown in self.troubles:
                continue
            request = urllib.request.Request(f"{shown}/buildid/{build_id}/{what}")
            if parts.username:
                login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
                request.add_header("Authorization", f"Basic {base64.b64encode(login).decode()}")
            # A slow server leaves time for those after it.
            share = self._left / (1 + (place < len(self._urls) - 1))
            if file := self._fetch(shown, request, share, largest):
                with file:
                    yield shown, file

    def warnings(self) -> Iterator[str]:
        for url in self._urls:
            if why := self.troubles.get(shown := _with_login(url, "")):
                again = _with_login(url, "USER:$PASSWORD@") if shown != url else shlex.quote(url)
                yield (
                    f"the debuginfod server {shown} {why}, so names or source may be missing. "
                    f"To ask again: `report --symbols {again}`."
                )

    def _fetch(
        self, server: str, request: urllib.request.Request, seconds: float, largest: int
    ) -> BinaryIO | None:
        """In a thread, since no timeout covers a name's look-up, or an answer that trickles."""
        began, outcome = time.monotonic(), Future[BinaryIO | None]()

        def download() -> None:
            try:
                outcome.set_result(_download(request, self._silence, began + seconds, largest))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=download, daemon=True).start()
        try:
            return outcome.result(max(seconds, 0))
        except (OSError, ValueError, http.client.HTTPException) as error:
            is_late = time.monotonic() >= began + seconds
            self.troubles[server] = self._why(getattr(error, "reason", error), error, is_late)
            return None
        finally:
            self._left -= time.monotonic() - began

    def _why(self, reason: object, error: Exception, is_late: bool) -> str:
        if is_late:
            return f"is too slow for the {self._allowed:g} s of $DEBUGINFOD_MAXTIME"
        if isinstance(error, urllib.error.HTTPError):
            return f"answered {error.code} ({reason})"
        if isinstance(reason, TimeoutError):
            return f"was silent for the {self._silence:g} s of $DEBUGINFOD_TIMEOUT"
        return f"failed ({getattr(reason, 'strerror', None) or reason})"


def _with_login(url: str, login: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=login + parts.netloc.rpartition("@")[2]).geturl()


def _seconds(variable: str, usual: float) -> float:
    text = os.environ.get(variable, "")
    return min(int(text), 86400) or usual if text.isdecimal() else usual


class _SameServer(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self,
        req: urllib.request.Request,
        fp: IO[bytes],
        code: int,
        msg: str,
        headers: Any,
        newurl: str,
    ) -> urllib.request.Request | None:
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        is_secured = (new.scheme, new.hostname, new.port) == ("https", old.hostname, None)
        if new[:2] != old[:2] and not is_secured:
            raise ValueError(f"it refers to {new.scheme}://{new.netloc}, which you did not name")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


def _download(
    request: urllib.request.Request, silence: float, deadline: float, largest: int
) -> BinaryIO | None:
    """A file with no name, so that nothing is left of it, however we end. None: there is none."""
    try:
        answer = urllib.request.build_opener(_SameServer).open(request, timeout=silence)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == http.HTTPStatus.NOT_FOUND:
            return None
        raise
    with answer, contextlib.ExitStack() as unless_whole:
        file = unless_whole.enter_context(tempfile.TemporaryFile())
        while piece := answer.read1(_PIECE):
            if time.monotonic() > deadline:
                raise TimeoutError
            if file.write(piece) and file.tell() > largest:
                return None
        if answer.length:
            raise ValueError("its answer was cut short")
        file.seek(0)
        unless_whole.pop_all()
        return file
