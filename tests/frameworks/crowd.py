"""Drives a site, and plays the origin behind it.

A site's arguments are a server's URL, the crowd's port, a number of workers, the seconds to cache for, and
any of its own. Each worker connects to that port and reads jobs such as `page 1`, one a line. It gets each
through its framework's cache, and answers with the value or an error. To load, it sends `?` and reads the
value, which is empty if the origin has failed.
"""

import contextlib
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from servers import BINARY, PATIENCE, eventually

HERE = Path(__file__).parent
INTERPRETERS = {".py": [sys.executable], ".rb": ["ruby"], ".php": ["php"], ".ts": ["node", "--import", "tsx"]}


def command_for(site):
    if site == "go":
        return ["go/target/site"]
    if site == "java":
        libraries = (HERE / "java/target/classpath").read_text()
        return ["java", "-XX:TieredStopAtLevel=1", "-cp", f"java/target/classes:{libraries}", "Site"]
    return [*INTERPRETERS[Path(site).suffix], f"sites/{site}"]


def advice(server):
    return subprocess.check_output([BINARY, "advise", "-p", str(server.port)], text=True)


class Origin:
    """A job's value is the job itself. `peak` is the most loads that were in progress at once."""

    def __init__(self):
        self.seconds = 0.3
        self.fails = False
        self.loads = self.peak = self._busy = 0
        self._lock = threading.Lock()

    def load(self, job):
        with self._lock:
            self.loads += 1
            self._busy += 1
            self.peak = max(self.peak, self._busy)
        value = "" if self.fails else job
        time.sleep(self.seconds)
        with self._lock:
            self._busy -= 1
        return value


class Answer(NamedTuple):
    text: str
    seconds: float
    loaded: bool


class Crowd(contextlib.ExitStack):
    def __init__(self, server, site, workers=8, ttl=600):
        super().__init__()
        self.workers = workers
        self.origin = Origin()
        self._idle = queue.SimpleQueue()
        name, *own = site.split()
        with contextlib.ExitStack() as started:
            self.client = started.enter_context(server.client(decode_responses=True))
            self._threads = started.enter_context(ThreadPoolExecutor(workers))
            door = started.enter_context(socket.create_server(("127.0.0.1", 0), backlog=workers))
            arguments = map(str, [server.url, door.getsockname()[1], workers, ttl, *own])
            process = subprocess.Popen([*command_for(name), *arguments], cwd=HERE, start_new_session=True)
            started.enter_context(process)
            started.callback(os.killpg, process.pid, signal.SIGKILL)
            door.setblocking(False)

            def all_have_come():
                assert process.poll() is None, "the site has ended"
                with contextlib.suppress(BlockingIOError):
                    while True:
                        worker = started.enter_context(door.accept()[0])
                        worker.settimeout(PATIENCE)
                        self._idle.put((worker, started.enter_context(worker.makefile())))
                return self._idle.qsize() == workers

            eventually(all_have_come)
            self.push(started.pop_all())

    def ask(self, job):
        """Gives a job to the worker that has been idle longest, and returns the future of its answer."""
        return self._threads.submit(self._converse, job, time.monotonic())

    def _converse(self, job, asked):
        worker, lines = self._idle.get(timeout=PATIENCE)
        worker.sendall(f"{job}\n".encode())
        loaded = False
        while (line := lines.readline()) == "?\n":
            loaded = True
            worker.sendall(f"{self.origin.load(job)}\n".encode())
        self._idle.put((worker, lines))
        return Answer(line.rstrip(), time.monotonic() - asked, loaded)

    def herd(self, job):
        """Has all workers do a job at once."""
        return self.stream([job] * self.workers, 0)

    def stream(self, jobs, gap):
        """Asks on schedule, however long the answers take."""
        asked, start = [], time.monotonic()
        for number, job in enumerate(jobs):
            if (ahead := start + number * gap - time.monotonic()) > 0:
                time.sleep(ahead)
            asked.append(self.ask(job))
        return [each.result() for each in asked]

    def loads(self, job, expected=None):
        """Counts the loads of a herd, all of which must get the right value."""
        before = self.origin.loads
        texts = [answer.text for answer in self.herd(job)]
        assert texts == [expected or job] * self.workers, set(texts)
        return self.origin.loads - before

    def warm_up(self, kind):
        """Ordinary traffic: 40 other keys, each loaded by one caller and then read by another."""
        jobs = [f"{kind} {id}" for id in range(1000, 1040)]
        for gap in (0.01, 0.001):
            texts = [answer.text for answer in self.stream(jobs, gap)]
            assert texts == jobs, set(texts) - set(jobs)

    def waits(self):
        return self.client.info("stampede")["waits"]
