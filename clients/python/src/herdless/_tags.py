"""The tags that a running load collects, from its loader and from the cached loads inside it."""

from collections.abc import Iterable
from contextvars import ContextVar

LONGEST_TAG = 256

Tags = frozenset[bytes]
NO_TAGS: Tags = frozenset()


def checked(tags: Iterable[str]) -> Tags:
    if isinstance(tags, str | bytes):
        raise TypeError("tags must be a collection of strings, not one string")
    encoded = set()
    for tag in tags:
        if not isinstance(tag, str):
            raise TypeError(f"a tag must be a string, not {tag!r}")
        data = tag.encode()
        if len(data) > LONGEST_TAG:
            raise ValueError(f"a tag may have {LONGEST_TAG} bytes, and {tag[:40]!r}... has {len(data)}")
        encoded.add(data)
    return frozenset(encoded)


class Scope:
    """One run of a loader. It ends by `close`, since that may happen in another context than its start."""

    def __init__(self, outer: "Scope | None") -> None:
        self._outer = outer
        self._tags: dict[str | None, set[bytes]] = {}
        self._open = True

    def enter(self) -> None:
        _current.set(self)

    def close(self) -> None:
        self._open = False
        if _current.get() is self:
            _current.set(self._outer)

    def add(self, tags: Tags, key: str | None = None) -> None:
        if tags:
            self._tags.setdefault(key, set()).update(tags)
            if outer := _innermost_open(self._outer):
                outer.add(tags)

    def tags_of(self, key: str) -> Tags:
        return NO_TAGS.union(self._tags.get(None, ()), self._tags.get(key, ()))


_current: ContextVar[Scope | None] = ContextVar("herdless_scope", default=None)


def _innermost_open(scope: Scope | None) -> Scope | None:
    while scope is not None and not scope._open:
        scope = scope._outer
    return scope


def current_scope() -> Scope | None:
    return _innermost_open(_current.get())


def add_tags(*tags: str, key: str | None = None) -> None:
    """Tags the value that is being loaded, and those that it is part of. Outside a load it does nothing.

    In a batch loader the tags go to every key of the batch, or only to `key`.
    """
    added = checked(tags)
    if scope := current_scope():
        scope.add(added, key)
