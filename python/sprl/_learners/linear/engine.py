"""Runs of Algorithm 1 on rows in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sprl._base import core
from sprl._base.progress import Tick
from sprl._base.types import Array, Flags, Floats
from sprl._data.features import Features
from sprl._data.options import Loss, Options
from sprl._data.targets import Targets
from sprl._learners.linear.units import Units, label_origin
from sprl._learners.pacing import History, pace, solve_once
from sprl._noise.interface import Evidence
from sprl.losses import SoftmaxLoss

EXACT = 1e-10
CONJUGATE_GRADIENT_TOLERANCE = 1e-8
SIZING_ROWS = 2000
LEAST_ITERATED_FEATURES = 64
LEAST_ROUGH_FEATURES = 100  # With fewer, the exact Gram matrix costs only a few passes over X.


@dataclass(frozen=True)
class Run:
    """One run of Algorithm 1, with every option known. Weights are in working units."""

    options: Options
    start: Floats | None = None  # None: the anchor if there is one, else the clean rows' fit
    anchor: Floats | None = None
    transition: Floats | None = None  # The noisy rows' loss is corrected by this.
    # What the run is told of an engine's rows. By default that is their given labels.
    judge: Callable[[Engine], Evidence] | None = None
    tolerance: float = EXACT
    from_sample: bool = False  # Whether a smooth loss's solve may start on a sample of the rows.

    def uses_sample(self, n_rows: int, uses_gram: bool) -> bool:
        smooth = isinstance(self.options.loss, SoftmaxLoss)
        if not (self.from_sample and smooth and uses_gram) or self.start is None:
            return False
        return core.suits_sample(n_rows, len(self.start) - 1, self.start.shape[1])

    def is_rough(self, design: core.Design) -> bool:
        """Whether a smooth solve should estimate its Gram matrix, which only guides the steps."""
        is_costly = design.uses_gram and design.n_features >= LEAST_ROUGH_FEATURES
        return (
            is_costly and self.tolerance > EXACT and bool(self.options.alpha or self.options.theta)
        )

    def penalty(self) -> core.Penalty:
        assert self.options.alpha is not None
        return core.Penalty(self.options.alpha, self.options.theta or 0, self.anchor)


class Outcome(NamedTuple):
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
) -> core.Loss:
    """The core's form of a loss. Only the noisy rows are corrected."""
    if not isinstance(loss, SoftmaxLoss):
        return (
            core.HingeLoss(y, n_classes, hinge_rounding) if loss == "hinge" else core.SquaredLoss(y)
        )
    smoothing = None
    if loss.smoothing:
        smoothing = (1 - loss.smoothing) * np.eye(n_classes) + loss.smoothing / n_classes
    for_clean = for_noisy = core.LabelModel(mixing=smoothing)
    if transition is not None and correction == "backward":
        inverse = np.linalg.inv(transition)
        for_noisy = core.LabelModel(mixing=inverse if smoothing is None else inverse @ smoothing)
    elif transition is not None and correction:
        for_noisy = core.LabelModel(transition, smoothing)
    return core.SoftmaxLoss(loss._compiled(), y, n_classes, clean, for_clean, for_noisy)


