"""One site, run with Next.js's own cache and with herdless. Both must pass the same tests.

`NEXT_COPIES` is a folder of copies of next/, each with herdless and one release of Next.js installed.
"""

import contextlib
import functools
import itertools
import json
import os
import re
import shutil
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import pytest
from servers import PATIENCE, eventually
from sites import Catalog, Site, ids

COPIES = sorted(Path(os.environ["NEXT_COPIES"]).iterdir()) if "NEXT_COPIES" in os.environ else []
NEXT = ["node", "node_modules/next/dist/bin/next"]
SOURCES = ["fetch", "unstable", "use"]
TAGGED = [*(f"/page/{source}" for source in SOURCES), "/handler"]
TIMED = ["/props/2", "/timed"]
# The products that the build renders. Each test that changes one takes another.
BUILT = {
    route: [str(1000 * number + id) for id in range(8)]
    for number, route in enumerate([*TAGGED, *TIMED, "/props/ever"], 1000)
}
# Two pages of the build share one product's data.
SHARED = BUILT["/page/fetch"][-1]
BUILT["/page/fetch"].append(f"0{SHARED}")
UNPUBLISHED = BUILT["/props/ever"][-1]

pytestmark = pytest.mark.timeout(600)
only_herdless = pytest.mark.parametrize("way", ["herdless"], indirect=True)
built_or_not = pytest.mark.parametrize("built", [True, False], ids=["built", "later"])


class Release:
    def __init__(self, directory, scratch):
        self.directory = directory
        self.version = tuple(map(int, directory.name.split(".")))
        self._scratch = scratch
        self._copies = itertools.count()

    @functools.cache  # noqa: B019
    def build(self, deployment):
        """Gives its folder, and the products that it loaded."""
        file = self._scratch / "build-only"
        file.write_text(deployment)
        with Catalog() as catalog:
            catalog.names.default_factory = lambda: "built-name"
            catalog.names[int(UNPUBLISHED)] = "gone"
            catalog.gate.set()
            env = {
                "BUILD_ONLY_FILE": str(file),
                "BUILT": json.dumps(BUILT),
                "CATALOG_URL": f"http://127.0.0.1:{catalog.server_port}",
                "DEPLOYMENT": deployment,
                "NEXT_TELEMETRY_DISABLED": "1",
            }
            subprocess.run(
                [*NEXT, "build", "--turbopack"], cwd=self.directory, env=os.environ | env, check=True
            )
            catalog.shutdown()
        file.unlink()
        return self._copy(self.directory), catalog.loads

    def run(self, way, *deployments):
        """A process for each. Next.js's own cache writes to the build, so each has a copy."""
        commands, address = [], ["--hostname", "127.0.0.1", "--port", "{port}"]
        for name in deployments:
            copy = self._copy(self.build(name)[0])
            if way == "own":
                # This saves a build.
                saved = copy / ".next/required-server-files.json"
                saved.write_text(re.sub(r'"cacheHandlers?":', '"unused":', saved.read_text()))
            commands.append(["env", f"DEPLOYMENT={name}", *NEXT, "start", copy, *address])
        site = Site(self.directory, commands, CACHE=way, NEXT_TELEMETRY_DISABLED="1")
        site.catalog.gate.set()
        return site

    def _copy(self, source):
        copy = self._scratch / str(next(self._copies))
        shutil.copytree(source, copy, symlinks=True, ignore=shutil.ignore_patterns("node_modules", "cache"))
        (copy / "node_modules").symlink_to(self.directory / "node_modules")
        return copy


@pytest.fixture(scope="module", params=COPIES, ids=lambda copy: copy.name)
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("next"))


@pytest.fixture(scope="module")
def running(release):
    """The sites that tests share. With herdless there are two instances, which must act as one."""
    with contextlib.ExitStack() as sites:

        @functools.cache
        def site(way):
            started = sites.enter_context(release.run(way, *["one"] * (1 if way == "own" else 2)))
            started.unused = {route: iter(products) for route, products in BUILT.items()}
            for process in range(2 if way == "herdless" else 0):
                warm(started, process)
            return started

        yield site


