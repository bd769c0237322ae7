"""A cache backend for Django: `"BACKEND": "herdless.django.HerdlessCache"`."""

from django.views.decorators.cache import cache_page

from .._tags import add_tags
from ._backend import HerdlessCache

__all__ = ["HerdlessCache", "add_tags", "cache_page"]
