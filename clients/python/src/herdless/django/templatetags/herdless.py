"""`{% load herdless %}`."""

from django.template import Library

from ..._tags import add_tags

register = Library()


def cache_tag(*parts: object) -> str:
    """Tags the enclosing fragments and page: `{% cache_tag "product" product.id %}` gives `product:7`."""
    add_tags(":".join(map(str, parts)))
    return ""


register.simple_tag(cache_tag)
