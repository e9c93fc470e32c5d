"""A mean with an interval, from a random sample of true values and guesses at all of them.

This is prediction-powered inference with power tuning (Angelopoulos et al. 2023), which survey
sampling calls the regression estimator. The mean of the guesses over all rows is corrected by their
mean error on the sample, so poor guesses widen the interval but do not bias it.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from sprl._base.types import Array, Floats, Positions

# The weights of the guesses start at "believe the first", as if this many rows had said so.
PRIOR_ROWS = 4.0
# An interval allows for mistakes of a size that the sample happens to lack, as this many rows.
UNSEEN_ROWS = 2.0
# A verified row's held-out score is not quite a new row's. Its fold may lack other verified rows,
# and its label helped to judge the noisy rows that predict it. More verified rows do not average
# that out, but a larger table does. Its square is allowed this many times a row's variance over the
# table's size, which covers the worst of the public tables.
HELD_OUT_BIAS = 10.0
TINY = np.finfo(float).tiny


# What the values are: 0 or 1, any numbers, or the squares of errors.
Kind = Literal["binary", "numbers", "squares"]


class Sample(NamedTuple):
    """The rows that were drawn at random."""

    values: Floats
    guesses: Floats  # One column a guess. The first is of the value, and others may improve on it.
    parts: Positions  # Each part of the table gets a mean of its own.
    clusters: Positions | None  # Rows that share a number may have been drawn together.


class Population(NamedTuple):
    """Sums over all the rows of each part, the sample's included."""

    counts: Floats
    sums: Floats  # of each guess
    squares: Floats


class Interval(NamedTuple):
    estimate: Floats
    low: Floats
    high: Floats


def estimate_means(
    sample: Sample, population: Population, level: float, *, kind: Kind, new_rows: bool
) -> Interval:
    """The mean value in each part, or with `new_rows`, among further rows like that part's.

    With `new_rows`, the values are the held-out errors of a model that was fitted to these rows.
    A part with under two sampled rows has infinite limits. Those of a share may lie beyond 0 and 1.
    """
    weights, residuals, held_out = _regress(sample, population)
    counts, binary = np.maximum(population.counts, 1), kind == "binary"
    n = np.bincount(sample.parts, minlength=len(counts))

    def by_part(values: Floats) -> Array:
        return np.bincount(sample.parts, values, len(counts))

    mean_guess = population.sums @ weights / counts
    mean_residual = (by_part(residuals) + (n == 0) * residuals.mean()) / np.maximum(n, 1)
    errors = held_out - (by_part(held_out) / np.maximum(n, 1))[sample.parts]
    squares, cubes = by_part(errors**2), by_part(errors**3)
    freedom = np.maximum(n - 1, 1)

    # The mean's variance is `factor` times a row's, which drawing without replacement reduces.
    factor = np.maximum(1 / np.maximum(n, 1) - 1 / counts, 0) * _design_effect(sample, errors)
    quantile = student_quantile((1 + level) / 2, freedom)
    variance = factor * squares / freedom
    if new_rows:
        variance *= 1 + HELD_OUT_BIAS * n / population.counts.sum()
        # The guesses may show a heavy tail that the sample lacks.
        of_guesses = population.squares[:, 0] / counts - (population.sums[:, 0] / counts) ** 2
        variance += np.maximum(sample.values.var(), of_guesses) / counts
        factor += 1 / counts

    # A score test has the squared quantile here, which overstates the effect of skew. This is the
    # Cornish-Fisher term of a studentised mean, and gives a count about its exact mid-p limits.
    skew_factor = (2 * quantile**2 + 1) / 3 * factor
    estimate, limits = mean_guess + mean_residual, []
    for side in (-1, 1):
        if binary:  # The worst that can happen is a 0 where the guess was high, or a 1 at 0.
            guess = max(weights[0], 0) * _typical_guess(population) if side < 0 else 0
            unseen = np.maximum(side * ((side > 0) - guess - mean_residual), 0)
        else:  # A guess can be as far off as another row's value is.
            unseen = np.full(len(counts), math.sqrt(2) * sample.values.std())
        growth = (side * cubes + UNSEEN_ROWS * unseen**3) / (
            squares + UNSEEN_ROWS * unseen**2 + TINY
        )
        growth = growth if binary else np.maximum(growth, 0)
        if kind == "squares" and side > 0:
            growth = np.maximum(growth, _growth_with_scale(sample, population))
        reach = _reach(quantile**2 * variance, skew_factor, growth, binary)
        unbounded = n < 2
        if binary:  # A sample with no 1 cannot rule out a mean of 0, and likewise the reverse.
            unbounded |= by_part(sample.values) == (n if side > 0 else 0)
        limits.append(estimate + side * np.where(unbounded & (factor > 0), np.inf, reach))
    return Interval(estimate, *limits)


