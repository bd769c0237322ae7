"""One product, cached in each of Django's ways."""

import asyncio
from urllib.request import urlopen

from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.cache import cache_page
from django.views.decorators.http import require_POST

from herdless.django import add_tags


def product_name(id: int) -> str:
    with urlopen(f"{settings.CATALOG_URL}/{id}") as response:
        return response.read().decode()


def text(content: str) -> HttpResponse:
    return HttpResponse(content, content_type="text/plain")


@cache_page(60)
def page(request: HttpRequest, id: int) -> HttpResponse:
    add_tags(f"product:{id}")
    return text(product_name(id))


@cache_page(60)
async def async_page(request: HttpRequest, id: int) -> HttpResponse:
    add_tags(f"product:{id}")
    return text(await asyncio.to_thread(product_name, id))


def fragment(request: HttpRequest, id: int) -> HttpResponse:
    return render(request, "product.html", {"id": id, "name": lambda: product_name(id)})


def value(request: HttpRequest, id: int) -> HttpResponse:
    return text(cache.get_or_set(f"name:{id}", lambda: product_name(id), 60, tags=[f"product:{id}"]))


async def async_value(request: HttpRequest, id: int) -> HttpResponse:
    async def load() -> str:
        return await asyncio.to_thread(product_name, id)

    return text(await cache.aget_or_set(f"name:{id}", load, 60, tags=[f"product:{id}"]))


@require_POST
def changed(request: HttpRequest, id: int) -> HttpResponse:
    """A real site does this where it saves the product, after the commit."""
    if "stale" in request.GET:
        cache.mark_tags_stale(f"product:{id}")
    else:
        cache.invalidate_tags(f"product:{id}")
    return HttpResponse(status=204)


urlpatterns = [
    path("products/<int:id>", page),
    path("products/<int:id>/changed", changed),
    path("async/<int:id>", async_page),
    path("fragment/<int:id>", fragment),
    path("value/<int:id>", value),
    path("async-value/<int:id>", async_value),
]
