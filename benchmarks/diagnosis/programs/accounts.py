"""`accounts.py COUNT` takes payments and, on another thread, the refunds of /tmp/etc/refunds."""

import os
import sys
import threading
import time

customer, shop = threading.Lock(), threading.Lock()


def move_money(source, target):
    with source:
        time.sleep(0.005)
        with target:
            time.sleep(0.005)


def refund():
    time.sleep(0.7)
    while os.path.exists("/tmp/etc/refunds"):
        move_money(shop, customer)


threading.Thread(target=refund, daemon=True).start()
for _ in range(int(sys.argv[1])):
    move_money(customer, shop)
