"""Checks on plain arguments, which would otherwise be truncated."""

from typing import Any


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} has {value!r}, but takes whole numbers")
    return int(value)
