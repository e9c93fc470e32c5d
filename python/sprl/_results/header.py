"""Values as standard JSON, and back.

What JSON lacks is an object with a key that starts with "$". Tuples are JSON arrays. NumPy arrays
lie beside the header, which holds their names.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from decimal import Decimal
from typing import Any

import numpy as np

from sprl._base.types import Array
from sprl._data.frames import is_pandas
from sprl._data.labels import is_numeric_bin
from sprl._results import parts
from sprl.losses import SOFTMAX_LOSSES, SoftmaxLoss

_NATIVE = {str, int, bool, type(None)}


class NeedsCodeError(TypeError):
    """A value cannot be written without code in the file."""


def describe(value: Any, arrays: dict[str, Array], *, or_text: bool = False) -> Any:
    """`value` as JSON, with its arrays added to `arrays`.

    A user's index and column names may be any objects. For those, `or_text` lets an unknown object
    be written as its text.
    """

    def each(values: Any, or_text: bool = or_text) -> list[Any]:
        if set(map(type, values)) <= _NATIVE:
            return list(values)
        return [describe(item, arrays, or_text=or_text) for item in values]

    if isinstance(value, np.number | np.bool_ | np.str_ | np.bytes_):
        value = float(value) if isinstance(value, np.floating) else value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"$objects": each(value.tolist(), or_text=True)}
        arrays[name := f"array_{len(arrays)}"] = value
        return {"$array": name}
    if type(value) is tuple or (or_text and isinstance(value, tuple)):
        return each(value)
    if type(value) is list:
        return {"$list": each(value)}
    if type(value) is dict and all(isinstance(k, str) and k[:1] != "$" for k in value):
        return {k: describe(v, arrays, or_text=k in ("name", "names")) for k, v in value.items()}
    if isinstance(value, bytes):
        return {"$bytes": value.hex()}
    if isinstance(value, Decimal):
        return {"$decimal": str(value)}
    if is_numeric_bin(value):
        return {"$interval": each((value.left, value.right, value.closed))}
    if is_pandas(value, "Index"):
        return {"$index": each(_levels_of(value))}
    if isinstance(value, SoftmaxLoss):
        return {"$loss": value.name, **describe(asdict(value), arrays)}
    if part := parts.name_of(type(value)):
        state = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return {"$part": part, **describe(state, arrays)}
    if or_text:
        return str(value)
    what = (
        "a function: give embed a model's name or folder in its place"
        if callable(value)
        else f"an object of type {type(value).__name__}"
    )
    raise NeedsCodeError(
        f"This model cannot be saved without code in the file, since it holds {what}. Use pickle "
        "to keep it as it is."
    )


def revive(entry: Any, arrays: Mapping[str, Array]) -> Any:
    """The value that `describe` was given."""
    if isinstance(entry, list):
        if set(map(type, entry)) <= _NATIVE:
            return tuple(entry)
        return tuple(revive(item, arrays) for item in entry)
    if not isinstance(entry, dict):
        return entry
    entry = {key: revive(value, arrays) for key, value in entry.items()}
    if "$array" in entry:
        return arrays[entry["$array"]]
    if "$part" in entry:
        return parts.class_of(entry.pop("$part"))(**entry)
    if "$loss" in entry:
        return SOFTMAX_LOSSES[entry.pop("$loss")](**entry)
    tag = next(iter(entry), None)
    return _REVIVERS[tag](entry[tag]) if tag in _REVIVERS else entry


def array_names(entry: Any) -> set[str]:
    """The arrays that `revive` will need."""
    if isinstance(entry, dict):
        return {entry["$array"]} if "$array" in entry else array_names(list(entry.values()))
    if not isinstance(entry, list) or set(map(type, entry)) <= _NATIVE:
        return set()
    return set().union(*map(array_names, entry))


def _levels_of(index: Any) -> list[dict[str, Any]]:
    levels = []
    for level in map(index.get_level_values, range(index.nlevels)):
        zoned = getattr(level.dtype, "tz", None) is not None
        values: Array = np.asarray(level.tz_convert(None) if zoned else level)
        if values.dtype == object:
            values = np.where(level.isna(), None, values)  # type: ignore[call-overload]
        levels.append(
            {"name": level.name, "values": values, "dtype": str(level.dtype), "utc": zoned}
        )
    return levels


def _build_index(levels: tuple[dict[str, Any], ...]) -> Any:
    import pandas as pd

    built = []
    for level in levels:
        index = pd.Index(level["values"], name=level["name"], tupleize_cols=False)
        if level["utc"]:
            index = index.tz_localize("UTC")
        if not level["dtype"].startswith("interval"):
            # pandas cannot build every dtype from its text: a time zone that has no name stays
            # UTC, and Arrow decimals stay Python's.
            with suppress(TypeError, NotImplementedError):
                index = index.astype(level["dtype"])
        built.append(index)
    return built[0] if len(built) == 1 else pd.MultiIndex.from_arrays(built)


def _build_interval(arguments: tuple[Any, ...]) -> Any:
    import pandas as pd

    return pd.Interval(*arguments)


_REVIVERS: dict[Any, Any] = {
    "$bytes": bytes.fromhex,
    "$decimal": Decimal,
    "$float": float,
    "$index": _build_index,
    "$interval": _build_interval,
    "$list": list,
    "$objects": lambda values: np.fromiter(values, object),
}
