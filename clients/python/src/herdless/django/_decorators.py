"""Lets async views wait under `cache_page`, which reads the cache on the event loop, where nothing may.

Django has no hook for that. So at a view's first request, the decorator's work is moved into the view that
it wraps, which does it in a thread.
"""

import copy
import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from asgiref.sync import sync_to_async
from django.utils import decorators

from ._requests import callers

View = Callable[..., Awaitable[Any]]

_moving = threading.Lock()


def move_off_loop(middleware: Any) -> bool:
    """Whether `middleware` is such a decorator's. If so, its view is about to read the cache itself."""
    for frame in callers():
        if frame.f_globals is vars(decorators) and (step := frame.f_locals.get("_pre_process_request")):
            cells = dict(zip(step.__code__.co_freevars, step.__closure__, strict=True))
            if "view_func" in cells and any(cell.cell_contents is middleware for cell in cells.values()):
                with _moving:
                    _move(middleware, cells["view_func"])
                return True
    return False


def _move(middleware: Any, view: Any) -> None:
    if "process_request" not in vars(middleware):
        view.cell_contents = _cached(view.cell_contents, copy.copy(middleware))
        middleware.process_request = lambda request: None
        middleware.process_response = lambda request, response: response


def _cached(view: View, middleware: Any) -> View:
    async def cached_view(request: Any, *args: Any, **kwargs: Any) -> Any:
        if (page := await sync_to_async(middleware.process_request)(request)) is not None:
            return page
        response = await view(request, *args, **kwargs)
        update = functools.partial(middleware.process_response, request)
        if getattr(response, "is_rendered", True):
            return await sync_to_async(update)(response)
        response.add_post_render_callback(update)
        return response

    return cached_view
