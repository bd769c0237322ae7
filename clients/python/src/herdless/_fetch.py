"""One call, from its first read to its values. A single key is a batch of one.

Each round reads the keys that are still missing and then either loads or waits, never both, so a
call holds no lease while it blocks.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ._engine import NOTHING_TO_SHARE, Encoded, Engine, Loader, distinct
from ._errors import OriginFailed, WaitTimeout
from ._flights import Bypass, Flight, Shared, Value, moment
from ._options import Command, Options
from ._replies import Answer, Outage, PlainMiss, Reply, leases_in
from ._server import log
from ._tags import NO_TAGS, current_scope


async def fetch(engine: Engine, keys: Iterable[str], loader: Loader, options: Options) -> dict[str, Any]:
    wanted = distinct(keys)
    found = await Fetch(engine, loader, options).run(wanted)
    # Each caller decodes for itself, so none shares an object, and a miss gives what a hit would.
    return {key: None if (data := found[key].data) is None else engine.codec.loads(data) for key in wanted}


class Fetch:
    def __init__(self, engine: Engine, loader: Loader, options: Options, *, background: bool = True) -> None:
        """Without `background`, the caller who is to refresh a stale value loads it as if it were missing."""
        self.refused = False
        """Whether the server turned a loaded value down."""
        self.refreshing = False
        """Whether others are served a stale value while this call loads."""
        self._background = background
        self._outer = current_scope()
        self._with_tags = ("WITHTAGS",) if self._outer else ()
        self._engine = engine
        self._server = engine.server
        self._loader = loader
        self.options = options
        self._arrived = moment()
        self._patience = options.timeout
        self._found: Encoded = {}
        self._leases: dict[str, Reply] = {}
        self._led: dict[str, Flight] = {}
        """The flights that this call must land."""
        self._plain: list[str] = []
        """The keys among those that it stores with `SET`."""
        self._spared: set[str] = set()
        """The keys for which it has followed another caller, and has neither loaded nor waited since."""

    async def run(self, missing: list[str]) -> Encoded:
        answers: dict[str, Answer] = {}
        if self._outer:
            self._outer.add(self.options.tags)
        try:
            while missing := [key for key in missing if key not in self._found]:
                if unasked := [key for key in missing if key not in answers]:
                    answers |= await self._read(unasked, self.options.read)
                answers = await self._round(answers)
            if self._outer:
                self._outer.add(NO_TAGS.union(*(value.tags for value in self._found.values())))
            for key in self._spared:
                self._engine.report_spared(key)
            return self._found
        finally:
            self._server.release_soon(self._take_leases())
            self._land_all()

    async def _read(self, keys: list[str], command: Callable[[str], Command]) -> dict[str, Answer]:
        answers = await self._server.read(keys, lambda key: (*command(key), *self._with_tags))
        return {key: self._vet(answer) for key, answer in answers.items()}

    def _vet(self, answer: Answer) -> Answer:
        """Turns down the stale values that this call must not use."""
        if not (isinstance(answer, Reply) and answer.stale):
            return answer
        if answer.tags:
            # The outer load would store as fresh what a tag has outdated.
            self.options = replace(self.options, strict=True)
        elif self._background or not answer.token:
            return answer
        self.refreshing = True
        return answer.without_value()

    async def _round(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        """Acts on `answers`. Returns the answer that a wait brought, if there was one."""
        self._accept(answers)
        to_load: list[str] = []
        to_follow: dict[str, tuple[Flight, Outage | None]] = {}
        to_await: dict[str, Reply] = {}
        for key, answer in answers.items():
            if isinstance(answer, Exception):
                raise answer
            if isinstance(answer, Outage | PlainMiss):
                flight, leads = answer.loads.join(key)
                if leads:
                    self._led[key] = flight
                    to_load.append(key)
                    if isinstance(answer, PlainMiss):
                        self._plain.append(key)
                else:
                    to_follow[key] = flight, answer if isinstance(answer, Outage) else None
            elif answer.hint == "failed":
                raise OriginFailed(key, answer.seconds)
            elif answer.hint == "wait":
                to_await[key] = answer
            elif not answer.has_value:
                to_load.append(key)

        if to_load:
            await self._load(to_load)
        for key, (flight, outage) in to_follow.items():
            await self._follow(key, flight, outage)
        if to_await and not to_load and not to_follow:
            return await self._wait(*next(iter(to_await.items())))
        return {}

    def _accept(self, answers: dict[str, Answer]) -> None:
        """Takes the values and the leases, before anything can raise."""
        self._leases |= leases_in(answers)
        early = {}
        for key, answer in answers.items():
            if isinstance(answer, Reply) and answer.has_value:
                self._found[key] = _value_in(answer)
                if key in self._leases:
                    early[key] = self._leases.pop(key)
        if early:
            self._engine.refresh(early, self._loader, self.options)

    async def _load(self, keys: list[str]) -> None:
        self._spared.difference_update(keys)
        begun = moment()
        try:
            loaded = await self._engine.load(keys, self._loader, self._leases, self.options, self._outer)
        except self.options.answers:
            await self._server.release(self._take_leases(), *NOTHING_TO_SHARE)
            self._land_all(Bypass())
            raise
        except Exception as error:
            leases = self._take_leases()
            await self._server.release(leases, "FAILED")
            for key in list(self._led):
                # Followers of a lease hear from the server, which may have a stale value for them.
                self._led.pop(key).land(None if key in leases else error)
            if self.options.strict or len(leases) < len(keys) or not await self._fall_back(keys):
                raise
            log.warning("loading %r failed, so stale values are served", keys, exc_info=True)
            return
        # This load began after the call did, so it is good for the call even if the fill is refused.
        self._found |= loaded
        if self._plain:
            # A flight that has been closed was invalidated from this process.
            current, self._plain = [key for key in self._plain if self._led[key].is_open()], []
            await self._engine.fill_plainly(current, loaded, self.options)
        for key in list(self._led):
            self._led.pop(key).land(Shared(loaded[key], begun))
        self.refused = not await self._engine.fill(self._take_leases(), loaded, self.options)

    async def _fall_back(self, keys: list[str]) -> bool:
        """Looks for the values that a failure has just made servable."""
        # The failure is over for this call, so a stale value will do even with a lease to refresh it.
        self._background = True
        answers = await self._read(keys, self.options.lease)
        self._server.release_soon(leases_in(answers))
        for key, answer in answers.items():
            if not (isinstance(answer, Reply) and answer.has_value):
                return False
            self._found[key] = _value_in(answer)
        return True

    async def _wait(self, key: str, reply: Reply) -> dict[str, Answer]:
        flight, leads = self._engine.waits.join((key, self.options.strict, self._outer is not None))
        if not leads:
            await self._follow(key, flight)
            return {}
        self._led[key] = flight
        self._spared.discard(key)
        begun, answer = await self._wait_at_server(key, reply)
        if isinstance(answer, Reply) and answer.token and not answer.has_value:
            # All who follow so far arrived before the coming load. Later callers need a wait of their own.
            flight.close()
        elif isinstance(answer, Reply) and answer.has_value:
            self._led.pop(key).land(Shared(_value_in(answer), begun))
        elif isinstance(answer, Reply) and answer.hint == "bypass":
            self._led.pop(key).land(Bypass())
        else:
            self._led.pop(key).land()
        self._leases |= leases_in({key: answer})
        return {key: answer}

    async def _wait_at_server(self, key: str, reply: Reply) -> tuple[int, Answer]:
        deadline = time.monotonic() + self._patience
        while (left := deadline - time.monotonic()) > 0:
            begun, sent = moment(), time.monotonic()
            if waited := await self._server.wait(key, (*self.options.lease(key), *self._with_tags), left):
                answer = self._vet(waited)
            else:
                await self._pause(reply.seconds, deadline)
                begun = moment()
                answer = (await self._read([key], self.options.lease))[key]
            if not isinstance(answer, Reply) or answer.hint != "wait":
                self._patience = deadline - time.monotonic()
                return begun, answer
            reply = answer
            # A server with too many waiters answers at once.
            await self._pause(sent + min(reply.seconds, 0.05) - time.monotonic(), deadline)
        raise WaitTimeout(key, self.options.timeout)

    async def _pause(self, seconds: float, deadline: float) -> None:
        if (seconds := min(seconds, deadline - time.monotonic())) > 0:
            await self._engine.runtime.sleep(seconds)

    async def _follow(self, key: str, flight: Flight, outage: Outage | None = None) -> None:
        self._spared.add(key)
        started = time.monotonic()
        if not await flight.landed.wait(max(self._patience, 0)):
            # In an outage no lease lapses, so a hung loader is replaced from here.
            if time.monotonic() - flight.opened > self.options.renew_for:
                flight.close()
            raise WaitTimeout(key, self.options.timeout)
        self._patience -= time.monotonic() - started
        outcome = flight.outcome
        if isinstance(outcome, Exception):
            raise OriginFailed(key, 0) from outcome
        if isinstance(outcome, Bypass):
            await self._load([key])
            return
        # While the server is away, the only invalidations are this process's, which close the flight.
        undisturbed = outage is not None and not outage.over and self.options.joins_earlier_loads
        if outcome is not None and (self._arrived < outcome.begun or undisturbed):
            self._found[key] = outcome.value

    def _take_leases(self) -> dict[str, Reply]:
        leases, self._leases = self._leases, {}
        return leases

    def _land_all(self, outcome: Bypass | None = None) -> None:
        while self._led:
            self._led.popitem()[1].land(outcome)


def _value_in(reply: Reply) -> Value:
    return Value(reply.data, reply.tags)
