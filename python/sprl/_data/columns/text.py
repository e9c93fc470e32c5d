"""A column of free text, as TF-IDF."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sprl._base.extras import needs_extra
from sprl._base.types import Floats
from sprl._data.columns.blocks import Block
from sprl._data.columns.cells import Cells, Coded, as_coded
from sprl._data.columns.terms import UNSPACED, TermCounts

MOST_TERMS = 2**18  # The commonest are kept. This bounds the size of the model, not of the table.

_WORD = re.compile(rf"[^\s{UNSPACED}]+|[{UNSPACED}]")


def mean_words(cells: Coded) -> float:
    return float(np.mean([len(_WORD.findall(text)) for text in cells.probe()]))


def _weighting() -> Any:
    with needs_extra("table"):
        from sklearn.feature_extraction.text import TfidfTransformer

    return TfidfTransformer(sublinear_tf=True)


def _count(cells: Coded) -> TermCounts:
    """The last line is that of missing cells, which their code of -1 picks."""
    return TermCounts.of([*cells.texts, ""])


@dataclass(frozen=True, eq=False)
class Text:
    """The words and pairs of words that are in at least two texts. Trees get none of them."""

    kind: ClassVar[str] = "text"
    name: str
    terms: tuple[str, ...]
    idf: Floats

    @classmethod
    def fit(cls, name: str, cells: Coded) -> tuple[Text, Block] | None:
        """With the encoded cells, which saves a second pass. None if no term is in two texts."""
        found = _count(cells)
        n_texts = np.bincount(found.counts.indices, minlength=found.counts.shape[1])
        columns = np.flatnonzero(n_texts >= 2)
        if len(columns) == 0:
            return None
        terms = found.terms(columns)
        order = np.array(sorted(range(len(terms)), key=terms.__getitem__))
        commonest = np.argsort(-n_texts[columns[order]], kind="stable")[:MOST_TERMS]
        order = order[np.sort(commonest)]

        places = np.full(len(n_texts), -1)
        places[columns[order]] = np.arange(len(order))
        counts = found.placed(places, len(order))
        kept = tuple(terms[position] for position in order.tolist())
        encoder = cls(name, kept, _weighting().fit(counts).idf_)
        return encoder, encoder._weighted(counts, cells)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def _weighted(self, counts: Any, cells: Coded) -> Block:
        weighting = _weighting()
        weighting.idf_ = self.idf
        return Block([weighting.transform(counts, copy=False)[cells.codes]])

    def encode(self, cells: Cells) -> Block:
        cells = as_coded(self.name, cells)
        found = _count(cells)
        terms = found.terms(np.arange(found.counts.shape[1]))
        places = np.array([self._places.get(term, -1) for term in terms], np.intp)
        return self._weighted(found.placed(places, len(self.terms)), cells)
