"""Django's own cache backend, django-redis and django-cacheops, all unmodified."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import django
import pytest
import redis
from django.conf import settings
from django.core.cache import cache
from servers import PATIENCE, Servers, eventually

BUILT_IN = "django.core.cache.backends.redis.RedisCache"
DJANGO_REDIS = "django_redis.cache.RedisCache"
THREADS = 30


def configure(backend, url, **more):
    settings.configure(CACHES={"default": {"BACKEND": backend, "LOCATION": url}}, SECRET_KEY="test", **more)
    django.setup()


def stampede(url):
    configure(BUILT_IN, url)
    tally = redis.Redis.from_url(url)

    def render():
        load = tally.incr("loads")
        # The load lasts until every thread of both processes has made its call.
        eventually(lambda: tally.get("calls") == b"%d" % (2 * THREADS))
        time.sleep(0.5)
        return f"page {load}"

    def request(_):
        tally.incr("calls")
        return cache.get_or_set("page:home", render, 600)

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(request, range(THREADS)))


def loads_in_a_stampede(processes, *flags):
    with Servers(*flags) as server:
        pages = [page for pages in processes.map(stampede, [server.url] * 2) for page in pages]
        assert pages == [pages[0]] * (2 * THREADS)
        return int(server.nodes[0].call("GET", "loads"))


def test_get_or_set_loads_once_under_a_protect_rule(processes):
    assert loads_in_a_stampede(processes, "--rule", f":1:page:* protect {PATIENCE * 1000}") == 1


def test_get_or_set_stampedes_without_protection(processes):
    assert loads_in_a_stampede(processes, "--auto-protect", "no") > THREADS


def use_the_cache_api(backend, url):
    configure(backend, url)
    cache.set("user", {"name": "Zoë"}, 600)
    assert cache.get("user") == {"name": "Zoë"}
    assert (cache.add("user", "other"), cache.add("new", "value")) == (False, True)
    cache.set_many({"a": 1, "b": [2]}, 600)
    assert cache.get_many(["a", "b", "c"]) == {"a": 1, "b": [2]}
    assert (cache.incr("a", 10), cache.decr("a")) == (11, 10)
    with pytest.raises(ValueError, match="not found"):
        cache.incr("absent")
    assert (cache.touch("a", None), cache.touch("absent", 5)) == (True, False)
    cache.incr_version("b")
    assert (cache.get("b"), cache.get("b", version=2)) == (None, [2])
    cache.set("brief", 1, 1)
    eventually(lambda: not cache.has_key("brief"))
    cache.delete_many(["a", "new"])
    assert (cache.delete("user"), cache.delete("a")) == (True, False)

    from django.contrib.sessions.backends.cache import SessionStore

    session = SessionStore()
    session["basket"] = [1, 2]
    session.save()
    assert SessionStore(session.session_key)["basket"] == [1, 2]
    cache.clear()
    assert "basket" not in SessionStore(session.session_key)


@pytest.mark.parametrize("backend", [BUILT_IN, DJANGO_REDIS])
def test_the_cache_api_and_sessions(processes, server, backend):
    processes.submit(use_the_cache_api, backend, server.url).result()


def use_django_redis_extras(url):
    configure(DJANGO_REDIS, url)
    cache.set_many({f"row:{n}": n for n in range(300)} | {"kept": 1}, 600)
    assert 500 < cache.ttl("kept") <= 600
    assert cache.persist("kept")
    assert cache.ttl("kept") is None
    assert cache.delete_pattern("row:*") == 300
    assert cache.keys("*") == ["kept"]
    assert cache.sadd("tags", "x", "y") == 2
    assert cache.smembers("tags") == {"x", "y"}

    lock = cache.lock("held", timeout=60)
    assert lock.acquire()
    assert not cache.lock("held").acquire(blocking=False)
    assert lock.extend(600)
    assert cache.ttl("held") > 600
    cache.delete("held")
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        lock.release()


def test_django_redis_patterns_sets_and_lock_ownership(processes, server):
    processes.submit(use_django_redis_extras, server.url).result()


def count_under_a_lock(url):
    configure(DJANGO_REDIS, url)

    def count():
        for _ in range(10):
            with cache.lock("lock", timeout=PATIENCE, sleep=0.002):
                cache.set("count", cache.get("count", 0) + 1)

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_the_django_redis_lock_excludes_across_processes(processes, server):
    list(processes.map(count_under_a_lock, [server.url] * 2))
    assert server.nodes[0].call("GET", ":1:count") == b"80"


def use_cacheops(url):
    configure(
        BUILT_IN,
        url,
        INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "cacheops"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        CACHEOPS_REDIS=url,
        CACHEOPS={"auth.group": {"ops": "all", "timeout": 600}},
    )
    from cacheops import cached_as
    from django.contrib.auth.models import Group
    from django.core.management import call_command
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    def count_and_queries(name):
        with CaptureQueriesContext(connection) as queries:
            return len(Group.objects.filter(name=name)), len(queries)

    call_command("migrate", verbosity=0)
    assert [count_and_queries(name) for name in "aabb"] == [(0, 1), (0, 0), (0, 1), (0, 0)]
    Group.objects.create(name="a")
    assert [count_and_queries(name) for name in "ab"] == [(1, 1), (0, 0)]

    loads = []

    @cached_as(Group, lock=True)
    def report():
        loads.append(1)
        time.sleep(0.3)
        return "report"

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(lambda _: report(), range(5))) == ["report"] * 5
    assert loads == [1]


def test_cacheops_invalidates_by_condition_and_locks(processes, server):
    processes.submit(use_cacheops, server.url).result()
