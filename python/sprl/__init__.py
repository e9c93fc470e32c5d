"""Learn from a few verified rows and many noisy ones, and find the wrong labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sprl import baselines, datasets, losses
from sprl._base.errors import ConvergenceWarning, SPRLWarning
from sprl._evaluate import Evaluation, evaluate
from sprl._fit import fit
from sprl._fit_table import fit_table
from sprl._learners.pacing import History
from sprl._results.model import Model
from sprl._storage import load

if TYPE_CHECKING:
    from sprl._sklearn import CleanKFold as CleanKFold
    from sprl._sklearn import SPRLClassifier as SPRLClassifier
    from sprl._sklearn import SPRLRegressor as SPRLRegressor

__version__ = "0.4.0"
__all__ = [
    "ConvergenceWarning",
    "Evaluation",
    "History",
    "Model",
    "SPRLWarning",
    "baselines",
    "datasets",
    "evaluate",
    "fit",
    "fit_table",
    "load",
    "losses",
]


def __getattr__(name: str) -> Any:
    """Imports the parts that need an extra, on first use."""
    if name in ("plot", "torch"):
        return import_module(f"sprl.{name}")
    if name in ("CleanKFold", "SPRLClassifier", "SPRLRegressor"):
        return getattr(import_module("sprl._sklearn"), name)
    raise AttributeError(f"module 'sprl' has no attribute {name!r}")
