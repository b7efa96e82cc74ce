from collections.abc import Callable, Iterable
from typing import Any

platform: str

class Tensors:
    def __init__(
        self, tensors: Iterable[object], to_dlpack: Callable[[Any], object], /
    ) -> None: ...
    @property
    def key(self) -> bytes: ...

class Plan:
    def __init__(self, json: str, /) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def execute(self, tensors: Tensors, workspace: object | None, stream: int) -> None: ...
