"""Carries commands over redis-py's four clients: blocking or asyncio, one server or a cluster."""

import asyncio
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.client import NEVER_DECODE
from redis.exceptions import ResponseError, SlotNotCoveredError
from redis.retry import Retry

from ._options import Command

BlockingClient = redis.Redis | redis.RedisCluster
AsyncClient = redis.asyncio.Redis | redis.asyncio.RedisCluster

_AS_BYTES: dict[str, Any] = {NEVER_DECODE: True}
# redis-py raises once its pool is empty. A herd queues here instead, and leaves the application some.
_MOST_REQUESTS = 32
_DEFAULT_SOCKET_TIMEOUT = 5.0
# The client's settings show neither a later SELECT nor a failover, so each wait asks where it is.
_WHO_AM_I = ("CLIENT", "INFO")


class _Place(NamedTuple):
    """The server and database that a connection is on."""

    address: bytes
    db: int

    @classmethod
    def of(cls, client_info: bytes | Exception) -> "_Place":
        if isinstance(client_info, Exception):
            raise client_info
        address, db = re.findall(rb" laddr=(\S*) .* db=(\d+)", client_info)[0]
        return cls(address, int(db))


class Link(Protocol):
    def node(self, key: str) -> str:
        """Names the server that holds `key`."""

    async def enter(self) -> None:
        """Takes a turn on the application's client."""

    def leave(self) -> None: ...

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        """One reply or exception for each command."""

    def longest_wait(self) -> float:
        """The seconds that a command may block."""

    async def block(self, key: str, command: Command, abandoned: asyncio.Event) -> Any:
        """Sends a blocking command on a connection of its own. `None` if none can be had."""

    async def close(self) -> None: ...


class _WaitPool:
    """Bounds the connections that waits run on, busy and idle together.

    A connection that fails is kept too: redis-py has disconnected it, and connects at its next use.
    """

    def __init__(self, size: int) -> None:
        self._idle: list[tuple[str, Any]] = []
        self._unopened = size
        self._lock = threading.Lock()
        self.closed = False

    def take(self, node: str, connect: Callable[[], Any]) -> tuple[Any, Any]:
        """A connection to `node`, unless all are busy, and the idle one to close in its place, if any."""
        with self._lock:
            for index, (name, _) in enumerate(self._idle):
                if name == node:
                    return self._idle.pop(index)[1], None
            if self._unopened == 0 and not self._idle:
                return None, None
            connection = connect()
            if self._unopened == 0:
                return connection, self._idle.pop(0)[1]
            self._unopened -= 1
            return connection, None

    def keep(self, node: str, connection: Any) -> None:
        with self._lock:
            self._idle.append((node, connection))

    def close(self) -> list[Any]:
        with self._lock:
            self.closed = True
            return [connection for _, connection in self._idle]


class _Link:
    def __init__(self, client: Any, wait_connections: int) -> None:
        if wait_connections < 0:
            raise ValueError(f"wait_connections must be 0 or more, not {wait_connections!r}")
        self._client = client
        self._is_cluster = isinstance(client, redis.RedisCluster | redis.asyncio.RedisCluster)
        self._pool = _WaitPool(wait_connections)
        self._socket_timeout = float(
            client.get_connection_kwargs().get("socket_timeout") or _DEFAULT_SOCKET_TIMEOUT
        )

    def node(self, key: str) -> str:
        try:
            return str(self._client.get_node_from_key(key).name) if self._is_cluster else ""
        except SlotNotCoveredError:
            return ""

    def longest_wait(self) -> float:
        return 0.8 * min(self._socket_timeout, _DEFAULT_SOCKET_TIMEOUT)

    def _options_for(self, command: Command) -> dict[str, Any]:
        # It has no key to be routed by, and any node passes it on to the others.
        return (
            _AS_BYTES | {"target_nodes": "random"} if self._is_cluster and command[0] == "XTAG" else _AS_BYTES
        )

    def _is_one_by_one(self, commands: Sequence[Command]) -> bool:
        # A pipeline would take another connection, which has not heard the client's SELECT.
        return len(commands) == 1 or getattr(self._client, "connection", None) is not None

    def _pipeline(self, commands: Sequence[Command]) -> Any:
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command, **_AS_BYTES)
        return pipeline

    def _connection_like(self, template: Any, no_retry: object) -> Any:
        # A resent wait would lose the lease that the first one was granted.
        own = {"retry": no_retry, "socket_timeout": self.longest_wait() + self._socket_timeout}
        return template.connection_class(**template.connection_kwargs | own)


