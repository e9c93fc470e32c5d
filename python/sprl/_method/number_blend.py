"""The last step for numbers: blend fits, and corrections of them, by the clean rows' evidence."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sprl._base.types import Floats
from sprl._learners.linear.ridge_steps import RidgeFit
from sprl._method.number_judges import Judges
from sprl._method.number_start import HANDFUL
from sprl._noise.statistics import normalised

MOST_ECHO = 0.8
CLEAN_ONLY_PRIOR = 0.1
CERTAIN = 1e300


class Rivals(NamedTuple):
    broad: RidgeFit
    clean_only: RidgeFit
    vouched: bool  # for the paced fit


class Blend(NamedTuple):
    shares: list[float]  # of the paced fit, then of its rivals
    weights: Floats
    held_out: Floats  # scores


def blend(judges: Judges, paced: RidgeFit, rivals: Rivals | None, radius: float) -> Blend:
    """`radius` is the paced run's last threshold, as a residual."""
    engine, good, ridge = judges.engine, judges.good, judges.ridge()
    beyond = np.abs(paced.held_out) > radius
    # Where noisy rows are wilder than clean ones, no one clean residual may decide.
    wilder = judges.noisy.any() and beyond[judges.noisy].mean() > beyond[good].mean() + 0.05
    excess = paced.held_out[good] - paced.held_out[good].clip(-radius, radius)
    target = engine.y[good] - excess * wilder

    fits = [paced] if rivals is None else [paced, rivals.broad, rivals.clean_only]
    refits = [bool(engine.options.refit)] * 2 + [False]
    ways = [
        ridge.corrections(target, engine.y[good] - fit.held_out[good], refit)
        for fit, refit in zip(fits, refits, strict=False)
    ]
    if rivals is not None:
        for_paced, for_broad, for_clean_only = (way.log_evidence for way in ways)
        for_clean_only += math.log(CLEAN_ONLY_PRIOR)
        if rivals.vouched:
            for_paced[0] += 2 * HANDFUL / len(good)  # the first way is to change nothing
        elif paced.echo >= MOST_ECHO:  # a mask that only repeats its start has found nothing
            for_paced[:] = -math.inf
        if _tails_are_signal(judges, paced, rivals.broad, radius):
            for_broad[0] = CERTAIN
    chances = normalised(np.concatenate([way.log_evidence for way in ways]))
    by_fit = np.split(chances, np.cumsum([len(way.gain) for way in ways])[:-1])
    shares = [float(each @ way.gain) for each, way in zip(by_fit, ways, strict=True)]

    weights = ridge.weights(chances @ np.concatenate([way.duals for way in ways]))
    weights[-1] += chances @ np.concatenate([way.shift for way in ways])
    optimism = np.zeros(len(engine.y))
    for share, fit in zip(shares, fits, strict=True):
        weights += share * fit.weights
        optimism += share * fit.optimism()
    scores = engine.design.scores(weights)[:, 0] - optimism
    scores[good] = target - chances @ np.concatenate([way.held_out for way in ways])
    return Blend(shares, weights, scores)


def _tails_are_signal(judges: Judges, paced: RidgeFit, broad: RidgeFit, radius: float) -> bool:
    """Whether the rejected labels are right, as large counts or prices can be.

    A few clean rows rarely sample such a tail, and so would favour the paced fit. The signs are
    that it is as thin as theirs, holds most of the error, and can be predicted without ruining
    their own fit.
    """
    beyond, rows = np.abs(paced.held_out) > radius, broad.mask
    share = beyond[judges.noisy].mean() if judges.noisy.any() else 0.0
    doubt = math.sqrt(share * (1 - share) / len(judges.good))
    if abs(share - beyond[judges.good].mean()) > 2.5 * doubt or share > 0.2:
        return False
    squares = paced.held_out[rows] ** 2
    heavy = squares[beyond[rows]].sum() > 0.8 * squares.sum()
    predictable = broad.held_out[rows].var() < 0.95 * paced.held_out[rows].var()
    return bool(
        heavy and predictable and judges.error(broad.held_out) < 4 * judges.error(paced.held_out)
    )
