"""Exceptions and warnings."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path


class SPRLWarning(UserWarning):
    """A fit succeeded, but something about it deserves a look."""


class ConvergenceWarning(SPRLWarning):
    """A fit stopped before it had settled."""


class BadCellError(Exception):
    """Raised by the core with (row, column, value), for a cell of X that no fit can use."""


def warn(message: str, category: type[Warning] = SPRLWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    package = str(Path(__file__).parents[1])
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
