"""Opens what any version of sprl has stored: files, and pickles."""

from __future__ import annotations

import os
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from sprl._results import file
from sprl._results.model import Model, from_bytes

__all__ = ["from_bytes", "load"]  # Pickles call `from_bytes` by this module's name.

# A pickle names each class by the module that held it then. These have moved since 0.2.0.
MOVED = {
    ("sprl._audit", "Audit"): "sprl._results.audit.Audit",
    ("sprl._estimator", "EstimatorModel"): "sprl._results.model.Model",
    ("sprl._estimator", "EstimatorPredictor"): "sprl._learners.wrapped.EstimatorPredictor",
    ("sprl._input.frames", "Origin"): "sprl._data.frames.Origin",
    ("sprl._pacing", "History"): "sprl._learners.pacing.History",
}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote, in this version or earlier. It runs no code.

    Returns:
        The model, with its predictions and its verdict on each training label.

    Example:
        >>> model.save("model.sprl")
        >>> sprl.load("model.sprl").predict(new_rows)
    """
    with Path(path).open("rb") as stream:
        return Model(**file.read(stream, os.fspath(path)))


def _find_moved(module: str, name: str) -> Any:
    if (module, name) not in MOVED:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    module, _, name = MOVED[module, name].rpartition(".")
    return getattr(import_module(module), name)


def _register_old_modules() -> None:
    """Stand-ins import a class's present module only when a pickle asks for it."""
    for module, _ in MOVED:
        sys.modules[module] = stand_in = ModuleType(module)
        vars(stand_in)["__getattr__"] = partial(_find_moved, module)


_register_old_modules()
