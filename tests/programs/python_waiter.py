"""A thread for each way of waiting, all for `argv[1]` seconds. Runs on Python 3.8 and later."""

import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

SECONDS = float(sys.argv[1])
held, done = threading.Lock(), threading.Event()


def append_row():
    with held:
        pass


def take_job(jobs):
    jobs.get()


def take_simply(jobs):
    jobs.get()


def await_signal():
    done.wait()


def join_other(thread):
    thread.join()


def run_tool():
    subprocess.Popen(["sleep", str(SECONDS)]).wait(60)


def nap_one():
    time.sleep(0.01)


def nap_twö():
    time.sleep(0.01)


class Napper:
    def __init__(self):
        for _ in self.naps():
            pass

    def naps(self):
        while not done.is_set():
            yield nap_one()
            yield nap_twö()


def forked():
    time.sleep(SECONDS)
    os._exit(0)


def start(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    return thread


def main():
    child = os.fork() or forked()
    jobs, simple, pool = queue.Queue(), queue.SimpleQueue(), ThreadPoolExecutor(1)
    pool.submit(int)
    with held:
        start(join_other, start(append_row))
        start(take_job, jobs)
        start(take_simply, simple)
        for function in (await_signal, run_tool, Napper):
            start(function)
        time.sleep(SECONDS)
    done.set()
    jobs.put(None)
    simple.put(None)
    os.waitpid(child, 0)


main()
