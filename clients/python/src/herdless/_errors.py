"""What a caller gets when there is no value to give it."""


class HerdlessError(Exception):
    """The base of this library's errors."""


class OriginFailed(HerdlessError):
    """Another caller's load of `key` has just failed. Loads resume in `retry_after` seconds."""

    def __init__(self, key: str, retry_after: float) -> None:
        super().__init__(key, retry_after)
        self.key = key
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"loading {self.key!r} has just failed; retry in {self.retry_after:g} s"


class WaitTimeout(HerdlessError):
    """Another caller's load of `key` did not finish within `timeout` seconds."""

    def __init__(self, key: str, timeout: float) -> None:
        super().__init__(key, timeout)
        self.key = key
        self.timeout = timeout

    def __str__(self) -> str:
        return f"waited {self.timeout:g} s for another caller to load {self.key!r}"


class Unsupported(HerdlessError):
    """Tags were used with a server that has none, such as Redis or Valkey."""

    def __str__(self) -> str:
        return "this server has no tags; they need a herdless server"
