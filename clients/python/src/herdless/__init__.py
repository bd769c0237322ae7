"""Stampede-proof caching over redis-py and a herdless server."""

from ._async_cache import AsyncCache
from ._cache import Cache
from ._codec import Codec, JsonCodec
from ._errors import HerdlessError, OriginFailed, WaitTimeout
from ._options import Duration, Tuning

__all__ = [
    "AsyncCache",
    "Cache",
    "Codec",
    "Duration",
    "HerdlessError",
    "JsonCodec",
    "OriginFailed",
    "Tuning",
    "WaitTimeout",
]
