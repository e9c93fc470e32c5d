"""The fitted network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from torch import nn

from sprl._base.types import Floats
from sprl._data.frames import check_names
from sprl._results.model import Model
from sprl.torch._inputs import Inputs
from sprl.torch._items import Collate
from sprl.torch._networks import as_scores, evaluate


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    module: nn.Module
    n_classes: int
    batch_size: int
    names: tuple[Any, ...] | None
    collate_fn: Collate | None = None
    num_workers: int = 0

    def scores(self, X: Any) -> Floats:
        inputs = Inputs(X, self.module, self.collate_fn, self.num_workers)
        check_names(inputs.names, self.names)
        if len(inputs) == 0:
            return np.empty((0, 1 if self.n_classes == 2 else self.n_classes))
        return as_scores(evaluate(self.module, inputs, self.batch_size))


class NetworkModel(Model):
    """A `sprl.Model` around a trained network. `sprl.torch.fit` makes one."""

    @property
    def module(self) -> nn.Module:
        """The trained copy, in evaluation mode. Its outputs follow the order of `classes`."""
        return cast(NetworkPredictor, self._predictor).module

    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        facts = [(name, str(self.params[name])) for name in ("method", "epochs")]
        facts += [fact for fact in super()._summary()[1] if fact[0] not in ("loss", "passes")]
        return "sprl.torch.NetworkModel", facts
