"""Unmodified frameworks, under the rules that `herdless advise` gives and under those of the guide."""

import re
import shlex
from pathlib import Path

import pytest
from crowd import Crowd, advice
from servers import Servers

GUIDE = Path(__file__).parents[2] / "docs/guide/rules.md"
SITES = {
    "Django": ("django_site.py", ["page", "fragment", "product", "prices"]),
    "Rails": ("rails_site.rb", ["product", "prices"]),
    "Laravel": ("laravel_site.php", ["product", "prices"]),
    "Flask-Caching": ("flask_site.py", ["page", "product"]),
    "dogpile.cache": ("dogpile_site.py", ["product"]),
}


@pytest.fixture
def server():
    """Only the rules may end a stampede here."""
    with Servers("--auto-protect", "no") as servers:
        yield servers


def follow_advice(server):
    """Pastes what `herdless advise` prints."""
    printed = advice(server)
    print(printed)
    for line in re.findall(r"^ +(XRULE SET .*)", printed, re.MULTILINE):
        server.nodes[0].call(*shlex.split(line))


def assert_sessions_are_untouched(crowd):
    assert crowd.loads("visit 1", "visit 2") == 0
    sessions = crowd.client.keys(":1:django.contrib.sessions.*")
    assert sessions
    for key in sessions:
        rule = dict(crowd.client.execute_command("XINSPECT", key))["rule"]
        assert rule in (None, ":1:django.contrib.sessions*")


def test_django_goes_from_no_rule_through_advice_to_one_load_per_key(server):
    site, kinds = SITES["Django"]
    with Crowd(server, site) as crowd:
        assert all(crowd.loads(job) > 1 for job in [f"{kind} 1" for kind in kinds] + ["page 2"])
        assert crowd.loads("moved 1", "/page/1") == 0
        assert_sessions_are_untouched(crowd)

        follow_advice(server)

        assert {kind: crowd.loads(f"{kind} 3") for kind in kinds} == dict.fromkeys(kinds, 1)
        assert_sessions_are_untouched(crowd)
        # A redirect is never filled. The rule learns that, and then lets its readers through.
        crowd.loads("moved 1", "/page/1")
        waits = crowd.client.info("stampede")["waits"]
        crowd.loads("moved 1", "/page/1")
        assert crowd.client.info("stampede")["waits"] == waits


@pytest.mark.parametrize("framework", ["Rails", "Laravel", "Flask-Caching", "dogpile.cache"])
def test_advice_ends_the_stampedes_of(server, framework):
    site, kinds = SITES[framework]
    with Crowd(server, site) as crowd:
        assert all(crowd.loads(f"{kind} 1") > 1 for kind in kinds)
        follow_advice(server)
        assert {kind: crowd.loads(f"{kind} 2") for kind in kinds} == dict.fromkeys(kinds, 1)


@pytest.mark.parametrize("framework", SITES)
def test_the_guides_rules_give_one_load_per_key_in(server, framework):
    section = GUIDE.read_text().partition(f"### {framework}\n")[2].partition("\n#")[0]
    for rule in re.findall(r"^rule (.*)", section, re.MULTILINE):
        server.nodes[0].call("XRULE", "SET", *shlex.split(rule))
    site, kinds = SITES[framework]
    with Crowd(server, site) as crowd:
        assert {kind: crowd.loads(f"{kind} 1") for kind in kinds} == dict.fromkeys(kinds, 1)
        assert all(dict(rule)["lapses"] == 0 for rule in crowd.client.execute_command("XRULE", "LIST"))
        if framework == "Django":
            assert_sessions_are_untouched(crowd)
