"""Unchanged applications, each with its client's default settings."""

from typing import NamedTuple


class Application(NamedTuple):
    site: str
    kind: str = "product"
    callers: int = 40


# Each caller has a connection to itself while it reads, so it can wait.
PATIENT = {
    "redis-py": Application("redis_py_site.py"),
    "Flask-Caching cached": Application("flask_site.py", "page"),
    "Flask-Caching memoize": Application("flask_site.py"),
    "pipeline of GET and TTL": Application("redis_py_site.py", "pipelined"),
    "fastapi-cache2": Application("fastapi_site.py"),
    "HGETALL and HSET": Application("redis_py_site.py", "record"),
    "Django get_or_set": Application("django_site.py"),
    "Django cache_page": Application("django_site.py", "page"),
    "Rails": Application("rails_site.rb"),
    "Laravel": Application("laravel_site.php"),
    "go-redis, 20 callers": Application("go", callers=20),
    "Jedis, 8 callers": Application("java jedis", callers=8),
}
# A caller that waited would hold up others, and perhaps the write that it waits for.
CRAMPED = {
    "ioredis": Application("node_site.ts ioredis"),
    "node-redis": Application("node_site.ts node-redis"),
    "Spring Cache on Lettuce": Application("java spring"),
    "go-redis, pool exhausted": Application("go"),
    "Jedis, pool exhausted": Application("java jedis"),
}
APPLICATIONS = PATIENT | CRAMPED