@pytest.fixture(params=["own", "herdless"])
def way(request):
    return request.param


@pytest.fixture
def site(running, way):
    site = running(way)
    yield site
    site.catalog.gate.set()
    assert (site.cache.call("DBSIZE") > 0) == (way == "herdless")


def respond(site, path, process=0, **headers):
    port = site.ports[process % len(site.ports)]
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as http:
        http.request("GET", path, headers=headers)
        response = http.getresponse()
        return response, response.read().decode()


def see(site, path, process=0, **headers):
    """A page's heading, or else its status."""
    response, body = respond(site, path, process, **headers)
    return re.search("<h1>(.*?)</h1>", body)[1] if response.status == 200 else response.status


def warm(site, process=0):
    """On a busy machine, an instance can be so slow to start that it takes the cache for down."""

    def stores():
        path = f"/props/ever/{next(ids)}"
        return see(site, path, process) and site.cache.call("KEYS", f"*{path}")

    eventually(lambda: stores() and site.cache.call("KEYS", "*:entered:*"))


def all_see(site, path):
    return {see(site, path, process) for process in (0, 1, 0, 1)}


def cached(site, route, built=False):
    """A product whose page is in the cache: its id, its path and the name there."""
    id = int(next(site.unused[route])) if built else next(ids)
    path, name = f"{route}/{id}", "built-name" if built else "old-name"
    assert see(site, path) == name
    # Next.js 15 answers before it stores.
    eventually(lambda: respond(site, path)[0].headers["x-nextjs-cache"] != "MISS")
    return id, path, name


def revalidate(site, path, process=1):
    return respond(site, f"/api/revalidate?path={path}", process)[0].status


def change(site, query, process=1):
    assert site.answer(f"/changed?{query}", process, "POST")[0] == 200


def test_a_build_loads_shared_data_once(release):
    assert release.build("one")[1].count(int(SHARED)) == 1


@pytest.mark.parametrize("path", ["/", "/file"])
def test_a_page_that_only_the_build_can_render_is_served(site, path):
    assert all_see(site, path) == {"one"}


@built_or_not
@pytest.mark.parametrize("route", [*TAGGED, "/props/ever"])
def test_a_page_is_rendered_once(site, route, built):
    id, path, name = cached(site, route, built)
    site.catalog.names[id] = "new-name"
    assert all_see(site, path) == {name}
    for process in range(2):
        headers = respond(site, path, process)[0].headers
        assert headers["x-nextjs-cache"] == "HIT"
        assert (
            headers["cache-control"].split(",")[0] == f"s-maxage={900 if route == '/page/use' else 31536000}"
        )
    assert site.loads(id) == (not built)


def test_pages_are_refreshed_when_their_time_is_up(site):
    pages = [cached(site, route, built) for route in TIMED for built in (True, False)]
    site.catalog.names.update({id: "new-name" for id, _, _ in pages})
    # The instance that has not rendered them must learn their lifetime.
    eventually(lambda: {see(site, path, 1) for _, path, _ in pages} == {"new-name"})
    for _, path, _ in pages:
        assert respond(site, path)[0].headers["cache-control"].startswith("s-maxage=2,")


def test_a_stale_page_is_served_while_it_is_refreshed_and_after_that_fails(site):
    id, path, name = cached(site, "/props/2")
    loads = site.loads(id) + 1
    site.catalog.names[id] = ""
    site.catalog.gate.clear()
    eventually(lambda: see(site, path, 1) == name and site.loads(id) == loads)
    assert (all_see(site, path), site.loads(id)) == ({name}, loads)
    site.catalog.gate.set()
    assert all_see(site, path) == {name}
    site.catalog.names[id] = "new-name"
    eventually(lambda: see(site, path) == "new-name")


