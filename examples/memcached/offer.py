"""Ask memcached for a key at a steady rate: offer.py SERVER PER_SECOND SECONDS.

Requests go out on time even while earlier ones wait, and each is timed from when it was due.
A client that waited for each answer would slow down with the server, and hide its delays.
"""

import select
import socket
import sys
import time

server, rate, seconds = sys.argv[1], float(sys.argv[2]), float(sys.argv[3])
link = socket.create_connection((server, 11211))
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
link.sendall(b"set key 0 0 5\r\nvalue\r\n")
link.recv(100)
request, answer = b"get key\r\n", b"VALUE key 0 5\r\nvalue\r\nEND\r\n"

total, sent, received, delays = round(rate * seconds), 0, 0, []
start = time.monotonic()
while len(delays) < total:
    # No more than the sockets' buffers hold, or both ends would wait to send.
    due = min(total, int((time.monotonic() - start) * rate) + 1, len(delays) + 1000)
    link.sendall(request * (due - sent))
    sent = due
    can_send = sent < min(total, len(delays) + 1000)
    pause = max(0, start + sent / rate - time.monotonic()) if can_send else None
    if select.select([link], [], [], pause)[0]:
        data = link.recv(1 << 16)
        if not data:
            sys.exit("the server closed the connection")
        received, now = received + len(data), time.monotonic() - start
        delays += [now - n / rate for n in range(len(delays), received // len(answer))]

print(f"{total / (time.monotonic() - start):.0f} ops/s")
print(f"p99 {sorted(delays)[total * 99 // 100] * 1e6:.0f} us")
