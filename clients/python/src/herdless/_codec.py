"""How values are stored."""

import json
from typing import Any, Protocol


class Codec(Protocol):
    """Turns values into bytes and back. The `pickle` module is one."""

    def dumps(self, value: Any, /) -> bytes: ...

    def loads(self, data: bytes, /) -> Any: ...


class JsonCodec:
    """The default, which the Node and Rust libraries share."""

    def dumps(self, value: Any, /) -> bytes:
        return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()

    def loads(self, data: bytes, /) -> Any:
        return json.loads(data)
