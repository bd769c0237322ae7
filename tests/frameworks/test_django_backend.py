"""`HerdlessCache`, through Django's own decorators, middleware and template tag."""

import asyncio
import threading
import time
from collections import UserList
from concurrent.futures import ThreadPoolExecutor

import django
import pytest
import redis
from asgiref.sync import ThreadSensitiveContext
from django.conf import settings
from django.core.cache import cache
from django.core.cache.backends.redis import RedisCache
from django.core.cache.utils import make_template_fragment_key
from django.http import Http404, HttpResponse, HttpResponseRedirect
from django.template import engines
from django.template.response import TemplateResponse
from django.test import AsyncClient, Client, RequestFactory, override_settings
from django.urls import path
from django.utils.cache import get_cache_key
from django.views.decorators.cache import cache_page
from servers import PATIENCE, Servers, Watched, eventually

from herdless import Unsupported, add_tags
from herdless._fetch import Fetch

SITE_WIDE = [
    "django.middleware.cache.UpdateCacheMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.cache.FetchFromCacheMiddleware",
]


class Origin:
    """Reads `value` at once, and answers while `gate` is set."""

    def reset(self):
        self.value, self.loads, self.gate = "old", [], threading.Event()
        self.respond = lambda request: HttpResponse(self())
        self.gate.set()

    def __call__(self):
        self.loads.append(value := self.value)
        assert self.gate.wait(PATIENCE)
        return value

    def called(self, times=1):
        eventually(lambda: len(self.loads) >= times)


origin = Origin()


async def async_view(request):
    return HttpResponse(await asyncio.to_thread(origin))


def fragment(source="{{ origin }}"):
    template = "{% load cache herdless %}{% cache 60 part %}" + source + "{% endcache %}"
    return engines["django"].from_string(template)


urlpatterns = []


@pytest.fixture(scope="module", autouse=True)
def configured():
    settings.configure(
        ALLOWED_HOSTS=["testserver"],
        INSTALLED_APPS=["herdless.django"],
        ROOT_URLCONF=__name__,
        SECRET_KEY="test",
        SESSION_ENGINE="django.contrib.sessions.backends.cache",
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    )
    django.setup()
    # The decorator reads the settings.
    urlpatterns[:] = [
        path("page", cache_page(60)(lambda request: origin.respond(request))),
        path("async", cache_page(60)(async_view)),
        path("bare", lambda request: origin.respond(request)),
    ]


@pytest.fixture
def program():
    return None


@pytest.fixture(autouse=True)
def node(program):
    """Leases outlast the tests' patience, so that a lapse never hides a missing release."""
    origin.reset()
    with Servers(program=program) if program else Servers("--lease-time", "300000") as servers:
        options = {"grace": 600, "wait_timeout": 2 * PATIENCE}
        backend = {"BACKEND": "herdless.django.HerdlessCache", "LOCATION": servers.url, "OPTIONS": options}
        with override_settings(CACHES={"default": backend}):
            yield servers.nodes[0]


@pytest.fixture
def start():
    with ThreadPoolExecutor(32) as threads:
        yield threads.submit
        origin.gate.set()


@pytest.fixture
def followers(monkeypatch):
    """The keys that callers have waited for within this process, which no server sees."""
    keys, follow = [], Fetch._follow

    def watched(self, key, *rest):
        if self.options.timeout:
            keys.append(key)
        return follow(self, key, *rest)

    monkeypatch.setattr(Fetch, "_follow", watched)
    return keys


def using(location, backend="herdless.django.HerdlessCache", **options):
    return override_settings(
        CACHES={"default": {"BACKEND": backend, "LOCATION": location, "OPTIONS": options}}
    )


def get(url="/page", **headers):
    return Client(raise_request_exception=False).get(url, headers=headers).content.decode()


def stampede(node, field):
    return node.call("INFO", "stampede")[field]


def page_key():
    return get_cache_key(RequestFactory().get("/page"), "")


WAYS = {
    "page": (get, lambda: [page_key()]),
    "fragment": (lambda: fragment().render({"origin": origin}), lambda: [make_template_fragment_key("part")]),
    "get_or_set": (lambda: cache.get_or_set("k", origin, 60), lambda: ["k"]),
    "aget_or_set": (lambda: asyncio.run(cache.aget_or_set("k", origin, 60)), lambda: ["k"]),
}
each_way = pytest.mark.parametrize(("read", "keys"), WAYS.values(), ids=WAYS)


@each_way
def test_a_herd_loads_once(node, start, read, keys):
    origin.gate.clear()
    calls = [start(read) for _ in range(20)]
    eventually(lambda: stampede(node, "waiters"))
    origin.gate.set()
    assert [call.result() for call in calls] == ["old"] * 20
    assert origin.loads == ["old"]


