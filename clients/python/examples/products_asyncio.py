"""A thousand tasks want one product, and the origin is asked once.

Start herdless, then run `python products_asyncio.py [redis://host:port]`.
"""

import asyncio
import sys

import redis.asyncio

from herdless import AsyncCache


async def query_product() -> str:
    print("origin: product:1")
    await asyncio.sleep(0.2)
    return "kettle"


async def main(url: str) -> None:
    async with redis.asyncio.Redis.from_url(url) as client, AsyncCache(client) as cache:
        await cache.invalidate("product:1")
        calls = [cache.get_or_load("product:1", query_product, ttl=60, grace=300) for _ in range(1000)]
        herd = await asyncio.gather(*calls)
        print(len(herd), "callers got", herd[0])


asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "redis://127.0.0.1:6379"))
