"""Rows of an array, tensor, frame or Dataset, fetched a batch at a time."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from sprl._base.types import Array, Positions
from sprl._data import frames
from sprl._data.features import is_sparse, read_features

ROWS_A_CHECK = 4096


def on_host(data: Any) -> Any:
    return data.detach().cpu().numpy() if isinstance(data, Tensor) else data


class Inputs:
    """X stays where it is. Each batch moves to `module`'s device, in its floating type."""

    def __init__(self, X: Any, module: nn.Module) -> None:
        weights = next(module.parameters())
        self.device, self._dtype = weights.device, weights.dtype
        self._takes_ids = any(
            isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules()
        )
        self.names: tuple[Any, ...] | None = None
        if isinstance(X, DataLoader | IterableDataset):
            raise TypeError("X must give rows by position: pass a Dataset, not a loader or stream.")
        if isinstance(X, Dataset):
            if not isinstance(X, Sized):
                raise TypeError("X is a Dataset with no __len__.")
        elif is_sparse(X):
            X = X.tocsr()
        elif frames.library_of(X):
            features, frame = read_features(X), frames.wrap(X)
            X, self.names = features.data, features.names
            if self._takes_ids and all(dtype.is_integer() for dtype in frame.schema.dtypes()):
                X = frame.to_numpy()
        elif isinstance(X, Tensor):
            X = X.detach()
        else:
            X = np.where(X.mask, np.nan, X) if np.ma.is_masked(X) else np.asarray(X)
            if X.dtype.kind not in "biuf":
                raise TypeError(f"X must hold real numbers, not {X.dtype}.")
        self._X = X
        if not isinstance(X, Dataset):
            if X.ndim < 2:
                raise ValueError(f"X needs an axis for the rows and one more, not shape {X.shape}.")
            self._check_finite()

    def __len__(self) -> int:
        return int(len(self._X) if isinstance(self._X, Dataset) else self._X.shape[0])  # type: ignore[arg-type]

    def chunks(self, size: int, rows: Positions | None = None) -> list[Positions]:
        rows = np.arange(len(self)) if rows is None else rows
        return [rows[i : i + size] for i in range(0, len(rows), size)]

    def take(self, rows: Positions) -> Tensor:
        """A copy, so that a module or an augmentation may work in place."""
        if isinstance(self._X, Dataset):
            items = (self._X[row] for row in rows.tolist())
            x = torch.stack([_as_tensor(i[0] if isinstance(i, tuple | list) else i) for i in items])
        elif isinstance(self._X, Tensor):
            x = self._X[torch.from_numpy(rows)]
        else:
            x = _from_array(self._X[rows].toarray() if is_sparse(self._X) else self._X[rows])
        ids = self._takes_ids and not x.is_floating_point()
        return x.to(self.device, torch.long if ids else self._dtype)

    def labels(self) -> list[Any] | None:
        """The second part of each item, if X is a Dataset of pairs."""
        if not isinstance(self._X, Dataset):
            return None
        labels = []
        for row in range(len(self)):
            item = self._X[row]
            if not isinstance(item, tuple | list) or len(item) < 2:
                return None
            labels.append(item[1])
        if labels and isinstance(labels[0], Tensor):
            return torch.stack(labels).tolist()
        return labels

    def _check_finite(self) -> None:
        for rows in self.chunks(ROWS_A_CHECK):
            finite = self.take(rows).isfinite().flatten(1).all(1)
            if not finite.all():
                raise ValueError(
                    f"X has a NaN, an infinity or a value too large for {self._dtype} at row "
                    f"{rows[~on_host(finite)][0]}."
                )


def _as_tensor(item: Any) -> Tensor:
    if isinstance(item, Tensor):
        return item.detach()
    if (array := np.array(item)).dtype.kind not in "biuf":
        raise TypeError(f"A Dataset's item must be x or (x, label), x a tensor, not {type(item)}.")
    return _from_array(array)


def _from_array(array: Array) -> Tensor:
    """PyTorch has neither foreign byte orders nor long doubles."""
    dtype = np.dtype(f"{array.dtype.kind}{min(array.itemsize, 8)}")
    return torch.from_numpy(array.astype(dtype, copy=False))
