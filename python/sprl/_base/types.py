"""Type aliases."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Positions = NDArray[np.intp]
Task = Literal["regression", "classification"]
