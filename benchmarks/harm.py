"""How often the defaults do harm, over random problems.

Harm is ending over MARGIN behind the better of a tuned plain fit and a tuned fit of the verified
rows alone, or flagging over MOST_FLAGGED of the rows when none is wrong and some are verified.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import public_data
from harm_problems import Problem, draw_problem
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import print_table

import sprl
from sprl._base.types import Array

MARGIN = 0.03
MOST_FLAGGED = 0.03


def tuned_fit(task: str, X: Array, y: Array) -> Any:
    """scikit-learn's linear model, with its penalty chosen by cross-validation."""
    if task == "regression":
        return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13))).fit(X, y)
    if len(np.unique(y)) == 1:
        return DummyClassifier().fit(X, y)
    model = LogisticRegression(max_iter=200)
    if len(y) >= 30:
        folds = KFold(3, shuffle=True, random_state=0)
        model = GridSearchCV(model, {"C": np.logspace(-3, 1, 5)}, cv=folds)
    return make_pipeline(StandardScaler(), model).fit(X, y)


def peer_errors(problem: Problem) -> tuple[float, float]:
    """Of the plain fit, and of the verified rows alone, which is infinite if there are none."""

    def error(rows: Array) -> float:
        if len(rows) == 0:
            return np.inf
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = tuned_fit(problem.task, problem.X[rows], problem.y[rows])
        return problem.error(model.predict(problem.X_test))

    return error(np.arange(len(problem.y))), error(problem.clean_idx)


def outcome(problem: Problem, **options: Any) -> tuple[float, float]:
    """sprl's test error, and the share of rows that it flags where it has no cause to."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sprl.SPRLWarning)
        model = sprl.fit(problem.X, problem.y, problem.clean_idx, task=problem.task, **options)
    judged = problem.n_wrong == 0 and len(problem.clean_idx) > 0
    flagged = len(model.issues()) / len(problem.y) if judged else 0.0
    return problem.error(model.predict(problem.X_test)), flagged


def is_harm(lag: float, flagged: float) -> bool:
    return lag > MARGIN or flagged > MOST_FLAGGED


def main() -> None:
    parser = public_data.parser(__doc__)
    parser.add_argument("--first", type=int, default=80_000, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--learner", default="linear")
    args = parser.parse_args()
    harmed = []

    def harms() -> Iterator[list[Any]]:
        for seed in range(args.first, args.first + args.count):
            problem = draw_problem(seed, args.data)
            error, flagged = outcome(problem, learner=args.learner)
            if is_harm(lag := error - min(peer_errors(problem)), flagged):
                harmed.append(seed)
                yield [seed, problem.task, problem.description, lag, flagged]

    print_table("Harm", ["seed", "task", "problem", "behind by", "flagged"], harms())
    print(f"\nHarm on {len(harmed)} of {args.count} problems ({len(harmed) / args.count:.1%}).")


if __name__ == "__main__":
    main()
