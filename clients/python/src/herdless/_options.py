"""A call's options, checked before anything is sent, and the commands that they spell."""

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypedDict, get_args

Duration = float | timedelta
"""Seconds, or a `timedelta`."""

Policy = Literal["xfetch", "linear", "rate", "none"]
Command = tuple[str | bytes | int | float, ...]


class Tuning(TypedDict, total=False):
    """The optional keywords of every `get_or_load` form."""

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
    timeout: float
    renew_for: float
    _ttl_ms: int
    _not_found_ttl_ms: int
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
            milliseconds("timeout", tuning.get("timeout", 30)) / 1000,
            milliseconds("renew_for", tuning.get("renew_for", 300)) / 1000,
            milliseconds("ttl", ttl, may_be_zero=False),
            milliseconds("not_found_ttl", tuning.get("not_found_ttl", ttl), may_be_zero=False),
            _windows(grace, tuning),
            () if lease is None else ("FOR", milliseconds("lease", lease, may_be_zero=False)),
            _early_refresh(tuning),
        )

    def read(self, key: str) -> Command:
        return self.lease(key) if self.strict else ("XGET", key, *self._early_refresh, *self._lease)

    def lease(self, key: str) -> Command:
        """A read that never refreshes early, and to which `WAIT` may be added."""
        return ("LEASE", key, *(() if self.strict else ("STALE",)), *self._lease)

    def fill(self, key: str, token: bytes, data: bytes | None) -> Command:
        if data is None:
            return ("XSETNIL", key, "TOKEN", token, "PX", self._not_found_ttl_ms, *self._windows)
        return ("XSET", key, data, "TOKEN", token, "PX", self._ttl_ms, *self._windows)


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
