"""`cache_page` and the cache middleware, which keep two keys for a page.

The header key lists the headers that the page varies on, and the page's key follows from that list. So
the first render of a URL can only claim the header key, and that claim has to vouch for the page.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.middleware.cache import FetchFromCacheMiddleware

from ._claim import Claim, on_event_loop
from ._decorators import move_off_loop
from ._requests import caller, open_renders
from ._server import Server

PREFIX = "views.decorators.cache.cache_"
_HEADER = re.compile(r"header\.(?P<prefix>.*)\.(?P<url>[0-9a-f]{32})(?P<locale>.*)", re.DOTALL)
_PAGE = re.compile(
    r"page\.(?P<prefix>.*)\.(?P<method>GET|HEAD)\.(?P<url>[0-9a-f]{32})\.[0-9a-f]{32}(?P<locale>.*)",
    re.DOTALL,
)
_HANDED = "_herdless_page"


@dataclass(frozen=True)
class Key:
    full: str
    header: str
    """The full key of its header list."""
    url: str
    """The same for all keys of a URL, in any language."""
    method: str | None
    """`None` for a header key."""
    prefix: str

    @classmethod
    def parse(cls, key: str, make_key: Callable[[str], str]) -> "Key | None":
        match = _HEADER.fullmatch(key, len(PREFIX)) or _PAGE.fullmatch(key, len(PREFIX))
        if match is None:
            return None
        url = f"{PREFIX}header.{match['prefix']}.{match['url']}"
        method = match.groupdict().get("method")
        return cls(make_key(key), make_key(url + match["locale"]), make_key(url), method, match["prefix"])


@dataclass(frozen=True)
class _Write:
    key: str
    data: bytes
    seconds: int | None


class _ListWithPage(bytes):
    """A header list as this process's waiters get it. In an outage they cannot find the page elsewhere."""

    page: _Write


class _Visit:
    """A request that found no page, and renders it."""

    def __init__(self, server: Server, request: object, claim: Claim, *, cold: bool) -> None:
        self.request = request
        self.claim = claim
        self.rendered = False
        self._cold = cold
        """Whether the header list was missing too."""
        self._header: _Write | None = None
        self._moved: tuple[_Write, _Write] | None = None
        self._server = server
        claim.collect_tags()

    def store_header(self, header: _Write) -> None:
        self.rendered = True
        if self._cold or self.claim.held:
            # Held back, so that nobody who reads it finds the page unclaimed.
            self._header = header
        else:
            self._put(header)

    def store_page(self, page: _Write) -> None:
        """Without a claim it is dropped: it may be older than a delete."""
        if not (self.claim.held and self._header):
            return
        if self._cold:
            self._cold = False
            self._store_unclaimed(self._header, page, listed=False)
        elif page.key == self.claim.key:
            self._put(self._header)
            self.claim.fill(page.data, page.seconds)
        else:
            # It varies on other headers than it did, unless an outer middleware is yet to add them.
            self._moved = self._header, page

    def abandon(self, error: Exception | None = None) -> None:
        if error:
            self.claim.fail(error)
        elif self.claim.held and self._moved:
            self._store_unclaimed(*self._moved, listed=True)
        elif self.claim.held:
            self._server.note(self.claim.key, cacheable=False)
            self.claim.release()

    def _put(self, header: _Write) -> None:
        self._server.put(header.key, header.data, header.seconds)

    def _store_unclaimed(self, header: _Write, page: _Write, *, listed: bool) -> None:
        """New claims cover the time from now on. If the first can still fill, nothing happened before."""
        server, first, wait = self._server, self.claim, _may_wait(self.request)
        if listed and server.look(header.key) == header.data:
            # Another request has changed the list, so a delete may have named the new key already.
            first.move()
            return
        tags = first.scope.tags_of(first.key) if first.scope else frozenset()
        is_header = first.key == header.key
        writes = [page] if is_header or listed else [page, header]
        claims = [server.claim_to_store(write.key, wait=wait) for write in writes]
        try:
            if claims[0].scope:
                claims[0].scope.add(tags)
            if listed:
                self._put(header)
            data = _ListWithPage(header.data)
            data.page = page
            if not (first.move() if listed else first.fill(data, header.seconds if is_header else 0.001)):
                return
            for claim, write in zip(claims, writes, strict=True):
                claim.fill(write.data, write.seconds)
        finally:
            for claim in claims:
                claim.hand_over()
        if is_header and tags:
            # The list serves every variant of the page, so it sheds the tags of this one.
            self._put(header)


def fetching_request() -> Any:
    """The request for which Django's middleware is reading the cache, if it is."""
    return _fetching().get("request")


def _fetching() -> dict[str, Any]:
    return caller(FetchFromCacheMiddleware.process_request.__code__) or {}


def _may_wait(request: object) -> bool:
    # The holder of the claim may need this very event loop. Under WSGI, a request has a loop of its own.
    return not (hasattr(request, "scope") and on_event_loop())


def get(server: Server, key: Key, request: Any, find_again: Callable[[], Key | None]) -> bytes | None:
    """`find_again` gives the page's key by the header list as it is now."""
    if not _may_wait(request) and move_off_loop(_fetching().get("self")):
        return None
    renders = open_renders()
    if isinstance(visit := renders.get((server, key.url)), _Visit):
        if visit.request is request and not visit.rendered:
            # The site-wide middleware has missed, and now the view's decorator asks.
            return None
        renders.pop((server, key.url)).abandon()
    if (handed := vars(request).pop(_HANDED, None)) and handed.key == key.full:
        return bytes(handed.data)
    if request.method == "HEAD" and key.method != "HEAD":
        data = server.look(key.full)
        if data is not None or key.method == "GET":
            return data
        # A HEAD cannot fill the page that GETs would wait for, so it claims a key of its own.
        claim = server.claim_render(f"{key.full}.HEAD", wait=False, strict=True)
        data = None
    else:
        claim = server.claim_render(key.full, wait=_may_wait(request), strict=key.method is None)
        # The render that it waited for may have found that the page varies on other headers.
        if claim.data is None and key.method and (moved := find_again()) and moved.full != key.full:
            claim.hand_over()
            claim = server.claim_render(moved.full, wait=_may_wait(request))
        data = claim.data
    if data is None:
        renders[server, key.url] = _Visit(server, request, claim, cold=key.method is None)
    elif isinstance(data, _ListWithPage):
        setattr(request, _HANDED, data.page)
    return data


def store(server: Server, key: Key, data: bytes, seconds: int | None) -> bool:
    """Whether the write was a visit's."""
    visit = open_renders().get((server, key.url))
    if not isinstance(visit, _Visit):
        return False
    if key.method is None:
        visit.store_header(_Write(key.full, data, server.with_grace(seconds)))
    else:
        visit.store_page(_Write(key.full, data, seconds))
    return True
