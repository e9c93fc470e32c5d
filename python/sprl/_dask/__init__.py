"""Fits on Dask collections. Blocks run the core's kernels and return sums; docs/scaling.md has more."""
