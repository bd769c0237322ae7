"""The server as the decisions see it: typed replies, outages, and no lease left behind."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from redis import exceptions

from ._flights import Flights
from ._links import Link
from ._options import Command
from ._replies import Answer, Outage, PlainMiss, Reply, leases_in
from ._runtime import Runtime

log = logging.getLogger("herdless")

_PROBE_INTERVAL = 0.1
_POOL_RETRY_INTERVAL = 0.01
_POOL_PATIENCE = 5.0
# How often a server without leases is asked again, in case herdless has taken its place.
_PLAIN_INTERVAL = 2.0


def _is_pool_empty(error: object) -> bool:
    # BlockingConnectionPool has no error class of its own.
    gave_up = isinstance(error, exceptions.ConnectionError) and str(error) == "No connection available."
    return gave_up or isinstance(error, exceptions.MaxConnectionsError)


def _takes_no_writes(error: object) -> bool:
    """A replica, or a primary without its replicas. Either may have missed invalidations."""
    has_no_replicas = isinstance(error, exceptions.ResponseError) and "NOREPLICAS " in str(error)
    return has_no_replicas or isinstance(error, exceptions.ReadOnlyError | exceptions.MasterDownError)


def is_outage(error: object) -> bool:
    unreachable = (
        exceptions.ConnectionError
        | exceptions.TimeoutError
        | exceptions.ClusterError
        | exceptions.RedisClusterException
    )
    refused = isinstance(error, exceptions.AuthenticationError | exceptions.AuthorizationError)
    is_away = isinstance(error, unreachable) and not refused and not _is_pool_empty(error)
    return is_away or _takes_no_writes(error)


def is_unknown(error: object) -> bool:
    """Whether the server lacks a command. redis-py's cluster client may say so itself."""
    signs = ("unknown command", "command doesn't exist")
    return isinstance(error, exceptions.RedisError) and any(sign in str(error) for sign in signs)


def has_too_many_tags(error: object) -> bool:
    return isinstance(error, exceptions.ResponseError) and str(error).endswith("tags at most")


