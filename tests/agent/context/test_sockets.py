"""Waits on real sockets, on loopback or in a network namespace of the test's own."""

import contextlib
import socket
from collections import Counter

import pytest

from fleetprof.agent.context import inet, kin


@pytest.fixture
def listen():
    with contextlib.ExitStack() as stack:

        def listen(address="127.0.0.1"):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            listener = stack.enter_context(socket.create_server((address, 0), family=family))
            listener.settimeout(60)
            return listener, listener.getsockname()[:2]

        yield listen


def test_a_client_waits_for_its_server(start, expect, listen):
    (_, four), (_, six) = listen(), listen("::1")
    reader = start(f"link = socket.create_connection({four}); link.send(b'?'); link.recv(1)")
    poller = start(f"link = socket.create_connection({six}, 99); link.send(b'?'); link.recv(1)")
    mapped = start(f"socket.create_connection(('::ffff:127.0.0.1', {four[1]})).recv(1)")
    writer = start(f"socket.create_connection({four}).sendall(bytes(1 << 25))")
    expect(poller.pid, "peer", target=f"[::1]:{six[1]}", peer=six)
    for process in reader, mapped, writer:
        expect(process.pid, "peer", target=f"127.0.0.1:{four[1]}", peer=four)


def test_a_server_is_idle_until_a_request_comes(start, expect):
    server = start("""
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        link = listener.accept()[0]
        link.recv(1), select.select([listener, link], [], []), link.sendall(bytes(1 << 25))
    """)
    port, client = int(server.stdout.readline()), ("127.0.0.1", 0)
    expect(server.pid, "peer", target=f"port {port}", is_idle=True)
    with socket.create_connection(("127.0.0.1", port)) as link:
        expect(server.pid, "peer", target="127.0.0.1:0", peer=client, is_idle=True)
        link.send(b"?")
        expect(server.pid, "peer", target=None, is_idle=True)
        link.send(b"?")
        expect(server.pid, "peer", call="sendto", peer=client)


@pytest.mark.parametrize("selector", ["Select", "Poll", "Epoll"])
def test_a_proxy_waits_for_the_servers_that_have_not_answered(
    start, expect, wait_of, listen, selector
):
    servers = [listen() for _ in range(4)]
    proxy = start(f"""
        import selectors
        selector = selectors.{selector}Selector()
        links = [socket.create_connection(one) for one in {[address for _, address in servers]}]
        for link in links[:3]:
            link.send(b"?")
        for link in *links, socket.create_server(("127.0.0.1", 0)):
            selector.register(link, selectors.EVENT_READ)
        while True:
            print(*(key.fileobj.recv(1) for key, _ in selector.select()), flush=True)
    """)
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(listener.accept()[0]) for listener, _ in servers]

        def answer(link):
            link.recv(1), link.send(b"!"), proxy.stdout.readline()

        answer(links[0])
        expect(proxy.pid, "peer", peer=servers[1][1])
        shares = Counter(wait_of(proxy.pid).peer for _ in range(300))
        assert set(shares) == {servers[1][1], servers[2][1]}
        assert min(shares.values()) > 90  # seven standard deviations below the mean
        answer(links[1]), answer(links[2])
        expect(proxy.pid, "peer", peer=None, is_idle=True)


def test_a_request_sent_at_once_after_an_answer_is_awaited(start, expect, listen):
    (listener, address), (_, unused) = listen(), listen()
    client = start(f"""
        links = [socket.create_connection(one) for one in {address, unused}]
        while links[0].send(b"?"):
            select.select(links, [], []), links[0].recv(1)
    """)
    with listener.accept()[0] as link:
        for _ in range(30):
            link.recv(1)
            expect(client.pid, "peer", peer=address)
            link.send(b"!")


def test_udp(start, expect):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        address = server.getsockname()
        asker = start(f"""
            link = socket.socket(type=socket.SOCK_DGRAM)
            link.settimeout(99), link.connect({address}), link.send(b"?"), link.recv(1)
        """)
        expect(asker.pid, "peer", peer=address)


def test_a_unix_socket_has_its_path_and_its_server(start, expect, tmp_path):
    server = start(
        """
        listener = socket.socket(socket.AF_UNIX)
        listener.bind("db.sock"), listener.listen(), print(flush=True)
        listener.accept()[0].recv(1)
        """,
        cwd=tmp_path,
    )
    server.stdout.readline()
    code = "link = socket.socket(socket.AF_UNIX); link.connect('db.sock'); link.recv(1)"
    client = start(code, cwd=tmp_path)
    expect(client.pid, "peer", target="db.sock", holder=kin.party(server.pid), peer=None)
    expect(server.pid, "peer", target="db.sock", call="recvfrom", is_idle=True)


def test_a_link_that_is_slow_or_drops_is_the_network(start, expect, need):
    """The processes are in other network namespaces, as a container's are."""
    need("root", "ip", "tc")
    prelude = """
        import ctypes, threading
        assert ctypes.CDLL(None).unshare(0x40000000) == 0
        assert os.system("ip link set lo up mtu 1500") == 0
        listener = socket.create_server(("127.0.0.1", 7000))
        def shape(how): assert os.system("tc qdisc add dev lo root " + how) == 0
        def connect(): return socket.create_connection(("127.0.0.1", 7000))
    """
    drop = 'shape("tbf rate 8bit burst 10 limit 1")'
    connecting = start(f"{prelude}\n        {drop}; connect()")
    asking = start(f"{prelude}\n        link = connect(); {drop}; link.send(b'?'); link.recv(1)")
    sending = start(f"""{prelude}
        shape("tbf rate 8mbit burst 16k latency 20ms")
        link, far = connect(), listener.accept()[0]
        threading.Thread(target=lambda: all(iter(lambda: far.recv(1 << 20), b""))).start()
        while True: link.sendall(bytes(1 << 20))
    """)
    for process, call in (connecting, "connect"), (asking, "recvfrom"), (sending, "sendto"):
        expect(process.pid, "network", call=call, peer=("127.0.0.1", 7000))


@pytest.mark.parametrize(
    ("in_flight", "least_rtt", "limited", "is_link"),
    [(10, 20, 240, True), (10, 20, 260, False), (100, 20, 0, False), (100, 30_000, 900, True)],
)
def test_a_reader_that_opens_its_window_now_and_then_is_no_slow_link(
    in_flight, least_rtt, limited, is_link
):
    """Counts as the kernel gives them, since real ones depend on the machine's load."""
    found = inet.InetSocket(None, socket.IPPROTO_TCP, bytes([socket.AF_INET]) + bytes(71), 1)
    found.info, found._queued = inet.Info(bytes(232)), in_flight * 1000
    vars(found.info).update(mss=1000, window=100_000, unacked=in_flight, rtt=40_000)
    vars(found.info).update(least_rtt=least_rtt, sending=1000, receiver_limited=limited)
    assert found.is_held_by_link() == is_link
