"""`{% cache %}`: one `get`, and after a miss one `set`."""

from django.templatetags.cache import CacheNode

from ._claim import Claim, on_event_loop
from ._requests import caller, open_renders
from ._server import Server

PREFIX = "template.cache."


def is_tag_calling(key: str, *, to_set: bool) -> bool:
    variables = caller(CacheNode.render.__code__) or {}
    # While the tag renders its content, `value` is None, and calls come from that content.
    stage = variables.get("value") is not None if to_set else "value" not in variables
    return variables.get("cache_key") == key and stage


class _Fragment:
    def __init__(self, claim: Claim) -> None:
        self.claim = claim

    def abandon(self, error: Exception | None = None) -> None:
        if error:
            self.claim.fail(error)
        self.claim.release()


def get(server: Server, key: str) -> bytes | None:
    # A render that raised is still open, and must not be waited for.
    if earlier := open_renders().pop((server, key), None):
        earlier.abandon()
    claim = server.claim_render(key, wait=not on_event_loop())
    if claim.held:
        claim.collect_tags()
        open_renders()[server, key] = _Fragment(claim)
    return claim.data


def store(server: Server, key: str, data: bytes, seconds: int | None) -> None:
    """A render without a claim is not stored: it may be older than a delete."""
    fragment = open_renders().pop((server, key), None)
    if isinstance(fragment, _Fragment):
        fragment.claim.fill(data, seconds)
