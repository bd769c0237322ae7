"""Work on one key that the callers in a process share.

An invalidation can come from any process at any moment, so sharing rests on order alone: a value
is good for the callers that arrived before it was asked for or began to load. The others ask again.
"""

import itertools
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass

from ._runtime import Event, Runtime
from ._tags import NO_TAGS, Tags

_moments = itertools.count()
_moments_lock = threading.Lock()


def moment() -> int:
    """A number above every earlier one."""
    with _moments_lock:
        return next(_moments)


@dataclass(frozen=True)
class Value:
    data: bytes | None
    tags: Tags = NO_TAGS


@dataclass(frozen=True)
class Shared:
    value: Value
    begun: int
    """The moment just before the request or the load that produced `value`."""


class Bypass:
    """There is nothing to share, so each caller loads for itself."""


Outcome = Shared | Bypass | Exception | None


class Flight:
    def __init__(self, board: "Flights", name: Hashable, landed: Event) -> None:
        self._board = board
        self._name = name
        self.opened = time.monotonic()
        self.landed = landed
        self.outcome: Outcome = None

    def is_open(self) -> bool:
        return self._board.find(self._name) is self

    def close(self) -> None:
        """Admits no more callers."""
        self._board.remove(self._name, self)

    def land(self, outcome: Outcome = None) -> None:
        """Wakes the callers. With no outcome they ask again, and one of them takes over."""
        self.close()
        self.outcome = outcome
        self.landed.set()


class Flights:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._open: dict[Hashable, Flight] = {}
        self._lock = threading.Lock()

    def join(self, name: Hashable) -> tuple[Flight, bool]:
        """The open flight of this name, and whether the caller opened it and so must land it."""
        with self._lock:
            if name in self._open:
                return self._open[name], False
            flight = self._open[name] = Flight(self, name, self._runtime.event())
            return flight, True

    def find(self, name: Hashable) -> Flight | None:
        return self._open.get(name)

    def clear(self) -> None:
        with self._lock:
            self._open.clear()

    def remove(self, name: Hashable, only: Flight | None = None) -> None:
        with self._lock:
            if only is None or self._open.get(name) is only:
                self._open.pop(name, None)
