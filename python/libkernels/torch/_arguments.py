"""Checks on plain arguments, which would otherwise be truncated."""

import operator
from typing import Any


def whole_number(name: str, value: Any) -> int:
    # Under torch.compile an int may be symbolic, and stays so.
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} has {value!r}, but takes whole numbers")
    return operator.index(value)
