"""Lets one test drive both caches, and play the other processes."""

import asyncio
import functools
import time
from concurrent.futures import ThreadPoolExecutor

from servers import PATIENCE


class OnThreads:
    """A blocking `Cache` with `AsyncCache`'s interface. Each call gets a thread."""

    def __init__(self, cache):
        self._cache = cache
        self._threads = ThreadPoolExecutor(256)
        self._loop = asyncio.get_running_loop()

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            args = [self._blocking(arg) if callable(arg) else arg for arg in args]
            method = getattr(self._cache, "close" if name == "aclose" else name)
            return await self._loop.run_in_executor(self._threads, functools.partial(method, *args, **kwargs))

        return call

    def _blocking(self, loader):
        return lambda *args: asyncio.run_coroutine_threadsafe(loader(*args), self._loop).result(PATIENCE)


class Origin:
    """A loader that counts its calls. A held one answers once `gate` is set."""

    def __init__(self, value="new", *, held=False):
        self.value = value
        self.calls = []
        self.gate = asyncio.Event()
        if not held:
            self.gate.set()

    async def __call__(self, keys=None):
        value = self.value
        self.calls.append(keys)
        await self.gate.wait()
        if isinstance(value, Exception):
            raise value
        return value if keys is None else {key: f"{value} {key}" for key in keys}

    async def called(self, times=1):
        await until(lambda: len(self.calls) >= times)


class Other:
    """Another process, using the raw commands."""

    def __init__(self, client):
        self.client = client
        self.call = client.execute_command

    def lease(self, key, *options):
        _, hint, _, token, _ = self.call("LEASE", key, *options)
        assert hint == "refresh"
        return token

    def fill(self, key, token, json):
        return self.call("XSET", key, json, "TOKEN", token, "EX", 600)

    def inspect(self, key, field):
        return self.call("XINSPECT", key)[field]

    async def sees_waiters(self, key, count):
        await until(lambda: self.inspect(key, "waiters") == count)

    async def sees_no_lease(self, key):
        await until(lambda: (self.inspect(key, "lease-ms") or 0) <= 0)


async def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.005)


async def settle():
    """Time for calls to get as far as they can. Too little makes a test weaker, but cannot fail it."""
    await asyncio.sleep(0.15)


def start(call):
    return asyncio.ensure_future(call)


def herd(size, call):
    return asyncio.gather(*(call() for _ in range(size)), return_exceptions=True)
