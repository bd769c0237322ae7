"""The example sites. `NEXT_SITE` is a built copy of clients/examples/next."""

import os
import sys
import time
from pathlib import Path

import pytest
from servers import eventually
from sites import Site, ids

ROOT = Path(__file__).parents[2]
TAGGED = [
    *(("django", kind) for kind in ("products", "async", "fragment", "value", "async-value")),
    *(("next", kind) for kind in ("products", "live", "fetched")),
]
ALL = [*TAGGED, ("next", "legacy")]


def django_site():
    """One process under WSGI, and one under ASGI."""
    wsgi = ["django", "runserver", "--noreload", "127.0.0.1:{port}"]
    asgi = ["uvicorn", "--factory", "django.core.asgi:get_asgi_application", "--port", "{port}"]
    commands = [[sys.executable, "-m", *command] for command in (wsgi, asgi)]
    env = {"DJANGO_SETTINGS_MODULE": "shop.settings", "PYTHONPATH": str(ROOT / "clients/python/src")}
    return Site(ROOT / "clients/examples/django", commands, **env)


def next_site():
    start = [
        "node",
        "node_modules/next/dist/bin/next",
        "start",
        "--hostname",
        "127.0.0.1",
        "--port",
        "{port}",
    ]
    return Site(
        os.environ.get("NEXT_SITE", ROOT / "clients/examples/next"), [start] * 2, NEXT_TELEMETRY_DISABLED="1"
    )


@pytest.fixture(scope="module")
def running():
    sites = {}
    yield sites
    for site in sites.values():
        site.close()


@pytest.fixture
def site(running, framework, kind):
    if framework not in running:
        running[framework] = {"django": django_site, "next": next_site}[framework]()
    site = running[framework]
    site.catalog.gate.set()
    # Each process loads its code, on another product.
    for process in range(2):
        site.request(f"/{kind}/{next(ids)}", process)
    yield site
    site.catalog.gate.set()


def change(site, id, query="", process=1):
    site.catalog.names[id] = "new-name"
    site.request(f"/products/{id}/changed{query}", process, "POST")


def stored_page(site, id):
    """Next.js answers a first request from a fallback, and renders the whole page meanwhile."""
    [key] = site.cache.call("KEYS", f"next:*:page:*/products/{id}")
    eventually(lambda: site.cache.call("EXISTS", key))
    return key


def all_show(name, pages):
    return all(name in page.result() for page in pages)


@pytest.mark.parametrize(("framework", "kind"), ALL)
def test_thirty_cold_requests_load_once(site, kind):
    id = next(ids)
    site.catalog.gate.clear()
    pages = site.herd(f"/{kind}/{id}")
    site.sees_waiter()
    time.sleep(0.5)
    site.catalog.gate.set()
    assert all_show("old-name", pages)
    assert site.loads(id) == 1


@pytest.mark.parametrize(("framework", "kind"), TAGGED)
def test_no_old_page_after_an_invalidation_that_raced_a_load(site, kind):
    id = next(ids)
    path = f"/{kind}/{id}"
    site.catalog.gate.clear()
    racing = site.start(path, 0)
    eventually(lambda: site.loads(id) == 1)
    change(site, id)
    later = site.start(path, 1)
    site.sees_waiter()
    site.catalog.gate.set()
    racing.result()
    assert "new-name" in later.result()
    assert all_show("new-name", site.herd(path, 6))
    assert site.loads(id) == 2


@pytest.mark.parametrize(("framework", "kind"), TAGGED)
def test_a_stale_page_is_served_while_one_request_reloads(site, framework, kind):
    id = next(ids)
    path = f"/{kind}/{id}"
    assert all_show("old-name", [site.start(path, 0)])
    if (framework, kind) == ("next", "products"):
        stored_page(site, id)
    assert all_show("old-name", site.herd(path, 2))
    site.catalog.gate.clear()
    change(site, id, "?stale")
    reloading = site.start(path, 0)
    eventually(lambda: site.loads(id) == 2)
    assert all_show("old-name", [site.start(path, 1) for _ in range(5)])
    site.catalog.gate.set()
    reloading.result()
    eventually(lambda: "new-name" in site.request(path, 1))
    assert site.loads(id) == 2


@pytest.mark.parametrize(("framework", "kind"), [("next", "products")])
def test_a_whole_page_is_stored_and_goes_with_its_tag(site):
    id = next(ids)
    site.request(f"/products/{id}")
    key = stored_page(site, id)
    assert "old-name" in site.request(f"/products/{id}", 1)
    change(site, id)
    assert not site.cache.call("EXISTS", key)
    assert all_show("new-name", site.herd(f"/products/{id}"))
    assert site.loads(id) == 2


def test_next_stores_a_page_whose_request_came_before_its_handlers_were_loaded():
    with next_site() as site:
        site.catalog.gate.set()
        assert "old-name" in site.request("/products/1")
        stored_page(site, 1)


@pytest.mark.parametrize(("framework", "kind"), [("next", "products")])
def test_a_page_that_joined_an_outdated_load_is_not_stored(site):
    """Within a process, Next.js gives a running `use cache` call to every request that makes the same."""
    id = next(ids)
    site.catalog.gate.clear()
    racing = site.start(f"/live/{id}")
    eventually(lambda: site.loads(id) == 1)
    change(site, id)
    joining = site.start(f"/products/{id}")
    time.sleep(1)
    site.catalog.gate.set()
    racing.result(), joining.result()
    time.sleep(1)
    assert "new-name" in site.request(f"/products/{id}", 1)


@pytest.mark.parametrize(("framework", "kind"), [("next", "live")])
def test_revalidating_a_path_reaches_what_another_page_loaded(site):
    id = next(ids)
    assert "old-name" in site.request(f"/live/{id}")
    assert "old-name" in site.request(f"/products/{id}")
    assert site.loads(id) == 1
    change(site, id, f"?path=/products/{id}")
    assert "new-name" in site.request(f"/products/{id}")


@pytest.mark.parametrize(("framework", "kind"), [("next", "fetched"), ("next", "live"), ("django", "async")])
def test_a_failed_load_holds_nobody_up(site, kind):
    id = next(ids)
    site.catalog.names[id] = ""
    for process in (0, 1, 0, 1):
        site.request(f"/{kind}/{id}", process)
    site.catalog.names[id] = "new-name"
    eventually(lambda: "new-name" in site.request(f"/{kind}/{id}"))


@pytest.mark.parametrize(("framework", "kind"), [("django", "products"), ("next", "products")])
def test_the_site_outlives_the_cache_but_a_revalidation_fails(site, kind):
    site.cache.stop()
    try:
        assert all_show("old-name", site.herd(f"/{kind}/{next(ids)}", 4))
        assert site.answer("/products/1/changed", 0, "POST")[0] == 500
    finally:
        site.cache.start()