def test_the_hook_hears_of_those_who_shared_a_load_within_the_process(node, start, followers):
    spared = []
    with using(node.url, on_spared=lambda key: spared.append(key)):
        origin.gate.clear()
        calls = [start(lambda: cache.get_or_set("k", origin, 60)) for _ in range(5)]
        eventually(lambda: len(followers) + stampede(node, "waiters") == 4)
        origin.gate.set()
        assert [call.result() for call in calls] == ["old"] * 5
    assert spared
    assert spared == [":1:k"] * (4 - stampede(node, "loads_saved"))


def test_a_hook_whose_repr_changes_leaves_the_process_one_shared_state(node, start):
    spared = UserList()
    with using(node.url, on_spared=spared.append):
        first = cache._server
        spared.append("k")
        assert start(lambda: cache._server).result() is first


@each_way
@pytest.mark.parametrize("emptied", ["delete_many", "clear"])
def test_a_delete_fences_the_load(start, read, keys, emptied):
    read()
    [key] = keys()
    cache.delete_many([key]) if emptied == "delete_many" else cache.clear()
    origin.gate.clear()
    racing = start(read)
    origin.called(2)
    origin.value = "new"
    cache.delete(key)
    origin.gate.set()
    assert [racing.result(), read(), read()] == ["old", "new", "new"]
    assert len(origin.loads) == 3


def test_a_first_render_waits_for_an_overtaken_one_to_let_go_of_the_page(node, start):
    get()
    page = cache.make_key(page_key())
    cache.clear()
    token = node.call("LEASE", page)[3]
    rendering = start(get)
    eventually(lambda: rendering.done() or stampede(node, "waiters"))
    node.call("XRELEASE", page, token)
    assert (rendering.result(), get(), len(origin.loads)) == ("old", "old", 2)


@each_way
def test_others_get_the_stale_value_but_a_look_does_not(node, start, read, keys):
    read()
    [key] = keys()
    assert node.call("XSTALE", cache.make_key(key))
    origin.value = "new"
    origin.gate.clear()
    reloading = start(read)
    origin.called(2)
    assert read() == "old"
    assert (cache.get(key), cache.has_key(key), cache.get_many([key])) == (None, False, {})
    origin.gate.set()
    assert [reloading.result(), read()] == ["new", "new"]


@each_way
def test_the_cache_is_warm_after_a_switch_either_way(node, read, keys):
    with override_settings(
        CACHES={"default": {"BACKEND": f"{RedisCache.__module__}.RedisCache", "LOCATION": node.url}}
    ):
        read()
    assert (read(), len(origin.loads)) == ("old", 1)
    cache.clear()
    read()
    [key] = keys()
    assert RedisCache(node.url, {}).get(key) is not None


@each_way
def test_the_site_stays_up_and_missed_deletes_follow(node, read, keys):
    read()
    [key] = keys()
    node.call("SAVE")
    node.process.kill()
    node.process.wait()
    origin.value = "new"
    with pytest.raises(redis.ConnectionError):
        cache.delete(key)
    assert read() == "new"
    node.start(keep_files=True)
    node.call("SET", ":1:back", 1)
    eventually(lambda: cache.get("back"))
    assert read() == "new"


def test_it_follows_sentinel_and_a_delete_follows_it(start):
    with Watched("--lease-time", "300000") as watched:
        backend = {
            "BACKEND": "herdless.django.HerdlessCache",
            "LOCATION": f"redis://{watched.NAME}/2",
            "OPTIONS": {"sentinels": watched.sentinels},
        }
        with override_settings(CACHES={"default": backend}):
            cache.set_many({"kept": 1, "changed": 1})
            eventually(lambda: watched.new.call("INFO", "keyspace").get("db2", {}).get("keys") == 2)
            watched.old.stop()
            with pytest.raises(redis.ConnectionError):
                cache.delete("changed")
            assert cache.get_or_set("kept", origin) == "old"
            watched.fail_over()
            eventually(lambda: cache.get("kept") == 1)
            assert cache.get("changed") is None

            origin.reset()
            origin.gate.clear()
            pages = [start(get) for _ in range(5)]
            eventually(lambda: stampede(watched.new, "waiters"))
            origin.gate.set()
            assert ([page.result() for page in pages], origin.loads) == (["old"] * 5, ["old"])


