"""`fit_table` for a Dask frame: encoders are fitted on a sample, and applied on the workers."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import dask
import numpy as np
import pandas as pd

from sprl._base.types import Array, Flags, Floats
from sprl._data.attributes import Segment, segment_numbers
from sprl._data.columns.attributes import TableAttributes
from sprl._data.columns.cells import is_missing
from sprl._data.columns.embedding import Embedder
from sprl._data.columns.encoder import TableEncoder
from sprl._data.columns.label import Answers, LabelColumns, LabelReader
from sprl._data.columns.mistakes import check_no_copy, read_checked_labels
from sprl._data.columns.roles import Roles
from sprl._data.columns.table import Table
from sprl._data.frames import Origin
from sprl._data.labels import MOST_CLASSES, Column
from sprl._data.options import Options
from sprl._data.provenance import Provenance
from sprl._data.targets import build_targets
from sprl._fit_dask import TableFacts, fit_distributed
from sprl._learners.linear.dask.cluster import blocks_of, compute, later, merged, stacked
from sprl._method.segments import faulty_segments
from sprl._results.audit import Audit
from sprl._results.distributed import DistributedResult
from sprl._results.model import Model
from sprl._results.own_columns import LentTable
from sprl._results.table import TablePredictor

SAMPLE_ROWS = 100_000  # Such a sample all but surely has every category of 1 row in 10,000.
MOST_SPELLINGS = 10 * MOST_CLASSES  # More distinct labels than this are numbers, or are refused.


@dataclass(frozen=True, eq=False)
class _Readers:
    """What every partition is read with."""

    encoder: TableEncoder
    labels: LabelReader
    classes: Array | None
    any_clean: bool
    segments: tuple[Segment, ...] = ()

    def read(self, table: Table) -> Answers:
        return self.labels.read(LabelColumns.of(table, self.labels.roles), self.classes)


@dataclass(frozen=True)
class _Encoded:
    """One partition. One task makes all its fields, so that their rows cannot fall out of step."""

    X: Any
    y: Column
    original: Column
    verified: Flags
    reviewed: Flags
    weights: Floats | None
    origin: Origin
    provenance: Provenance


def fit_dask_table(
    frame: Any,
    parts: dict[str, Any],
    embedder: Embedder | None,
    learner: str,
    options: dict[str, Any],
) -> Model:
    """`parts` has the arguments that name columns, and `options` has `fit`'s."""
    if learner == "trees":
        raise ValueError(
            'learner="trees" needs the rows in memory, and a Dask frame\'s are never gathered. Use '
            'learner="linear", or pass table.compute().'
        )
    if not hasattr(frame, "columns"):
        raise TypeError("The table must be a frame with named columns. For an array, use sprl.fit.")
    if options.get("sample_weight") is not None:
        raise TypeError("With a Dask frame, sample_weight must be the name of one of its columns.")
    roles = Roles.read(list(map(str, frame.columns)), **parts)
    if roles.groups:
        raise ValueError("groups needs the rows in memory. Leave it out, or pass table.compute().")
    used = {*roles.label_columns, roles.weight, roles.confidence, *roles.features}
    blocks = blocks_of(frame[[name for name in frame.columns if str(name) in used]])
    early = Options.read(**{name: options.get(name) for name in ("task", "seed", "progress")})
    readers = _fit_on_sample(blocks, roles, embedder, early)
    if roles.verified and readers.any_clean:
        readers = replace(readers, segments=_find_segments(blocks, readers))

    shared = later(lambda: readers)  # One task holds them, which Dask does not look inside.
    encoded = dask.persist(*[later(_encode, block, shared) for block in blocks])

    def field(name: str, *trailing: int) -> Any:
        pieces = [later(attrgetter(name), each) for each in encoded]
        return stacked(pieces, [math.nan] * len(pieces), np.empty((0, *trailing)))

    (shapes,) = compute([later(attrgetter("X.shape"), each) for each in encoded])
    filled = [each for each, (n_rows, _) in zip(encoded, shapes, strict=True) if n_rows]
    origins = dask.persist(*[later(attrgetter("origin"), each) for each in filled])
    options |= {
        "sample_weight": field("weights") if roles.weight else None,
        "original_y": field("original") if readers.any_clean else None,
        "reviewed_idx": field("reviewed") if roles.reviewed else None,
    }
    provenances = [later(attrgetter("provenance"), each) for each in filled]
    options["known"] = TableFacts(readers.classes, provenances, readers.segments)
    options["task"] = "regression" if readers.classes is None else "classification"
    model = fit_distributed(field("X", shapes[0][1]), field("y"), field("verified"), **options)
    assert isinstance(model, DistributedResult)
    # The fit saw only matrices, so each block's audit gets its partition's index back.
    model._audits[:] = [
        later(_with_origin, *pair) for pair in zip(model._audits, origins, strict=True)
    ]
    model._predictor = TablePredictor(readers.encoder, model._predictor, readers.labels)
    model._table = LentTable(frame)
    return model


