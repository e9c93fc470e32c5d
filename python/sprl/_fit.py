"""The entry point."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from sprl._base.progress import progress_bar
from sprl._base.types import Task
from sprl._data.features import is_dask
from sprl._data.problem import Problem, read_problem
from sprl._method.local import plan_locally
from sprl._method.segments import with_segments
from sprl._results.assembly import local_model
from sprl._results.model import Model
from sprl.losses import SoftmaxLoss


def fit(
    X: Any,
    y: Any,
    clean_idx: Any = None,
    *,
    task: Task | None = None,
    learner: Literal["linear", "trees", "auto"] = "linear",
    groups: Any = None,
    reviewed_idx: Any = None,
    loss: str | SoftmaxLoss | None = None,
    preset: Literal["paper"] | None = None,
    alpha: float | None = None,
    theta: float | None = None,
    lambda_init: float | None = None,
    lambda_max: float | None = None,
    mu: float | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    fit_intercept: bool | None = None,
    standardize: bool | None = None,
    correction: Literal["auto", "forward", "backward", False] | None = None,
    refit: Literal["auto", False] | None = None,
    sample_weight: Any = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    original_y: Any = None,
    tolerance: float | None = None,
    transition_matrix: Any = None,
    anchor: Any = None,
    estimator: Any = None,
    n_threads: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Model:
    """Learn from a few verified rows and many whose labels may be wrong.

    X must hold numbers, and is read in place. For a raw table, or for several label columns, use
    `sprl.fit_table`. Nothing needs tuning: every option left as None is calibrated from the data,
    or taken from the preset. A value that is given is used as given. The inputs are never modified.

    Args:
        X: Rows by features: an array, a SciPy sparse matrix, a data frame or a Dask collection.
        y: One label a row: numbers, text, booleans or categories. It holds the true label on the
            verified and the reviewed rows. Any other row's may be missing.
        clean_idx: The verified rows, drawn at random, as positions or a boolean mask. About 100 are
            enough. None means there are none.
        original_y: The labels before verification, for all rows or for the clean ones. Pass it if
            you have it: pairs of old and true labels show how often, how and where labels go wrong.
        reviewed_idx: Rows whose labels are right, but which were picked for a reason, as from
            `issues()`. They teach the model, and never pass for a random sample.
        task: "regression" or "classification". By default it follows from `loss` or from y.
        learner: "linear", "trees" for boosted trees on top of it, or "auto", which keeps trees only
            if they clearly help on held-out rows.
        estimator: A scikit-learn model to use in place of the learner.
        groups: One id a row. Rows that share one are held out together, as exact copies are.
        tolerance: For numbers, the largest error that leaves a label right. By default that is 0,
            or three times the usual error where `original_y` shows that most labels have one.
        sample_weight: One weight a row.
        class_weight: "balanced", or a weight for each class.
        transition_matrix: [i, j] is the chance that true class i is labelled j, if that is known.
        n_threads: By default, the cores available, or OMP_NUM_THREADS if that is fewer.
        seed: Seeds the sample that calibrates a very large fit, and deals any folds.
        progress: Whether to show a bar. By default only long fits in a terminal or notebook do.
        loss: "squared", "logistic", "hinge", "softmax_mae", "gce", "sce", or one of `sprl.losses`.
        correction: How the loss of noisy rows allows for the transition matrix.
        refit: "auto" ends with a step on the clean rows, as far as they support it.
        fit_intercept: Whether there is an intercept. It is never penalised.
        standardize: Whether the penalties act on standardised columns. By default dense X does.
        alpha: The weight of |w|^2, beside losses that are summed.
        anchor: A model or coefficients to pull towards, in place of the clean-only fit.
        theta: The weight of |w - anchor|^2.
        preset: "paper" runs Algorithm 1 of Zhang et al. (2020) with fixed constants.
        lambda_init: The first threshold on a noisy row's loss.
        lambda_max: The last threshold. Infinity means one fit of all rows.
        mu: The threshold's growth in a pass.
        tol: The fit stops once the objective moves by less than this in a pass.
        max_iter: The most passes.

    Returns:
        A `sprl.Model`. Its `predict` gives true labels for new rows, `issues()` lists the training
        labels that look wrong, and `labels()` gives the best label for every row.

    Example:
        >>> old = y.copy()
        >>> rows = np.random.default_rng(0).choice(len(y), 100, replace=False)
        >>> y[rows] = ask_an_expert(rows)
        >>> model = sprl.fit(X, y, rows, original_y=old)
        >>> model.issues(10)
        >>> model.predict(X_new)
    """
    arguments = dict(locals())
    if is_dask(X):
        from sprl._fit_dask import fit_distributed

        return fit_distributed(**arguments)
    return solve(read_problem(**arguments))


def solve(problem: Problem) -> Model:
    problem = with_segments(problem.weighted_by_class())
    with progress_bar(problem.options.progress) as tick:
        return local_model(problem, *plan_locally(problem, tick))
