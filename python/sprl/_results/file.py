"""The model file: a NumPy .npz archive of plain arrays, one of which is a JSON header.

It is written from the fields of a Model, and read back into them.
"""

from __future__ import annotations

import io
import json
import os
import shutil
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from sprl._results.header import array_names, describe, revive

FORMAT_VERSION = 2


def save(fields: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Replace the file at `path` in one step, keeping its permissions."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):  # This comes first, so a private model stays so.
                shutil.copymode(target, draft)
            _write(fields, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # not `draft`
    finally:
        draft.unlink(missing_ok=True)


def to_bytes(fields: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    _write(fields, file)
    return file.getvalue()


def _write(fields: dict[str, Any], file: IO[bytes]) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": "sprl", "version": FORMAT_VERSION, "model": describe(fields, arrays)}
    text = json.dumps(header, allow_nan=False)
    np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read(file: IO[bytes], name: str) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays["header"].tobytes())
        if (version := header["version"]) <= FORMAT_VERSION:
            model = _from_format_1(header) if version == 1 else header["model"]
            if lost := array_names(model) - arrays.keys():
                raise ValueError(f"it lacks {min(lost)}")
            # The audit is built on first use, since its index needs pandas and predicting may not.
            audit = partial(revive, model.pop("_verdict"), arrays)
            return {**revive(model, arrays), "_verdict": audit}
    except ImportError:
        raise
    except Exception as error:  # damage can surface as nearly any exception
        raise ValueError(
            f"{name} is not a complete sprl model: it is cut short, damaged or another kind of "
            f"file ({error})."
        ) from error
    raise ValueError(
        f"{name} has format version {version}, which is newer than this sprl reads "
        f"({FORMAT_VERSION}). Upgrade sprl."
    )


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held one linear model, under fixed keys."""
    index = header["index"] and {"$index": header["index"]}
    origin = {"$part": "origin", "library": header["library"], "index": index}
    unchanged = ("classes", "selected", "converged", "params", "transition_matrix")
    return {
        **{name: header[name] for name in unchanged},
        "history": {"$part": "history", **header["history"]},
        "_predictor": {
            "$part": "linear_predictor",
            "weights": header["weights"],
            "names": header["feature_names"],
            "n_threads": header["params"]["n_threads"],
        },
        "_verdict": {"$part": "audit", **header["audit"], "origin": origin},
    }
