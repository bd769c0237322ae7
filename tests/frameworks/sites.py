"""An example site as two processes, with a catalog that the test controls."""

import collections
import contextlib
import itertools
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from servers import PATIENCE, Servers, eventually, free_port

ids = itertools.count(1)


class Catalog(ThreadingHTTPServer):
    """Reads a product's name at once, but answers only while `gate` is set."""

    request_queue_size = 128

    def __init__(self):
        self.names = collections.defaultdict(lambda: "old-name")
        self.loads = []
        self.gate = threading.Event()
        super().__init__(("127.0.0.1", 0), self.Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.server.names[int(self.path[1:])]
            self.server.loads.append(int(self.path[1:]))
            self.server.gate.wait(PATIENCE)
            self.send_response(200 if name else 404)
            self.end_headers()
            self.wfile.write(name.encode())

        def log_message(self, *_):
            pass


class Site(contextlib.ExitStack):
    def __init__(self, directory, commands, **env):
        super().__init__()
        self.ports = [free_port() for _ in commands]
        with contextlib.ExitStack() as started:
            # A lapse must not hide a missing release.
            self.cache = started.enter_context(Servers("--lease-time", "300000")).nodes[0]
            self.catalog = started.enter_context(Catalog())
            started.callback(self.catalog.shutdown)
            self._threads = started.enter_context(ThreadPoolExecutor(64))
            env |= {
                "HERDLESS_URL": self.cache.url,
                "CATALOG_URL": f"http://127.0.0.1:{self.catalog.server_port}",
            }
            for port, command in zip(self.ports, commands, strict=True):
                words = [str(word).format(port=port) for word in command]
                process = subprocess.Popen(words, cwd=directory, env=os.environ | env)
                started.callback(process.wait)
                started.callback(process.send_signal, signal.SIGKILL)
            for port in self.ports:
                eventually(lambda port=port: listens(port))
            self.push(started.pop_all())

    def request(self, path, process=0, method="GET"):
        return self.answer(path, process, method)[1]

    def answer(self, path, process, method):
        with contextlib.closing(
            HTTPConnection("127.0.0.1", self.ports[process % len(self.ports)], timeout=PATIENCE)
        ) as http:
            http.request(method, path, headers={"Host": "localhost"})
            response = http.getresponse()
            return response.status, response.read().decode()

    def start(self, path, process=0):
        return self._threads.submit(self.request, path, process)

    def herd(self, path, size=30):
        return [self.start(path, number) for number in range(size)]

    def loads(self, id):
        return self.catalog.loads.count(id)

    def sees_waiter(self):
        eventually(lambda: self.cache.call("INFO", "stampede")["waiters"] > 0)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
