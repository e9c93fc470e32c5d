import datetime
import json
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone
from tables import make_orders, make_reviews
from tiny_estimators import NearestMean

import sprl
from sprl._learners.linear.predictor import LinearPredictor
from sprl._results import file, parts
from sprl.datasets import make_classification, make_regression

SAVED = Path(__file__).with_name("saved")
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
    return sprl.fit(X, WORDS, np.isin(np.arange(120), CLASSES.clean_idx), **options)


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


def test_every_format_has_a_sample():
    samples = {path.name for path in SAVED.glob("*.sprl")}
    assert samples == {f"format_{version + 1}.sprl" for version in range(file.FORMAT_VERSION)}


def test_format_2_opens():
    model = sprl.load(SAVED / "format_2.sprl")
    expected = json.loads((SAVED / "format_2.json").read_text())
    rows = pd.DataFrame(expected["rows"])
    assert_allclose(model.predict_proba(rows), expected["probabilities"], atol=1e-6)
    assert model.predict(rows).tolist() == expected["predictions"]
    assert model.issues(3).index.tolist() == expected["suspects"]
    assert "shop (constant)" in repr(model)
    assert "boosted trees" in repr(model)


def test_format_1_opens():
    model = sprl.load(SAVED / "format_1.sprl")
    expected = json.loads((SAVED / "format_1.json").read_text())
    X = pd.DataFrame(expected["X"], columns=["length", "width"])
    assert_allclose(model.predict_proba(X), expected["probabilities"])
    assert model.predict(X).tolist() == expected["predictions"]
    assert model.issues(3).reset_index().to_dict("list") == expected["issues"]
    assert model.next_to_verify(3).tolist() == expected["next_to_verify"]
    assert model.params["loss"] == sprl.losses.GCE(0.5)
    assert model.history.n_selected[-1] == model.selected.sum()


def test_a_damaged_file_is_refused_or_harmless(tmp_path):
    model, path, rng = MODELS["numbers"](), tmp_path / "model", np.random.default_rng(0)
    whole = file.to_bytes(model._stored())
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
        patch.setattr(file, "FORMAT_VERSION", 99)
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
    def fail(stream, **_):
        stream.write(b"half")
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


def run_python(script, *arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment)


def test_a_new_process_predicts_on_raw_rows(tmp_path):
    table = make_orders(300)[0].assign(review=make_reviews(300)["review"])
    table["price"] = np.exp(table["price"] / 100)
    model = sprl.fit_table(table, "label", verified="checked")
    model.save(tmp_path / "model")
    table.to_csv(tmp_path / "rows.csv")
    script = (
        "import sys, pandas, sprl\n"
        "print(*sprl.load(sys.argv[1]).decision_function(pandas.read_csv(sys.argv[2])))"
    )
    printed = run_python(script, tmp_path / "model", tmp_path / "rows.csv")
    assert_allclose(np.array(printed.split(), float), model.decision_function(table), atol=1e-5)
    assert repr(sprl.load(tmp_path / "model")) == repr(model)


@pytest.mark.parametrize("kind", ["preset", "nullable"])
def test_the_header_is_standard_json(kind, tmp_path):
    MODELS[kind]().save(tmp_path / "model")
    with np.load(tmp_path / "model") as archive:
        header = json.loads(archive["header"].tobytes(), parse_constant=pytest.fail)
    assert header["version"] == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_over_a_file_keeps_its_permissions(mode, tmp_path):
    (path := tmp_path / "model").touch()
    path.chmod(mode)
    MODELS["numbers"]().save(path)
    assert path.stat().st_mode & 0o777 == mode
    assert sprl.load(path).task == "regression"


@dataclass(frozen=True)
class Part:
    values: tuple
    inner: LinearPredictor
    added_later: float = 0.5


@pytest.fixture
def with_part(monkeypatch):
    monkeypatch.setitem(parts.PARTS, "part", f"{__name__}.Part")
    model = MODELS["numbers"]()
    values = (np.float32(2), -np.inf, "text", b"\0", None, (1, [2]), {"key": (True,)})
    return replace(model, _predictor=Part(values, model._predictor, 7.0))


