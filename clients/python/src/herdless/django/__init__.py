"""A cache backend for Django: `"BACKEND": "herdless.django.HerdlessCache"`."""

from .._tags import add_tags
from ._backend import HerdlessCache
from ._decorators import cache_page

__all__ = ["HerdlessCache", "add_tags", "cache_page"]
