"""What the Python sites share. `crowd.py` describes how a site is driven."""

import os
import sys
import time

import redis

URL, WORKERS = sys.argv[1], int(sys.argv[2])
control = redis.Redis.from_url(URL, decode_responses=True, socket_timeout=None)


def load(name):
    control.rpush("loads", name)
    time.sleep(0.3)
    return name


def serve(handle):
    for _ in range(WORKERS - 1):
        if os.fork() == 0:
            break
    while True:
        control.rpush("results", handle(control.blpop("jobs")[1]))
