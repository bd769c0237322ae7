"""A call's options, checked before anything is sent, and the commands that they spell."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, TypedDict, get_args

from ._flights import Value
from ._tags import Tags, checked

Duration = float | timedelta
"""Seconds, or a `timedelta`."""

Policy = Literal["xfetch", "linear", "rate", "none"]
Command = tuple[str | bytes | int | float, ...]
ErrorTypes = type[Exception] | tuple[type[Exception], ...]

NOT_FOUND = b"\0herdless:not-found"
"""Stands for "not found" on a server that has no `XSETNIL`. All three libraries know it."""


class Tuning(TypedDict, total=False):
    """The optional keywords of every `get_or_load` form."""

    tags: Iterable[str]
    """Names by which the value can be invalidated. The loader may add more, with `add_tags`."""
    answers: ErrorTypes
    """Errors that are answers, such as `Http404`: each caller gets its own, and nothing backs off."""
    if_error: Duration
    """How long past its expiry a value is served while loads fail. Default 0."""
    not_found_ttl: Duration
    """How long a loader's `None` is cached. Default: `ttl`."""
    jitter: float
    """Shortens each lifetime by a random fraction up to this. Default 0."""
    timeout: Duration
    """The longest wait for other callers' loads. Default 30 s."""
    lease: Duration
    """How soon a dead loader is replaced. Default: the server's `lease-time`."""
    renew_for: Duration
    """How long a running load keeps its lease, so that a hung one is replaced. Default 300 s."""
    policy: Policy
    """Who refreshes before the expiry. Default `xfetch`."""
    beta: float
    """Above 1, `xfetch` refreshes earlier."""
    after: float
    """The fraction of the lifetime before which nobody refreshes. Default 0.5."""


def milliseconds(name: str, duration: Duration, *, may_be_zero: bool = True) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be seconds or a timedelta, not {duration!r}")
    if not 0 <= seconds < 1e12 or (seconds == 0 and not may_be_zero):
        least = "0 or more" if may_be_zero else "above 0"
        raise ValueError(f"{name} must be finite and {least}, not {duration!r}")
    return max(round(seconds * 1000), 1) if seconds else 0


@dataclass(frozen=True)
class Options:
    strict: bool
    joins_earlier_loads: bool
    """Whether, in an outage, a load that began before the call will do."""
    timeout: float
    renew_for: float
    tags: Tags
    answers: ErrorTypes
    _ttl_ms: int | None
    _not_found_ttl_ms: int
    _jitter: float
    _windows: Command
    _lease: Command
    _early_refresh: Command

    @classmethod
    def of(cls, ttl: Duration, grace: Duration | None, tuning: Tuning, *, strict: bool = False) -> "Options":
        for name in tuning:
            if name not in Tuning.__annotations__:
                raise TypeError(f"unknown option {name!r}")
            if strict and name in ("if_error", "policy", "beta", "after"):
                raise TypeError(f"{name} does not apply to a strict read")
        if strict and grace is not None:
            raise TypeError("grace does not apply to a strict read")
        lease = tuning.get("lease")
        return cls(
            strict,
            not strict,
            milliseconds("timeout", tuning.get("timeout", 30)) / 1000,
            milliseconds("renew_for", tuning.get("renew_for", 300)) / 1000,
            checked(tuning.get("tags", ())),
            _error_types(tuning.get("answers", ())),
            milliseconds("ttl", ttl, may_be_zero=False),
            milliseconds("not_found_ttl", tuning.get("not_found_ttl", ttl), may_be_zero=False),
            tuning.get("jitter", 0),
            _windows(grace, tuning),
            () if lease is None else ("FOR", milliseconds("lease", lease, may_be_zero=False)),
            _early_refresh(tuning),
        )

    def read(self, key: str) -> Command:
        return self.lease(key) if self.strict else ("XGET", key, *self._early_refresh, *self._lease)

    def lease(self, key: str) -> Command:
        """A read that never refreshes early, and to which `WAIT` may be added."""
        return ("LEASE", key, *(() if self.strict else ("STALE",)), *self._lease)

    def lasting(self, seconds: float | None) -> "Options":
        """With another `ttl`, or none."""
        return replace(self, _ttl_ms=seconds if seconds is None else milliseconds("ttl", seconds))

    def fleeting(self) -> "Options":
        """For a "not found" that only those who wait are to see."""
        return replace(self, _not_found_ttl_ms=1, _windows=("GRACE", 0))

    def fill(self, key: str, token: bytes | None, value: Value) -> Command:
        words = (*(("TOKEN", token) if token else ()), *self._lifetime(value), *self._windows)
        if value.tags:
            words += ("TAGS", len(value.tags), *value.tags)
        return ("XSETNIL", key, *words) if value.data is None else ("XSET", key, value.data, *words)

    def plain_fill(self, key: str, value: Value) -> Command:
        data = NOT_FOUND if value.data is None else value.data
        return ("SET", key, data, *self._lifetime(value, 1 - self._jitter * random.random()))

    def _lifetime(self, value: Value, share: float = 1) -> Command:
        ms = self._not_found_ttl_ms if value.data is None else self._ttl_ms
        return () if ms is None else ("PX", math.ceil(ms * share))


def _error_types(answers: ErrorTypes) -> ErrorTypes:
    for kind in answers if isinstance(answers, tuple) else (answers,):
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            raise TypeError(f"answers must be an exception class or a tuple of them, not {answers!r}")
    return answers


def _windows(grace: Duration | None, tuning: Tuning) -> Command:
    # Without a GRACE of its own, a value gets the one of its key's rule.
    words: Command = () if grace is None else ("GRACE", milliseconds("grace", grace))
    if "if_error" in tuning:
        words += ("IFERROR", milliseconds("if_error", tuning["if_error"]))
    if "jitter" in tuning:
        if not 0 <= tuning["jitter"] < 1:
            raise ValueError(f"jitter must be at least 0 and below 1, not {tuning['jitter']!r}")
        words += ("JITTER", tuning["jitter"])
    return words


def _early_refresh(tuning: Tuning) -> Command:
    words: Command = ()
    if "policy" in tuning:
        if tuning["policy"] not in get_args(Policy):
            raise ValueError(f"policy must be one of {get_args(Policy)}, not {tuning['policy']!r}")
        words += ("POLICY", tuning["policy"])
    if "beta" in tuning:
        if not 0 < tuning["beta"] < math.inf:
            raise ValueError(f"beta must be finite and above 0, not {tuning['beta']!r}")
        words += ("BETA", tuning["beta"])
    if "after" in tuning:
        if not 0 <= tuning["after"] <= 1:
            raise ValueError(f"after must be from 0 to 1, not {tuning['after']!r}")
        words += ("AFTER", tuning["after"])
    return words
