"""Stampede-proof caching over redis-py and a herdless server."""

from ._async_cache import AsyncCache
from ._cache import Cache
from ._codec import Codec, JsonCodec
from ._errors import HerdlessError, OriginFailed, Unsupported, WaitTimeout
from ._options import Duration, Tuning
from ._tags import add_tags

__all__ = [
    "AsyncCache",
    "Cache",
    "Codec",
    "Duration",
    "HerdlessError",
    "JsonCodec",
    "OriginFailed",
    "Tuning",
    "Unsupported",
    "WaitTimeout",
    "add_tags",
]
