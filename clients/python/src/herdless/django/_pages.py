"""`cache_page` and the cache middleware, which keep two keys for a page.

The header key lists the headers that the page varies on, and the page's key follows from that list. So
the first render of a URL can only claim the header key, and that claim has to vouch for the page.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.middleware.cache import FetchFromCacheMiddleware

from .._tags import NO_TAGS, Tags
from ._claim import Claim, on_event_loop
from ._requests import caller, open_renders
from ._server import Server

PREFIX = "views.decorators.cache.cache_"
_HEADER = re.compile(r"header\.(?P<prefix>.*)\.(?P<url>[0-9a-f]{32})(?P<locale>.*)", re.DOTALL)
_PAGE = re.compile(
    r"page\.(?P<prefix>.*)\.(?P<method>GET|HEAD)\.(?P<url>[0-9a-f]{32})\.[0-9a-f]{32}(?P<locale>.*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Key:
    full: str
    header: str
    """The full key of its header list."""
    url: str
    """The same for all keys of a URL, in any language."""
    method: str | None
    """`None` for a header key."""

    @classmethod
    def parse(cls, key: str, make_key: Callable[[str], str]) -> "Key | None":
        match = _HEADER.fullmatch(key, len(PREFIX)) or _PAGE.fullmatch(key, len(PREFIX))
        if match is None:
            return None
        url = f"{PREFIX}header.{match['prefix']}.{match['url']}"
        return cls(
            make_key(key), make_key(url + match["locale"]), make_key(url), match.groupdict().get("method")
        )


class _Visit:
    """A request that found no page, and renders it."""

    def __init__(self, server: Server, request: object, claim: Claim, *, cold: bool) -> None:
        self.request = request
        self.claim = claim
        self.cold = cold
        """Whether the header list was missing too."""
        self.rendered = False
        self.header: tuple[str, bytes] | None = None
        self._server = server
        claim.collect_tags()

    def abandon(self, error: Exception | None = None) -> None:
        if error:
            self.claim.fail(error)
        elif self.claim.held:
            self._server.note(self.claim.key, cacheable=False)
            self.claim.release()


def fetching_request() -> Any:
    """The request for which Django's middleware is reading the cache, if it is."""
    return (caller(FetchFromCacheMiddleware.process_request.__code__) or {}).get("request")


def _may_wait(request: object) -> bool:
    # The holder of the claim may need this very event loop. Under WSGI, a request has a loop of its own.
    return not (hasattr(request, "scope") and on_event_loop())


def get(server: Server, key: Key, request: Any) -> bytes | None:
    renders = open_renders()
    if isinstance(visit := renders.get((server, key.url)), _Visit):
        if visit.request is request and not visit.rendered:
            # The site-wide middleware has missed, and now the view's decorator asks.
            return None
        renders.pop((server, key.url)).abandon()
    if request.method == "HEAD" and key.method != "HEAD":
        data = server.look(key.full)
        if data is not None or key.method == "GET":
            return data
        # A HEAD cannot fill the page that GETs would wait for, so it claims a key of its own.
        claim = server.claim_render(f"{key.full}.HEAD", wait=False, strict=True)
        data = None
    else:
        claim = server.claim_render(key.full, wait=_may_wait(request), strict=key.method is None)
        data = claim.data
    if data is None:
        renders[server, key.url] = _Visit(server, request, claim, cold=key.method is None)
    return data


def store(server: Server, key: Key, data: bytes, seconds: int | None) -> bool:
    """Whether the write was a visit's. Without a claim it is dropped: it may be older than a delete."""
    visit = open_renders().get((server, key.url))
    if not isinstance(visit, _Visit):
        return False
    visit.rendered = True
    if key.method is None and visit.cold:
        # Held back, so that nobody whom it wakes finds the page unclaimed.
        visit.header = key.full, data
    elif key.method is None:
        server.put(key.full, data, server.with_grace(seconds))
    elif visit.claim.scope and visit.cold and visit.header:
        visit.cold = False
        tags = visit.claim.scope.tags_of(visit.claim.key)
        _store_first(server, visit, visit.header, (key.full, data), seconds, tags)
    elif key.full == visit.claim.key:
        # Under another key, the page varies on other headers than it did. The next request claims that key.
        visit.claim.fill(data, seconds)
    return True


def _store_first(
    server: Server,
    visit: _Visit,
    header: tuple[str, bytes],
    page: tuple[str, bytes],
    seconds: int | None,
    tags: Tags,
) -> None:
    """New claims cover the time from now on. If the first can still fill, nothing happened before either."""
    first, wait = visit.claim, _may_wait(visit.request)
    header_seconds = server.with_grace(seconds)
    writes = [(*page, seconds, tags)]
    is_header = first.key == header[0]
    if not is_header:
        writes.append((*header, header_seconds, NO_TAGS))
    claims = [server.claim_to_store(key, wait=wait) for key, *_ in writes]
    try:
        if not first.fill(header[1], header_seconds if is_header else 0.001):
            return
        for claim, (_, data, lifetime, its_tags) in zip(claims, writes, strict=True):
            if claim.scope:
                claim.scope.add(its_tags)
                claim.fill(data, lifetime)
    finally:
        for claim in claims:
            claim.hand_over()
    if is_header and tags:
        # The list serves every variant of the page, so it sheds the tags of this one.
        server.put(*header, header_seconds)
