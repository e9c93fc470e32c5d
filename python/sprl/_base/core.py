"""The compiled core, built for the best SIMD level that this CPU runs."""

import os

from sprl._cpu import runs_avx2_build

if runs_avx2_build() and os.environ.get("SPRL_SIMD") != "baseline":
    from sprl._core_avx2 import *  # noqa: F403
else:
    from sprl._core_baseline import *  # noqa: F403
