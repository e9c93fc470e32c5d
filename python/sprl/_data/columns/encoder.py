"""All the columns of a table, from raw cells to the learners' views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sprl._base.types import Flags
from sprl._data.columns.blocks import assemble, suits_sparse
from sprl._data.columns.cells import Cells, is_missing
from sprl._data.columns.embedding import Embedder, Embedding
from sprl._data.columns.kinds import Context, Encoder, fit_column
from sprl._data.columns.table import Table
from sprl._data.views import Views

MOST_SHOWN_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class TableEncoder:
    encoders: tuple[Encoder, ...]  # one column may have several
    left_out: tuple[tuple[str, str], ...]  # a column's name, and the reason
    sparse: bool

    @classmethod
    def fit(
        cls,
        columns: Mapping[str, Cells],
        *,
        labelled: Flags | bool = True,
        named: bool = False,
        embedder: Embedder | None = None,
        progress: bool | None = None,
        sampled_share: float = 1.0,
    ) -> tuple[TableEncoder, Views]:
        """The encoder, and the views of these cells.

        A row that has no cell and is not `labelled` has no effect on the encoder. The other options
        are those of `Context`.
        """
        empty = np.logical_and.reduce([is_missing(cells) for cells in columns.values()])
        n_filled = int(np.count_nonzero(~empty | labelled))
        context = Context(n_filled, sampled_share, named, embedder, progress)
        fitted, left_out = [], []
        for name, cells in columns.items():
            outcome = fit_column(name, cells, context)
            if isinstance(outcome, str):
                left_out.append((name, outcome))
            else:
                fitted += outcome
        if not fitted:
            raise ValueError(f"No column can serve as a feature: {_list_reasons(left_out)}.")
        encoders, blocks = zip(*fitted, strict=True)
        if embedder is not None and not any(isinstance(each, Embedding) for each in encoders):
            raise ValueError("embed would go unused, since no feature holds free text.")
        encoder = cls(encoders, tuple(left_out), suits_sparse(blocks))
        return encoder, assemble(blocks, len(empty), encoder.sparse)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(encoder.name for encoder in self.encoders))

    def encode(self, table: Table) -> Views:
        cells = {name: table.cells(name) for name in self.names}
        blocks = [encoder.encode(cells[encoder.name]) for encoder in self.encoders]
        return assemble(blocks, table.n_rows, self.sparse)

    def facts(self) -> list[tuple[str, str]]:
        """How each column was read, as lines of a summary."""
        kinds: dict[str, list[str]] = {}
        for encoder in self.encoders:
            kinds.setdefault(encoder.kind, []).append(encoder.name)
        facts = [(kind, _list(names)) for kind, names in kinds.items()]
        return [*facts, ("left out", _list_reasons(self.left_out))] if self.left_out else facts


def _list(items: list[str]) -> str:
    hidden = len(items) - MOST_SHOWN_COLUMNS
    return ", ".join(items[:MOST_SHOWN_COLUMNS]) + (f" and {hidden} more" if hidden > 0 else "")


def _list_reasons(left_out: Sequence[tuple[str, str]]) -> str:
    return _list([f"{name} ({reason})" for name, reason in left_out])
