"""The last step for classes: refit on the clean rows, as far as cross-validation supports it."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sprl._base import core
from sprl._base.types import Array, Floats
from sprl._data.features import read_features
from sprl._data.targets import Targets
from sprl._learners.interface import Fit, Learner, summed
from sprl._learners.linear.engine import compile_loss
from sprl._learners.linear.row_space import compress
from sprl._method.alternation import NEGLIGIBLE
from sprl._noise.belief import SLIP, paired_rows
from sprl._noise.interface import HeldOut
from sprl._noise.statistics import normalised, softmax
from sprl.losses import Logistic

# The share of the old scores that a refit starts from, and the prior variance of its change to a
# score. The last forgets them: it is the clean-only fit. Once one is far behind, so are the rest.
REFITS = ((1.0, 4.0), (0.5, 16.0), (0.0, 16.0))
MAP_VARIANCE = 0.3
FOLDS = 5
MOST_SCORED_ROWS = 600
TEMPERATURE = 3.0  # a hundred rows are a noisy judge, so the blend is softened
# These log-odds favour leaving the scores as they are. A refit can only undo what wrong labels did,
# so they are smaller once a verified row's old label has proved wrong.
HEAD_START, HEAD_START_AFTER_MISTAKES = 1.75, 0.5
HANDFUL = 20
TOLERANCE = 1e-4
UNSATURATED_LOGIT = 0.5  # Probabilities are linear in logits smaller than this.


class Refit(NamedTuple):
    """The new weights are weights @ share + change."""

    share: Floats
    change: Floats
    held_out: Floats  # the clean rows' scores


def _log_likelihoods(scores: Floats, y: Array) -> Floats:
    """They are lenient, so that one wrong verified label does not decide an average."""
    chances = softmax(scores)
    return np.log((1 - 2 * SLIP) * chances[np.arange(len(y)), y] + 2 * SLIP / chances.shape[1])


def blended(targets: Targets, fit: Fit, rival: Fit, share: float) -> Fit:
    """Near the average of their class probabilities, in which the rival has this share.

    Probabilities saturate, so a fit whose logits are twice as large has no more say for that.
    """
    if share in (0, 1):
        return rival if share else fit
    sizes = [_size(each.scores[targets.used]) for each in (fit, rival)]
    weights = np.array([1 - share, share]) / sizes
    first, second = np.multiply.outer(weights / weights.sum(), np.eye(fit.scores.shape[1]))
    return summed([fit.mapped(first), rival.mapped(second)])


def _size(logits: Floats) -> float:
    contrasts = logits - logits.mean(axis=1, keepdims=True) * (logits.shape[1] > 1)
    return math.sqrt(np.vdot(contrasts, contrasts) / logits.size) + UNSATURATED_LOGIT


def averaged(targets: Targets, fit: Fit, rival: Fit) -> Fit:
    """The two, weighted by their likelihood on the verified rows. The rival starts behind."""
    rows = targets.sampled
    evidence = [_log_likelihoods(each.scores[rows], targets.y[rows]).sum() for each in (fit, rival)]
    share = normalised(np.array(evidence) / TEMPERATURE - [0, 2])[1]
    return fit if share < NEGLIGIBLE else blended(targets, fit, rival, share)


def refit(learner: Learner, targets: Targets, fit: Fit, *, may_forget: bool) -> Fit:
    share, change, verified_scores = _refit(learner, targets, fit.scores, may_forget)
    fit = fit.mapped(share)
    scores = fit.scores + learner.columns.scores(change)
    scores[targets.sampled] = verified_scores
    return replace(fit, weights=fit.weights + change, held_out=HeldOut(scores))


def _refit(learner: Learner, targets: Targets, scores: Floats, may_forget: bool) -> Refit:
    """Fit the clean rows on [x, held-out scores, 1] in a few ways, and blend by likelihood."""
    columns, n_scores, clean = learner.columns, scores.shape[1], np.flatnonzero(targets.sampled)
    unchanged = Refit(np.eye(n_scores), np.zeros((columns.n_features + 1, n_scores)), scores[clean])
    seen, y = np.unique(targets.y[clean], return_inverse=True)
    if len(seen) < 2 or len(clean) < FOLDS:
        return unchanged

    # Only the classes that the clean rows have are fitted; the others keep their scores.
    if n_scores == 1:
        pick = place = np.eye(1)
    else:
        pick = np.eye(n_scores)[:, seen]
        pick, place = (
            (pick @ [[-1], [1]], [[-0.5, 0.5]] @ pick.T) if len(seen) == 2 else (pick, pick.T)
        )
    old = scores[clean] @ pick
    weights = targets.weights[clean] / targets.weights[clean].mean()

    def log_likelihoods(found: Floats) -> Floats:
        return weights * _log_likelihoods(found, y)

    fold = np.argsort(np.lexsort((old[:, 0].round(6), log_likelihoods(old).round(6)))) % FOLDS
    n_folds = min(FOLDS, math.ceil(FOLDS * MOST_SCORED_ROWS / len(clean)))

    intercept = columns.intercept
    features, expand = compress(columns.rows(clean))
    centre = np.zeros(features.shape[1])
    if isinstance(features, np.ndarray) and intercept:
        centre = features.mean(axis=0)
    used = scores[targets.used]
    mean = used.mean(axis=0) * intercept
    spread = math.sqrt(np.mean((used - mean) ** 2)) + 1e-9
    table = _side_by_side(
        features, (scores[clean] - mean) / spread, np.ones((len(y), 1)) * intercept
    )
    design = core.Design(read_features(table).matrix, learner.options.n_threads or 1)
    design.uses_gram = design.uses_gram and isinstance(table, np.ndarray)
    loss = compile_loss(Logistic(), y.astype(np.int32), len(seen), np.ones(len(y), bool))
    penalty = 0.25 if len(seen) == 2 else 0.5  # unit variance for each class's weights
    width = features.shape[1]
    shift = np.concatenate([centre, np.zeros(n_scores + 1)])

    # Any change starts behind, and far behind if only a handful of rows speak for it.
    head_start = HEAD_START_AFTER_MISTAKES if _has_mistakes(targets) else HEAD_START
    head_start += (HANDFUL / len(y)) ** 2
    fits, evidence = [unchanged], [log_likelihoods(old).sum() + TEMPERATURE * head_start]
    for kept, variance in REFITS:
        if not (kept or may_forget) or evidence[-1] < max(evidence) - 2 * TEMPERATURE:
            break
        size = math.sqrt(variance / columns.row_size)
        remap = math.sqrt(MAP_VARIANCE * (2 if n_scores == 1 else 1)) if kept else 0.0
        gain = np.repeat([size, remap, 1.0], [width, n_scores, 1])
        design.coordinates = shift, gain, gain, False
        anchor = np.zeros((len(gain) + 1, old.shape[1]))
        if kept:
            anchor[width:-2], anchor[-2] = kept * spread / remap * pick, kept * mean @ pick
        solver = core.SmoothSolver(design, loss)
        solver.tolerance = TOLERANCE
        held_out = old.copy()
        for left_out in (*range(n_folds), FOLDS):
            solver.coefs = anchor  # a warm start would remember the fold
            solver.solve(weights * (fold != left_out), core.Penalty(0, penalty, anchor))
            rows = np.flatnonzero(fold == left_out)
            held_out[rows] = design.scores(solver.coefs, rows)

        found = solver.coefs[:-1] * gain[:, None]
        mixing = found[width:-1] / spread
        bias = found[-1] * intercept - mean @ mixing - centre @ found[:width]
        change = np.vstack([expand(found[:width]), bias]) @ place
        share = np.eye(n_scores) + (mixing - pick) @ place
        # A held-out score is the linear score less the row's own pull. With that turned round, the
        # features can cancel the linear part, and what is left gives away each row's label.
        if kept and np.linalg.eigvalsh(share + share.T)[0] < 0:
            continue
        fits.append(Refit(share, change, scores[clean] + (held_out - old) @ place))
        evidence.append(log_likelihoods(held_out).sum())

    blend = normalised(np.array(evidence) / TEMPERATURE)
    return Refit(*(np.tensordot(blend, np.array(each), 1) for each in zip(*fits, strict=True)))


def _has_mistakes(targets: Targets) -> bool:
    pairs = paired_rows(targets)
    return targets.original is not None and bool((targets.original != targets.y)[pairs].any())


def _side_by_side(first: Any, *others: Floats) -> Any:
    if isinstance(first, np.ndarray):
        return np.hstack([first, *others])
    sparse = sys.modules["scipy.sparse"]  # loaded, since X is sparse
    return sparse.hstack([first, sparse.csr_array(np.hstack(others))], format="csr")
