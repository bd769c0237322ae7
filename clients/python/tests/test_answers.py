"""Errors that are answers."""

import pytest
from support import Origin, herd, settle, start, until


async def test_each_caller_gets_its_own_and_nothing_backs_off(cache, other):
    first, others = Origin(KeyError("first"), held=True), Origin(KeyError("own"), held=True)
    leader = start(cache.get_or_load("k", first, 600, answers=LookupError))
    await first.called()
    calls = herd(10, lambda: cache.get_or_load("k", others, 600, answers=LookupError))
    await other.sees_waiters("k", 1)
    await settle()
    first.gate.set()
    with pytest.raises(KeyError, match="first"):
        await leader
    # All at once, not each behind the other.
    await others.called(10)
    others.gate.set()
    assert [error.args for error in await calls] == [("own",)] * 10
    assert other.inspect("k", "failures") == 0
    assert await cache.get_or_load("k", Origin(), 600) == "new"


async def test_an_answer_ends_the_stale_value(cache, other):
    await cache.get_or_load("k", Origin("old"), 600, 600, if_error=600)
    await cache.mark_stale("k")
    assert await cache.get_or_load("k", Origin(KeyError()), 600, answers=(OSError, KeyError)) == "old"
    await until(lambda: other.inspect("k", "state") == "miss")


async def test_answers_must_be_classes(cache):
    with pytest.raises(TypeError, match="answers must be"):
        await cache.get_or_load("k", Origin(), 600, answers=[KeyError])
