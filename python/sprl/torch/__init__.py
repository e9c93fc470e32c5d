"""Train a PyTorch classifier on a few clean rows and many noisy ones."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError('sprl.torch needs PyTorch: pip install "sprl[torch]"')

from sprl.torch import losses, methods
from sprl.torch._fit import fit
from sprl.torch._model import NetworkModel

__all__ = ["NetworkModel", "fit", "losses", "methods"]
