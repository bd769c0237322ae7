"""The packages in dist/, and a user who has no Rust."""

import contextlib
import os
import platform
import subprocess
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis
from servers import eventually, free_port

ROOT = Path(__file__).parents[2]
DIST = Path(os.environ.get("DIST") or ROOT / "dist").resolve()
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
ARCH = platform.machine()
TARBALL = DIST / f"herdless-{VERSION}-{ARCH}-linux.tar.gz"
DEB = DIST / f"herdless_{VERSION}_{'amd64' if ARCH == 'x86_64' else 'arm64'}.deb"
IMAGE = DIST / f"herdless-{VERSION}-{ARCH}-image.tar"
WHEEL = DIST / f"herdless_server-{VERSION}-py3-none-manylinux_2_17_{ARCH}.musllinux_1_1_{ARCH}.whl"
CROWD = 40

_folders = [folder for folder in os.get_exec_path() if not Path(folder, "cargo").exists()]
NO_RUST = {**os.environ, "PATH": os.pathsep.join(_folders)}


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), env=NO_RUST, text=True, **options)


def answers(port):
    with contextlib.suppress(redis.ConnectionError), redis.Redis(port=port, retry=None) as client:
        return client.ping()


@contextlib.contextmanager
def serving(*command):
    port = free_port()
    with subprocess.Popen([*command, "--port", str(port)], env=NO_RUST) as server:
        try:
            eventually(lambda: answers(port))
            yield port
        finally:
            server.terminate()
    assert server.returncode == 0


def assert_ends_herds(port, **options):
    """With plain GET and SET. The first herd is what the server learns from."""
    start = threading.Barrier(CROWD)

    def loads(key):
        with redis.Redis(port=port, single_connection_client=True, **options) as client:
            start.wait()
            if client.get(key) is not None:
                return 0
            time.sleep(0.3)
            return int(client.set(key, "value", ex=600))

    with ThreadPoolExecutor(CROWD) as threads:
        assert sum(threads.map(loads, ["page:1"] * CROWD)) > 1
        assert sum(threads.map(loads, ["page:2"] * CROWD)) == 1