@built_or_not
@pytest.mark.parametrize("by", ["tag", "path"])
@pytest.mark.parametrize("route", TAGGED)
def test_a_revalidated_page_is_not_served_again(site, route, by, built):
    id, path, _ = cached(site, route, built)
    site.catalog.names[id] = "new-name"
    change(site, f"tag=product:{id}" if by == "tag" else f"path={path}")
    assert all_see(site, path) == {"new-name"}


@built_or_not
@pytest.mark.parametrize("route", TAGGED)
def test_a_page_that_is_marked_stale_is_served_while_it_is_refreshed(release, site, route, built):
    id, path, name = cached(site, route, built)
    site.catalog.names[id] = "new-name"
    change(site, f"tag=product:{id}&stale")
    # Next.js 15 has no profiles.
    assert see(site, path) == (name if release.version >= (16,) else "new-name")
    eventually(lambda: see(site, path, 1) == "new-name")


@built_or_not
@pytest.mark.parametrize("route", [*TAGGED, "/props/ever"])
def test_res_revalidate_stores_the_new_page(site, route, built):
    id, path, _ = cached(site, route, built)
    site.catalog.names[id] = "new-name"
    assert revalidate(site, path) == 200
    site.catalog.names[id] = ""
    assert all_see(site, path) == {"new-name"}


@pytest.mark.parametrize("source", SOURCES)
def test_res_revalidate_renews_the_data_for_other_pages(site, source):
    id, path, name = cached(site, f"/page/{source}")
    assert all_see(site, f"/live/{source}/{id}") == {name}
    site.catalog.names[id] = "new-name"
    assert revalidate(site, path) == 200
    assert all_see(site, f"/live/{source}/{id}") == {"new-name"}


@built_or_not
@pytest.mark.parametrize("route", ["/page/fetch", "/props/ever"])
def test_res_revalidate_keeps_the_page_if_the_origin_is_down(site, route, built):
    id, path, name = cached(site, route, built)
    site.catalog.names[id] = ""
    assert revalidate(site, path) == 500
    assert all_see(site, path) == {name}


def test_visitors_do_not_wait_for_res_revalidate(site):
    id, path, name = cached(site, "/props/ever")
    site.catalog.gate.clear()
    site.catalog.names[id] = "new-name"
    revalidating = site.start(f"/api/revalidate?path={path}", 1)
    eventually(lambda: site.loads(id) == 2)
    assert all_see(site, path) == {name}
    site.catalog.gate.set()
    revalidating.result()
    assert (all_see(site, path), site.loads(id)) == ({"new-name"}, 2)


def test_a_visitor_cannot_revalidate(site):
    id, path, name = cached(site, "/props/ever")
    site.catalog.names[id] = "new-name"
    assert see(site, path, **{"x-prerender-revalidate": "guess"}) == name
    assert (all_see(site, path), site.loads(id)) == ({name}, 1)


@pytest.mark.parametrize(("name", "status"), [("gone", 404), ("moved", 307)])
def test_a_404_or_a_redirect_is_cached(site, name, status):
    id = next(ids)
    site.catalog.names[id] = name
    assert (all_see(site, f"/props/ever/{id}"), site.loads(id)) == ({status}, 1)
    site.catalog.names[id] = "new-name"
    assert revalidate(site, f"/props/ever/{id}") == 200
    assert all_see(site, f"/props/ever/{id}") == {"new-name"}


def test_res_revalidate_publishes_a_page_that_the_build_did_not_find(site):
    assert revalidate(site, f"/props/ever/{UNPUBLISHED}") == 200
    assert all_see(site, f"/props/ever/{UNPUBLISHED}") == {"old-name"}


