"""herdless processes that end with the test that started them."""

import contextlib
import itertools
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis

BINARY = Path(os.environ.get("HERDLESS_BIN") or Path(__file__).parents[3] / "target/debug/herdless").resolve()
PATIENCE = 30
_ports = itertools.count(os.getpid() * 613)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it before the server does."""
    while True:
        port = 10_000 + next(_ports) % 22_000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Node:
    def __init__(self, port, flags, program=None):
        self.port = port
        self.url = f"redis://127.0.0.1:{port}"
        self._command = (
            [program, *flags, "--bind", "127.0.0.1"] if program else [BINARY, "--threads", "2", *flags]
        )
        self.start()

    def start(self, keep_files=False):
        if not keep_files:
            self._scratch = tempfile.TemporaryDirectory()
        command = [*self._command, "--port", str(self.port)]
        self.process = subprocess.Popen(command, cwd=self._scratch.name, stdout=subprocess.DEVNULL)
        eventually(self._listens)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self._scratch.cleanup()

    def call(self, *command):
        with redis.Redis("127.0.0.1", self.port) as client:
            return client.execute_command(*command)

    def _listens(self):
        assert self.process.poll() is None, "the server ended at its start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Servers(contextlib.ExitStack):
    """One server, or a cluster of three. `program` is another server than herdless."""

    def __init__(self, *flags, cluster=False, program=None):
        super().__init__()
        # Slots are dealt out in the order of the ports.
        ports = sorted(free_port() for _ in range(3 if cluster else 1))
        if cluster:
            flags += ("--cluster-nodes", ",".join(f"127.0.0.1:{port}" for port in ports))
        self.cluster = cluster
        self.nodes = []
        with contextlib.ExitStack() as started:
            for port in ports:
                self.nodes.append(Node(port, flags, program))
                started.callback(self.nodes[-1].stop)
            self.push(started.pop_all())
        self.port = ports[0]
        self.url = self.nodes[0].url

    def client(self, module=redis, **options):
        return (module.RedisCluster if self.cluster else module.Redis)(
            host="127.0.0.1", port=self.port, **options
        )

    def everywhere(self, *command):
        return [node.call(*command) for node in self.nodes]


class Watched(contextlib.ExitStack):
    """A primary and its replica under Sentinel, which fails over only when it is told to."""

    NAME = "Shop"

    def __init__(self, *flags):
        super().__init__()
        with contextlib.ExitStack() as started:
            self.old, self.new = (started.enter_context(Servers(*flags)).nodes[0] for _ in range(2))
            self.new.call("REPLICAOF", "127.0.0.1", self.old.port)
            eventually(lambda: self.new.call("INFO", "replication")["master_link_status"] == "up")
            settings = Path(started.enter_context(tempfile.TemporaryDirectory())) / "sentinel.conf"
            settings.write_text(
                f"sentinel monitor {self.NAME} 127.0.0.1 {self.old.port} 1\n"
                f"sentinel down-after-milliseconds {self.NAME} 600000\n"
            )
            sentinel = Servers(settings, "--sentinel", program="redis-server")
            self.sentinel = started.enter_context(sentinel).nodes[0]
            self.sentinels = [("127.0.0.1", self.sentinel.port)]
            # It must hear from the replica while the primary lives.
            eventually(lambda: "'ok'" in repr(self.sentinel.call("SENTINEL", "REPLICAS", self.NAME)))
            self.push(started.pop_all())

    def fail_over(self):
        def has_begun():
            with contextlib.suppress(redis.ResponseError):
                return self.sentinel.call("SENTINEL", "FAILOVER", self.NAME)

        eventually(has_begun)
        address = f"127.0.0.1:{self.new.port}"
        eventually(lambda: self.sentinel.call("INFO", "sentinel")["master0"]["address"] == address)
