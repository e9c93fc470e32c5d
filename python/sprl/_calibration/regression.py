"""The default fit for numbers: find the threshold, pace up to it, and blend on the clean rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sprl._calibration.clean_ridge import CleanRidge
from sprl._calibration.evidence import normalised, spread_out, widened
from sprl._calibration.number_noise import LEAST_JUDGES, NumberNoise, typical_size
from sprl._calibration.plan import Part, Plan, scheduled, without_anchor
from sprl._calibration.ridge_steps import RidgeFit, RidgeSteps
from sprl._engine import Engine, Outcome, Run
from sprl._problem import Priors
from sprl._progress import Tick
from sprl._types import Flags, Floats, Positions

CUTS = (2.0, 2.5)  # the first and last threshold, in RMS of the clean rows' held-out residuals
UNJUDGED_CUTS = (0.6, 3.0)  # without clean rows, in robust deviations of all residuals
GROSS = 8.0  # a clean residual this many times the RMS of the smaller ones is dropped
MOST_ROUNDS = 30
MOST_JUDGES = 1000  # where both rows and columns are more, their eigenvectors cost too much
HANDFUL = 20
MOST_ECHO = 0.8
CLEAN_ONLY_PRIOR = 0.1


class _Calibration:
    def __init__(self, engine: Engine, priors: Priors, tick: Tick) -> None:
        self.engine, self.tick, self.options = engine, tick, engine.options
        self.targets, self.y = engine.targets, engine.y
        self.used = self.targets.weights > 0
        self.clean = self.targets.clean & self.used
        self.noisy = ~self.targets.clean & self.used
        self.judges = np.flatnonzero(self.clean)
        if engine.design.n_features > MOST_JUDGES:
            self.judges = spread_out(self.judges, MOST_JUDGES, self.y)
        self.judged = len(self.judges) >= LEAST_JUDGES
        self.dropped = self.judges[:0]
        self.echo, self.vouched = 0.0, False

        known = self.y[self.judges if self.judged else self.used]
        self.median = float(np.median(known)) * engine.units.intercept
        unit = typical_size((known if np.ptp(known) else self.y[self.used]) - self.median)
        if not 1e-100 < unit < 1e100:
            raise ValueError(
                f"y varies by about {unit:.0e}, which is too extreme to square. Rescale it."
            )
        self.unit, self.tiny = unit, 1e-6 * unit  # a smaller residual counts as zero

        anchor = None if priors.anchor is None else engine.units.from_user(priors.anchor)
        exact = self.judges
        if not self.judged and engine.design.uses_gram and len(self.y) <= MOST_JUDGES:
            exact = np.flatnonzero(self.used)
        self.steps = RidgeSteps(engine, exact, anchor, tick)
        self._ridge: tuple[Positions, CleanRidge] | None = None

    @property
    def good(self) -> Positions:
        return np.setdiff1d(self.judges, self.dropped, assume_unique=True)

    def rms(self, residuals: Floats) -> float:
        return max(math.sqrt(np.mean(residuals**2)), self.tiny)

    def ridge(self) -> CleanRidge:
        good = self.good
        if self._ridge is None or not np.array_equal(good, self._ridge[0]):
            rows, weights = self.engine.rows(good), self.targets.weights[good]
            self._ridge = good, CleanRidge(rows, weights, self.engine.units.intercept, self.tiny)
        return self._ridge[1]

    def drop_gross_clean_rows(self, residuals: Floats) -> None:
        """The largest residuals, a fifth at most, if they dwarf the rest."""
        rows = self.judges
        tied = self.y[rows] == np.median(self.y[rows])
        if tied.mean() > 0.5:  # a label that most rows share says nothing of the spread
            rows = rows[~tied]
        rows = rows[np.argsort(np.abs(residuals[rows]))]
        sizes, ranks = np.abs(residuals[rows]), np.arange(len(rows) - len(rows) // 5, len(rows))
        rest = np.maximum(np.sqrt(np.cumsum(sizes**2)[ranks - 1] / ranks), self.tiny)
        self.dropped = rows[:0]
        for rank in ranks[sizes[ranks] > GROSS * rest * widened(3, ranks) / 3]:
            # A tail that the noisy rows have too, about as rarely, is real.
            as_far = np.count_nonzero(np.abs(residuals[self.noisy]) > sizes[rank] / 2)
            expected = as_far * len(self.judges) / max(int(self.noisy.sum()), 1)
            if not (as_far > 2 and 0.02 < expected < 3 * (len(rows) - rank) + 2):
                self.dropped = np.sort(rows[rank:])
                return

    def fit_at(self, weights: Floats) -> RidgeFit:
        seen = self.y - self.engine.design.scores(weights)[:, 0]
        return RidgeFit(weights, self.clean, seen, seen.copy(), self.steps.unit)

    def constant(self) -> RidgeFit:
        weights = np.zeros((self.engine.design.n_features + 1, 1))
        weights[-1] = self.median
        return RidgeFit(
            weights, self.clean, self.y - self.median, self.y - self.median, self.steps.unit
        )

    def clean_only(self) -> RidgeFit:
        good, alpha = self.good, self.options.alpha
        pull = None if alpha is None else alpha / self.targets.weights[good].mean()
        weights, held_out = self.ridge().alone(self.y[good], pull)
        fit = self.fit_at(weights)
        fit.held_out[good] = held_out
        return fit

    def mask(self, residuals: Floats, radius: float) -> Flags:
        mask = (np.abs(residuals) < radius) & self.noisy | self.clean
        mask[self.dropped] = False
        return mask

    def echoed(self, before: RidgeFit, after: RidgeFit, radius: float) -> RidgeFit:
        """Rows kept for agreeing with a fit repeat it, and that fit had seen the clean rows.

        The share that only repeats it is the density of residuals at the threshold over their mean
        density within it. So much of the earlier optimism is added back to the clean residuals.
        """
        n_kept = max(int(np.count_nonzero(after.mask & self.noisy)), 1)
        edge = np.count_nonzero((np.abs(np.abs(before.held_out) / radius - 1) < 0.2) & self.noisy)
        self.echo = min(edge / 0.4 / n_kept, 1)
        share = (
            self.echo * n_kept / after.mask.sum() * after.freedom / self.engine.design.n_features
        )
        after.held_out[self.judges] += share * (before.held_out - before.seen)[self.judges]
        return after

    def grow(self, fit: RidgeFit) -> RidgeFit:
        """Select and refit while the clean rows' held-out error falls. It sets the threshold."""
        last = math.inf
        for _ in range(MOST_ROUNDS):
            if self.options.lambda_max is None:
                self.drop_gross_clean_rows(fit.held_out)
            scale = self.rms(fit.held_out[self.good])
            if scale > 0.99 * last:
                break
            radius = widened(CUTS[0], len(self.good)) * scale
            radius, last = math.sqrt(self.options.lambda_max or radius**2), scale
            grown = self.steps.fit(self.mask(fit.held_out, radius), fit.strength)
            fit = self.echoed(fit, grown, radius)
        return fit

    def grow_unjudged(self, fit: RidgeFit) -> tuple[RidgeFit, float]:
        """Without clean rows, start from the rows nearest the median. Also returns the scale."""
        tied = self.y[self.used] == self.median
        rows = np.flatnonzero(self.used)[~tied if 0.5 < tied.mean() < 1 else slice(None)]
        for step in range(MOST_ROUNDS):
            sizes = np.abs(fit.held_out[rows])
            scale = max(1.4826 * float(np.median(sizes)), self.tiny)
            cut = min(UNJUDGED_CUTS[0] * 1.3**step, UNJUDGED_CUTS[1])
            radius = min(cut * scale, math.sqrt(self.options.lambda_max or math.inf))
            mask = self.mask(fit.held_out, radius)
            mask[rows[sizes.argmin()]] = True
            if cut == UNJUDGED_CUTS[1] and np.count_nonzero(mask != fit.mask) <= 0.002 * len(rows):
                break
            fit = self.steps.fit(mask, fit.strength)
        return fit, scale

    def grow_judged(self, start: RidgeFit) -> tuple[RidgeFit, float]:
        """A handful of clean rows is a poor start, but can vouch for a fit made without them."""
        if len(self.judges) < HANDFUL and self.noisy.sum() > HANDFUL:
            fit, scale = self.grow_unjudged(self.constant())
            known = fit.held_out[self.good]
            ratio, k = self.rms(known) / scale, len(known)
            # Their residuals must be of the usual size, and not all to one side (Student's test).
            centred = abs(known.mean()) < max(
                widened(2, k) * known.std() / (k - 1) ** 0.5, scale / 2
            )
            self.vouched = bool(centred and 0.5 - 1 / k < ratio < 2)
            if self.vouched:
                return fit, scale
        fit = self.grow(start)
        return fit, self.rms(fit.held_out[self.good])

    def execute(self, run: Run) -> tuple[Run, Outcome, RidgeFit]:
        outcome = self.engine.run(run, self.tick)
        return run, outcome, self.steps.describe(run, outcome.selected & self.used)

    def paced_run(self, fit: RidgeFit, radius: float, scale: float) -> Run:
        run = self.steps.run(fit.strength, fit.weights)
        first = (CUTS[0] / CUTS[1]) ** 2
        # Further passes at a tight cap would drift from the mean of skewed residuals to their mode.
        tol = 1e-4 * scale**2 * self.targets.weights.sum() if self.options.lambda_max else math.inf
        return replace(run, options=scheduled(run.options, radius**2, first, tol))

    def broad_run(self, paced: RidgeFit) -> Run:
        """One pass from the median, at a cap that rejects only labels that no row could have."""
        good, start = self.good, self.constant()
        reach = widened(3, len(good)) * max(np.abs(self.y[good] - self.median).max(), self.unit)
        # A tail too thin for the clean rows to have sampled is real as far as it has no gap.
        sizes = np.abs(start.seen[self.noisy])
        tail = np.sort(np.append(sizes[sizes >= reach], reach))
        if (len(tail) - 1) * len(good) < 2 * len(sizes):
            reach = 1.01 * tail[np.argmax(np.append(tail[1:] > 3 * tail[:-1], True))]
        strength = self.steps.settle(self.mask(start.seen, reach), paced.strength, 0.3)
        run = self.steps.run(strength, start.weights)
        cap = reach**2
        return replace(
            run, options=replace(run.options, lambda_init=cap, lambda_max=cap, mu=1.0, tol=math.inf)
        )

    def tails_are_signal(self, paced: RidgeFit, broad: RidgeFit, radius: float) -> bool:
        """Whether the rejected labels are right, as large counts or prices can be.

        A few clean rows rarely sample such a tail, and so would favour the paced fit. The signs are
        that it is as thin as theirs, holds most of the error, and can be predicted.
        """
        beyond, rows = np.abs(paced.held_out) > radius, broad.mask
        share = beyond[self.noisy].mean() if self.noisy.any() else 0.0
        doubt = math.sqrt(share * (1 - share) / len(self.good))
        if abs(share - beyond[self.good].mean()) > 2.5 * doubt or share > 0.2:
            return False
        squares = paced.held_out[rows] ** 2
        heavy = squares[beyond[rows]].sum() > 0.8 * squares.sum()
        return bool(heavy and broad.held_out[rows].var() < 0.95 * paced.held_out[rows].var())

    def blend(
        self, runs: list[tuple[Run, Outcome, RidgeFit]], start: RidgeFit | None, radius: float
    ) -> tuple[list[Part], Floats, Floats]:
        """Average the corrected runs and the clean-only fit, each weighted by its evidence."""
        good, ridge, paced = self.good, self.ridge(), runs[0][2]
        beyond = np.abs(paced.held_out) > radius
        wilder = self.noisy.any() and beyond[self.noisy].mean() > beyond[good].mean() + 0.05
        excess = (paced.held_out[good] - paced.held_out[good].clip(-radius, radius)) * wilder
        target = self.y[good] - excess  # so that no one clean row decides

        fits = [fit for _, _, fit in runs] + ([] if start is None else [start])
        ways = [
            ridge.corrections(
                target, (self.y - fit.held_out)[good], bool(self.options.refit) and fit is not start
            )
            for fit in fits
        ]
        if start is not None:
            ways[-1].log_evidence[:] += math.log(CLEAN_ONLY_PRIOR)
            if self.vouched:
                ways[0].log_evidence[0] += 2 * HANDFUL / len(good)  # it needs little correction
            elif self.echo >= MOST_ECHO:  # a mask that only repeats its start has found nothing
                ways[0].log_evidence[:] = -math.inf
            if self.tails_are_signal(paced, fits[1], radius):
                ways[1].log_evidence[0] = 1e300
        blend = normalised(np.concatenate([way.log_evidence for way in ways]))
        blends = np.split(blend, np.cumsum([len(way.gain) for way in ways])[:-1])
        shares = [float(q @ way.gain) for q, way in zip(blends, ways, strict=True)]

        weights = ridge.weights(blend @ np.concatenate([way.duals for way in ways]))
        weights[-1] += blend @ np.concatenate([way.shift for way in ways])
        optimism = np.zeros(len(self.y))
        for share, fit in zip(shares, fits, strict=True):
            weights += share * fit.weights
            optimism += share * np.where(fit.mask, fit.held_out - fit.seen, 0)
        scores = self.engine.design.scores(weights)[:, 0] - optimism
        scores[good] = target - blend @ np.concatenate([way.held_out for way in ways])
        parts = [
            Part(r, o, np.array([[share]])) for (r, o, _), share in zip(runs, shares, strict=False)
        ]
        return parts, weights, scores

    def plan(self) -> Plan:
        engine, options, steps = self.engine, self.options, self.steps
        free_cap, start, scale = options.lambda_max is None, None, None
        if self.judged and not options.preset:
            if free_cap:
                self.drop_gross_clean_rows(self.y - self.median)
            start = self.clean_only()
        if steps.centre is None and options.theta and self.clean.any():
            steps.centre = start.weights if start else steps.solve(self.clean, steps.unit).coefs

        if options.preset:
            run = Run(without_anchor(options, False, steps.centre), anchor=steps.centre)
            runs, radius = [self.execute(run)], math.inf
        elif options.unpaced:
            fit = self.constant()
            fit = replace(fit, strength=steps.settle(self.used, fit.strength, 0.05))
            runs, radius = [self.execute(self.paced_run(fit, math.inf, self.unit))], math.inf
        elif start is None:
            fit = self.constant() if steps.anchor is None else self.fit_at(steps.anchor)
            fit, scale = self.grow_unjudged(fit)
            radius = UNJUDGED_CUTS[1] * scale
            runs = [self.execute(self.paced_run(fit, radius, scale))]
        else:
            fit = start
            if steps.anchor is not None:
                given = self.fit_at(steps.anchor)
                fit = min(fit, given, key=lambda each: self.rms(each.held_out[self.good]))
            fit, scale = self.grow_judged(fit)
            engine.targets = self.targets = self.targets.doubting(self.dropped)
            radius = UNJUDGED_CUTS[1] if self.vouched else widened(CUTS[1], len(self.good))
            radius = math.sqrt(options.lambda_max or (radius * scale) ** 2)
            run, outcome, paced = self.execute(self.paced_run(fit, radius, scale))
            runs = [(run, outcome, self.echoed(fit, paced, radius))]
            if free_cap:
                runs.append(self.execute(self.broad_run(paced)))

        if self.judged:
            parts, weights, scores = self.blend(runs, start if free_cap else None, radius)
        else:
            run, outcome, fit = runs[0]
            parts, weights, scores = (
                [Part(run, outcome, np.eye(1))],
                fit.weights,
                self.y - fit.held_out,
            )
            scores = np.where(fit.mask, scores, engine.design.scores(weights)[:, 0])
        held_out = scores[:, None] + engine.units.origin
        noise = NumberNoise.estimate(held_out, self.targets, scale)
        return Plan(engine.units, parts, weights, held_out, noise, dropped=self.dropped)


def calibrate(engine: Engine, priors: Priors, tick: Tick) -> Plan:
    with np.errstate(over="ignore"):  # a wild label's square is rightly infinite
        return _Calibration(engine, priors, tick).plan()
