"""The tables of the page. Each function gives one, or None if there is nothing to put in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sprl._base.types import Array, Floats
from sprl._data import frames
from sprl._results import own_columns
from sprl._results.audit import SUSPECT, Audit
from sprl._results.estimates import NoEstimateError
from sprl._results.labelling import Labelling
from sprl._results.report.wording import amount, cell, count, percent
from sprl._results.reviewing import Reviewing

MOST_LINES = 30  # Of a table of classes or of a column's values. The rest are only counted.
MOST_CONFUSIONS = 10


class Bar(NamedTuple):
    """A value and perhaps its interval, as shares of the bar's full length."""

    text: str
    value: float
    interval: tuple[float, float] | None = None
    note: str = ""


class Grid(NamedTuple):
    header: Sequence[str]
    lines: Sequence[Sequence[str | Bar]]
    n_hidden: int = 0


def _grid(header: Sequence[str], lines: Sequence[Sequence[str | Bar]]) -> Grid | None:
    return Grid(header, lines[:MOST_LINES], max(len(lines) - MOST_LINES, 0)) if lines else None


def _share(estimate: float, low: float, high: float) -> Bar:
    return Bar(percent(estimate), estimate, (low, high), f"{percent(low)} to {percent(high)}")


def _amount(estimate: float, low: float, high: float) -> str:
    if not np.isfinite(high - low):
        return "too few checked rows"
    shown = partial(amount, precision=high - low)
    return f"{shown(estimate)} ({shown(low)} to {shown(high)})"


def _intervals(columns: dict[str, Array]) -> list[tuple[float, float, float]]:
    return list(zip(columns["estimate"], columns["low"], columns["high"], strict=True))


def supported_estimate(model: Reviewing, quantity: str, **how: Any) -> dict[str, Array] | None:
    try:
        return model._estimates(quantity, **how)
    except NoEstimateError:
        return None


def _lines_of(table: Any, *names: str) -> list[tuple[Any, ...]]:
    """Those columns of a frame of any library, a row at a time."""
    return list(zip(*(np.asarray(table[name]) for name in names), strict=True))


def _rate(rate: float) -> str | Bar:
    return "" if np.isnan(rate) else Bar(percent(rate), rate)


def patterns(model: Labelling) -> Grid | None:
    """Confusions have a table of their own."""
    names = "kind", "description", "rows", "rate_inside", "rate_outside"
    lines = [
        (cell(description), count(n_rows), _rate(inside), _rate(outside))
        for kind, description, n_rows, inside, outside in _lines_of(model.patterns(), *names)
        if kind != "confusion"
    ]
    return _grid(("What stands out", "Rows", "Wrong there", "Wrong elsewhere"), lines)


def sources(model: Labelling) -> Grid | None:
    """Those that gave the most answers come first."""
    quality = ("bias", "spread") if model.classes is None else ("accuracy",)
    found = _lines_of(model.sources(), "source", "answers", "coverage", *quality)
    shown: Any = amount if model.classes is None else _rate
    lines = [
        (cell(name), count(n_answers), percent(coverage), *map(shown, figures))
        for name, n_answers, coverage, *figures in sorted(found, key=lambda line: -line[1])
        if n_answers
    ]
    header = (
        ("Answer minus truth, on average", "Its scatter") if model.classes is None else ("Right",)
    )
    return _grid(("Source", "Answers", "Share of rows", *header), lines)


def _class_totals(audit: Audit, n_classes: int) -> tuple[Array, ...]:
    """By given label: all rows that had it at first, the unchecked ones, and their mistakes."""
    judged = ~audit.clean & ~audit.missing
    unchecked, wrong = (
        np.bincount(audit.given[judged], weights, n_classes)
        for weights in (None, audit.probability[judged])
    )
    before = audit.checked and audit.checked.before
    old = np.bincount(before.given[~before.missing], minlength=n_classes) if before else 0
    return unchecked + old, unchecked, wrong


def by_label(model: Reviewing) -> Grid | None:
    if (classes := model.classes) is None:
        return None
    _, rows, wrong = model._summed(partial(_class_totals, n_classes=len(classes)))
    rates = wrong / np.maximum(rows, 1)
    lines: list[Any] = [
        (cell(classes[k]), count(rows[k]), count(wrong[k]), Bar(percent(rates[k]), rates[k]))
        for k in np.argsort(-wrong, kind="stable")
        if rows[k]
    ]
    return _grid(("Labelled as", "Unchecked rows", "Likely wrong", "Share wrong"), lines)