def rewrite_header(path, old, new):
    with np.load(path) as archive:
        arrays = dict(archive)
    text = arrays["header"].tobytes()
    assert old in text
    np.savez(path, **arrays | {"header": np.frombuffer(text.replace(old, new), np.uint8)})


def test_a_listed_dataclass_is_saved_by_its_fields(with_part, tmp_path):
    with_part.save(path := tmp_path / "model.npz")
    part = sprl.load(path)._predictor
    assert (part.values, part.added_later) == (with_part._predictor.values, 7)
    assert_array_equal(part.inner.weights, with_part._predictor.inner.weights)
    rewrite_header(path, b', "added_later": 7.0', b"")
    assert sprl.load(path)._predictor.added_later == 0.5


def test_a_file_can_name_no_class_outside_the_list(with_part, tmp_path):
    with_part.save(path := tmp_path / "model.npz")
    rewrite_header(path, b'"$part": "part"', b'"$part": "pathlib.Path"')
    with pytest.raises(ValueError, match=r"unknown part 'pathlib\.Path'"):
        sprl.load(path)


@pytest.mark.parametrize("name", parts.PARTS)
def test_every_listed_part_is_where_the_list_says(name):
    assert is_dataclass(parts.class_of(name))
    assert parts.name_of(parts.class_of(name)) == name


def test_a_model_that_needs_code_pickles_but_is_not_saved(tmp_path):
    X = np.random.default_rng(0).normal(size=(90, 3)) + 4 * np.tile(np.eye(3), (30, 1))
    model = sprl.fit(X, np.arange(90) % 3, range(30), estimator=NearestMean())
    with pytest.raises(TypeError, match=r"without code.*Use pickle"):
        model.save(tmp_path / "model")
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_new_pickles_use_the_name_that_never_moves():
    assert pickle.dumps(MODELS["numbers"](), 0).startswith(b"csprl._storage\nfrom_bytes")


OLD = json.loads((SAVED / "0.2.0_pickles.json").read_text())


@pytest.mark.parametrize("kind", OLD["models"])
def test_pickles_of_0_2_0_open(kind):
    if kind in ("network", "ensemble"):
        pytest.importorskip("torch")
    loaded = pickle.loads((SAVED / f"0.2.0_{kind}.pickle").read_bytes())
    X, expected = np.array(OLD["X"]), OLD["models"][kind]
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        model = getattr(copy, "model_", copy)
        assert_allclose(model.decision_function(X), expected["scores"], atol=1e-5)
        assert model.issues(3)["row"].tolist() == expected["suspects"]
        assert_array_equal(copy.predict(X), model.predict(X))
        assert "15 clean" in repr(model)
    if hasattr(loaded, "model_"):
        assert clone(loaded).get_params().keys() >= type(loaded)().get_params().keys()


def test_an_old_pickle_opens_before_sprl_is_imported():
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).estimator)"
    assert run_python(script, SAVED / "0.2.0_estimator.pickle").strip() == b"NearestMean()"


def test_a_decimal_index_keeps_its_values():
    ids = pa.array(range(120)).cast(pa.decimal128(38, 2))
    model = fit_classes(pd.DataFrame(CLASSES.X, pd.Index(pd.arrays.ArrowExtensionArray(ids))))
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.issues(9).index.tolist() == model.issues(9).index.tolist()


def test_bins_come_back_as_bins():
    bins = pd.cut(NUMBERS.y, [-np.inf, -0.5, 0.5, np.inf])
    loaded = pickle.loads(pickle.dumps(sprl.fit(NUMBERS.X, bins, NUMBERS.clean_idx)))
    assert loaded.classes.tolist() == list(bins.categories)


def test_skops_round_trip():
    skops = pytest.importorskip("skops.io")
    X = pd.DataFrame(CLASSES.X, INDEXES["zoned"], ["a", "b", "c"])
    fitted = sprl.SPRLClassifier().fit(X, WORDS, np.arange(120) < 20)
    data = skops.dumps(fitted)
    loaded = skops.loads(data, trusted=skops.get_untrusted_types(data=data))
    assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
    pd.testing.assert_frame_equal(loaded.model_.issues(), fitted.model_.issues())
