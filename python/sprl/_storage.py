"""The model file: a NumPy .npz archive of plain arrays, one of which is a JSON header."""

from __future__ import annotations

import io
import json
import os
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from sprl._base.types import Array
from sprl._data.frames import Origin
from sprl._learners.linear.predictor import LinearPredictor
from sprl._learners.pacing import History
from sprl._results.audit import ARRAYS, Audit
from sprl._results.model import Model
from sprl.losses import SOFTMAX_LOSSES, SoftmaxLoss

FORMAT_VERSION = 1
_HISTORY_ARRAYS = ("objective", "threshold", "n_selected")


def save(model: Model, path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            _write(model, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # not `partial`
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote, in this version or earlier. It runs no code."""
    with Path(path).open("rb") as file:
        return _read(file, os.fspath(path))


def to_bytes(model: Model) -> bytes:
    file = io.BytesIO()
    _write(model, file)
    return file.getvalue()


def from_bytes(data: bytes) -> Model:
    """Pickles call this by name, so it must stay here."""
    return _read(io.BytesIO(data), "This pickle")


def _write(model: Model, file: IO[bytes]) -> None:
    predictor, audit = model._predictor, model._audit
    if not isinstance(predictor, LinearPredictor):
        raise TypeError("Only a linear model can be saved without code in the file. Use pickle.")
    arrays: dict[str, Any] = {}

    def plain(value: Any) -> Any:
        """JSON for what JSON lacks. Arrays go beside the header, which holds their names."""
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"$objects": value.tolist()}
        if isinstance(value, np.ndarray):
            arrays[name := f"array_{len(arrays)}"] = value
            return {"$array": name}
        if isinstance(value, SoftmaxLoss):
            return {"$loss": value.name, **asdict(value)}
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        return value.item() if isinstance(value, np.generic) else str(value)

    header = {
        "format": "sprl",
        "version": FORMAT_VERSION,
        "weights": predictor.weights,
        "feature_names": predictor.names,
        "classes": model.classes,
        "selected": np.asarray(model.selected),
        "converged": model.converged,
        "params": model.params,
        "transition_matrix": model.transition_matrix,
        "history": {name: getattr(model.history, name) for name in _HISTORY_ARRAYS},
        "audit": {name: getattr(audit, name) for name in ARRAYS},
        "library": audit.origin.library,
        "index": None if audit.origin.index is None else _describe_index(audit.origin.index),
    }
    text = json.dumps(header, default=plain)
    np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def _read(file: IO[bytes], name: str) -> Model:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            text = archive["header"].tobytes()
            version = json.loads(text)["version"]
            if version <= FORMAT_VERSION:
                return _build(json.loads(text, object_hook=lambda entry: _revive(entry, archive)))
    except Exception as error:  # damage can surface as nearly any exception
        raise ValueError(
            f"{name} is not a complete sprl model: it is cut short, damaged or another kind of "
            f"file ({error})."
        ) from error
    raise ValueError(
        f"{name} has format version {version}, which is newer than this sprl reads "
        f"({FORMAT_VERSION}). Upgrade sprl."
    )


def _revive(entry: dict[str, Any], archive: Any) -> Any:
    if "$array" in entry:
        return archive[entry["$array"]]
    if "$objects" in entry:
        return np.fromiter(map(_hashable, entry["$objects"]), object)
    if "$bytes" in entry:
        return bytes.fromhex(entry["$bytes"])
    if "$loss" in entry:
        return SOFTMAX_LOSSES[entry.pop("$loss")](**entry)
    return entry


def _hashable(value: Any) -> Any:
    """JSON gives tuples back as lists."""
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _build(header: dict[str, Any]) -> Model:
    def audit() -> Audit:  # deferred, so that predicting never needs pandas
        index = header["index"] and _build_index(header["index"])
        return Audit(**header["audit"], origin=Origin(header["library"], index))

    return Model(
        classes=header["classes"],
        selected=header["selected"],
        history=History(**header["history"]),
        converged=header["converged"],
        params=header["params"],
        transition_matrix=header["transition_matrix"],
        _predictor=LinearPredictor(
            header["weights"], _hashable(header["feature_names"]), header["params"]["n_threads"]
        ),
        _verdict=audit,
    )


def _describe_index(index: Any) -> list[dict[str, Any]]:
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


def _build_index(levels: list[dict[str, Any]]) -> Any:
    import pandas as pd

    built = []
    for level in levels:
        index = pd.Index(level["values"], name=_hashable(level["name"]), tupleize_cols=False)
        if level["utc"]:
            index = index.tz_localize("UTC")
        if not level["dtype"].startswith("interval"):
            with suppress(TypeError):  # a time zone that has no name stays UTC
                index = index.astype(level["dtype"])
        built.append(index)
    return built[0] if len(built) == 1 else pd.MultiIndex.from_arrays(built)
