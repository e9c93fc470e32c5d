"""The linear learner, on rows in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sprl._base import core
from sprl._base.progress import Tick
from sprl._base.types import Floats, Positions
from sprl._data.copies import find_copies, joined
from sprl._data.features import read_features
from sprl._data.folds import assign_folds
from sprl._data.options import Options
from sprl._learners.interface import Fit
from sprl._learners.linear.balance import balanced_units, units_without_outliers
from sprl._learners.linear.engine import Engine, Outcome, Run
from sprl._learners.linear.held_out import LeaveOneOut
from sprl._learners.linear.row_space import Expand, compress_design
from sprl._learners.linear.spectrum import give_spectrum
from sprl._learners.linear.units import Units
from sprl._noise.interface import Evidence, HeldOut
from sprl._noise.statistics import median, typical_size
from sprl.losses import Logistic, SoftmaxLoss

# With more features and rows, a spectrum is quicker than the Gram matrix. It is only an estimate,
# so the matrix stays for longer if labels are few, or the user has set the penalty or threshold.
MOST_GRAM_FEATURES, MOST_EXACT_FEATURES = 512, 2048
WIDE = 1.5  # With so many features for each row, a square matrix of the rows is quicker.
FOLDS = 3  # They stand in for leaving one row out, where rows come in groups.
LOOSENING = 4.0  # A round of classes divides the penalty by this.
TOLERATED_STRETCH = 3.0  # Where calibration stretches a fit by more, the penalty falls to match.
MOST_STRETCH = 300.0  # Separable classes would have it fall without end.
LEAST_SINGULAR_VALUE = 0.2  # Of an estimated T that backward correction inverts.
UNKNOWN_VARIANCE = 1e6  # Of a score that says nothing.
MOST_TUNING_STEPS, SETTLED_CHANGE = 30, 0.3  # The fit hardly feels such a change in log penalty.
TOLERANCE, LOOSEST_TOLERANCE = 1e-4, 1e-3  # Of a solve, relative to its objective.
NATS_PER_COEFFICIENT = 0.01


@dataclass(frozen=True)
class State:
    run: Run  # It made the fit, and starts at the fit's weights before any recalibration.
    strength: float
    fold_weights: tuple[Floats, ...] = ()
    may_loosen: bool = True


def _stretch(calibrated: Floats, fitted: Floats | None) -> float:
    """By how much calibration has lengthened the coefficients."""
    assert fitted is not None
    before, after = (float(np.linalg.norm(each[:-1])) for each in (fitted, calibrated))
    return after / before if after < MOST_STRETCH * before else MOST_STRETCH


class LinearColumns:
    """The features of `outliers` say nothing, so those rows score as a typical one does."""

    def __init__(self, engine: Engine, outliers: Positions, given: Engine) -> None:
        self.outliers, self.given = outliers, given
        self.engine, self.intercept = engine, engine.units.intercept
        self.n_features = engine.design.n_features
        self.row_size = engine.units.row_size

    def rows(self, positions: Positions, as_given: bool = False) -> Any:
        engine = self.given if as_given else self.engine
        if not engine.features.matrix.sparse or self.n_features <= len(positions):
            return engine.design.gather(positions)
        rows = engine.features.data[positions].astype(np.float64)
        rows.data = rows.data * engine.units.gain[rows.indices]
        return rows

    def scores(self, weights: Floats, squared: bool = False) -> Floats:
        scores = self.engine.design.scores(weights, squared=squared)
        scores[self.outliers] = weights[-1] * self.intercept
        return scores


class LinearLearner:
    """Its weights are in `units`, once `expanded`. It rescales the engine that it is given."""

    def __init__(
        self, engine: Engine, anchor: Floats | None, tick: Tick, may_compress: bool = True
    ) -> None:
        self.options = options = engine.options
        if options.is_calibrated:
            engine.adopt(units_without_outliers(engine))
        if options.alpha is None:
            engine.adopt(balanced_units(engine))
        self.units, self.tick = engine.units, tick
        self.outliers = self.units.outliers(engine.design)
        self.anchor = None if anchor is None else self.units.from_user(anchor)
        copies, groups = find_copies(engine.design), engine.targets.groups

        self._expand: Expand | None = None
        given = engine
        if not engine.features.matrix.sparse and not options.preset:
            engine = self._prepared(engine, may_compress and anchor is None)
        self.engine, self.targets = engine, engine.targets
        self.columns = LinearColumns(engine, self.outliers, given)
        self.leave_one_out, self.folds = LeaveOneOut(engine, copies), None
        if groups is not None:
            self.folds = assign_folds(
                self.targets, joined(groups, copies), FOLDS, options.seed or 0
            )

        self._shares = self.targets.weights / self.targets.weights.sum()
        self.mean_weight = float(self.targets.weights[self.targets.used].mean())
        # Under this penalty a score has the same prior variance, whatever the columns.
        self.first_strength = self.columns.row_size * self.mean_weight
        if self.targets.n_classes == 2:  # The one score is the difference of two classes' scores.
            self.first_strength /= 2
        # Estimating a coefficient costs half a nat, so a solve may stop far inside their total.
        n_coefficients = self.columns.n_features * max(self.targets.n_classes - 1, 1)
        share = NATS_PER_COEFFICIENT * n_coefficients / self.targets.used.sum()
        self.tolerance = float(np.clip(share, TOLERANCE, LOOSEST_TOLERANCE))
        self.calibrates_theta = anchor is not None and options.theta is None
        self.is_tuned = options.alpha is None or self.calibrates_theta
        self.centre = self.anchor  # Theta pulls towards this.
        if anchor is None and options.theta and (self.targets.clean & self.targets.used).any():
            alone = Evidence.at_face_value(self.targets, self.targets.clean)
            self.centre = self.fit(alone).weights

    def _prepared(self, engine: Engine, may_compress: bool) -> Engine:
        """Held-out scores of dense, correlated columns need their Gram matrix or its spectrum."""
        options, design = self.options, engine.design
        by_defaults = options.is_calibrated and options.alpha is None
        has_many_rows = np.count_nonzero(engine.targets.used) > MOST_GRAM_FEATURES
        most = MOST_GRAM_FEATURES if by_defaults and has_many_rows else MOST_EXACT_FEATURES
        if may_compress and design.n_features > WIDE * design.n_rows and design.n_rows <= most:
            engine = self._in_row_space(engine)
        engine.design.uses_gram = engine.design.n_features <= most
        if not engine.design.uses_gram and options.alpha != 0:
            rows = np.setdiff1d(np.flatnonzero(engine.targets.used), self.outliers)
            give_spectrum(engine.design, rows, engine.units.intercept)
        return engine

    def _in_row_space(self, engine: Engine) -> Engine:
        """Wide X has a square one with the same fits."""
        square, self._expand = compress_design(engine.design)
        size = len(square)
        sizes = np.full(size, math.sqrt(engine.units.row_size / size))
        units = Units(np.zeros(size), np.ones(size), sizes, engine.units.intercept)
        return Engine(read_features(square), engine.targets, engine.options, units)

    def expanded(self, weights: Floats) -> Floats:
        if self._expand is None:
            return weights
        return np.vstack([self._expand(weights[:-1]), weights[-1]])

    def penalised(self, options: Options, strength: float) -> Options:
        """Give `strength` to theta if the user gave an anchor, and else to alpha."""
        if self.calibrates_theta:
            return options.otherwise(theta=strength, alpha=0.0)
        return replace(
            options,
            alpha=strength if options.alpha is None else options.alpha,
            theta=0.0 if self.centre is None else options.theta or 0.0,
        )

    def options_of(self, fit: Fit) -> Options:
        return self.penalised(
            self.options, fit.state.strength if fit.state else self.first_strength
        )

    def variance_weights(self, fit: Fit) -> Floats:
        """A row's squared features times these are roughly the variance of its score."""
        squares = self.engine.design.measure(self.targets.weights)[:, 1:]
        ridge = (fit.state.run.options.alpha or 0) + (fit.state.run.options.theta or 0)
        return self.mean_weight / np.maximum(squares + ridge, 1e-100)

    def usable(self, transition: Floats | None) -> Floats | None:
        """For backward correction, T with its small singular values raised."""
        if transition is None or self.options.correction != "backward":
            return transition
        left, values, right = np.linalg.svd(transition)
        raised = left * np.maximum(values, LEAST_SINGULAR_VALUE) @ right
        return raised / raised.sum(axis=1, keepdims=True)

    def fit(self, evidence: Evidence, previous: Fit | None = None, loosen: bool = False) -> Fit:
        if len(self.outliers):
            evidence = replace(evidence, weights=evidence.weights.copy())
            evidence.weights[self.outliers] = 0
        state = previous.state if previous else None
        strength = state.strength if state else self.first_strength
        if self.targets.classes is None:
            return self._fit_numbers(evidence, strength)
        loss = self.options.loss
        # Other losses are not convex, or give no probabilities, so they cannot start a fit.
        if previous is None or not isinstance(loss, SoftmaxLoss) or not self.options.is_calibrated:
            loss = Logistic()
        if previous and state and loosen and not state.may_loosen and self.folds is None:
            return previous
        if previous and state and not previous.settled:
            # Scores that their calibration had to stretch were held back by the penalty.
            stretch = _stretch(previous.weights, state.run.start)
            if stretch > 1:
                strength /= max(LOOSENING if loosen else 1, stretch / TOLERATED_STRETCH)
            elif loosen:  # Those that it had to shrink were not held back enough.
                strength *= LOOSENING
        return self.fit_classes(evidence, loss, strength, previous)

    def fit_penalised(self, evidence: Evidence, previous: Fit, factor: float) -> Fit:
        """Under `factor` times the penalty that `previous` had, whatever its calibration showed."""
        state = replace(previous.state, strength=previous.state.strength * factor)
        return self.fit(evidence, replace(previous, state=state, settled=True))

    def _unpaced(self, strength: float, **changes: Any) -> Options:
        schedule: dict[str, Any] = {
            "lambda_init": 1.0,
            "lambda_max": math.inf,
            "mu": 1.0,
            "tol": 0.0,
        }
        return self.penalised(replace(self.options, **schedule, **changes), strength)

    def fit_classes(
        self, evidence: Evidence, loss: SoftmaxLoss, strength: float, previous: Fit | None
    ) -> Fit:
        evidence = replace(evidence, likelihoods=self.usable(evidence.likelihoods))
        start = previous.weights if previous else None
        options = self._unpaced(strength, loss=loss)
        run = Run(options, start, self.centre, evidence.likelihoods, tolerance=self.tolerance)
        solver = self.engine.solver(run, evidence)
        solver.solve(evidence.weights, run.penalty())
        self.tick()
        return self._described(run, strength, evidence, solver, previous)

    def _fit_numbers(self, evidence: Evidence, strength: float) -> Fit:
        """The penalty is the variance of the noise over that of the coefficients (MacKay 1992)."""
        n_rows, unit = max(int(np.count_nonzero(evidence.weights)), 1), self.first_strength
        for _ in range(MOST_TUNING_STEPS):
            run = Run(self._unpaced(strength), None, self.centre, tolerance=TOLERANCE / 10)
            solver = self.engine.solver(run, evidence)
            solver.solve(evidence.weights, run.penalty())
            self.tick()
            freedom = solver.normal.degrees_of_freedom()
            noise = solver.total_loss / max(n_rows - self.columns.intercept - freedom, 1e-3)
            coef = (solver.coefs - self.anchor if self.calibrates_theta else solver.coefs)[:-1]  # type: ignore[operator]
            ratio = float(noise * freedom) / max(float(np.vdot(coef, coef)), 1e-300)
            last, strength = strength, min(max(ratio, 1e-9 * unit), 1e3 * n_rows * unit)
            if not self.is_tuned or abs(math.log(strength / last)) < SETTLED_CHANGE:
                break
        return self._described(run, last, evidence, solver, None, freedom)

    def _described(
        self,
        run: Run,
        strength: float,
        evidence: Evidence,
        solver: core.Solver,
        previous: Fit | None,
        freedom: float | None = None,
    ) -> Fit:
        """The fit that `solver` has just made, with its held-out scores."""
        weights, options, settled, may_loosen = solver.coefs, run.options, True, True
        if self.targets.classes is None:
            freedom = solver.normal.degrees_of_freedom() if freedom is None else freedom
            held_out = self.leave_one_out.of_numbers(solver, evidence.y, evidence.weights, freedom)
        else:
            loss, ridge = (
                self.engine.loss(options, evidence),
                (options.alpha or 0) + (options.theta or 0),
            )
            held_out, may_loosen = self.leave_one_out.of_classes(
                solver, loss, evidence.weights, ridge
            )
            settled = not self.is_tuned
        assert held_out.variances is not None
        held_out.variances[:] *= self.mean_weight
        fold_weights: tuple[Floats, ...] = ()
        if self.folds is not None:
            starts = previous.state.fold_weights if previous and previous.state else ()
            fold_weights = self._cross_fit(run, evidence, solver, held_out.scores, starts)
        if len(self.outliers):  # Nothing is known of such a row.
            held_out.scores[self.outliers] = np.median(held_out.scores[self.targets.used], axis=0)
            held_out.variances[self.outliers] = self._variance_of_a_guess(held_out.scores)
        if self.targets.classes is not None:
            held_out = self._moderated(held_out)
        state = State(replace(run, start=weights), strength, fold_weights, may_loosen)
        return Fit(weights, held_out, state=state, settled=settled)

    def _variance_of_a_guess(self, scores: Floats) -> float:
        """How far scores lie from their median, in units of a right label's own variance."""
        if self.targets.classes is not None:
            return UNKNOWN_VARIANCE
        y, found = self.targets.y[self.targets.used], scores[self.targets.used, 0]
        spread, residual = typical_size(found - median(found)), typical_size(y - found)
        return min(spread / residual, UNKNOWN_VARIANCE**0.5) ** 2

    def _cross_fit(
        self,
        run: Run,
        evidence: Evidence,
        solver: core.Solver,
        scores: Floats,
        starts: tuple[Floats, ...],
    ) -> tuple[Floats, ...]:
        """Write each fold's scores from a fit of the others, which must never have seen it."""
        found, zero = [], np.zeros_like(solver.coefs)
        for fold, start in enumerate(starts or [zero] * FOLDS):
            solver.coefs, rows = start, np.flatnonzero(self.folds == fold)
            solver.solve(evidence.weights * (self.folds != fold), run.penalty())
            scores[rows] = self.engine.design.scores(solver.coefs, rows)
            found.append(solver.coefs)
            self.tick()
        return tuple(found)

    def _moderated(self, held_out: HeldOut) -> HeldOut:
        """Shrink the logits that are unusually uncertain, by the probit approximation."""
        assert held_out.variances is not None
        inflation = 1 + math.pi / 8 * held_out.variances
        usual = median(inflation[self.targets.used])
        factors = np.sqrt(np.minimum(usual / inflation, 1))
        scores, centre = held_out.scores, self._shares @ held_out.scores
        scores -= centre
        scores *= factors[:, None]
        scores += centre
        return HeldOut(scores)

    def pace(self, run: Run, start: Fit) -> tuple[Fit, Outcome]:
        """Algorithm 1 on the learner's own losses."""
        if run.options.preset:
            self.engine.adopt(self.engine.units)  # This forgets the solver and its start.
        outcome = self.engine.run(run, self.tick)
        if run.options.loss == "hinge":  # Its scores are no logits, so the start judges the labels.
            return replace(start, weights=outcome.weights, state=State(run, 0)), outcome
        evidence = self.engine.evidence(run)
        solver = self.engine.solver(replace(run, start=None), evidence)
        evidence = replace(evidence, weights=evidence.weights * outcome.selected)
        fit = self._described(run, 0.0, evidence, solver, None)
        return replace(fit, state=replace(fit.state, run=run)), outcome
