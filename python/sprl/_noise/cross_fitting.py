"""Noise models that have not seen the true labels of the verified rows that they judge.

A model of many sources has enough numbers to learn a verified row's answer by heart. It would then
seem better on the random sample than it is, and the intervals of estimates would be too narrow.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sprl._base.types import Positions
from sprl._data.folds import deal
from sprl._data.targets import Targets
from sprl._noise.calibration import log_softmax
from sprl._noise.confusions import ConfusionFit, given_labels
from sprl._noise.interface import HeldOut, Noise
from sprl._noise.measurement_fit import MeasurementFit
from sprl._noise.measurements import MeasurementNoise
from sprl._noise.paired_classes import PairedClassNoise, with_pairs
from sprl._noise.pairs import Pairs
from sprl._noise.sources import SourceNoise

FOLDS = 5
LEAST_SAMPLE = 20  # Fewer rows cannot show how far off the guesses are, so support no estimate.


def blind_folds(
    noise: Noise, held_out: HeldOut, targets: Targets
) -> Iterator[tuple[Positions, Noise]]:
    """Folds of the random sample, each with the noise refitted as if that fold were unverified."""
    rows = np.flatnonzero(targets.sampled)
    if targets.provenance.answers is None or len(rows) < LEAST_SAMPLE:
        return
    given, known = given_labels(targets)
    for fold in deal(rows, targets.y, FOLDS, seed=0):
        y = targets.y.copy()
        y[fold] = given[fold]
        rest = replace(targets.doubting(fold), y=y).without(fold[~known[fold]])
        yield fold, refitted(noise, held_out, rest)


def refitted(noise: Noise, held_out: HeldOut, targets: Targets) -> Noise:
    """The last step of the noise's fit, again. Models of a few numbers come back as they are."""
    if isinstance(noise, MeasurementNoise):
        found = MeasurementFit(targets, Pairs(targets)).estimate(held_out, final=True)[0]
        return replace(found, tolerance=noise.tolerance)
    base = noise.base if isinstance(noise, PairedClassNoise) else noise
    if not isinstance(base, SourceNoise):
        return noise
    fit = ConfusionFit(targets, base.n_threads)
    if fit.by_rules:
        confusions = fit.first()
    else:
        confusions = fit.refined(base.confusions, log_softmax(held_out.scores))
    return with_pairs(replace(base, confusions=confusions), held_out, targets)
