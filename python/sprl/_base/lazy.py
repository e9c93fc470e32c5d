"""An attribute that is worked out on first use."""

from __future__ import annotations

from typing import Any


class Lazy:
    """It is set to a value, or to a function that gives the value. Unset, it is None."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, owner: Any, value: Any) -> None:
        vars(owner)[self.name] = value

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        if callable(value := vars(owner).get(self.name)):
            value = vars(owner)[self.name] = value()
        return value
