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
from sprl._data.columns.spelling import fold

MOST_TERMS = 2**18  # The commonest are kept. This bounds the size of the model, not of the table.

# Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = rf"[^\W{_UNSPACED}]+|[{_UNSPACED}!?]"
_WORD = re.compile(rf"[^\s{_UNSPACED}]+|[{_UNSPACED}]")


def mean_words(cells: Coded) -> float:
    return float(np.mean([len(_WORD.findall(text)) for text in cells.probe()]))


def _vectorizer(**options: Any) -> Any:
    with needs_extra("table"):
        from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        preprocessor=fold,
        token_pattern=_TOKEN,
        ngram_range=(1, 2),
        sublinear_tf=True,
        dtype=np.float32,
        **options,
    )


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
        vectorizer = _vectorizer(min_df=2, max_features=MOST_TERMS)
        try:
            # The empty text is the line of missing cells, which their code of -1 picks.
            lines = vectorizer.fit_transform([*cells.texts, ""])
        except ValueError:  # This is how scikit-learn reports an empty vocabulary.
            return None
        lines.sort_indices()
        terms = tuple(vectorizer.get_feature_names_out())
        return cls(name, terms, vectorizer.idf_), Block([lines[cells.codes]])

    @cached_property
    def _fitted(self) -> Any:
        vectorizer = _vectorizer(vocabulary=self.terms)
        vectorizer.idf_ = self.idf
        return vectorizer

    def encode(self, cells: Cells) -> Block:
        cells = as_coded(self.name, cells)
        return Block([self._fitted.transform([*cells.texts, ""])[cells.codes]])
