"""One call, from its first read to its values. A single key is a batch of one.

Each round reads the keys that are still missing and then either loads or waits, never both, so a
call holds no lease while it blocks.
"""

import time
from collections.abc import Iterable
from typing import Any

from ._engine import Encoded, Engine, Loader, distinct
from ._errors import OriginFailed, WaitTimeout
from ._flights import Flight, Shared, moment
from ._options import Options
from ._server import Answer, Outage, Reply, leases_in, log


async def fetch(engine: Engine, keys: Iterable[str], loader: Loader, options: Options) -> dict[str, Any]:
    wanted = distinct(keys)
    found = await _Fetch(engine, loader, options).run(wanted)
    # Each caller decodes for itself, so none shares an object, and a miss gives what a hit would.
    return {key: None if (data := found[key]) is None else engine.codec.loads(data) for key in wanted}


class _Fetch:
    def __init__(self, engine: Engine, loader: Loader, options: Options) -> None:
        self._engine = engine
        self._server = engine.server
        self._loader = loader
        self._options = options
        self._arrived = moment()
        self._patience = options.timeout
        self._found: Encoded = {}
        self._leases: dict[str, Reply] = {}
        self._led: dict[str, Flight] = {}
        """The flights that this call must land."""

    async def run(self, missing: list[str]) -> Encoded:
        answers: dict[str, Answer] = {}
        try:
            while missing := [key for key in missing if key not in self._found]:
                if unasked := [key for key in missing if key not in answers]:
                    answers |= await self._server.read(unasked, self._options.read)
                answers = await self._round(answers)
            return self._found
        finally:
            self._server.release_soon(self._take_leases())
            self._land_all()

    async def _round(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        """Acts on `answers`. Returns the answer that a wait brought, if there was one."""
        self._accept(answers)
        to_load: list[str] = []
        to_follow: dict[str, tuple[Flight, Outage]] = {}
        to_await: dict[str, Reply] = {}
        for key, answer in answers.items():
            if isinstance(answer, Exception):
                raise answer
            if isinstance(answer, Outage):
                flight, leads = answer.loads.join(key)
                if leads:
                    self._led[key] = flight
                    to_load.append(key)
                else:
                    to_follow[key] = flight, answer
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
                self._found[key] = answer.data
                if key in self._leases:
                    early[key] = self._leases.pop(key)
        if early:
            self._engine.refresh(early, self._loader, self._options)

    async def _load(self, keys: list[str]) -> None:
        begun = moment()
        try:
            loaded = await self._engine.load(keys, self._loader, self._leases, self._options)
        except Exception as error:
            leases = self._take_leases()
            await self._server.release(leases, "FAILED")
            for key in list(self._led):
                # Followers of a lease hear from the server, which may have a stale value for them.
                self._led.pop(key).land(None if key in leases else error)
            if self._options.strict or len(leases) < len(keys) or not await self._fall_back(keys):
                raise
            log.warning("loading %r failed, so stale values are served", keys, exc_info=True)
            return
        # This load began after the call did, so it is good for the call even if the fill is refused.
        self._found |= loaded
        for key in list(self._led):
            self._led.pop(key).land(Shared(loaded[key], begun))
        await self._engine.fill(self._take_leases(), loaded, self._options)

    async def _fall_back(self, keys: list[str]) -> bool:
        """Looks for the values that a failure has just made servable."""
        answers = await self._server.read(keys, self._options.lease)
        self._server.release_soon(leases_in(answers))
        for key, answer in answers.items():
            if not (isinstance(answer, Reply) and answer.has_value):
                return False
            self._found[key] = answer.data
        return True

    async def _wait(self, key: str, reply: Reply) -> dict[str, Answer]:
        flight, leads = self._engine.waits.join((key, self._options.strict))
        if not leads:
            await self._follow(key, flight)
            return {}
        self._led[key] = flight
        begun, answer = await self._wait_at_server(key, reply)
        if isinstance(answer, Reply) and answer.token and not answer.has_value:
            # All who follow so far arrived before the coming load. Later callers need a wait of their own.
            flight.close()
        elif isinstance(answer, Reply) and answer.has_value:
            self._led.pop(key).land(Shared(answer.data, begun))
        else:
            self._led.pop(key).land()
        self._leases |= leases_in({key: answer})
        return {key: answer}

    async def _wait_at_server(self, key: str, reply: Reply) -> tuple[int, Answer]:
        deadline = time.monotonic() + self._patience
        while (left := deadline - time.monotonic()) > 0:
            begun, sent = moment(), time.monotonic()
            answer: Answer | None = await self._server.wait(key, self._options.lease(key), left)
            if answer is None:
                await self._pause(reply.seconds, deadline)
                begun = moment()
                answer = (await self._server.read([key], self._options.lease))[key]
            if not isinstance(answer, Reply) or answer.hint != "wait":
                self._patience = deadline - time.monotonic()
                return begun, answer
            reply = answer
            # A server with too many waiters answers at once.
            await self._pause(sent + min(reply.seconds, 0.05) - time.monotonic(), deadline)
        raise WaitTimeout(key, self._options.timeout)

    async def _pause(self, seconds: float, deadline: float) -> None:
        if (seconds := min(seconds, deadline - time.monotonic())) > 0:
            await self._engine.runtime.sleep(seconds)

    async def _follow(self, key: str, flight: Flight, outage: Outage | None = None) -> None:
        started = time.monotonic()
        if not await flight.landed.wait(max(self._patience, 0)):
            # In an outage no lease lapses, so a hung loader is replaced from here.
            if time.monotonic() - flight.opened > self._options.renew_for:
                flight.close()
            raise WaitTimeout(key, self._options.timeout)
        self._patience -= time.monotonic() - started
        outcome = flight.outcome
        if isinstance(outcome, Exception):
            raise OriginFailed(key, 0) from outcome
        # While the server is away, the only invalidations are this process's, which close the flight.
        undisturbed = outage is not None and not outage.over and not self._options.strict
        if outcome is not None and (self._arrived < outcome.begun or undisturbed):
            self._found[key] = outcome.data

    def _take_leases(self) -> dict[str, Reply]:
        leases, self._leases = self._leases, {}
        return leases

    def _land_all(self) -> None:
        while self._led:
            self._led.popitem()[1].land()