def test_a_fallback_is_served_before_its_page_is_rendered(site):
    id = next(ids)
    shell = site.request(f"/shell/{id}")
    assert ("<h1>loading</h1>" in shell, site.loads(id)) == (True, 0)
    build = re.search('"buildId":"(.*?)"', shell)[1]
    assert "old-name" in site.request(f"/_next/data/{build}/shell/{id}.json")
    eventually(lambda: all_see(site, f"/shell/{id}") == {"old-name"})
    assert site.loads(id) == 1


@pytest.mark.parametrize("route", ["/page/fetch", "/props/ever"])
def test_an_error_is_not_cached(site, route):
    id = next(ids)
    site.catalog.names[id] = ""
    assert see(site, f"{route}/{id}") == 500
    site.catalog.names[id] = "new-name"
    assert all_see(site, f"{route}/{id}") == {"new-name"}


def test_middleware_runs(site):
    assert respond(site, "/file")[0].headers["x-runtime"] == "edge"


@pytest.mark.parametrize("release", COPIES[-1:], indirect=True, ids=lambda copy: copy.name)
def test_each_deployment_has_its_own_pages(release, way):
    with release.run(way, "one", "two") as site:
        assert [see(site, "/", process) for process in range(2)] == ["one", "two"]
        for process, deployment in enumerate(["one", "two"]):
            assert set(re.findall(r"\?dpl=(\w+)", site.request("/page/use/1", process))) == {deployment}


@only_herdless
def test_res_revalidate_outdates_a_running_refresh(site):
    id, path, _ = cached(site, "/props/2")
    loads = site.loads(id) + 1
    site.catalog.gate.clear()
    eventually(lambda: see(site, path) and site.loads(id) == loads)
    site.catalog.names[id] = "new-name"
    revalidating = site.start(f"/api/revalidate?path={path}", 1)
    site.sees_waiter()
    site.catalog.gate.set()
    revalidating.result()
    assert all_see(site, path) == {"new-name"}


@only_herdless
@pytest.mark.parametrize("route", TAGGED)
def test_another_program_revalidates_a_built_page_that_nobody_has_seen(site, route):
    id = next(site.unused[route])
    site.cache.call("XTAG", "DEL", f"next:product:{id}")
    assert all_see(site, f"{route}/{id}") == {"old-name"}


def test_a_build_misses_no_revalidation_from_before_its_start(release):
    [by_tag, by_path, untouched, *_] = BUILT["/page/fetch"]
    on_demand = f"/props/ever/{BUILT['/props/ever'][0]}"
    with release.run("herdless", "one", "one") as site:
        warm(site, 0)
        change(site, f"tag=product:{by_tag}", 0)
        change(site, f"path=/page/fetch/{by_path}", 0)
        assert revalidate(site, on_demand, 0) == 200
        assert see(site, f"/page/fetch/{untouched}") == "built-name"
        # To the second instance, which has had no request, the first is now the previous version.
        site.cache.call("DEL", *site.cache.call("KEYS", "next:v8-*"))
        warm(site, 1)
        paths = [*(f"/page/fetch/{id}" for id in (by_tag, by_path, untouched)), on_demand]
        assert [see(site, path, 1) for path in paths] == ["old-name", "old-name", "built-name", "old-name"]


@pytest.mark.parametrize("loss", ["outage", "flush"])
def test_the_build_does_not_undo_a_revalidation_when_the_cache_is_lost(release, loss):
    [by_tag, *_], [on_demand, untouched, *_] = BUILT["/page/fetch"], BUILT["/props/ever"]
    with release.run("herdless", "one") as site:
        warm(site)
        assert revalidate(site, f"/props/ever/{on_demand}") == 200
        change(site, f"tag=product:{by_tag}")
        site.cache.stop() if loss == "outage" else site.cache.call("FLUSHALL")
        assert all_see(site, f"/page/fetch/{by_tag}") == {"old-name"}
        assert all_see(site, f"/props/ever/{on_demand}") == {"old-name"}
        eventually(lambda: see(site, f"/props/ever/{untouched}") == "old-name")
        assert all_see(site, "/") == all_see(site, "/file") == {"one"}
