"""`quotes.py SECONDS` answers each line on port 7000 after so long."""

import socketserver
import sys
import time


class Quotes(socketserver.StreamRequestHandler):
    def handle(self):
        for _ in self.rfile:
            time.sleep(float(sys.argv[1]))
            self.wfile.write(b"42\r\n")


socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("", 7000), Quotes).serve_forever()
