"""Twenty threads want one product, and the origin is asked once.

Start herdless, then run `python products.py [redis://host:port]`.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import redis

from herdless import Cache

cache = Cache(redis.Redis.from_url(sys.argv[1] if len(sys.argv) > 1 else "redis://127.0.0.1:6379"))


def query(what: str) -> None:
    print("origin:", what)
    time.sleep(0.2)


@cache.cached("product:{id}", ttl=60, grace=300)
def product(id: int) -> str:
    query(f"product:{id}")
    return "kettle"


@cache.cached("price:{id}", ttl=10, strict=True)
def price(id: int) -> int:
    query(f"price:{id}")
    return 1999


def query_products(keys: list[str]) -> dict[str, str]:
    query(" ".join(keys))
    return dict.fromkeys(keys, "cup")


with cache, ThreadPoolExecutor(20) as threads:
    cache.invalidate("product:1", "product:2", "product:3", "price:1")

    herd = list(threads.map(product, [1] * 20))
    print(len(herd), "callers got", herd[0])

    page = cache.get_or_load_many(["product:1", "product:2", "product:3"], query_products, ttl=60, grace=300)
    print("a page of", len(page), "products")

    print("price:", price(1))

    cache.mark_stale("product:1")
    print("served while it reloads:", product(1))
