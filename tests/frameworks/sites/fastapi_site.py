from fastapi import FastAPI
from fastapi.testclient import TestClient
from fastapi_cache import FastAPICache
from fastapi_cache.backends.redis import RedisBackend
from fastapi_cache.decorator import cache
from redis.asyncio import Redis
from worker import TTL, URL, load, serve_in_threads

app = FastAPI()
FastAPICache.init(RedisBackend(Redis.from_url(URL)), prefix="fastapi-cache")


@app.get("/product/{id}")
@cache(expire=TTL)
def product(id: int):
    return load()


# All requests run on one event loop, as under uvicorn.
with TestClient(app) as browser:
    serve_in_threads(lambda kind, id: browser.get(f"/{kind}/{id}").json())