def _fit_on_sample(
    blocks: list[Any], roles: Roles, embedder: Embedder | None, options: Options
) -> _Readers:
    size, seed = math.ceil(SAMPLE_ROWS / len(blocks)), options.seed or 0
    samples = [later(_sample, b, size=size, seed=(seed, k)) for k, b in enumerate(blocks)]
    labels = [later(_label_columns, block, roles=roles) for block in blocks]
    sample, spellings, lengths = compute(
        merged(_join, samples), merged(_distinct, labels), [later(len, block) for block in blocks]
    )
    # The sample shows which spelling is commonest, but only every row shows every class.
    labelled = Table(_join(sample[spellings.columns], spellings))
    reader, answers, classes = read_checked_labels(
        labelled, replace(roles, confidence=None), options.task
    )
    reader = replace(reader, roles=roles)
    table = Table(sample)
    columns = {name: table.cells(name) for name in roles.features}
    sampled = reader.read(LabelColumns.of(table, roles), classes)
    check_no_copy(columns, sampled, roles.label)
    encoder, _ = TableEncoder.fit(
        columns,
        labelled=~sampled.y.missing,
        named=roles.named,
        embedder=embedder,
        progress=options.progress,
        sampled_share=table.n_rows / sum(lengths),
    )
    return _Readers(encoder, reader, classes, bool(answers.clean.any()))


def _find_segments(blocks: list[Any], readers: _Readers) -> tuple[Segment, ...]:
    """From the verified rows, which are few enough to gather."""
    size, name = math.ceil(SAMPLE_ROWS / len(blocks)), readers.labels.roles.verified
    (rows,) = compute(merged(_join, [later(_filled, b, name=name, size=size) for b in blocks]))
    table = Table(rows)
    answers = readers.read(table)
    checked, original = np.flatnonzero(answers.verified), answers.original(readers.classes)
    targets = build_targets(answers.y, checked, readers.classes, None, original)
    targets = replace(targets, provenance=answers.provenance)
    return faulty_segments(targets, TableAttributes(readers.encoder, table.cells))


def _filled(block: Any, name: str, size: int) -> Any:
    return block.take(np.flatnonzero(~is_missing(Table(block).cells(name)))[:size])


def _sample(block: Any, size: int, seed: tuple[int, int]) -> Any:
    if len(block) <= size:
        return block
    return block.take(np.sort(np.random.default_rng(seed).choice(len(block), size, replace=False)))


def _join(*frames: Any) -> Any:
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


def _label_columns(block: Any, roles: Roles) -> Any:
    return _distinct(block[[c for c in block.columns if str(c) in roles.label_columns]])


def _distinct(*frames: Any) -> Any:
    """Rows that hold the distinct values of each column and the distinct pairs, up to a bound."""
    joined = _join(*frames)
    firsts = (~part.duplicated().to_numpy() for part in (joined, *dict(joined.items()).values()))
    return joined[np.logical_or.reduce([new & (new.cumsum() <= MOST_SPELLINGS) for new in firsts])]


def _encode(block: Any, readers: _Readers) -> _Encoded:
    table = Table(block)
    answers = readers.read(table)
    weights = readers.labels.roles.read_weights(table, answers.y.missing)
    X = readers.encoder.encode(table).linear
    original = answers.original(readers.classes)
    checked = answers.verified, answers.reviewed
    numbers = segment_numbers(readers.segments, TableAttributes(readers.encoder, table.cells))
    provenance = replace(answers.provenance, segment=numbers)
    return _Encoded(X, answers.y, original, *checked, weights, Origin.of(block, None), provenance)


def _with_origin(audit: Audit, origin: Origin) -> Audit:
    return replace(audit, origin=origin)
