"""Data as users hold it gives the tidy result, and bad input gets a clear error."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import sprl
from sprl._data.features import read_features

RNG = np.random.default_rng(0)
X = RNG.integers(0, 9, (120, 3)).astype(float)
AMOUNTS = X @ [0.5, -0.25, 0.125] + RNG.normal(size=120).round(1) / 8
CODES = (X + RNG.normal(size=X.shape)).argmax(axis=1)
CLEAN = np.arange(5, 120, 4)
MASK = np.isin(np.arange(120), CLEAN)
NAMES = ["a", "b", "c"]
WORDS = np.array(["ant", "bee", "cat"])


@pytest.fixture(scope="module")
def tidy():
    return sprl.fit(X, AMOUNTS, CLEAN)


@pytest.fixture(scope="module")
def tidy_classes():
    return sprl.fit(X, CODES, CLEAN)


def unaligned(X):
    buffer = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(X.shape)
    buffer[:] = X
    return buffer


def split_in_duplicates(X):
    rows, columns = np.arange(len(X) + 1) * 6, np.tile([2, 1, 0], 2 * len(X))
    return sparse.csr_array((np.hstack([X[:, ::-1] / 2] * 2).ravel(), columns, rows), shape=X.shape)


TABLES = {
    "lists": lambda X: X.tolist(),
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "objects": lambda X: X.astype(object),
    "masked": np.ma.masked_invalid,
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
    "lil": sparse.lil_array,
    "integer csr": lambda X: sparse.csr_array(X.astype(int)),
    "duplicate csr": split_in_duplicates,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas unnamed": pd.DataFrame,
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float32", 2: object}),
    "pandas nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    "polars mixed": lambda X: pl.DataFrame(X, schema=NAMES).cast(
        {"a": pl.UInt8, "b": pl.Decimal(9, 2)}
    ),
    "polars lazy": lambda X: pl.DataFrame(X, schema=NAMES).lazy(),
}


@pytest.mark.parametrize("kind", TABLES)
def test_any_table(kind, tidy):
    table = TABLES[kind](X)
    model = sprl.fit(table, AMOUNTS, CLEAN, standardize=True)
    assert_allclose(model.predict(table), tidy.predict(X), atol=1e-7)


@pytest.mark.parametrize(
    "y",
    [
        AMOUNTS.tolist(),
        AMOUNTS[:, None],
        AMOUNTS.astype(">f8"),
        [Decimal(value) for value in AMOUNTS],
        pd.Series(AMOUNTS, dtype="Float64"),
        pd.array(AMOUNTS),
        pd.DataFrame({"y": AMOUNTS}),
        pl.Series(AMOUNTS),
    ],
)
def test_any_amounts(y, tidy):
    assert_array_equal(sprl.fit(X, y, CLEAN).coef, tidy.coef)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (CODES + 1, [1, 2, 3]),
        (CODES.astype(float), [0.0, 1.0, 2.0]),
        (CODES.astype(np.uint8), [0, 1, 2]),
        (WORDS[CODES], WORDS.tolist()),
        (WORDS[CODES].tolist(), WORDS.tolist()),
        (WORDS[CODES].astype("S"), [b"ant", b"bee", b"cat"]),
        (pd.Series(CODES, dtype="Int64"), [0, 1, 2]),
        (pd.Series(WORDS[CODES], dtype="string"), WORDS.tolist()),
        (pd.Categorical(WORDS[CODES], ["cat", "unused", "bee", "ant"]), WORDS.tolist()),
        (pd.Series(10 * CODES + 5, dtype="category"), [5, 15, 25]),
        (pd.Categorical.from_codes(CODES, ["A", "A ", "a"]), ["A", "A ", "a"]),
        (
            pd.cut(pd.Series(CODES), [-1, 0, 1, 10]),
            list(pd.IntervalIndex.from_breaks([-1, 0, 1, 10])),
        ),
        (pl.Series(WORDS[CODES]), WORDS.tolist()),
        (pl.Series(WORDS[CODES], dtype=pl.Categorical), WORDS.tolist()),
    ],
)
def test_labels_come_back_as_given(y, classes, tidy_classes):
    model = sprl.fit(X, y, CLEAN)
    assert [(c, type(c)) for c in model.classes.tolist()] == [(c, type(c)) for c in classes]
    assert model.predict(X).tolist() == [classes[code] for code in tidy_classes.predict(X)]


@pytest.mark.parametrize("pair", [(False, True), (-1, 1), (0.5, 2.5), ("no", "yes")])
def test_the_second_of_two_classes_is_positive(pair):
    model = sprl.fit(X, np.where(X[:, 0] > 4, pair[1], pair[0]), CLEAN)
    assert model.classes.tolist() == list(pair)
    assert model.coef.shape == (3,)
    assert model.coef[0] > 0


@pytest.mark.parametrize(
    "clean_idx",
    [
        MASK,
        MASK.tolist(),
        CLEAN[::-1],
        set(CLEAN.tolist()),
        range(5, 120, 4),
        np.where(MASK),
        CLEAN.astype(np.uint8),
        CLEAN.astype(float),
        pd.Index(CLEAN),
        pd.Series(MASK, dtype="boolean"),
        pl.Series(MASK),
    ],
)
def test_any_clean_idx(clean_idx, tidy):
    assert_array_equal(sprl.fit(X, AMOUNTS, clean_idx).coef, tidy.coef)


@pytest.mark.parametrize(
    ("y", "task"),
    [(np.arange(120) % 20, "classification"), (np.arange(120) * 3, "regression")],
)
def test_the_task_follows_from_y(y, task):
    model = sprl.fit(X, y, CLEAN)
    assert model.task == task
    assert task in repr(model)


@pytest.mark.parametrize("y", [np.arange(120) % 21, np.arange(120) % 3 * 2, np.arange(120) % 4 + 2])
def test_whole_numbers_that_could_be_either_ask_for_the_task(y):
    with pytest.raises(ValueError, match="task="):
        sprl.fit(X, y, CLEAN)
    assert sprl.fit(X, y, CLEAN, loss="squared").task == "regression"


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_an_unscaled_column_does_not_drown_the_rest_of_a_sparse_matrix(task):
    rng = np.random.default_rng(0)
    groups, income = rng.integers(300, size=(3000, 3)), rng.normal(5e4, 2e4, 3000)
    table = sparse.csr_array(np.column_stack([np.eye(300)[groups].sum(axis=1), income]))
    true = rng.normal(size=300)[groups].sum(axis=1) + (income - 5e4) / 2e4
    y = sprl.datasets.corrupt(
        *((true, "uniform") if task == "regression" else (true > 0, "pair")), 0.1, range(100)
    )
    assert np.corrcoef(sprl.fit(table, y, range(100)).decision_function(table), true)[0, 1] > 0.85


def test_pandas_anchors_and_class_weights_go_by_label():
    options = {"preset": "paper", "theta": 50}
    by_label = sprl.fit(
        FRAME,
        CODES > 0,
        CLEAN,
        anchor=pd.Series({"c": 3, "a": 1, "b": 2}),
        class_weight=pd.Series({True: 2, False: 1}),
        **options,
    )
    plain = sprl.fit(FRAME, CODES > 0, CLEAN, anchor=[1, 2, 3], class_weight={True: 2}, **options)
    assert_array_equal(by_label.coef, plain.coef)


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="'alhpa' is not an option"):
        sprl.evaluate(X, AMOUNTS, CLEAN, alhpa=1)


def test_inputs_are_not_modified():
    matrix = split_in_duplicates(X)
    inputs = [matrix.data, matrix.indices, AMOUNTS.copy(), CLEAN[::-1].copy(), np.arange(120.0)]
    for array in inputs:
        array.flags.writeable = False
    sprl.fit(matrix, inputs[2], inputs[3], sample_weight=inputs[4])
    assert matrix.nnz == 720


def test_the_model_does_not_change_with_its_inputs(tidy):
    table, y = X.copy(), AMOUNTS.copy()
    model = sprl.fit(table, y, CLEAN)
    table[:], y[:] = 0, 0
    assert_array_equal(model.issues(20), tidy.issues(20))


def spoilt(array, position, value):
    copy = array.astype(type(value) if isinstance(value, float) else object)
    copy[position] = value
    return copy


def malformed(**parts):
    matrix = sparse.csr_array(X + 1)
    for name, (position, value) in parts.items():
        getattr(matrix, name)[position] = value
    return matrix


FRAME = pd.DataFrame(X, columns=NAMES)
TAGS = [WORDS[: 1 + code].tolist() for code in CODES]
SHUFFLED = FRAME.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoilt(X, (77, 2), np.nan)}, r"NaN\) at row 77, column 2"),
        ({"X": spoilt(X, (0, 1), -np.inf)}, "infinity .* row 0, column 1"),
        ({"X": sparse.csr_array(spoilt(X, (9, 1), np.nan))}, "row 9, column 1"),
        ({"X": np.ma.masked_array(X, np.arange(360) == 7)}, "row 2, column 1"),
        ({"X": spoilt(X, (3, 0), 1e300), "preset": "paper"}, "too large .* row 3, column 0"),
        ({"X": FRAME.assign(b=pd.array([None] + [1] * 119))}, "row 0, column 'b'.*Pipeline"),
        ({"X": pl.DataFrame({"a": [1.0] * 119 + [None]})}, "row 119, column 'a'.*Pipeline"),
        ({"X": FRAME.assign(city="Oslo")}, "'city'.*Pipeline"),
        ({"X": FRAME.assign(city=pd.Series(["1"] * 120, dtype=object))}, "'city'.*Pipeline"),
        ({"X": FRAME.assign(day=pd.Timestamp(0))}, "'day'"),
        ({"X": spoilt(X, (4, 1), "x").tolist()}, "column 1 holds text"),
        ({"X": X[:, 0]}, "reshape"),
        ({"X": X[:, :0]}, "0 feature"),
        ({"X": X + 1j}, "Complex"),
        ({"X": [[1, 2], [3]]}, "same number of features"),
        ({"X": X[:0], "y": [], "clean_idx": None}, "no rows"),
        ({"X": malformed(indices=(5, 3))}, "column index is out of range"),
        ({"X": malformed(indices=(5, -1))}, "column index is out of range"),
        ({"X": malformed(indptr=(5, 999))}, "indptr"),
        ({"y": AMOUNTS[:-1]}, "y has length 119, but X has 120"),
        ({"y": X}, "one value a row"),
        ({"y": spoilt(AMOUNTS, 8, np.inf)}, "y has an infinity at row 8"),
        ({"y": spoilt(AMOUNTS, 9, np.nan)}, "row 9, which is a clean row"),
        ({"y": spoilt(CODES, 2, "two")}, "all numbers or all text"),
        ({"y": np.arange(120).astype("M8[D]")}, "datetime"),
        ({"y": np.ones(120)}, "one class"),
        ({"y": WORDS[CODES], "loss": "squared"}, "y holds text"),
        ({"loss": "hinge"}, "continuous"),
        ({"X": np.ones((1500, 1)), "y": np.arange(1500).astype(str)}, "1,500 distinct"),
        ({"X": SHUFFLED, "y": pd.Series(AMOUNTS)}, "y has the same index"),
        ({"X": SHUFFLED, "clean_idx": pd.Series(MASK)}, "clean_idx has the same index"),
        ({"X": SHUFFLED, "clean_idx": SHUFFLED.index[:9]}, "positions.*labels"),
        ({"X": SHUFFLED, "clean_idx": CLEAN.tolist()}, "positions.*labels.*mask"),
        ({"X": FRAME.set_axis(range(1, 121)), "clean_idx": CLEAN}, "positions.*labels"),
        ({"X": FRAME.set_axis(range(999, 1119)), "clean_idx": [1000]}, "positions.*labels"),
        ({"X": SHUFFLED, "clean_idx": MASK.astype(int)}, "repeats .* mask"),
        ({"X": FRAME.assign(city="Oslo")}, "fit_table"),
        ({"X": spoilt(X, (77, 2), np.nan)}, "fit_table"),
        ({"y": spoilt(WORDS[CODES], 0, "Ant")}, "'Ant' and 'ant'.*categorical"),
        ({"y": pl.Series(spoilt(WORDS[CODES], 0, "bee ").tolist())}, "'bee' and 'bee '"),
        ({"y": np.where(MASK, CODES, -1)}, "-1 on 91 noisy rows.*missing"),
        ({"y": np.where(np.arange(120) % 2, CODES, -1.0), "loss": "logistic"}, "If -1 means"),
        ({"y": np.where(MASK, AMOUNTS, -1)}, "If -1 means"),
        ({"y": TAGS}, "multi-label"),
        ({"y": pd.Series(TAGS)}, "multi-label"),
        ({"y": pd.Series(map(np.array, TAGS))}, "multi-label"),
        ({"y": pl.Series(TAGS)}, "multi-label"),
        ({"y": list(map(set, TAGS))}, "multi-label"),
        ({"clean_idx": [3, 120]}, "120, out of range"),
        ({"clean_idx": [-1]}, "-1, out of range"),
        ({"clean_idx": MASK.astype(int)}, "repeats .* mask"),
        ({"clean_idx": MASK[1:]}, "length 119"),
        ({"clean_idx": [0.5]}, "whole row positions"),
        ({"sample_weight": spoilt(np.ones(120), 4, -1.0)}, "sample_weight .* row 4"),
        ({"sample_weight": np.zeros(120)}, "zero on every row"),
        ({"original_y": [1, 2]}, "original_y has length 2"),
        ({"y": CODES, "original_y": CODES + 1}, "original_y has the label 3"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"alpha": np.nan}, "alpha"),
        ({"theta": np.inf}, "theta must be finite"),
        ({"theta": "1"}, "theta must be a number"),
        ({"lambda_init": 0}, "lambda_init must be above 0"),
        ({"mu": 0.9}, "mu must be at least 1"),
        ({"max_iter": 2.5}, "max_iter must be a whole number"),
        ({"n_threads": 0}, "n_threads"),
        ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
        ({"preset": "Paper"}, "preset must be one of 'paper'"),
        ({"loss": "huber"}, "loss must be one of"),
        ({"loss": "logistic", "task": "regression"}, "is for classification"),
        ({"correction": "forward"}, "needs a loss on class probabilities"),
        ({"class_weight": "balanced"}, "class_weight is for classification"),
        ({"y": CODES, "class_weight": {7: 2}}, "class_weight has the label 7"),
        ({"y": CODES, "loss": "hinge", "alpha": 0}, "alpha must be above 0"),
        ({"y": CODES, "transition_matrix": np.eye(2)}, "3 classes"),
        ({"y": CODES, "transition_matrix": np.ones((3, 3))}, "sum to 1"),
        ({"y": CODES, "transition_matrix": np.eye(3), "correction": False}, "unused"),
        (
            {"y": CODES, "transition_matrix": np.ones((3, 3)) / 3, "correction": "backward"},
            "singular",
        ),
        ({"anchor": [1, 2]}, r"shape \(3,\)"),
        ({"anchor": [1, 2, np.nan]}, "finite"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sprl.fit(**{"X": X, "y": AMOUNTS, "clean_idx": CLEAN, **arguments})


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FRAME[["b", "a", "c"]], "another order"),
        (FRAME.rename(columns={"c": "d"}), r"lacks \['c'\].*\['d'\] are new"),
        (pl.DataFrame(X, schema=["a", "b", "z"]), r"lacks \['c'\]"),
        (X[:, :2], "2 features"),
        (FRAME.assign(c=np.nan), "row 0, column 'c'"),
    ],
)
def test_predict_checks_its_input(new, message):
    model = sprl.fit(FRAME, AMOUNTS, CLEAN)
    assert model.feature_names == tuple(NAMES)
    with pytest.raises(ValueError, match=message):
        model.predict(new)


@pytest.mark.parametrize("row", [1, 9001])
@pytest.mark.parametrize(
    "options", [{}, {"preset": "paper"}, {"preset": "paper", "lambda_max": np.inf}]
)
def test_a_bad_cell_is_found_in_a_long_table(options, row):
    long = spoilt(np.tile(X, (100, 1)), (row, 2), np.nan)
    with pytest.raises(ValueError, match=f"row {row}, column 2"):
        sprl.fit(long, np.tile(AMOUNTS, 100), range(9), **options)


def test_predict_takes_one_row_or_none(tidy, tidy_classes):
    assert_allclose(tidy.predict(X[7:8]), X[7:8] @ tidy.coef + tidy.intercept)
    assert tidy.predict(X[:0]).shape == (0,)
    assert tidy_classes.predict_proba(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("library", [pd, pl])
def test_a_tall_frame_is_read_in_place(library, mixed):
    columns = {name: np.tile(X[:, j], 900) for j, name in enumerate(NAMES)}
    columns["c"] = columns["c"].astype(np.int8 if mixed else float)
    frame, y = library.DataFrame(columns), np.tile(AMOUNTS, 900)
    assert np.shares_memory(read_features(frame, apart=True).data.arrays[0], frame["a"].to_numpy())
    model, expected = (sprl.fit(table, y, CLEAN) for table in (frame, np.tile(X, (900, 1))))
    assert_allclose(model.predict(frame), expected.predict(np.tile(X, (900, 1))), atol=1e-9)


def test_a_short_original_y_in_another_order_is_refused():
    frame, y, clean = pd.DataFrame(X), pd.Series(CODES), CLEAN[::-1]
    with pytest.raises(ValueError, match=r"original_y.reindex\(X.index\[clean_idx\]\)"):
        sprl.fit(frame, y, clean, original_y=y[MASK])
    assert sprl.fit(frame, y, clean, original_y=y.iloc[clean]).noise_rate < 0.1


@pytest.mark.parametrize(
    ("index", "columns", "y"),
    [
        ([True, False], [True, False], CODES > 0),
        ([1, 0], ["1", "0"], 1 * (CODES > 0)),
        (None, ["spam", "ham"], np.where(CODES > 0, "spam", "ham")),
    ],
)
def test_a_transition_frame_is_matched_by_label(index, columns, y):
    frame = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], index, columns)
    model = sprl.fit(X, y, CLEAN, transition_matrix=frame)
    assert_allclose(model.transition_matrix, [[0.7, 0.3], [0.1, 0.9]])


def test_an_anchor_is_matched_by_name():
    frame, options = pd.DataFrame(X, columns=NAMES), {"theta": 1e12, "refit": False}
    backwards = pd.DataFrame([[3.0, 2, 1]], columns=NAMES[::-1])
    assert_allclose(sprl.fit(frame, AMOUNTS, CLEAN, anchor=backwards, **options).coef, [1, 2, 3])
    for anchor in pd.Series(1.0, ["a", "b", "see"]), Ridge().fit(frame[NAMES[::-1]], AMOUNTS):
        with pytest.raises(ValueError, match="not those of the anchor"):
            sprl.fit(frame, AMOUNTS, CLEAN, anchor=anchor)
    with pytest.raises(ValueError, match="must be a fitted linear model"):
        sprl.fit(frame, AMOUNTS, CLEAN, anchor=Ridge())


def test_text_that_is_probably_no_class():
    with pytest.raises(ValueError, match="decimal numbers as text"):
        sprl.fit(X, AMOUNTS.astype(str), CLEAN)
    with pytest.warns(sprl.SPRLWarning, match="'nan', which counts as a class"):
        sprl.fit(X, np.array([np.nan, *WORDS[CODES[1:]]]), CLEAN)
    with pytest.raises(ValueError, match="Vectorise"):
        sprl.fit(WORDS[CODES], CODES, CLEAN)


@pytest.mark.parametrize(
    ("index", "clean_idx"),
    [
        (SHUFFLED.index, MASK),
        (SHUFFLED.index, np.where(MASK)),
        (np.arange(120), CLEAN),
        (np.arange(120) + 1000, CLEAN),
        (np.arange(120).astype(str), CLEAN),
        (pd.date_range("2020", periods=120), CLEAN),
    ],
)
def test_clean_rows_that_can_mean_only_one_thing(index, clean_idx, tidy):
    assert_allclose(sprl.fit(FRAME.set_axis(index), AMOUNTS, clean_idx).coef, tidy.coef)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (CODES - 1, [-1, 0, 1]),
        (np.where(MASK | (CODES > 0), 1, -1), [-1, 1]),
        (pd.Categorical(np.where(np.arange(120) % 2, CODES, -1)), [-1, 0, 1, 2]),
    ],
)
@pytest.mark.filterwarnings("ignore::sprl.SPRLWarning")
def test_minus_one_can_be_a_class(y, classes):
    assert sprl.fit(X, y, CLEAN, task="classification").classes.tolist() == classes
