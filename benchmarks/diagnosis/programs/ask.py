"""`ask.py ROUNDS REQUEST HOST:PORT...` sends each server the request in turn, and reads its reply.

Redis and memcached both take such lines, and so does quotes.py.
"""

import socket
import sys
import time


def call(link, request):
    link.sendall(request)
    reply = b""
    while not reply.endswith(b"\r\n"):
        reply += link.recv(1 << 16) or sys.exit("the server has gone")


links = [socket.create_connection(server.split(":")) for server in sys.argv[3:]]
for _ in range(int(sys.argv[1])):
    for link in links:
        call(link, sys.argv[2].encode() + b"\r\n")
    time.sleep(0.004)
