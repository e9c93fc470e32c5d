"""Counts of the words, and of the pairs of neighbouring words, in many texts.

Python visits each text once, to split it at its spaces. Only the distinct pieces are then folded
and searched for words, and pairs are found as whole numbers, so few strings are ever made.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sprl._base.types import Positions
from sprl._data.columns.spelling import fold

# Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{UNSPACED}]+|[{UNSPACED}!?]")


@dataclass(frozen=True)
class TermCounts:
    counts: Any  # CSR, with a line for each text, and a column for each word and then each pair.
    words: list[str]
    pairs: Positions  # Each is len(words) * its first word + its second word.

    @classmethod
    def of(cls, texts: Sequence[str]) -> TermCounts:
        pieces, piece_ids, text_starts = _numbered(map(str.split, texts))
        words, word_ids, piece_starts = _numbered(_WORD.findall(fold(each)) for each in pieces)

        # Each piece gives way to its words, so that `found` has the words of all texts in order.
        sizes = np.diff(piece_starts)[piece_ids]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        offsets = np.repeat(piece_starts[piece_ids] - starts[:-1], sizes)
        found = word_ids[offsets + np.arange(len(offsets))]
        lines = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(starts[text_starts]))

        in_one_text = lines[:-1] == lines[1:]
        pair_ids, pairs = pd.factorize((len(words) * found[:-1] + found[1:])[in_one_text])
        lines = np.concatenate([lines, lines[1:][in_one_text]])
        columns = np.concatenate([found, len(words) + pair_ids], dtype=np.int32)
        shape = len(texts), len(words) + len(pairs)
        counts = sparse.csr_matrix((np.ones(len(lines), np.float32), (lines, columns)), shape)
        return cls(counts, words, pairs)

    def terms(self, columns: Positions) -> list[str]:
        """What these columns count. They must be in rising order."""
        words, is_word = self.words, columns < len(self.words)
        firsts, seconds = np.divmod(self.pairs[columns[~is_word] - len(words)], len(words))
        pairs = zip(firsts.tolist(), seconds.tolist(), strict=True)
        singles = [words[word] for word in columns[is_word].tolist()]
        return singles + [f"{words[first]} {words[second]}" for first, second in pairs]

    def placed(self, places: Positions, width: int) -> Any:
        """The counts, with each column moved to its place. A place of -1 drops it."""
        columns = places[self.counts.indices]
        kept = np.flatnonzero(columns >= 0)
        starts = np.searchsorted(kept, self.counts.indptr)
        shape = self.counts.shape[0], width
        moved = sparse.csr_matrix((self.counts.data[kept], columns[kept], starts), shape)
        moved.sort_indices()
        return moved


def _numbered(lists: Iterable[list[str]]) -> tuple[list[str], Positions, Positions]:
    """The distinct strings, each item's position among them, and where each list starts."""
    positions: defaultdict[str, int] = defaultdict(count().__next__)
    items: list[int] = []
    starts = [0]
    for strings in lists:
        items += map(positions.__getitem__, strings)
        starts.append(len(items))
    return list(positions), np.array(items, np.intp), np.array(starts, np.intp)