def _regress(sample: Sample, population: Population) -> tuple[Floats, Floats, Floats]:
    """The guesses' weights, the residuals, and those that weights fitted without the row leave.

    The penalty is in units of each guess's variance over all rows. So a guess that is wild on rows
    outside the sample keeps its prior weight.
    """
    n, total = len(sample.values), population.counts.sum()
    means = population.sums.sum(axis=0) / total
    mean_squares = population.squares.sum(axis=0) / total
    # A guess that never varies says nothing, and must not have its rounding errors magnified.
    spreads = np.sqrt(np.maximum(mean_squares - means**2, 1e-9 * mean_squares)) + 1e-100
    design = (sample.guesses - sample.guesses.mean(axis=0)) / spreads
    solved = np.linalg.solve(design.T @ design + PRIOR_ROWS * np.eye(len(means)), design.T)
    prior = np.eye(len(means))[0]
    weights = prior + solved @ (sample.values - sample.guesses @ prior) / spreads
    residuals = sample.values - sample.guesses @ weights
    leverage = (design * solved.T).sum(axis=1) * n / (n - 1)
    return weights, residuals, (residuals - residuals.mean()) / (1 - np.minimum(leverage, 0.99))


def _typical_guess(population: Population) -> Floats:
    """In each part, the mean of guesses that are never negative, each weighted by its own size."""
    return population.squares[:, 0] / (population.sums[:, 0] + TINY)


def _growth_with_scale(sample: Sample, population: Population) -> Floats:
    """How fast the mean square of values that are never negative grows as all are scaled up.

    That is 2 E[v^2] / E[v] for each unit of their mean. A sample that has missed the few largest
    errors shows neither their size nor their skew, but the guesses of all rows still may.
    """
    typical_value = (sample.values @ sample.values) / (sample.values.sum() + TINY)
    return 2 * np.maximum(typical_value, _typical_guess(population))


def _design_effect(sample: Sample, errors: Floats) -> float:
    """How many times the variance grows because the rows of a cluster err alike (Kish 1965)."""
    if sample.clusters is None or not errors.any():
        return 1.0
    cells = np.unique(np.c_[sample.clusters, sample.parts], axis=0, return_inverse=True)[1]
    totals = np.bincount(cells.ravel(), errors)
    return max(float(totals @ totals / (errors @ errors)), 1.0)


def _reach(width_squared: Floats, factor: Floats, growth: Floats, binary: bool) -> Floats:
    """How far from the estimate a score test first rejects the mean.

    If the true mean were d further on, a row's variance would be larger by d times `growth`, the
    third moment over the second, and smaller by d^2 if its values are bounded. So d solves
    d^2 = width^2 + factor (growth d - d^2). With no guesses and a factor of z^2 / n that is
    Wilson's interval. Unlike estimate +/- width, it holds for rare classes and rare mistakes.
    """
    a, b = 1 + factor * binary, factor * growth
    return (b + np.sqrt(b**2 + 4 * a * width_squared)) / (2 * a)


def wilson_limits(hits: Array, n: Array, level: float) -> tuple[Floats, Floats]:
    """Of a share that was seen `hits` times in n > 0 independent rows."""
    share, factor = hits / n, NormalDist().inv_cdf((1 + level) / 2) ** 2 / n
    below, above = (
        _reach(factor * share * (1 - share), factor, side * (1 - 2 * share), binary=True)
        for side in (-1, 1)
    )
    return np.maximum(share - below, 0), np.minimum(share + above, 1)


def student_quantile(chance: float, freedom: Floats) -> Floats:
    """Exact for one or two degrees of freedom, and beyond by Abramowitz and Stegun's 26.7.5."""
    z, inverse = NormalDist().inv_cdf(chance), 1 / np.asarray(freedom, float)
    terms = (
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (z**3 + z) / 4,
        z,
    )
    exact = (
        math.tan(math.pi * (chance - 0.5)),
        (2 * chance - 1) / (2 * chance * (1 - chance)) ** 0.5,
    )
    return np.select([freedom == 1, freedom == 2], exact, np.polyval(terms, inverse))