@pytest.mark.parametrize("setting", ["min-replicas-to-write", "write-acks"])
def test_a_delete_without_replicas_is_repeated(node, setting):
    cache.set_many({"kept": 1, "changed": 1})
    node.call("CONFIG", "SET", setting, 1)
    with pytest.raises(redis.ResponseError, match="NOREPLICAS"):
        cache.delete("changed")
    assert cache.get("changed") is None
    node.call("CONFIG", "SET", setting, 0)
    eventually(lambda: cache.get("kept") == 1)
    assert cache.get("changed") is None


INVALIDATIONS = {
    "delete": lambda: cache.delete("k"),
    "delete_many": lambda: cache.delete_many(["other", "k"]),
    "adelete_many": lambda: asyncio.run(cache.adelete_many(["other", "k"])),
    "invalidate_tags": lambda: cache.invalidate_tags("t"),
    "mark_tags_stale": lambda: cache.mark_tags_stale("t"),
    "set for no time": lambda: cache.set("k", 2, 0),
    "touch for no time": lambda: cache.touch("k", 0),
}


@pytest.mark.parametrize("invalidate", INVALIDATIONS.values(), ids=INVALIDATIONS)
def test_a_refused_invalidation_raises_and_is_repeated_however_many_sets_were_lost(node, caplog, invalidate):
    caplog.set_level("CRITICAL")
    cache.set("k", 1, tags=["t"])
    cache.set("kept", 1)
    node.call("CONFIG", "SET", "min-replicas-to-write", 1)
    cache.set("first", 1)
    cache.set_many(dict.fromkeys(map(str, range(10_001)), 1))
    with pytest.raises(redis.ResponseError, match="NOREPLICAS"):
        invalidate()
    node.call("CONFIG", "SET", "min-replicas-to-write", 0)
    eventually(lambda: cache.get("kept") == 1)
    assert cache.get("k") is None


def test_plain_calls_and_sessions_in_an_outage(node):
    def log_in(request):
        request.session["user"] = 7
        return HttpResponse("hello")

    node.stop()
    cache.set("k", 1)
    assert (cache.get("k", "default"), cache.add("lock", 1), cache.get_or_set("k", 2)) == (
        "default",
        False,
        2,
    )
    assert cache.set_many({"k": 1}) == ["k"]
    with pytest.raises(ValueError, match="unreachable"):
        cache.incr("k")
    origin.respond = log_in
    with override_settings(MIDDLEWARE=SITE_WIDE):
        assert get("/bare") == "hello"


def test_looks_add_and_incr_never_wait(node, start):
    origin.gate.clear()
    for read, _ in WAYS.values():
        start(read)
    origin.called(3)
    assert (page_key(), cache.get(make_template_fragment_key("part")), cache.get("k")) == (None, None, None)
    assert cache.add("k", 1)
    assert cache.incr("k") == 2


def not_found(request):
    raise Http404(origin())


def broken(request):
    raise OSError(origin())


UNCACHEABLE = {
    "redirect": lambda request: HttpResponseRedirect(origin()),
    "404": not_found,
    "500": broken,
    "private": lambda request: HttpResponse(origin(), headers={"Cache-Control": "private"}),
}


@pytest.mark.parametrize("respond", UNCACHEABLE.values(), ids=UNCACHEABLE)
def test_an_uncacheable_response_holds_nobody_up(node, start, respond):
    origin.respond = respond
    origin.gate.clear()
    first = start(get)
    origin.called()
    waiting = [start(get) for _ in range(5)]
    eventually(lambda: stampede(node, "waiters"))
    time.sleep(0.3)
    held, origin.gate = origin.gate, threading.Event()
    held.set()
    first.result()
    # They render side by side.
    origin.called(6)
    origin.gate.set()
    [call.result() for call in waiting]
    assert stampede(node, "open_leases") == 0

    origin.reset()
    assert [get(), get(), len(origin.loads)] == ["old", "old", 1]


def test_nobody_waits_for_a_page_that_was_just_uncacheable(start):
    origin.respond = UNCACHEABLE["private"]
    get()
    origin.gate.clear()
    for _ in range(3):
        start(get)
    origin.called(4)


def test_a_head_holds_nobody_up_and_is_cached(start):
    origin.gate.clear()
    head = start(Client().head, "/page")
    origin.called()
    page = start(get)
    origin.called(2)
    origin.gate.set()
    assert (head.result().status_code, page.result(), get()) == (200, "old", "old")
    cache.clear()
    Client().head("/page")
    Client().head("/page")
    assert len(origin.loads) == 3


