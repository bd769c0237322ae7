"""The renders that the current request has begun, and their release when it ends."""

import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from asgiref.sync import SyncToAsync
from django.core.signals import got_request_exception, request_finished


class Render(Protocol):
    def abandon(self, error: Exception | None = None) -> None: ...


Renders = dict[object, Render]

# Under ASGI the view runs in a task of its own, whose variables `request_finished` does not see.
# Both see the context that gives the request its thread.
_by_asgi_request: WeakKeyDictionary[object, Renders] = WeakKeyDictionary()
_by_context: ContextVar[Renders] = ContextVar("herdless_renders")


def open_renders() -> Renders:
    if request := SyncToAsync.thread_sensitive_context.get(None):
        return _by_asgi_request.setdefault(request, {})
    if (renders := _by_context.get(None)) is None:
        _by_context.set(renders := {})
    return renders


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    for _ in range(14):
        if frame is None:
            break
        yield frame
        frame = frame.f_back


def caller(code: CodeType) -> dict[str, Any] | None:
    """The variables of the function with this code, if it called the cache, maybe through wrappers.

    Only this tells the `get` that Django will follow with a `set` from a look at the same key.
    """
    for frame in callers():
        if frame.f_code is code:
            return dict(frame.f_locals)
    return None


def _finished(**_: object) -> None:
    renders = open_renders()
    while renders:
        renders.popitem()[1].abandon()


def _failed(**_: object) -> None:
    for render in list(open_renders().values()):
        render.abandon(RuntimeError("the view raised an exception"))


request_finished.connect(_finished)
got_request_exception.connect(_failed)
