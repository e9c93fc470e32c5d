"""A column of text, as the vectors of a sentence model."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np

from sprl._base.extras import needs_extra
from sprl._base.progress import progress_bar
from sprl._base.types import Floats
from sprl._data.columns.blocks import Block
from sprl._data.columns.cells import Cells, Coded, as_coded
from sprl._data.columns.vectors import Vectors

Embedder: TypeAlias = str | Callable[[list[str]], Any]

BATCH = 128  # Texts between two steps of the progress bar.


def read_embedder(embed: Any) -> Embedder | None:
    if isinstance(embed, str | os.PathLike):
        # A folder must still be found after the working directory has changed.
        return os.path.abspath(embed) if os.path.isdir(embed) else os.fspath(embed)
    if embed is None or callable(embed):
        return getattr(embed, "encode", embed)  # A loaded sentence model is callable on tensors.
    raise TypeError(
        "embed must be a sentence model's name or folder, or a function from a list of texts to "
        f"their vectors, not {embed!r}."
    )


@lru_cache(maxsize=1)
def _sentence_model(name: str) -> Any:
    with needs_extra("embed"):
        from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name, trust_remote_code=False)


def _embed_batch(embedder: Embedder, texts: list[str]) -> Floats:
    if isinstance(embedder, str):
        return _sentence_model(embedder).encode(texts, show_progress_bar=False)
    vectors = np.asarray(embedder(texts), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ValueError(
            f"embed must return one vector of finite numbers for each text. For {len(texts)} "
            f"texts it gave shape {vectors.shape}, with {np.sum(~np.isfinite(vectors))} "
            "values that are not finite."
        )
    return vectors


def _embed(embedder: Embedder, cells: Coded, progress: bool | None) -> Floats:
    """One vector a row. Texts go in order of length, since a batch is padded to its longest."""
    order = np.argsort([len(text) for text in cells.texts], kind="stable")
    starts, batches = range(0, len(order), BATCH), []
    with progress_bar(progress, len(starts), "batch") as tick:
        for start in starts:
            texts = [cells.texts[position] for position in order[start : start + BATCH]]
            batches.append(_embed_batch(embedder, texts))
            tick()
    return cells.spread(np.concatenate(batches)[np.argsort(order)], np.nan)


@dataclass(frozen=True, eq=False)
class Embedding:
    kind: ClassVar[str] = "embedded text"
    name: str
    embedder: Embedder
    vectors: Vectors
    progress: bool | None = None  # None or False: a prediction shows a bar only if it proves long

    @classmethod
    def fit(
        cls, name: str, cells: Coded, embedder: Embedder, has_missing: bool, progress: bool | None
    ) -> tuple[Embedding, Block]:
        """With the encoded cells, which saves a second pass."""
        embedded = _embed(embedder, cells, progress)
        vectors = Vectors.fit(name, embedded, has_missing)
        return cls(name, embedder, vectors, progress and None), vectors.encode(embedded)

    def encode(self, cells: Cells) -> Block:
        cells = as_coded(self.name, cells)
        embedded = _embed(self.embedder, cells, self.progress) if cells.texts else cells
        return self.vectors.encode(embedded)