@pytest.mark.parametrize("url", ["/bare", "/page"])
def test_site_wide_middleware_keeps_users_apart(url):
    def greet(request):
        request.session.get("user")
        return HttpResponse(request.COOKIES["name"] + origin())

    origin.respond = greet
    with override_settings(MIDDLEWARE=SITE_WIDE):
        for name in "abababab":
            assert get(url, Cookie=f"name={name}") == f"{name}old"
    assert len(origin.loads) <= 3


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("url", ["/page", "/async"])
def test_a_herd_renders_once_under_asgi(node, followers, url, down):
    async def request():
        # As Django's ASGI handler does, and its test client does not.
        async with ThreadSensitiveContext():
            return (await AsyncClient().get(url)).content

    async def herd():
        pages = asyncio.gather(*(request() for _ in range(6)))
        await asyncio.to_thread(eventually, lambda: len(origin.loads) + len(followers) >= 5 + down)
        origin.gate.set()
        return await pages

    if down:
        node.stop()
    origin.gate.clear()
    assert (asyncio.run(herd()), origin.loads) == ([b"old"] * 6, ["old"])
    assert (asyncio.run(request()), len(origin.loads)) == (b"old", 1 + down)


@each_way
def test_in_an_outage_a_process_loads_once_at_a_time(node, start, followers, read, keys):
    node.stop()
    origin.gate.clear()
    calls = [start(read)]
    origin.called()
    calls += [start(read) for _ in range(5)]
    eventually(lambda: len(followers) == 5)
    origin.gate.set()
    assert ([call.result() for call in calls], origin.loads) == (["old"] * 6, ["old"])


def test_in_an_outage_a_page_is_shared_only_with_its_own_variant(node, start, followers):
    origin.respond = lambda request: HttpResponse(origin() + request.headers["X"], headers={"Vary": "X"})
    node.stop()
    origin.gate.clear()
    calls = [start(get, X="a")]
    origin.called()
    calls += [start(get, X=name) for name in "ab"]
    eventually(lambda: len(followers) == 2)
    origin.gate.set()
    assert ([call.result() for call in calls], len(origin.loads)) == (["olda", "olda", "oldb"], 2)


def test_more_requests_than_the_pool_has_connections_take_turns(node):
    def head():
        together.wait(PATIENCE)
        return Client().head("/page").status_code

    together = threading.Barrier(40)
    with using(node.url, max_connections=2), ThreadPoolExecutor(40) as threads:
        get()
        assert [call.result() for call in [threads.submit(head) for _ in range(40)]] == [200] * 40
    assert origin.loads == ["old"]


def test_reads_avoid_a_dead_replica_until_it_is_back(node):
    with Servers() as other, using([node.url, other.url]):
        [replica] = other.nodes
        replica.stop()
        for number in range(10):
            cache.set("k", number)
            assert (cache.get("k"), cache.has_key("k"), cache.get_many(["k"])) == (
                number,
                True,
                {"k": number},
            )
        assert [get(), get(), len(origin.loads)] == ["old", "old", 1]
        replica.start()
        replica.call("SET", ":1:k", 99)
        eventually(lambda: cache.get("k") == 99)


@pytest.mark.parametrize("middleware", [[], SITE_WIDE], ids=["decorator", "both"])
def test_a_page_whose_vary_changes_renders_as_often_as_under_rediscache(node, middleware):
    def renders():
        cache.clear()
        origin.loads.clear()
        for _ in range(10):
            assert [get(Authorization="secret"), get()] == ["old", "old"]
        return len(origin.loads)

    with override_settings(MIDDLEWARE=middleware):
        with using(node.url, f"{RedisCache.__module__}.RedisCache"):
            expected = renders()
        assert renders() == expected == 2


def test_those_who_wait_follow_a_page_to_its_new_key(node, start, followers):
    get(Authorization="secret")
    origin.gate.clear()
    calls = [start(get) for _ in range(6)]
    eventually(lambda: len(followers) >= 4 and stampede(node, "waiters"))
    origin.gate.set()
    assert ([call.result() for call in calls], len(origin.loads)) == (["old"] * 6, 2)


def test_a_page_that_comes_to_vary_is_not_given_to_those_who_wait(node, start):
    origin.respond = lambda request: HttpResponse(origin() + request.headers.get("Authorization", ""))
    get()
    cache.delete(page_key())
    origin.gate.clear()
    private = start(get, Authorization="secret")
    origin.called(2)
    public = start(get)
    eventually(lambda: stampede(node, "waiters"))
    origin.gate.set()
    assert [private.result(), public.result(), get()] == ["oldsecret", "old", "old"]