def measure(
    design: core.Design, targets: Targets, options: Options, has_clean_rows: bool
) -> tuple[Floats, float]:
    """The columns' sums, and the weight behind them. The cells that this reads are checked.

    Where only the screen needs the columns' sizes, a sample serves and saves a pass. The screen
    then checks the other cells, as it first reads them.
    """
    weights, n_rows = targets.weights, len(targets.weights)
    screened = (
        options.preset and options.loss == "squared" and not options.unpaced and has_clean_rows
    )
    saves_little = n_rows < max(4 * SIZING_ROWS, 10 * int(targets.clean.sum()))
    if not screened or options.refit or options.standardize or saves_little:
        return design.measure(weights), float(weights.sum())
    sample = np.arange(0, n_rows, n_rows // SIZING_ROWS + 1)
    rows = np.union1d(sample, np.flatnonzero(targets.clean))
    return design.measure(np.ones(len(rows)), rows), len(rows)


class Engine:
    """The core's design and solver for one set of rows. The solver keeps its sums between runs.

    Its `targets` are in working units.
    """

    def __init__(
        self, features: Features, targets: Targets, options: Options, units: Units | None = None
    ) -> None:
        self.features, self.options = features, options
        self.n_threads = options.n_threads or 1
        self.design = design = core.Design(features.matrix, self.n_threads)
        if units is None:
            intercept, standardize = bool(options.fit_intercept), bool(options.standardize)
            with features.naming_cells():
                design.choose_pivots(targets.weights, intercept, standardize)
                has_clean_rows = bool(targets.weights[targets.clean].any())
                design.scale(*measure(design, targets, options, has_clean_rows), standardize)
            units = Units.of(design, label_origin(targets, intercept))
        self.adopt(units)
        self.targets = targets.measured_from(units.origin)

    def adopt(self, units: Units) -> None:
        self.units = units
        units.impose(self.design)
        self._solver: core.Solver | None = None
        self._labels: Array | None = None

    def evidence(self, run: Run) -> Evidence:
        if run.judge is not None:
            return run.judge(self)
        return Evidence(self.targets.y, self.targets.weights, self.targets.clean, run.transition)

    def loss(self, options: Options, evidence: Evidence, hinge_rounding: float = 0) -> core.Loss:
        n_classes, trusted = self.targets.n_classes, evidence.trusted
        correction = options.correction, evidence.likelihoods
        return compile_loss(
            options.loss, evidence.observed, n_classes, trusted, *correction, hinge_rounding
        )

    def solver(self, run: Run, evidence: Evidence, may_iterate: bool = False) -> core.Solver:
        """The solver for the run's loss, standing at the run's start if it has one."""
        kinds: dict[Any, Any] = {"squared": core.RidgeSolver, "hinge": core.HingeSolver}
        kind = kinds.get(run.options.loss, core.SmoothSolver)
        n_rows, n_features = self.design.n_rows, self.design.n_features
        # From a good start, a few passes over X cost less than a wide Gram matrix of all its rows.
        iterates = may_iterate and kind is core.RidgeSolver and run.from_sample
        iterates &= n_features >= LEAST_ITERATED_FEATURES and core.suits_sample(
            n_rows, n_features, 1
        )
        kind = core.SmoothSolver if iterates else kind
        solver = self._solver
        # A ridge solver keeps sums of its labels, so other labels need a new one.
        relabelled = kind is core.RidgeSolver and evidence.y is not self._labels
        if solver is None or not isinstance(solver, kind) or relabelled:
            solver = self._solver = kind(self.design, self.loss(run.options, evidence))
            self._labels = evidence.y
        elif isinstance(solver, core.SmoothSolver):
            solver.set_loss(self.loss(run.options, evidence))
        if isinstance(solver, core.SmoothSolver):
            solver.uses_sample = iterates or run.uses_sample(n_rows, self.design.uses_gram)
            solver.is_rough = run.is_rough(self.design)
        solver.tolerance = run.tolerance
        if run.options.loss == "squared" and run.options.alpha:
            solver.tolerance = max(run.tolerance, CONJUGATE_GRADIENT_TOLERANCE)
        if run.start is not None and not np.array_equal(run.start, solver.coefs):
            solver.coefs = run.start
        return solver

    def mask(self, run: Run, evidence: Evidence, solver: core.Solver) -> core.LinearModel:
        """The run's model under the loop."""
        barred = evidence.weights == 0 if run.options.unpaced else self.targets.missing
        always = evidence.trusted if run.judge else self.targets.clean
        return core.LinearModel(solver, always, barred, evidence.weights, run.penalty())

    def run(self, run: Run, tick: Tick) -> Outcome:
        evidence = self.evidence(run)
        solver = self.solver(run, evidence, may_iterate=self.design.uses_gram)
        if run.judge is not None:  # It has chosen the rows, so one solve is the whole run.
            history, converged = solve_once(solver, evidence.weights, run.penalty(), tick)
            return Outcome(solver.coefs, evidence.weights > 0, history, converged)
        model = self.mask(run, evidence, solver)
        if run.start is None:
            model.start_from_clean_rows()
        with self.features.naming_cells():
            history, converged = pace(model, run.options, tick)
        return Outcome(solver.coefs, model.selected, history, converged)
