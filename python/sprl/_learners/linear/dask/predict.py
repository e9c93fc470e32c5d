"""Lazy predictions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sprl._base.types import Array, Floats
from sprl._data.labels import count_scores
from sprl._learners.interface import Predictor
from sprl._learners.linear.dask.cluster import blocks_of, later, stacked


def map_scores(
    X: Any, predictor: Predictor, function: Callable[[Floats], Array], classes: Array | None
) -> Any:
    blocks = blocks_of(X)
    lengths = X.chunks[0] if hasattr(type(X), "chunks") else [math.nan] * len(blocks)
    results = [
        later(_predict, block, predictor=predictor, function_of_scores=function, number=number)
        for number, block in enumerate(blocks)
    ]
    return stacked(results, lengths, function(np.zeros((1, count_scores(classes)))))


def _predict(
    X: Any, predictor: Predictor, function_of_scores: Callable[[Floats], Array], number: int
) -> Array:
    try:
        return function_of_scores(predictor.scores(X))
    except ValueError as error:
        raise ValueError(f"In block {number} of X: {error}") from None
