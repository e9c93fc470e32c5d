"""Data frames and series: reading them, and answering in kind."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl._base.types import Array, Positions

_LIBRARIES = ("pandas", "polars", "pyarrow")


def _is_narwhals(data: Any) -> bool:
    nw = sys.modules.get("narwhals")
    return nw is not None and isinstance(data, (nw.DataFrame, nw.LazyFrame, nw.Series))


def _native(data: Any) -> Any:
    """What a narwhals frame or series holds. Anything else comes back as it is."""
    return data.to_native() if _is_narwhals(data) else data


def library_of(data: Any) -> str | None:
    """The frame library that `data`'s class comes from, or inherits from."""
    modules = (kind.__module__.partition(".")[0] for kind in type(_native(data)).__mro__)
    return next((module for module in modules if module in _LIBRARIES), None)


def is_pandas(data: Any, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, tuple(getattr(pandas, kind) for kind in kinds))


def wrap(data: Any) -> Any:
    """`data` as a narwhals frame or series, or None if it is neither."""
    library = library_of(data)
    if library is None and not _is_narwhals(data):
        return None
    import narwhals as nw

    data = _native(data)
    if library == "pyarrow" and isinstance(data, sys.modules["pyarrow"].RecordBatch):
        data = sys.modules["pyarrow"].table(data)  # narwhals reads only tables
    if is_pandas(data, "Index", "Categorical") or hasattr(data, "_from_sequence"):
        data = sys.modules["pandas"].Series(data)
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        return wrapped.collect()
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def check_names(
    found: tuple[Any, ...] | None, names: tuple[Any, ...] | None, owner: str = "fit"
) -> None:
    # As text, which is how a model file holds names such as timestamps.
    found, names = (tuple(map(str, each or ())) for each in (found, names))
    if names and found and found != names:
        lacking, unknown = sorted(set(names) - set(found)), sorted(set(found) - set(names))
        problems = [f"it lacks {lacking[:5]}"] * bool(lacking)
        problems += [f"{unknown[:5]} are new"] * bool(unknown)
        reason = ", and ".join(problems) or "they are in another order"
        advice = "X[list(model.feature_names)]" if owner == "fit" else "an array to go by position"
        raise ValueError(f"X's columns are not those of the {owner}: {reason}. Pass {advice}.")


@dataclass(frozen=True)
class Origin:
    """The kind of table that the training rows came in, and their pandas index."""

    library: str | None = None
    index: Any = None

    @classmethod
    def of(cls, X: Any, y: Any) -> Origin:
        indexed = [data for data in map(_native, (X, y)) if is_pandas(data, "DataFrame", "Series")]
        if indexed:
            return cls("pandas", indexed[0].index)
        return cls(library_of(X) or library_of(y))

    def check_order(self, name: str, data: Any, order: str = "X.index") -> None:
        """Refuse a series that pandas would align differently than its positions do."""
        data = _native(data)
        if self.index is None or not is_pandas(data, "DataFrame", "Series"):
            return
        index = data.index
        alike = len(index) == len(self.index) and index.nlevels == self.index.nlevels
        if alike and not index.equals(self.index) and index.isin(self.index).all():
            raise ValueError(
                f"{name} has the same index as the rows, but in another order. Pass "
                f"{name}.reindex({order}) to match by label, or {name}.to_numpy() by position."
            )

    def take(self, rows: Positions) -> Origin:
        return self if self.index is None else Origin(self.library, self.index[rows])

    def table(self, columns: dict[str, Array]) -> Any:
        """A frame of the same library with this index, or else a NumPy record array."""
        if self.library is None:
            return np.rec.fromarrays(list(columns.values()), names=list(columns))  # type: ignore[call-overload]
        if self.library == "pandas":
            import pandas as pd

            return pd.DataFrame(columns, index=self.index)
        import narwhals as nw

        lists = {name: v.tolist() if v.dtype == object else v for name, v in columns.items()}
        return nw.from_dict(lists, backend=nw.Implementation.from_string(self.library)).to_native()  # type: ignore[arg-type]