class BlockingLink(_Link):
    def __init__(self, client: BlockingClient, wait_connections: int) -> None:
        if not isinstance(client, BlockingClient):
            raise TypeError("Cache needs a redis.Redis or RedisCluster; for redis.asyncio use AsyncCache")
        super().__init__(client, wait_connections)
        self._turns = threading.Semaphore(_MOST_REQUESTS)

    async def enter(self) -> None:
        self._turns.acquire()

    def leave(self) -> None:
        self._turns.release()

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        if self._is_one_by_one(commands):
            return [self._execute(command) for command in commands]
        return list(self._pipeline(commands).execute(raise_on_error=False))

    async def block(self, key: str, command: Command, abandoned: asyncio.Event) -> Any:
        node = self.node(key)
        connection, evicted = self._pool.take(node, lambda: self._new_connection(key))
        if connection is None:
            return None
        try:
            if evicted is not None:
                evicted.disconnect()
            if not self._is_cluster and not self._follow_client(connection):
                connection.disconnect()
                return None
            connection.send_command(*command)
            return connection.read_response(disable_decoding=True)
        finally:
            self._pool.keep(node, connection)
            if self._pool.closed:
                connection.disconnect()

    async def close(self) -> None:
        for connection in self._pool.close():
            connection.disconnect()

    def _follow_client(self, connection: Any) -> bool:
        """Whether the connection is where the application's client is. A deposed primary has old values."""
        place = _Place.of(self._execute(_WHO_AM_I))
        if connection.db != place.db:
            connection.disconnect()
            connection.db = place.db
        # Only `connect` asks Sentinel; a send would connect to the last address, or the default one.
        connection.connect()
        connection.send_command(*_WHO_AM_I)
        return _Place.of(connection.read_response(disable_decoding=True)) == place

    def _execute(self, command: Command) -> Any:
        try:
            return self._client.execute_command(*command, **self._options_for(command))
        except ResponseError as error:
            return error

    def _new_connection(self, key: str) -> Any:
        client = self._client
        if self._is_cluster:
            client = client.get_redis_connection(client.get_node_from_key(key))
        return self._connection_like(client.connection_pool, Retry(NoBackoff(), 0))


class AsyncLink(_Link):
    def __init__(self, client: AsyncClient, wait_connections: int) -> None:
        if not isinstance(client, AsyncClient):
            raise TypeError("AsyncCache needs a client from redis.asyncio; for a blocking one use Cache")
        super().__init__(client, wait_connections)
        self._turns = asyncio.Semaphore(_MOST_REQUESTS)

    async def enter(self) -> None:
        await self._turns.acquire()

    def leave(self) -> None:
        self._turns.release()

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        if self._is_one_by_one(commands):
            return [await self._execute(command) for command in commands]
        return list(await self._pipeline(commands).execute(raise_on_error=False))

    async def block(self, key: str, command: Command, abandoned: asyncio.Event) -> Any:
        node = self.node(key)
        connection, evicted = self._pool.take(node, lambda: self._new_connection(key))
        if connection is None:
            return None
        try:
            if evicted is not None:
                await evicted.disconnect(nowait=True)
            if not self._is_cluster and not await self._follow_client(connection):
                await connection.disconnect(nowait=True)
                return None
            await connection.send_command(*command)
            return await self._reply(connection, abandoned)
        finally:
            self._pool.keep(node, connection)
            if self._pool.closed:
                await connection.disconnect(nowait=True)

    async def close(self) -> None:
        for connection in self._pool.close():
            await connection.disconnect()

    async def _follow_client(self, connection: Any) -> bool:
        place = _Place.of(await self._execute(_WHO_AM_I))
        if connection.db != place.db:
            await connection.disconnect(nowait=True)
            connection.db = place.db
        await connection.connect()
        await connection.send_command(*_WHO_AM_I)
        return _Place.of(await connection.read_response(disable_decoding=True)) == place

    async def _execute(self, command: Command) -> Any:
        try:
            return await self._client.execute_command(*command, **self._options_for(command))
        except ResponseError as error:
            return error

    def _new_connection(self, key: str) -> Any:
        template = self._client.get_node_from_key(key) if self._is_cluster else self._client.connection_pool
        return self._connection_like(template, AsyncRetry(NoBackoff(), 0))

    @staticmethod
    async def _reply(connection: Any, abandoned: asyncio.Event) -> Any:
        reply = asyncio.create_task(connection.read_response(disable_decoding=True))
        left = asyncio.create_task(abandoned.wait())
        try:
            await asyncio.wait([reply, left], return_when=asyncio.FIRST_COMPLETED)
            if not reply.done():
                # Any command ends a wait. Closing the connection could lose a lease on its way here.
                await connection.send_command("PING", check_health=False)
                await reply
                await connection.read_response()
            return reply.result()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        finally:
            reply.cancel()
            left.cancel()
