"""`deliver.py COUNT` appends letters to a mailbox under a POSIX lock, and logs each to syslog."""

import fcntl
import socket
import sys
import time


def append_letter():
    with open("/tmp/inbox.mbox", "a") as mailbox:
        fcntl.lockf(mailbox, fcntl.LOCK_EX)
        mailbox.write("From bot\n\nHello\n")


def log_delivery(number):
    syslog.send(f"<22>delivered {number}".encode())


syslog = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
syslog.connect("/tmp/syslog.sock")
for number in range(int(sys.argv[1])):
    time.sleep(0.006)
    append_letter()
    log_delivery(number)