def _confusion_totals(audit: Audit, n_classes: int) -> tuple[Array, Array]:
    """For each pair of a given and a suggested class: the expected mistakes, and the suspects."""
    labelled = ~audit.missing
    pairs = audit.given[labelled].astype(np.intp) * n_classes + audit.suggested[labelled]
    chances = audit.probability[labelled]
    expected, listed = (
        np.bincount(pairs, each, n_classes**2) for each in (chances, chances > SUSPECT)
    )
    return expected, listed


def confusions(model: Reviewing) -> Grid | None:
    if (classes := model.classes) is None:
        return None
    expected, listed = model._summed(partial(_confusion_totals, n_classes=len(classes)))
    lines: list[Any] = [
        (
            *(cell(classes[k]) for k in divmod(pair, len(classes))),
            count(listed[pair]),
            Bar(count(expected[pair]), expected[pair] / expected.max()),
        )
        for pair in np.argsort(-expected, kind="stable")[:MOST_CONFUSIONS]
        if expected[pair] >= 0.5
    ]
    return _grid(("Labelled as", "Probably is", "Suspects", "Likely mistakes"), lines)


def by_column(model: Reviewing, split: own_columns.Split) -> Grid | None:
    """The model's rate of wrong labels for each value, beside the random sample's."""
    audit, n_parts = model._audit, len(split.values)
    judged = ~audit.clean & ~audit.missing
    rows, wrong = (
        np.bincount(split.parts[judged], weights, n_parts)
        for weights in (None, audit.probability[judged])
    )
    rates: Floats = wrong / np.maximum(rows, 1)
    header = [cell(split.name), "Unchecked rows", "Wrong, by the model"]
    lines: list[list[str | Bar]] = [
        [cell(value) or "(empty)", count(n), Bar(percent(rate), rate)]
        for value, n, rate in zip(split.values, rows, rates, strict=True)
    ]
    if found := supported_estimate(model, "noise_rate", split=split):
        header.append("Wrong, by the random sample")
        for line, interval, n in zip(lines, _intervals(found), found["verified"], strict=True):
            line.append(_share(*interval) if n > 1 else "too few checked rows")
    return _grid(header, [lines[k] for k in np.argsort(-wrong, kind="stable") if rows[k]])


def shares(model: Reviewing) -> Grid | None:
    if (classes := model.classes) is None or not (found := supported_estimate(model, "share")):
        return None
    given = model._summed(partial(_class_totals, n_classes=len(classes)))[0]
    intervals = _intervals(found)
    lines: list[Any] = [
        (cell(classes[k]), percent(given[k] / max(given.sum(), 1)), _share(*intervals[k]))
        for k in np.argsort(-found["estimate"], kind="stable")
    ]
    return _grid(("Class", "As labelled", "True share"), lines)


def other_estimates(model: Reviewing) -> Grid | None:
    wanted: list[tuple[str, str, Callable[..., str | Bar]]] = [
        ("accuracy", "Labels that were right as first given", _share)
    ]
    if model.classes is None:
        wanted.insert(0, ("mean", "The true mean", _amount))
        wanted.append(("error", "The model's typical error on new rows (RMSE)", _amount))
    else:
        wanted.append(("error", "New rows that the model would get wrong", _share))
    lines = [
        (name, shown(*_intervals(found)[0]))
        for quantity, name, shown in wanted
        if (found := supported_estimate(model, quantity))
    ]
    return _grid(("Figure", "Estimate"), lines)


def suspects(model: Reviewing, chosen: Audit, own_rows: Any) -> Grid | None:
    """`own_rows` are the chosen rows of the user's table, if the page is to show them."""
    columns = chosen.columns(model.classes)
    if model.classes is None:
        gaps = np.abs(columns["given"] / 2 - columns["suggested"] / 2)
        suggested = list(map(amount, columns["suggested"], gaps))
    else:
        suggested = list(map(cell, columns["suggested"]))
    header = ["Row", "Labelled as", "Probably is", "Chance it is wrong"]
    cells: list[Sequence[str | Bar]] = [
        list(map(str, columns["row"])),
        list(map(cell, columns["given"])),
        suggested,
        [Bar(percent(min(chance, 0.99)), chance) for chance in columns["probability"]],
    ]
    if own_rows is not None:
        header += map(cell, own_rows.columns)
        cells += [list(map(cell, values)) for values in _column_values(own_rows)]
    return Grid(header, list(zip(*cells, strict=True))) if len(chosen.given) else None


def _column_values(rows: Any) -> list[Sequence[Any]]:
    """Of a pandas or narwhals frame, with None for what is missing."""
    if not frames.is_pandas(rows, "DataFrame"):
        return [column.to_list() for column in rows.iter_columns()]
    return [
        [
            None if missing else value
            for value, missing in zip(column.array, column.isna(), strict=True)
        ]
        for _, column in rows.items()
    ]
