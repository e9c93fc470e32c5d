"""Threads, forks, signals and memory."""

import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from layouts import VIEWS
from numpy.testing import assert_array_equal

import sprl
from sprl.datasets import make_classification, make_regression

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)


@pytest.mark.parametrize("preset", ["paper", None])
@pytest.mark.parametrize("make", [make_regression, make_classification])
def test_concurrent_fits_give_the_same_bits(make, preset):
    data = make(50, 6000, 40)

    def fit(_):
        return sprl.fit(data.X, data.y, data.clean_idx, preset=preset, n_threads=3)

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(fit, range(3))
    for model in others:
        assert_array_equal(model.coef, first.coef)
        assert_array_equal(model.history.objective, first.history.objective)


@posix_only
def test_a_fit_works_after_fork():
    script = """
import os, sprl
data = sprl.datasets.make_regression(50, 20000, 40)
fit = lambda: sprl.fit(data.X, data.y, data.clean_idx, preset="paper", n_threads=2).coef
before = fit()
if os.fork() == 0:
    os._exit(int((fit() != before).any()))
print(os.wait()[1])
"""
    assert run_python(script).strip() == "0"


@posix_only
def test_ctrl_c_stops_an_endless_fit():
    # The signal comes from another Python thread, which can run only if the fit frees the GIL.
    script = f"""
import os, signal, threading, sprl
signal.signal(signal.SIGINT, signal.default_int_handler)
data = sprl.datasets.make_classification(50, 5000, 40)
threading.Timer(0.5, os.kill, (os.getpid(), {signal.SIGINT.value})).start()
try:
    sprl.fit(data.X, data.y, data.clean_idx, preset="paper", mu=1 + 1e-12, max_iter=10**12)
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python(script).strip() == "stopped"


def peak_bytes_of_fit(X, data):
    tracemalloc.start()
    try:
        sprl.fit(X, data.y, data.clean_idx, preset="paper").predict(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", VIEWS)
def test_x_is_not_copied(layout):
    data = make_regression(50, 5000, 150)
    assert peak_bytes_of_fit(VIEWS[layout](data.X), data) < data.X.nbytes / 4


def test_a_memory_map_is_not_copied(tmp_path):
    data = make_regression(50, 5000, 150)
    np.save(tmp_path / "X.npy", data.X)
    assert peak_bytes_of_fit(np.load(tmp_path / "X.npy", mmap_mode="r"), data) < data.X.nbytes / 4


@pytest.mark.skipif(sys.platform != "linux" or "LD_PRELOAD" in os.environ, reason="caps memory")
def test_outsized_requests_fit_or_are_refused_under_a_memory_cap():
    script = """
import resource, numpy as np, sprl
X, ids = np.random.default_rng(0).random((40, 200_000)), np.arange(100_000).astype(str)
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30, resource.RLIM_INFINITY))
for preset in (None, "paper"):  # a Gram matrix would take 320 GB
    print(len(sprl.fit(X, X[:, 0], range(10), preset=preset, n_threads=2).coef))
try:
    sprl.fit(np.ones((len(ids), 2)), ids)
except ValueError as error:
    print(error)
"""
    first, second, refusal = run_python(script).splitlines()
    assert first == second == "200000"
    assert "100,000 distinct" in refusal


def test_import_loads_no_optional_package():
    loaded = set(run_python("import sprl, sys; print(*sys.modules)").split())
    optional = {"dask", "matplotlib", "narwhals", "pandas", "scipy", "sklearn", "torch", "tqdm"}
    assert not loaded & optional
