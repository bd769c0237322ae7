import time

import redis
from worker import TTL, URL, load, serve_in_threads

cache = redis.Redis.from_url(URL, decode_responses=True)


def product(key):
    if (value := cache.get(key)) is None:
        cache.set(key, value := load(), ex=TTL)
    return value


def pipelined(key):
    value, _seconds_left = cache.pipeline(transaction=False).get(key).ttl(key).execute()
    if value is None:
        cache.set(key, value := load(), ex=TTL)
    return value


def record(key):
    if not (fields := cache.hgetall(key)):
        fields = {"name": load(), "stock": 3}
        cache.hset(key, mapping=fields)
        cache.expire(key, TTL)
    return fields["name"]


def usage(key):
    """A rate limiter that looks before it counts."""
    if int(cache.get(key) or 0) >= 1000:
        return "refused"
    value = load()
    cache.pipeline().incr(key).expire(key, TTL).execute()
    return value


def basket(key):
    """A session whose name does not give it away."""
    items = cache.get(key) or ""
    value = load()
    cache.set(key, items + "x", ex=TTL)
    return value


def checkout(key):
    """A lock that is looked at before it is taken."""
    lock = cache.lock(key, timeout=TTL, sleep=0.01)
    while lock.locked():
        time.sleep(0.01)
    # As on a busy host, where this gap looks like a load.
    time.sleep(0.02)
    with lock:
        return load()


VIEWS = {view.__name__: view for view in [product, pipelined, record, usage, basket, checkout]}
serve_in_threads(lambda kind, id: VIEWS[kind](f"{kind}:{id}"))
