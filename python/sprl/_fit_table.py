"""The entry point for a raw table."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from sprl._base.scalars import check_choice
from sprl._base.types import Task
from sprl._data.features import is_dask
from sprl._data.frames import Origin
from sprl._data.options import Options
from sprl._data.problem import read_problem
from sprl._fit import solve
from sprl._results.model import Model
from sprl._results.own_columns import LentTable

_NOT_FOR_TABLES = {
    "clean_idx": "name the column of true labels in verified",
    "reviewed_idx": "name the column of reviewed labels in reviewed",
    "original_y": "the label column holds the labels as they were before verification",
    "anchor": "its coefficients would not be those of the encoded columns",
}


def fit_table(
    table: Any,
    label: str | Sequence[str],
    *,
    verified: str | None = None,
    reviewed: str | None = None,
    confidence: str | None = None,
    tolerance: float | None = None,
    features: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    groups: str | Sequence[str] | None = None,
    embed: str | os.PathLike[str] | Callable[[list[str]], Any] | None = None,
    learner: Literal["auto", "linear", "trees"] = "auto",
    task: Task | None = None,
    **options: Any,
) -> Model:
    """Learn from a raw table whose labels may be wrong, and find the wrong ones.

    Columns may hold numbers, booleans, categories, dates, text or vectors, with missing values.
    Ids and constants are left out, and the model's repr says how each column was read. The table
    is never modified.

    Args:
        table: A pandas, Polars, Arrow or Dask frame.
        label: The column of labels that may be wrong: classes or numbers. Or a list of such
            columns, one for each person, rule or model. A cell is empty where one gave no answer.
        verified: A column with the true label on a random sample of rows, and empty elsewhere.
            About 100 rows are enough. `label` keeps the old labels on those rows.
        reviewed: The same, for rows that were picked because they looked suspect or useful. They
            teach the model, but are no random sample. Where both columns are filled, it prevails.
        confidence: A column of the labeller's own confidence, in any units in which more is surer.
            It is evidence about the label, and never a feature.
        tolerance: For numbers, the largest error that leaves a label right. By default that is 0,
            or three times the usual error where nearly every label is a little off.
        features: The columns to learn from. By default, all that have no other part.
        ignore: Columns not to learn from, such as any that would be unknown for a new row.
        groups: A column of ids, such as a customer's. Rows that share one are held out together.
        embed: A sentence model's name or folder, or a function from a list of texts to their
            vectors, which are added for each column of free text. Without it nothing is downloaded.
        learner: "linear", "trees", or "auto", which keeps trees only if they help on held-out rows.
        task: "regression" or "classification". By default it follows from the labels.
        **options: Those of `sprl.fit`, such as `class_weight`, `n_threads` and `seed`.
            `sample_weight` may be a column's name.

    Returns:
        A `sprl.Model`. Its `predict` takes raw rows and finds their columns by name, its
        `issues()` lists the labels that look wrong, and `labels()` gives the best for every row.
        `sources()` rates each label column, and `patterns()` says where the mistakes are.

    Example:
        >>> table = pd.read_csv("tickets.csv")
        >>> model = sprl.fit_table(table, "team", verified="checked_team")
        >>> model.issues(10)
        >>> table["best_team"] = model.labels()
        >>> model.predict(pd.read_csv("new_tickets.csv"))
    """
    # These need the table extra, which `import sprl` must not load.
    from sprl._data.columns.attributes import TableAttributes
    from sprl._data.columns.embedding import read_embedder
    from sprl._data.columns.encoder import TableEncoder
    from sprl._data.columns.mistakes import check_no_copy, read_checked_labels
    from sprl._data.columns.roles import Roles
    from sprl._data.columns.table import Table
    from sprl._results.table import TablePredictor

    check_choice("learner", learner, ("auto", "linear", "trees"))
    for name in _NOT_FOR_TABLES.keys() & options.keys():
        raise TypeError(f"fit_table does not take {name}: {_NOT_FOR_TABLES[name]}.")
    early = Options.read(task=task, loss=options.get("loss"), progress=options.get("progress"))
    weight = options.pop("sample_weight") if isinstance(options.get("sample_weight"), str) else None
    parts = {"label": label, "verified": verified, "features": features, "ignore": ignore}
    parts |= {"reviewed": reviewed, "groups": groups, "sample_weight": weight}
    parts["confidence"], options["tolerance"] = confidence, tolerance
    embedder = read_embedder(embed)
    if is_dask(table):
        from sprl._dask_table import fit_dask_table

        return fit_dask_table(table, parts, embedder, learner, {**options, "task": early.task})

    origin, lent, table = Origin.of(table, None), table, Table(table)
    roles = Roles.read(table.names, **parts)
    reader, answers, classes = read_checked_labels(table, roles, early.task)
    columns = {name: table.cells(name) for name in roles.features}
    check_no_copy(columns, answers, roles.label)
    origin.check_order("sample_weight", options.get("sample_weight"), "table.index")
    if weight is not None:
        options["sample_weight"] = roles.read_weights(table, answers.y.missing)
    options["task"] = "regression" if classes is None else "classification"
    if answers.clean.any():
        options["original_y"] = answers.original(classes)
    group_ids = roles.read_groups(table)
    encoder, views = TableEncoder.fit(
        columns,
        labelled=~answers.y.missing,
        named=roles.named,
        embedder=embedder,
        progress=early.progress,
    )

    options |= {"groups": group_ids, "learner": learner, "reviewed_idx": answers.reviewed}
    problem = read_problem(views.linear, answers.y, answers.verified, classes=classes, **options)
    targets = replace(problem.targets, provenance=answers.provenance)
    attributes = TableAttributes(encoder, columns.__getitem__)
    model = solve(
        replace(problem, targets=targets, origin=origin, views=views, attributes=attributes)
    )

    model._predictor = TablePredictor(encoder, model._predictor, reader)
    model._table = LentTable(lent)
    return model
