"""What the Python sites share. `crowd.py` describes how a site is driven."""

import contextvars
import os
import socket
import sys
import threading

URL, (PORT, WORKERS, TTL) = sys.argv[1], map(int, sys.argv[2:5])
_ask = contextvars.ContextVar("ask")


def load():
    if value := _ask.get()("?"):
        return value
    raise RuntimeError("the origin failed")


def _work(handle):
    crowd = socket.create_connection(("127.0.0.1", PORT))
    lines = crowd.makefile()

    def ask(line):
        crowd.sendall(f"{line}\n".encode())
        return lines.readline().rstrip()

    _ask.set(ask)
    job = lines.readline()
    while job:
        try:
            answer = handle(*job.split())
        except Exception as error:
            answer = repr(error)
        job = ask(answer)


def serve_in_processes(handle):
    for _ in range(WORKERS - 1):
        if os.fork() == 0:
            break
    _work(handle)


def serve_in_threads(handle):
    """They share a pool, so a caller's read and its write may go over different connections."""
    for _ in range(WORKERS - 1):
        threading.Thread(target=_work, args=[handle]).start()
    _work(handle)
