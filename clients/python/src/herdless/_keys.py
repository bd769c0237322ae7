"""Keys for the calls of a decorated function."""

import inspect
from collections.abc import Callable
from typing import Any

KeySpec = str | Callable[..., str]


def key_maker(key: KeySpec, function: Callable[..., object]) -> Callable[..., str]:
    if callable(key):
        return key
    signature = inspect.signature(function)

    def fill_in(*args: Any, **kwargs: Any) -> str:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return key.format_map(call.arguments)

    return fill_in
