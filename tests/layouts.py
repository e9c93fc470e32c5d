"""The ways in which users hold one matrix."""

import numpy as np
from scipy import sparse


def _csr64(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def _read_only(X):
    frozen = X.copy()
    frozen.flags.writeable = False
    return frozen


# The core reads all of these in place.
VIEWS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 fortran": lambda X: np.asfortranarray(X, dtype=np.float32),
    "read-only": _read_only,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "leading columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "csr": sparse.csr_matrix,
    "csr float32": lambda X: sparse.csr_array(X.astype(np.float32)),
    "csr 64-bit": _csr64,
}


def exact_in_float32(X):
    return X.astype(np.float32).astype(np.float64)


def thinned(X, density, seed=0):
    return X * (np.random.default_rng(seed).random(X.shape) < density)
