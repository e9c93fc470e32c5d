"""An attribute that is worked out on first use."""

from __future__ import annotations

from typing import Any


class Lazy:
    """It may be set to a value, or to a function of nothing that gives the value."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, owner: Any, value: Any) -> None:
        vars(owner)[self.name] = value

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        if callable(value := vars(owner)[self.name]):
            value = vars(owner)[self.name] = value()
        return value
