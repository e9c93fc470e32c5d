"""One table's rows, encoded for each kind of learner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sprl._base.types import Array


@dataclass(frozen=True)
class Views:
    """Both matrices have one line for each row of the table.

    Attributes:
        linear: A dense or CSR matrix of finite numbers, for the linear learner.
        trees: A dense matrix of raw numbers and category codes, with NaN where a value is missing
            or unseen. None if the table has only free text and embeddings.
        categorical: The columns of `trees` that hold category codes.
    """

    linear: Any
    trees: Array | None
    categorical: tuple[int, ...]
