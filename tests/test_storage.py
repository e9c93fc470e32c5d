import datetime
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import sprl
from sprl import _storage
from sprl.datasets import make_classification, make_regression

NUMBERS, CLASSES = make_regression(20, 100, 3), make_classification(20, 100, 3)
WORDS = np.where(CLASSES.y > 0, "yes", "nö").astype(object)
INDEXES = {
    "range": pd.RangeIndex(5, 245, 2),
    "text": pd.Index([f"r{i}" for i in range(120)], name="id"),
    "zoned": pd.date_range("2020-03-01", periods=120, tz="Europe/Oslo"),
    "periods": pd.period_range("2020-01", periods=120, freq="M"),
    "nullable": pd.Index([None, *range(119)], dtype="Int64"),
    "levels": pd.MultiIndex.from_product([["a", "b"], range(60)], names=["group", None]),
}


def fit_classes(X, **options):
    return sprl.fit(X, WORDS, CLASSES.clean_idx, **options)


MODELS = {
    "numbers": lambda: sprl.fit(NUMBERS.X, NUMBERS.y, NUMBERS.clean_idx),
    "preset": lambda: fit_classes(CLASSES.X, preset="paper", lambda_max=np.inf),
    "loss object": lambda: fit_classes(CLASSES.X, loss=sprl.losses.GCE(0.3, smoothing=0.1)),
    "polars": lambda: fit_classes(pl.DataFrame(CLASSES.X)),
    **{k: lambda v=v: fit_classes(pd.DataFrame(CLASSES.X, index=v)) for k, v in INDEXES.items()},
}


def state(model):
    names = "coef intercept classes selected issue_probability noise_rate transition_matrix"
    names += " params n_iter converged feature_names"
    values = {name: getattr(model, name) for name in names.split()}
    return (
        values,
        vars(model.history),
        model.next_to_verify(9),
        model.predict(CLASSES.X),
        repr(model),
    )


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_comes_back_whole(kind, tmp_path):
    model = MODELS[kind]()
    model.save(tmp_path / "model.sprl")
    assert [path.name for path in tmp_path.iterdir()] == ["model.sprl"]
    for copy in (sprl.load(tmp_path / "model.sprl"), pickle.loads(pickle.dumps(model))):
        assert_equal(state(copy), state(model))
        if kind in INDEXES:
            pd.testing.assert_frame_equal(copy.issues(100), model.issues(100), check_freq=False)
        else:
            assert_array_equal(copy.issues(100), model.issues(100))


@pytest.mark.parametrize("version", range(1, _storage.FORMAT_VERSION + 1))
def test_every_released_format_opens(version):
    folder = Path(__file__).with_name("saved")
    model = sprl.load(folder / f"format_{version}.sprl")
    expected = json.loads((folder / f"format_{version}.json").read_text())
    X = pd.DataFrame(expected["X"], columns=["length", "width"])
    assert_allclose(model.predict_proba(X), expected["probabilities"])
    assert model.predict(X).tolist() == expected["predictions"]
    assert model.issues(3).reset_index().to_dict("list") == expected["issues"]
    assert model.next_to_verify(3).tolist() == expected["next_to_verify"]
    assert model.params["loss"] == sprl.losses.GCE(0.5)
    assert model.history.n_selected[-1] == model.selected.sum()


def test_a_damaged_file_is_refused_or_harmless(tmp_path):
    model, path, rng = MODELS["numbers"](), tmp_path / "model", np.random.default_rng(0)
    whole = _storage.to_bytes(model)
    for size in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short"):
            sprl.load(path)
    for position in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            copy = sprl.load(path)
        except ValueError:
            continue
        assert_equal(state(copy), state(model))


def test_a_newer_file_says_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_storage, "FORMAT_VERSION", 99)
        MODELS["numbers"]().save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        sprl.load(tmp_path / "model")


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "archive.npz", header=np.array([Trap()]))
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    for name in ("archive.npz", "pickle"):
        with pytest.raises(ValueError, match="not a complete sprl model"):
            sprl.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        MODELS["numbers"]().save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_time_zone_without_a_name_comes_back_as_utc():
    zone = datetime.timezone(datetime.timedelta(hours=1), "Home")
    index = pd.date_range("2020", periods=len(CLASSES.y), freq="h", tz=zone)
    model = fit_classes(pd.DataFrame(CLASSES.X, index=index))
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.issues().index.equals(model.issues().index.tz_convert("UTC"))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.sprl"):
        fit_classes(CLASSES.X).save(tmp_path / "none" / "model.sprl")
