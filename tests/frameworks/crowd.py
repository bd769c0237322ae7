"""Drives a site of `sites/`, which is started with a server's URL and a number of worker processes.

Each worker pops a job such as `page 1` from the list `jobs`, gets that through its framework's cache, and
pushes it to `results`. Each load at the origin pushes its job to `loads`.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from servers import PATIENCE, eventually

WORKERS = 8
INTERPRETERS = {".py": sys.executable, ".rb": "ruby", ".php": "php"}


class Crowd(contextlib.ExitStack):
    def __init__(self, server, site):
        super().__init__()
        script = Path(__file__).parent / "sites" / site
        self.client = self.enter_context(server.client(decode_responses=True, socket_timeout=None))
        command = [INTERPRETERS[script.suffix], script, server.url, str(WORKERS)]
        self._site = self.enter_context(subprocess.Popen(command, start_new_session=True))
        self.callback(os.killpg, self._site.pid, signal.SIGKILL)

    def _is_ready(self):
        assert self._site.poll() is None, "the site has ended"
        return self.client.info("clients")["blocked_clients"] == WORKERS

    def loads(self, job, expected=None):
        """Has all workers do a job at once, and counts the loads."""
        eventually(self._is_ready)
        self.client.delete("loads")
        self.client.rpush("jobs", *[job] * WORKERS)
        assert [self.client.blpop("results", PATIENCE)[1] for _ in range(WORKERS)] == [
            expected or job
        ] * WORKERS
        return self.client.llen("loads")
