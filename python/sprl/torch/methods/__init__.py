"""The training methods. Pass one as `method=`; each name alone gives the default settings."""

from sprl.torch.methods._base import Method
from sprl.torch.methods._cdr import CDR
from sprl.torch.methods._coteaching import CoTeaching
from sprl.torch.methods._dividemix import DivideMix
from sprl.torch.methods._elr import ELR
from sprl.torch.methods._elr_plus import ELRPlus
from sprl.torch.methods._plain import Plain
from sprl.torch.methods._reweight import Reweight
from sprl.torch.methods._rocl import RoCL
from sprl.torch.methods._small_loss import SmallLoss
from sprl.torch.methods._sprl import SPRL

__all__ = [
    "CDR",
    "ELR",
    "METHODS",
    "SPRL",
    "CoTeaching",
    "DivideMix",
    "ELRPlus",
    "Method",
    "Plain",
    "Reweight",
    "RoCL",
    "SmallLoss",
]

_ALL = (SPRL, Plain, SmallLoss, CoTeaching, Reweight, RoCL, DivideMix, ELR, ELRPlus, CDR)
METHODS: dict[str, type[Method]] = {method.name: method for method in _ALL}
