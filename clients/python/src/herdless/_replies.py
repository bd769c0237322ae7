"""What a read can come back with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._flights import Flights
from ._options import NOT_FOUND, Command
from ._tags import NO_TAGS, Tags


@dataclass(frozen=True)
class Reply:
    """What `XGET` and `LEASE` answer."""

    data: bytes | None
    hint: str
    has_value: bool
    token: bytes | None
    seconds: float
    stale: bool = False
    tags: Tags = NO_TAGS

    @classmethod
    def parse(cls, raw: Sequence[Any]) -> "Reply":
        data, hint, state, token, ms, *more = raw
        tags = NO_TAGS.union(more[0] or ()) if more else NO_TAGS
        data = None if data == NOT_FOUND else data
        return cls(data, hint.decode(), state != b"miss", token, ms / 1000, state == b"stale", tags)

    @classmethod
    def plain(cls, data: bytes) -> "Reply":
        """A hit of `GET`."""
        return cls(None if data == NOT_FOUND else data, "use", True, None, 0)

    def without_value(self) -> "Reply":
        """What a reader hears who will not take this stale value."""
        if self.token:
            return Reply(None, "refresh", False, self.token, self.seconds)
        return Reply(None, "wait", False, None, 0.005)


@dataclass
class Outage:
    """A server that cannot be reached, and the loads that stand in for it."""

    loads: Flights
    over: bool = False
    owed: set[Command] = field(default_factory=set)
    """Invalidations to send before the server is read again."""


@dataclass
class PlainMiss:
    """A miss on a server that has no leases, and the loads that this process shares instead."""

    loads: Flights


Answer = Reply | Outage | PlainMiss | Exception


def leases_in(answers: Mapping[str, Answer | None]) -> dict[str, Reply]:
    return {key: answer for key, answer in answers.items() if isinstance(answer, Reply) and answer.token}
