"""The fitted model."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, cast

import numpy as np

from sprl._base import core, display
from sprl._base.lazy import Lazy
from sprl._base.types import Array, Flags, Floats, Task
from sprl._data.features import is_dask
from sprl._learners.interface import Predictor
from sprl._learners.linear.predictor import LinearPredictor
from sprl._learners.pacing import History
from sprl._noise.statistics import softmax
from sprl._results import file
from sprl._results.audit import Audit
from sprl._results.examiner import Examiner
from sprl._results.findings import Findings
from sprl._results.header import NeedsCodeError
from sprl._results.report.writing import Reporting

MOST_SHOWN_CLASSES = 8


@dataclass(eq=False, repr=False)
class Model(Reporting):
    """A fitted model, and its verdict on each training label. `sprl.fit` makes one.

    Attributes:
        classes: The sorted labels; with two, the second is the positive one. None for regression.
        selected: One boolean a row: whether its label is kept, so that `issues()` omits it.
        history: That run's `objective`, `threshold` and `n_selected`, one entry a pass.
        converged: Whether that run settled.
        params: The options in effect, given or calibrated.
        transition_matrix: [i, j] is the chance that true class i was labelled j, or None.
    """

    classes: Array | None
    selected: Flags
    history: History
    converged: bool
    params: dict[str, Any]
    transition_matrix: Floats | None
    _predictor: Predictor
    # These are worked out on first use. Networks, and models of sprl 0.2, have only the first.
    _verdict: Audit | Callable[[], Audit]
    _examiner: Examiner | Callable[[], Examiner] | None = None
    _findings: Findings | Callable[[], Findings] | None = None

    @property
    def _audit(self) -> Audit:
        return cast(Audit, self._verdict)

    def _with_audit(self, audit: Audit) -> Model:
        model = Model(**{field.name: vars(self)[field.name] for field in fields(Model)})
        model._verdict, model._table = audit, self._table
        return model

    def _linear(self, name: str) -> LinearPredictor:
        if not isinstance(self._predictor, LinearPredictor):
            raise AttributeError(
                f"This model is not linear in the given columns, so it has no {name}."
            )
        return self._predictor

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def coef(self) -> Floats:
        """In the units of X and y: shape (features,), or (classes, features) beyond two classes."""
        coef = self._linear("coef").weights[:-1].T
        return coef[0] if len(coef) == 1 else coef

    @property
    def intercept(self) -> Any:
        """A number, or one for each class beyond two classes."""
        intercept = self._linear("intercept").weights[-1]
        return float(intercept[0]) if len(intercept) == 1 else intercept

    @property
    def estimator(self) -> Any:
        """With `estimator=`: the fitted clone that has the largest share in the model."""
        if (found := getattr(self._predictor, "estimator", None)) is None:
            raise AttributeError("This model was not fitted with estimator=, so it has none.")
        return found

    @property
    def feature_names(self) -> tuple[Any, ...] | None:
        """The columns of X, if it was a data frame."""
        return getattr(self._predictor, "names", None)

    @property
    def n_iter(self) -> int:
        return len(self.history.objective)

    def _map_scores(self, X: Any, function: Callable[[Floats], Array]) -> Array:
        if is_dask(X):
            from sprl._learners.linear.dask.predict import map_scores

            return map_scores(X, self._predictor, function, self.classes)
        return function(self._predictor.scores(X))

    def decision_function(self, X: Any) -> Floats:
        """The scores: one a row, or one for each class beyond two classes."""
        return self._map_scores(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict(self, X: Any) -> Array:
        """Numbers, or labels of the kind that y had."""
        classes = self.classes
        if classes is None:
            return self.decision_function(X)
        if len(classes) == 2:
            return self._map_scores(X, lambda scores: classes[(scores[:, 0] > 0).astype(np.intp)])
        return self._map_scores(X, lambda scores: classes.take(core.winners(scores)))

    def predict_proba(self, X: Any) -> Floats:
        """The chance that each of `classes` is a row's true class."""
        if self.classes is None or self.params["loss"] == "hinge":
            raise ValueError(
                f"loss={self.params['loss']!r} gives no probabilities. "
                'predict_proba needs classes and a loss such as "logistic".'
            )
        return self._map_scores(X, softmax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `sprl.load` reads it."""
        file.save(self._stored(), path)

    def _stored(self) -> dict[str, Any]:
        """The fields that make this model, with every row's values in memory."""
        stored = {field.name: getattr(self, field.name) for field in fields(Model)}
        return stored | {"selected": np.asarray(self.selected)}

    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        facts = [("loss", str(self.params["loss"]))]
        if self.classes is not None:
            shown = ", ".join(map(repr, self.classes[:MOST_SHOWN_CLASSES].tolist()))
            hidden = len(self.classes) - MOST_SHOWN_CLASSES
            facts.append(("classes", shown + (f" and {hidden} more" if hidden > 0 else "")))
        ending = "converged" if self.converged else "not converged"
        facts += [*self._facts(), ("passes", f"{self.n_iter}, {ending}")]
        facts += getattr(self._predictor, "facts", list)()
        return f"sprl.Model for {self.task}", facts

    def __repr__(self) -> str:
        return display.as_text(*self._summary())

    def _repr_html_(self) -> str:
        return display.as_html(*self._summary())

    def __getstate__(self) -> dict[str, Any]:
        """The versioned file where there is one, so that old pickles open as old files do."""
        stored = self._stored()
        try:
            return {"file": file.to_bytes(stored)}
        except NeedsCodeError:
            return vars(self) | stored

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(from_bytes(state["file"])) if "file" in state else state)

    def __reduce_ex__(self, protocol: Any) -> Any:
        state = self.__getstate__()
        if "file" in state:
            return from_bytes, (state["file"],)
        if is_dask(self.selected):  # A pickle must outlive the cluster, so it holds a plain model.
            return partial(Model, **self._stored()), ()
        return super().__reduce_ex__(protocol)


for _name in ("selected", "_verdict", "_examiner", "_findings"):
    setattr(Model, _name, Lazy(_name))


def from_bytes(data: bytes) -> Model:
    return Model(**file.read(io.BytesIO(data), "This pickle"))


from_bytes.__module__ = "sprl._storage"  # Pickles hold this name, which never moves.
