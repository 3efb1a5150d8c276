"""A socket's descriptor is not freed while another thread may still act on its number."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetprof.transports.ssh.wire import SharedSocket


@pytest.mark.parametrize(("call", "argument"), [("recv", 1), ("send", b"x")])
def test_closing_wakes_a_call_and_waits_for_it(call, argument):
    entered, closed = threading.Event(), threading.Event()

    class Late(socket.socket):
        """Its thread loses the CPU in the middle of a call, as on a busy machine."""

        def recv(self, _):
            entered.set()
            assert super().recv(1) == b""  # only the closing ends this
            closed.wait(0.2)
            return self.fileno()

        send = recv

    ours, theirs = socket.socketpair()
    number = ours.detach()
    late = Late(fileno=number)
    with ThreadPoolExecutor() as threads, contextlib.closing(theirs):
        shared = SharedSocket(late, 30)
        under_way = threads.submit(getattr(shared, call), argument)
        entered.wait()
        shared.close()
        closed.set()
        assert under_way.result() == number
    assert late.fileno() == -1
