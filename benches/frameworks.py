"""Stampedes of the applications in tests/frameworks, on Redis and on herdless in turn. Prints Markdown."""

import argparse
import contextlib
import functools
import statistics
import sys
import time
from pathlib import Path

sys.path += [
    str(Path(__file__).parents[1] / folder) for folder in ("tests/frameworks", "clients/python/tests")
]

from applications import APPLICATIONS
from crowd import Crowd
from servers import Servers

LOAD, TTL, GAP, DELAYED = 0.2, 5, 0.01, 0.05


def expiry(crowd, job, slowdown=1):
    crowd.origin.seconds = LOAD
    crowd.ask(job).result()
    crowd.origin.seconds = LOAD * slowdown
    time.sleep(TTL - 1)
    return crowd.stream([job] * round((1.5 + crowd.origin.seconds) / GAP), GAP)


# What the callers do, and the value of auto-protect.
SCENARIOS = {
    "herd": (Crowd.herd, "yes"),
    "expiry": (expiry, "yes"),
    "early": (expiry, "yes early"),
    "slow": (functools.partial(expiry, slowdown=10), "yes early grace 30000"),
}
COLUMNS = ["loads", "delayed", "errors", "median ms", "slowest ms"]


def measure(scenario, crowd, job):
    answers = scenario(crowd, job)
    times = [answer.seconds * 1000 for answer in answers]
    return [
        sum(answer.loaded for answer in answers),
        sum(not answer.loaded and answer.seconds >= DELAYED for answer in answers),
        sum(answer.text != job for answer in answers),
        statistics.median(times),
        max(times),
    ]


def compare(scenario, setting, application, rounds):
    """Each server's median over the rounds, for each column."""
    site, kind, callers = APPLICATIONS[application]
    with contextlib.ExitStack() as running:
        redis = running.enter_context(Servers("--save", "", program="redis-server"))
        herdless = running.enter_context(Servers("--auto-protect", setting))
        results = {running.enter_context(Crowd(each, site, callers, TTL)): [] for each in (redis, herdless)}
        for crowd in results:
            crowd.origin.seconds = LOAD
            crowd.warm_up(kind)
            # It takes two herds to learn that a pool is too small.
            for id in (100, 101):
                crowd.herd(f"{kind} {id}")
        for id in range(rounds):
            for crowd in list(results)[:: -1 if id % 2 else 1]:
                results[crowd].append(measure(scenario, crowd, f"{kind} {id}"))
    return [[statistics.median(column) for column in zip(*rows, strict=True)] for rows in results.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--only", default="", help="the applications with this in their name")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    scenario, setting = SCENARIOS[options.scenario]

    print(f"Each cell is Redis / herdless with `auto-protect {setting}`.\n")
    print("| application |", " | ".join(COLUMNS), "|\n|---|" + "--:|" * len(COLUMNS))
    for application in APPLICATIONS:
        if options.only in application:
            pairs = zip(*compare(scenario, setting, application, options.rounds), strict=True)
            cells = [f"{theirs:.0f} / {ours:.0f}" for theirs, ours in pairs]
            print(f"| {application} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
