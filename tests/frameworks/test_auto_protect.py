"""Unchanged applications, with no rule."""

import itertools
import time

import pytest
from applications import APPLICATIONS, CRAMPED, PATIENT
from crowd import Crowd, advice
from servers import eventually


def configure(server, words):
    server.nodes[0].call("CONFIG", "SET", "auto-protect", words)


def herds(crowd, job):
    """The loads of a herd after each way in which a key can go."""
    client = crowd.client
    ways = {
        "FLUSHALL": client.flushall,
        # Spring answers first and writes afterwards.
        "DEL": lambda: eventually(lambda: (keys := client.keys()) and client.delete(*keys)),
        "expiry": lambda: eventually(lambda: not client.keys()),
    }
    loads = {}
    for name, lose_the_key in ways.items():
        lose_the_key()
        loads[name] = crowd.loads(job)
    return loads


def served_loads(answers, job):
    assert {answer.text for answer in answers} == {job}
    return sum(answer.loaded for answer in answers)


@pytest.mark.parametrize("application", PATIENT)
def test_by_default_a_herd_is_one_load_or_two_in(server, application):
    site, kind, callers = PATIENT[application]
    with Crowd(server, site, callers, ttl=2) as crowd:
        crowd.warm_up(kind)
        loads = herds(crowd, f"{kind} 1")
        assert set(loads.values()) <= {1, 2}, loads

        configure(server, "no")
        assert crowd.loads(f"{kind} 2") > 2


@pytest.mark.parametrize("application", CRAMPED)
def test_by_default_nobody_waits_once_that_has_proved_useless_in(server, application):
    site, kind, callers = CRAMPED[application]
    with Crowd(server, site, callers, ttl=2) as crowd:
        crowd.warm_up(kind)
        for id in (1, 2):
            crowd.loads(f"{kind} {id}")
        waits = crowd.waits()
        herds(crowd, f"{kind} 3")
        assert crowd.waits() == waits
        assert "CONFIG SET auto-protect 'yes early'" in advice(server)


@pytest.mark.parametrize("application", APPLICATIONS)
def test_early_renews_a_hot_key_and_delays_no_read_in(server, application):
    configure(server, "yes early")
    site, kind, callers = APPLICATIONS[application]
    job = f"{kind} 1"
    # The load has to fit into the last tenth of the lifetime, on a busy machine too.
    with Crowd(server, site, callers, ttl=8) as crowd:
        crowd.origin.seconds = 0.2
        crowd.warm_up(kind)
        crowd.ask(job).result()
        waits = crowd.waits()

        answers = crowd.stream([job] * 65, 0.1) + crowd.stream([job] * 200, 0.01)
        assert served_loads(answers, job) in (1, 2)
        assert crowd.waits() == waits


@pytest.mark.parametrize("application", [name for name in APPLICATIONS if name != "Rails"])
def test_grace_lets_one_load_at_a_time_reach_a_sick_origin_in(server, application):
    configure(server, "yes early grace 30000")
    site, kind, callers = APPLICATIONS[application]
    job = f"{kind} 1"
    with Crowd(server, site, callers, ttl=1) as crowd:
        origin = crowd.origin
        origin.seconds = 0.15
        crowd.warm_up(kind)
        crowd.ask(job).result()
        origin.peak, waits = 0, crowd.waits()

        origin.seconds = 1.5
        assert served_loads(crowd.stream([job] * 120, 0.02), job) in (1, 2)
        assert (origin.peak, crowd.waits()) == (1, waits)

        # This time nobody reads the key as it expires.
        time.sleep(1.1)
        origin.seconds, origin.fails = 0.05, True
        answers = crowd.stream([job] * 75, 0.02)
        assert {answer.text for answer in answers if not answer.loaded} == {job}
        # One load straight after another would make 25.
        assert 1 <= sum(answer.loaded for answer in answers) <= 3
        assert (origin.peak, crowd.waits()) == (1, waits)


def test_rails_renews_a_hot_key_in_time_though_the_origin_has_become_ten_times_as_slow(server):
    configure(server, "yes early grace 30000")
    job = "product 1"
    with Crowd(server, "rails_site.rb", 40, ttl=20) as crowd:
        crowd.origin.seconds = 0.13
        crowd.warm_up("product")
        crowd.ask(job).result()
        crowd.origin.seconds, crowd.origin.peak, waits = 1.3, 0, crowd.waits()
        time.sleep(17.5)
        assert served_loads(crowd.stream([job] * 150, 0.02), job) == 1
        assert (crowd.origin.peak, crowd.waits()) == (1, waits)


def test_rails_refuses_stale_values_so_under_grace_it_waits(server):
    configure(server, "yes early grace 30000")
    job = "product 1"
    with Crowd(server, "rails_site.rb", 40, ttl=1) as crowd:
        crowd.warm_up("product")
        crowd.ask(job).result()
        time.sleep(1.1)
        # All who are given the stale value before the first one deletes it will load.
        crowd.loads(job)
        time.sleep(1.1)
        assert crowd.loads(job) in (1, 2)


@pytest.mark.parametrize(("words", "lessons"), [("yes", 0), ("yes wait 5000", 1)])
def test_rails_does_not_time_out_behind_a_load_that_outlasts_its_time_out(server, words, lessons):
    configure(server, words)
    with Crowd(server, "rails_site.rb", 20) as crowd:
        crowd.warm_up("product")
        crowd.origin.seconds = 1.3
        for _ in range(lessons):
            assert any("TimeoutError" in answer.text for answer in crowd.herd("product 1"))
        for job in ("product 2", "product 3"):
            assert {answer.text for answer in crowd.herd(job)} == {job}


NOT_CACHES = {
    "Django's sessions": ("django_site.py", "visit"),
    "PHP's sessions": ("session_site.php", "visit"),
    "sessions by another name": ("redis_py_site.py", "basket"),
    "Redlock": ("coordination_site.ts", "lock"),
    "redis-py's lock": ("redis_py_site.py", "checkout"),
    "RQ": ("rq_site.py", "report"),
    "BullMQ": ("coordination_site.ts", "report"),
    "rate-limiter-flexible": ("coordination_site.ts", "quota"),
    "Laravel's rate limiter": ("laravel_site.php", "quota"),
    "a counter": ("redis_py_site.py", "usage"),
}


@pytest.mark.parametrize("traffic", NOT_CACHES)
def test_by_default_nobody_waits_in(server, traffic):
    site, kind = NOT_CACHES[traffic]
    with Crowd(server, site) as crowd:
        crowd.origin.seconds = 0.03
        # Visitors come and go, and then some new ones send many requests at once.
        jobs = [f"{kind} {id + ahead}" for id in range(100, 140) for ahead in (4, 0)]
        answers = crowd.stream(jobs, 0.008)
        for id in range(3):
            jobs += [f"{kind} {id}"] * crowd.workers
            answers += crowd.herd(jobs[-1])
        expected = ["visit 2"] * len(jobs) if site == "django_site.py" else jobs
        assert [answer.text for answer in answers] == expected
        assert crowd.waits() == 0

        # Taken for a cache, the same traffic does wait. Redlock reads only in scripts, which cannot.
        server.nodes[0].call("XRULE", "SET", "*", "PROTECT", 200)
        ids = itertools.count(3)
        if traffic != "Redlock":
            eventually(lambda: crowd.herd(f"{kind} {next(ids)}") and crowd.waits())
