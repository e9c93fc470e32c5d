"""Runs of Algorithm 1 on rows in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sprl import _core
from sprl._input.features import Features
from sprl._options import Loss, Options
from sprl._pacing import History, pace
from sprl._progress import Tick
from sprl._targets import Targets
from sprl._types import Array, Flags, Floats, Positions
from sprl._units import Units, label_origin
from sprl.losses import Logistic, SoftmaxLoss

EXACT = 1e-10


@dataclass(frozen=True)
class Run:
    """One run of Algorithm 1, with every option known. Weights are in working units."""

    options: Options
    start: Floats | None = None  # None: the anchor if there is one, else the clean rows' fit
    anchor: Floats | None = None
    transition: Floats | None = None  # to correct the noisy rows' loss by
    gate: Floats | None = None  # a transition matrix, to select rows by their doubt at the start
    tolerance: float = EXACT

    def penalty(self) -> _core.Penalty:
        assert self.options.alpha is not None
        return _core.Penalty(self.options.alpha, self.options.theta or 0, self.anchor)


@dataclass(frozen=True)
class Outcome:
    weights: Floats
    selected: Flags
    history: History
    converged: bool


def compile_loss(
    loss: Loss | None,
    y: Array,
    n_classes: int,
    clean: Flags,
    correction: Any = False,
    transition: Floats | None = None,
    hinge_rounding: float = 0,
) -> _core.Loss:
    """The core's form of a loss. Only the noisy rows are corrected."""
    if not isinstance(loss, SoftmaxLoss):
        return (
            _core.HingeLoss(y, n_classes, hinge_rounding)
            if loss == "hinge"
            else _core.SquaredLoss(y)
        )
    smoothing = None
    if loss.smoothing:
        smoothing = (1 - loss.smoothing) * np.eye(n_classes) + loss.smoothing / n_classes
    for_clean = for_noisy = _core.LabelModel(mixing=smoothing)
    if transition is not None and correction == "backward":
        inverse = np.linalg.inv(transition)
        for_noisy = _core.LabelModel(mixing=inverse if smoothing is None else inverse @ smoothing)
    elif transition is not None and correction:
        for_noisy = _core.LabelModel(transition, smoothing)
    return _core.SoftmaxLoss(loss._compiled(), y, n_classes, clean, for_clean, for_noisy)


def surprises(scores: Floats, targets: Targets, transition: Floats | None) -> Floats:
    """-log P(label | x), where noisy rows' labels pass through `transition`."""
    loss = compile_loss(Logistic(), targets.y, targets.n_classes, targets.clean, True, transition)
    return loss.differentiate(scores)[0]


def doubts(scores: Floats, targets: Targets, transition: Floats) -> Floats:
    """-log P(the label is right | x, label), by Bayes' rule. Meaningless on clean rows."""
    kept = np.log(np.maximum(transition.diagonal(), 1e-100))[targets.y]
    plain, corrected = surprises(scores, targets, None), surprises(scores, targets, transition)
    return np.maximum(plain - kept - corrected, 0)


class Engine:
    """The core's design and solver for one set of rows. The solver keeps its sums between runs."""

    def __init__(
        self, features: Features, targets: Targets, options: Options, units: Units | None = None
    ) -> None:
        self.features, self.targets, self.options = features, targets, options
        self.design = design = _core.Design(features.matrix, options.n_threads or 1)
        if units is None:
            intercept, standardize = bool(options.fit_intercept), bool(options.standardize)
            with features.naming_cells():
                design.choose_pivots(targets.weights, intercept, standardize)
                design.scale(design.measure(targets.weights), targets.weights.sum(), standardize)
            units = Units.of(design, label_origin(targets, intercept))
        self.adopt(units)
        self.y = targets.y - units.origin if units.origin else targets.y

    def adopt(self, units: Units) -> None:
        self.units = units
        units.impose(self.design)
        self._solver: _core.Solver | None = None

    def row_size(self) -> float:
        """The mean squared length of a working row."""
        return float(self.units.sizes @ self.units.sizes) or 1.0

    def loss(self, run: Run, hinge_rounding: float = 0) -> _core.Loss:
        options, targets = run.options, self.targets
        return compile_loss(
            options.loss,
            self.y,
            targets.n_classes,
            targets.clean,
            options.correction,
            run.transition,
            hinge_rounding,
        )

    def solver(self, run: Run) -> _core.Solver:
        """The solver for the run's loss, standing at the run's start if it has one."""
        kinds: dict[Any, Any] = {"squared": _core.RidgeSolver, "hinge": _core.HingeSolver}
        kind = kinds.get(run.options.loss, _core.SmoothSolver)
        solver = self._solver
        if solver is None or not isinstance(solver, kind):
            solver = self._solver = kind(self.design, self.loss(run))
        elif isinstance(solver, _core.SmoothSolver):
            solver.set_loss(self.loss(run))
        solver.tolerance = run.tolerance
        if run.start is not None and not np.array_equal(run.start, solver.coefs):
            solver.coefs = run.start
        return solver

    def mask(
        self, run: Run, solver: _core.Solver, held_out: Floats | None = None
    ) -> _core.LinearModel:
        """The run's model under the loop. `held_out` may improve on the start's own scores."""
        offsets = np.empty(0)
        if run.gate is not None:
            assert run.start is not None
            scores = self.design.scores(run.start)
            doubt = doubts(scores if held_out is None else held_out, self.targets, run.gate)
            offsets = doubt - self.loss(run).differentiate(scores)[0]
        targets = self.targets
        return _core.LinearModel(solver, targets.clean, targets.weights, run.penalty(), offsets)

    def run(self, run: Run, tick: Tick, held_out: Floats | None = None) -> Outcome:
        solver = self.solver(run)
        model = self.mask(run, solver, held_out)
        if run.start is None:
            model.start_from_clean_rows()
        history, converged = pace(model, run.options, tick)
        return Outcome(solver.coefs, self.selected(model), history, converged)

    def selected(self, model: _core.LinearModel) -> Flags:
        return model.selected & (self.targets.clean | (self.targets.weights > 0))

    def rows(self, positions: Positions) -> Any:
        """A few rows in working units: an array, or CSR if X is sparse and wider than they are."""
        if not self.features.matrix.sparse or self.design.n_features <= len(positions):
            return self.design.gather(positions)
        rows = self.features.data[positions].astype(np.float64)
        rows.data = rows.data * self.units.gain[rows.indices]
        return rows
