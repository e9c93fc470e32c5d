"""The baseline."""

from dataclasses import dataclass

from torch import Tensor

from sprl.torch._training import Batch
from sprl.torch.methods._base import Method


@dataclass(kw_only=True)
class Plain(Method):
    """Cross-entropy on every labelled row."""

    name = "plain"

    def loss(self, batch: Batch) -> Tensor:
        return self.run.cross_entropy(batch)