class Server:
    def __init__(self, link: Link, runtime: Runtime) -> None:
        self._link = link
        self._runtime = runtime
        self._outages: dict[str, Outage] = {}
        self._closed = runtime.event()
        self._plain_miss = PlainMiss(Flights(runtime))
        self._plain_until: dict[str, float] = {}
        self._warning = threading.Lock()

    async def read(self, keys: Iterable[str], command: Callable[[str], Command]) -> dict[str, Answer]:
        """Asks about each key without blocking. The caller must answer the leases among the replies."""
        return await self._runtime.shield(self._read({key: command(key) for key in keys}), self._give_back)

    async def wait(self, key: str, lease: Command, seconds: float) -> Reply | None:
        """Waits at the server for a slice of `seconds`. `None` if no connection can be had for it."""
        slice_ms = max(1, round(1000 * min(seconds, self._link.longest_wait())))
        abandoned = asyncio.Event()
        try:
            waiting = self._wait(key, (*lease, "WAIT", slice_ms), abandoned)
            return await self._runtime.shield(waiting, lambda reply: self._give_back({key: reply}))
        finally:
            abandoned.set()

    async def tell(self, commands: Mapping[str, Command]) -> dict[str, Any]:
        """Sends each key's command, even in an outage, and returns its reply or exception."""
        return await self._runtime.shield(self._send(commands, skip_outages=False))

    async def release(self, leases: Mapping[str, Reply], *how: str) -> None:
        # A release that is lost costs only time: the lease lapses.
        await self.tell({key: ("XRELEASE", key, lease.token or b"", *how) for key, lease in leases.items()})

    def release_soon(self, leases: Mapping[str, Reply]) -> None:
        if leases:
            self._runtime.spawn(self.release(leases))

    def forget_loads(self, key: str | None) -> None:
        """Keeps later callers out of the loads of `key`, or of all keys, that run without a lease."""
        states: list[Outage | PlainMiss] = [self._plain_miss, *self._outages.values()]
        for state in states:
            if key is None:
                state.loads.clear()
            else:
                state.loads.remove(key)

    def outage(self, key: str) -> Outage | None:
        return self._outages.get(self._link.node(key))

    def owe(self, outage: Outage, command: Command, most: int) -> None:
        """Sends an invalidation as soon as the server is back, unless `most` are owed already."""
        if len(outage.owed) >= most and command not in outage.owed:
            log.error("the cache is unreachable, and this invalidation is lost: %r", command)
            return
        outage.owed.add(command)
        if outage.over:
            self._runtime.spawn(self._pay(outage))

    async def close(self) -> None:
        self._closed.set()
        await self._runtime.drain()
        await self._link.close()

    def _give_back(self, answers: Mapping[str, Answer | None]) -> None:
        self.release_soon(leases_in(answers))

    async def _read(self, commands: Mapping[str, Command]) -> dict[str, Answer]:
        sent = {key: ("GET", key) if self._is_plain(key) else command for key, command in commands.items()}
        answers: dict[str, Answer] = {}
        simpler: dict[str, Command] = {}
        for key, raw in (await self._send(sent, skip_outages=True)).items():
            command = sent[key]
            if is_outage(raw):
                answers[key] = self.begin_outage(key, raw)
            elif is_unknown(raw) and command[0] != "GET":
                self._turn_plain(key)
                simpler[key] = ("GET", key)
            elif isinstance(raw, Outage | Exception):
                answers[key] = raw
            elif command[0] == "GET":
                answers[key] = self._plain_miss if raw is None else Reply.plain(raw)
            else:
                answers[key] = Reply.parse(raw)
        return answers | await self._read(simpler) if simpler else answers

    def _is_plain(self, key: str) -> bool:
        return bool(self._plain_until) and time.monotonic() < self._plain_until.get(self._link.node(key), 0)

    def _turn_plain(self, key: str) -> None:
        self._plain_until[self._link.node(key)] = time.monotonic() + _PLAIN_INTERVAL
        if self._warning.acquire(blocking=False):
            log.warning(
                "the server is not herdless, so plain GET and SET are used: each process loads for itself, "
                "nothing is served stale, and a slow load can overwrite another process's invalidation"
            )

    async def _wait(self, key: str, command: Command, abandoned: asyncio.Event) -> Reply | None:
        try:
            raw = await self._link.block(key, command, abandoned)
        except (exceptions.RedisError, exceptions.RedisClusterException) as error:
            # The application's client knows best what this means: a moved slot, an outage or nothing.
            log.debug("cannot wait at the server for %r: %s", key, error)
            return None
        return None if raw is None else Reply.parse(raw)

    async def _send(self, commands: Mapping[str, Command], *, skip_outages: bool) -> dict[str, Any]:
        by_node: dict[str, dict[str, Command]] = {}
        for key, command in commands.items():
            by_node.setdefault(self._link.node(key), {})[key] = command
        replies: dict[str, Any] = {}
        for node, group in by_node.items():
            outage = self._outages.get(node) if skip_outages else None
            if outage is None:
                await self._link.enter()
                try:
                    # It may have begun while this call stood in line.
                    outage = self._outages.get(node) if skip_outages else None
                    if outage is None:
                        replies |= await self._exchange(group)
                finally:
                    self._link.leave()
            if outage is not None:
                replies |= dict.fromkeys(group, outage)
        return replies

    async def _exchange(self, commands: Mapping[str, Command]) -> dict[str, Any]:
        deadline = time.monotonic() + _POOL_PATIENCE
        while True:
            try:
                return dict(zip(commands, await self._link.send(list(commands.values())), strict=True))
            except Exception as error:
                if not _is_pool_empty(error) or time.monotonic() > deadline:
                    return dict.fromkeys(commands, error)
            await self._runtime.sleep(_POOL_RETRY_INTERVAL)

    def begin_outage(self, key: str, error: Exception) -> Outage:
        node, ours = self._link.node(key), Outage(Flights(self._runtime))
        outage = self._outages.setdefault(node, ours)
        if outage is ours:
            log.warning("the cache is unreachable, so calls go to their loaders: %s", error)
            self._runtime.spawn(self._probe(node, key, outage), daemon=True)
        return outage

    async def _probe(self, node: str, key: str, outage: Outage) -> None:
        """Ends the outage when the server answers, so that no caller pays for finding out."""
        try:
            while not await self._closed.wait(_PROBE_INTERVAL):
                if await self._is_serving(key) and await self._pay(outage):
                    log.info("the cache is reachable again")
                    return
        finally:
            outage.over = True
            del self._outages[node]
            if outage.owed:
                self._runtime.spawn(self._pay(outage))

    async def _is_serving(self, key: str) -> bool:
        # Every server knows the first. The second is a write that changes nothing, which a replica refuses.
        probes: list[Command] = [("EXISTS", key), ("XRENEW", key, "0")]
        for command in probes:
            if is_outage((await self._exchange({key: command}))[key]):
                return False
        return True

    async def _pay(self, outage: Outage) -> bool:
        """Whether all that is owed reached the server, with what came to be owed meanwhile."""
        while owed := {repr(command): command for command in outage.owed.copy()}:
            outage.owed.difference_update(owed.values())
            replies = await self._exchange(owed)
            if unsent := [owed[name] for name, reply in replies.items() if is_outage(reply)]:
                outage.owed.update(unsent)
                return False
        return True
