"""A `cache_page` under which async views can wait."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from asgiref.sync import sync_to_async
from django.middleware.cache import CacheMiddleware
from django.views.decorators import cache as decorators

View = TypeVar("View", bound=Callable[..., Any])


def cache_page(
    timeout: float | None, *, cache: str | None = None, key_prefix: str | None = None
) -> Callable[[View], View]:
    """Django's reads the cache on the event loop, where nothing may wait. This one uses a thread."""

    def decorate(view: View) -> View:
        if not inspect.iscoroutinefunction(view):
            return cast(View, decorators.cache_page(timeout, cache=cache, key_prefix=key_prefix)(view))
        middleware = CacheMiddleware(view, page_timeout=timeout, cache_alias=cache, key_prefix=key_prefix)

        @functools.wraps(view)
        async def cached_view(request: Any, *args: Any, **kwargs: Any) -> Any:
            if (page := await sync_to_async(middleware.process_request)(request)) is not None:
                return page
            response = await view(request, *args, **kwargs)
            update = functools.partial(middleware.process_response, request)
            if getattr(response, "is_rendered", True):
                return await sync_to_async(update)(response)
            response.add_post_render_callback(update)
            return response

        return cast(View, cached_view)

    return decorate
