"""Pictures of a fit. Each function draws on `ax`, or on a new Axes, and returns it."""

from __future__ import annotations

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sprl._results.model import Model

__all__ = ["history", "losses", "transition_matrix"]

KEPT, REJECTED, THRESHOLD = "tab:blue", "tab:orange", "0.25"
MOST_ANNOTATED_CLASSES = 10
MOST_NAMED_CLASSES = 30


def _check(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError("model must be a sprl.Model. Of a scikit-learn estimator, pass model_.")


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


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
    """The losses of the noisy rows that were kept and rejected, and the last threshold."""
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
    """The chance that each true class was given each label."""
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
    verbatim = {"parse_math": False, "usetex": False}
    slant = {"rotation": 45, "ha": "right"} if len("".join(names)) > 30 else {}
    ax.set_xticks(ticks, names, minor=False, **verbatim, **slant)
    ax.set_yticks(ticks, names, minor=False, **verbatim)
    if len(classes) <= MOST_ANNOTATED_CLASSES:
        for (i, j), chance in np.ndenumerate(matrix):
            color = "white" if chance > 0.55 else "black"
            ax.text(j, i, f"{chance:.2f}", ha="center", va="center", color=color, fontsize="small")
    return ax
