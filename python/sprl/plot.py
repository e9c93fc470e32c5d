"""Pictures of a fit. Each function draws on `ax`, or on a new Axes, and returns it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sprl._base.types import Array
from sprl._results.estimates import NoEstimateError
from sprl._results.intervals import wilson_limits
from sprl._results.model import Model
from sprl._results.reviewing import LEVEL, QuantityName

__all__ = ["estimate", "history", "losses", "reviews", "transition_matrix"]

KEPT, REJECTED, THRESHOLD = "tab:blue", "tab:orange", "0.25"
MOST_ANNOTATED_CLASSES = 10
MOST_NAMED_CLASSES = 30
MOST_CLASSES_WITH_INTERVALS = 6
MOST_POINTS = 500  # Of a curve.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # for the user's own text


def _check(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError("model must be a sprl.Model. Of a scikit-learn estimator, pass model_.")


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def reviews(model: Model, ax: Axes | None = None) -> Axes:
    """How many wrong labels a review should find, as it goes down the list of `issues(n)`.

    The band is the scatter to expect if the probabilities are right. The bar at the end is the
    random sample's 95% interval for all the wrong labels, which holds even if they are not.

    Returns:
        The Axes. Where the curve flattens, further reviews find little.

    Example:
        >>> sprl.plot.reviews(model)
    """
    _check(model)
    ax, audit, tally = _axes(ax), model._audit, model._tally()
    chances = np.sort(audit.probability[~audit.clean & ~audit.missing])[::-1]
    found, variances = (np.append(0, each.cumsum()) for each in (chances, chances * (1 - chances)))
    shown = np.union1d(np.linspace(0, tally.judged, MOST_POINTS).astype(int), [tally.suspect])
    shown = shown[shown <= tally.judged]
    middle, margin = found[shown], 2 * np.sqrt(variances[shown])
    ax.plot(shown, middle, color=KEPT, label="expected")
    band = np.maximum(middle - margin, 0), np.minimum(middle + margin, shown)
    ax.fill_between(shown, *band, color=KEPT, alpha=0.25, linewidth=0)
    listed = f"issues() lists {tally.suspect:,}"
    ax.axvline(tally.suspect, color=THRESHOLD, linestyle="--", label=listed)
    with suppress(NoEstimateError):
        total, low, high = (each * tally.judged for each in model._estimates("noise_rate").values())
        label = f"all, by the random sample ({LEVEL:.0%} interval)"
        margins = [total - low, high - total]
        ax.errorbar([tally.judged], total, margins, fmt="o", capsize=4, color=REJECTED, label=label)
    ax.set(xlabel="rows reviewed, most suspect first", ylabel="wrong labels found", ylim=(0, None))
    ax.legend(loc="lower right")
    return ax


def estimate(
    model: Model,
    quantity: QuantityName,
    ax: Axes | None = None,
    *,
    level: float = LEVEL,
    by: Any = None,
    table: Any = None,
) -> Axes:
    """The rows of `model.estimate`, which takes the same arguments, as points with intervals.

    Returns:
        The Axes. An interval with no limits is named, but not drawn.

    Example:
        >>> sprl.plot.estimate(model, "noise_rate", by="region")
    """
    _check(model)
    found = model._estimates(quantity, level, None if by is None else model._split(by, table))
    middle, low, high = (found.pop(name) for name in ("estimate", "low", "high"))
    found.pop("verified", None)
    names = [", ".join(map(str, line)) for line in zip(*found.values(), strict=True)] or ["all"]
    ax, bounded = _axes(ax), np.flatnonzero(np.isfinite(high - low))
    margins = [(middle - low)[bounded], (high - middle)[bounded]]
    ax.errorbar(middle[bounded], bounded, xerr=margins, fmt="o", capsize=4, color=KEPT)
    ax.set_yticks(range(len(names)), names, minor=False, **VERBATIM)
    name = quantity.replace("_", " ")
    ax.set(xlabel=f"{name}, with its {100 * level:g}% interval", ylim=(len(names) - 0.5, -0.5))
    if model.classes is not None or quantity in ("noise_rate", "accuracy"):
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def history(model: Model, ax: Axes | None = None) -> Axes:
    """The rows in use at each pass, with the threshold on a second scale."""
    _check(model)
    ax = _axes(ax)
    passes = np.arange(1, model.n_iter + 1)
    lines = ax.plot(passes, model.history.n_selected, ".-", color=KEPT, label="rows in use")
    ax.set(xlabel="pass", ylabel="rows in use", ylim=(0, 1.05 * len(model.selected)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if np.isfinite(thresholds := model.history.threshold).all():
        right = ax.twinx()
        lines += right.plot(passes, thresholds, "x--", color=THRESHOLD, label="threshold")
        right.set(ylabel="threshold", ylim=(0, 1.05 * thresholds.max()))
    ax.legend(handles=lines, loc="lower right")
    return ax


def losses(model: Model, ax: Axes | None = None) -> Axes:
    """The losses of the noisy rows that were kept and rejected, and the last threshold.

    Unless a preset or a threshold was given, the rejected rows are those that `issues()` lists.
    """
    _check(model)
    ax = _axes(ax)
    audit, threshold = model._audit, model.history.threshold[-1]
    noisy = ~audit.clean & ~audit.missing
    values, kept = audit.losses[noisy], np.asarray(model.selected)[noisy]
    # Losses span many powers of ten. Those beyond the range are counted in the outermost bins.
    positive = values[(values > 0) & np.isfinite(values)]
    low, high = np.quantile(positive, [0.01, 0.999]) if len(positive) else (0.1, 1)
    if np.isfinite(threshold):
        low, high = np.clip(low, threshold / 1e5, threshold / 2), max(high, 2 * threshold)
        ax.axvline(threshold, color=THRESHOLD, linestyle="--", label=f"threshold ({threshold:.3g})")
    edges = np.geomspace(low, 1.01 * high, 61)
    for rows, name, color in ((kept, "kept", KEPT), (~kept, "rejected", REJECTED)):
        counts = np.histogram(values[rows].clip(low, high), edges)[0]
        ax.stairs(
            counts, edges, fill=True, alpha=0.7, color=color, label=f"{name} ({rows.sum():,})"
        )
    ax.set(xscale="log", xlabel="loss", ylabel="noisy rows")
    ax.legend()
    return ax


def transition_matrix(model: Model, ax: Axes | None = None) -> Axes:
    """The chance that each true class was given each label.

    With a few classes, a cell also has the 95% interval that the random verified rows alone give.
    """
    _check(model)
    matrix, classes = model.transition_matrix, model.classes
    if matrix is None or classes is None:
        raise ValueError("This model has no transition matrix: it is a regression or uncorrected.")
    ax = _axes(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="chance of the given label")
    ax.set(xlabel="given label", ylabel="true class")
    ticks = np.arange(0, len(classes), 1 + (len(classes) - 1) // MOST_NAMED_CLASSES)
    names = [str(label) for label in classes[ticks]]
    slant = {"rotation": 45, "ha": "right"} if len("".join(names)) > 30 else {}
    ax.set_xticks(ticks, names, minor=False, **VERBATIM, **slant)
    ax.set_yticks(ticks, names, minor=False, **VERBATIM)
    if len(classes) <= MOST_ANNOTATED_CLASSES:
        intervals = _sampled_transitions(model, len(classes))
        for (i, j), chance in np.ndenumerate(matrix):
            text, color = f"{chance:.2f}{intervals[i, j]}", "white" if chance > 0.55 else "black"
            ax.text(j, i, text, ha="center", va="center", color=color, fontsize="small")
    return ax


def _sampled_transitions(model: Model, n_classes: int) -> Array:
    """A line of text for each cell, which is empty if no sampled row has its true class."""
    lines, checked = np.full((n_classes, n_classes), "", object), model._checked()
    if checked is None or checked.picked or n_classes > MOST_CLASSES_WITH_INTERVALS:
        return lines
    pairs, counts = checked.sampled & ~checked.before.missing, np.zeros(lines.shape)
    np.add.at(counts, (checked.truth[pairs], checked.before.given[pairs]), 1)
    for i in np.flatnonzero(counts.any(axis=1)):
        limits = wilson_limits(counts[i], counts[i].sum(), LEVEL)
        lines[i] = [f"\n{low:.2f}-{high:.2f}" for low, high in zip(*limits, strict=True)]
    return lines