@pytest.mark.parametrize("invalidate", [lambda: cache.delete(page_key()), lambda: cache.invalidate_tags("t")])
def test_an_invalidation_fences_a_page_that_moves_to_a_new_key(start, invalidate):
    origin.respond = lambda request: add_tags("t") or HttpResponse(origin())
    get(Authorization="secret")
    origin.gate.clear()
    racing = start(get)
    origin.called(2)
    origin.value = "new"
    invalidate()
    origin.gate.set()
    assert [racing.result(), get()] == ["old", "new"]


@pytest.mark.parametrize("down", [False, True])
def test_a_loader_may_ask_for_its_own_key(node, down):
    async def outer():
        return await cache.aget_or_set("a", origin) + "!"

    if down:
        node.stop()
    # As under RedisCache, the value that is stored first wins.
    expected = "old!" if down else "old"
    assert cache.get_or_set("k", lambda: cache.get_or_set("k", origin) + "!") == expected
    assert asyncio.run(cache.aget_or_set("a", outer)) == expected
    assert cache.get_many(["k", "a"]) == ({} if down else {"k": "old", "a": "old"})


def test_a_coroutine_function_is_awaited_though_nothing_is_stored():
    async def load():
        return origin()

    assert (asyncio.run(cache.aget_or_set("k", load, 0)), cache.get("k")) == ("old", None)
    cache.set("k", "kept")
    assert (asyncio.run(cache.aget_or_set("k", load, 0)), origin.loads) == ("kept", ["old"])


def test_a_cancelled_async_load_is_handed_over(node):
    async def run():
        loading = asyncio.Event()

        async def hang():
            loading.set()
            await asyncio.Event().wait()

        first = asyncio.ensure_future(cache.aget_or_set("k", hang))
        await loading.wait()
        second = asyncio.ensure_future(cache.aget_or_set("k", origin))
        await asyncio.to_thread(eventually, lambda: stampede(node, "waiters"))
        first.cancel()
        return await second

    assert asyncio.run(run()) == "old"


def test_a_failing_default_raises_unless_there_is_a_stale_value(node):
    with pytest.raises(OSError, match="old"):
        cache.get_or_set("k", lambda: broken(None))
    time.sleep(0.01)
    assert (cache.get_or_set("k", lambda: 1), cache.get("k")) == (1, 1)
    node.call("XSTALE", ":1:k")
    assert cache.get_or_set("k", lambda: broken(None)) == 1


def test_tags_pass_up_from_values_to_fragments_and_pages():
    def respond(request):
        add_tags("view")
        context = {"name": lambda: cache.get_or_set("k", origin, tags=["value"])}
        return TemplateResponse(request, fragment('{% cache_tag "part" 7 %}{{ name }}'), context)

    origin.respond = respond
    get()
    keys = [page_key(), make_template_fragment_key("part"), "k"]
    for tag, gone in [("view", 1), ("part:7", 2), ("view", 1), ("value", 3), ("other", 0)]:
        assert get() == "old"
        cache.invalidate_tags(tag)
        assert list(cache.get_many(keys)) == keys[gone:]

    origin.value = "new"
    cache.mark_tags_stale("value")
    assert get() == "new"


def test_a_page_has_the_tags_of_hundreds_of_fragments():
    part = "{% cache 60 part n %}{% cache_tag n %}{% endcache %}"
    parts = engines["django"].from_string(
        "{% load cache herdless %}{% for n in ns %}" + part + "{% endfor %}"
    )
    origin.respond = lambda request: HttpResponse(parts.render({"ns": range(200)}) + origin())
    assert [get(), get(), len(origin.loads)] == ["old", "old", 1]
    origin.value = "new"
    cache.invalidate_tags("199")
    assert get() == "new"


@each_way
def test_past_the_limit_on_tags_nothing_is_cached(node, monkeypatch, read, keys):
    load = Origin.__call__
    monkeypatch.setattr(Origin, "__call__", lambda self: add_tags(*map(str, range(10_001))) or load(self))
    assert [read(), read(), len(origin.loads)] == ["old", "old", 2]
    assert (node.call("DBSIZE"), stampede(node, "open_leases")) == (0, 0)


def test_a_set_with_too_many_tags_leaves_no_old_value():
    cache.set("k", 1)
    cache.set("k", 2, tags=map(str, range(10_001)))
    assert cache.get("k") is None


def test_set_takes_tags():
    cache.set("k", 1, None, tags=["t"])
    assert asyncio.run(cache.aincr("k")) == 2
    asyncio.run(cache.ainvalidate_tags("t"))
    assert cache.get("k") is None


@each_way
@pytest.mark.parametrize("program", ["redis-server"])
def test_it_runs_on_redis(read, keys):
    assert [read(), read(), len(origin.loads)] == ["old", "old", 1]
    with pytest.raises(Unsupported):
        cache.invalidate_tags("t")
