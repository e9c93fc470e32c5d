"""Fits on Dask collections. Blocks run the core's kernels and return sums."""
