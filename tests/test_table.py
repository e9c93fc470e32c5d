"""`fit_table`: a table as people keep it gives the tidy result, or an error that says why not."""

import io
import pickle
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from tables import N_ROWS, N_VERIFIED, make_orders, make_reviews

import sprl
from sprl._data.columns import embedding, text
from sprl._data.columns.cells import Coded
from sprl._data.columns.encoder import TableEncoder
from sprl._data.columns.roles import Roles
from sprl._data.columns.spelling import fold
from sprl._data.columns.table import Table

TABLE, TRUTH = make_orders()
NEW, NEW_TRUTH = make_orders(300, seed=1)
ODD = np.arange(N_ROWS) % 3 == 1
CODED = TABLE.assign(
    label=(TABLE["label"] == "late") * 1, checked=TABLE["checked"].map({"late": 1, "on time": 0})
)
RNG = np.random.default_rng(0)


def fit(table, **options):
    return sprl.fit_table(table, "label", **{"verified": "checked", "learner": "linear", **options})


def encode(library=pd.DataFrame, **columns):
    table = Table(library(columns))
    return TableEncoder.fit({name: table.cells(name) for name in table.names})


def read_as(values):
    encoder, _ = encode(x=values, other=np.arange(len(values)) / 7)
    kinds = [each.kind for each in encoder.encoders if each.name == "x"]
    return " and ".join(kinds) or dict(encoder.left_out)["x"]


def as_csv(table):
    return io.BytesIO(table.to_csv(index=False).encode())


@pytest.fixture(scope="module")
def tidy():
    return fit(TABLE)


def test_a_raw_table_gives_a_model_and_its_suspects(tidy):
    assert np.mean(tidy.predict(NEW) == NEW_TRUTH) > 0.87
    issues = tidy.issues(40)
    assert np.mean(issues["given"] != TRUTH[issues["row"]]) > 0.9
    assert tidy.feature_names == ("price", "weight", "gift", "city", "day")


def test_the_repr_says_how_each_column_was_read(tidy):
    lines = [" ".join(line.split()) for line in repr(tidy).splitlines()]
    expected = ["numbers price, weight", "booleans gift", "categories city", "dates day"]
    assert {*expected, "left out order (an id), shop (constant)"} <= set(lines)
    html = fit(TABLE.rename(columns={"price": "<b>price"}))._repr_html_()
    assert "&lt;b&gt;price" in html


def respelled(column, change):
    return column.astype(object).where(~ODD | column.isna(), column.map(change, na_action="ignore"))


FORMS = {
    "csv": lambda t: pd.read_csv(as_csv(t)),
    "all text": lambda t: pd.read_csv(as_csv(t), dtype=str, keep_default_na=False),
    "objects": lambda t: t.astype(object),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow dtypes": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "categoricals": lambda t: t.astype(dict.fromkeys(["city", "label", "checked"], "category")),
    "polars": pl.from_pandas,
    "polars csv": lambda t: pl.read_csv(as_csv(t), try_parse_dates=True),
    "polars text": lambda t: pl.read_csv(as_csv(t), infer_schema=False),
    "polars lazy": lambda t: pl.from_pandas(t).lazy().cast({"city": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda t: pa.Table.from_pandas(t.astype({"city": "category"})),
    "decimals": lambda t: t.assign(price=[Decimal(str(price)) for price in t["price"]]),
    "money": lambda t: t.assign(price=t["price"].map("${:,.2f}".format)),
    "decimal commas": lambda t: t.assign(price=[f"{p:.2f}".replace(".", ",") for p in t["price"]]),
    "marks for missing": lambda t: t.assign(weight=t["weight"].astype(object).fillna("?")),
    "a word for missing": lambda t: t.assign(weight=t["weight"].astype(object).fillna("refused")),
    "yes and no": lambda t: t.assign(gift=np.where(t["gift"], "Yes", "no")),
    "day first": lambda t: t.assign(day=t["day"].dt.strftime("%d/%m/%Y")),
    "month first": lambda t: t.assign(day=t["day"].dt.strftime("%m/%d/%y")),
    "month names": lambda t: t.assign(day=t["day"].dt.strftime("%B %d, %Y")),
    "mixed dates": lambda t: t.assign(day=respelled(t["day"], "{:%d.%m.%Y}".format)),
    "date objects": lambda t: t.assign(day=t["day"].dt.date),
    "zoned": lambda t: t.assign(day=t["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "respelled city": lambda t: t.assign(city=respelled(t["city"], lambda s: f" {s.upper()}")),
    "respelled labels": lambda t: t.assign(
        label=respelled(t["label"], str.title), checked=respelled(t["checked"], "{} ".format)
    ),
    "blank unchecked": lambda t: t.assign(checked=t["checked"].fillna(" ")),
    "dash unchecked": lambda t: t.assign(checked=t["checked"].fillna("-")),
    "empty column": lambda t: t.assign(notes=None),
    "row numbers": lambda t: t.reset_index(names="line"),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_a_table_gives_the_tidy_result(form, tidy):
    table = FORMS[form](TABLE)
    model = fit(table)
    assert model.classes.tolist() == ["late", "on time"]
    assert_allclose(model.issue_probability, tidy.issue_probability, atol=1e-6)
    for rows in (table, TABLE):
        assert_allclose(model.predict_proba(rows), tidy.predict_proba(TABLE), atol=1e-6)


def test_issues_come_in_the_tables_own_kind():
    issues = fit(TABLE.set_index("order")).issues(5)
    assert issues.index.tolist() == TABLE["order"][issues["row"]].tolist()
    assert isinstance(fit(pl.from_pandas(TABLE)).issues(5), pl.DataFrame)


def test_empty_rows_change_no_encoding_and_keep_their_places(tidy):
    padded = TABLE.assign(w=1.0).reindex([-1, *range(N_ROWS), -2])
    model = fit(padded, sample_weight="w")
    assert model._predictor.encoder.encoders == tidy._predictor.encoder.encoders
    assert len(model.issue_probability) == N_ROWS + 2
    assert np.mean(model.predict(NEW) == tidy.predict(NEW)) > 0.98


@pytest.mark.parametrize("change", [float, str, "{:.1f}".format, " {} ".format])
def test_one_number_in_several_forms_is_one_class(change):
    model, expected = fit(CODED.assign(label=respelled(CODED["label"], change))), fit(CODED)
    assert [(label, type(label)) for label in model.classes.tolist()] == [(0, int), (1, int)]
    assert_allclose(model.issue_probability, expected.issue_probability)


@pytest.mark.parametrize(
    "classes",
    [(False, True), ("no", "yes"), ("007", "010"), ("None", "mild"), (2**60, 2**60 + 1), (-1, 1)],
)
def test_labels_come_back_as_given(classes):
    label = pd.Series(np.array(classes)[CODED["label"]])
    checked = [None if np.isnan(code) else classes[int(code)] for code in CODED["checked"]]
    model = fit(TABLE.assign(label=label, checked=pd.Series(checked, dtype=object)))
    assert [(c, type(c)) for c in model.classes.tolist()] == [(c, type(c)) for c in classes]


def test_a_categorical_label_keeps_its_categories():
    cased = TABLE.replace({"late": "a", "on time": "A"}).astype({"label": "category"})
    assert fit(cased).classes.tolist() == ["A", "a"]
    bins = pd.cut(TABLE["price"], 3)
    assert fit(TABLE.assign(label=bins, checked=None)).classes.tolist() == list(bins.cat.categories)


def test_verified_rows_give_y_and_the_old_labels_give_original_y(tidy):
    X = tidy._predictor.encoder.encode(Table(TABLE)).linear
    y, clean = TABLE["checked"].fillna(TABLE["label"]), TABLE["checked"].notna()
    expected = sprl.fit(X, y, clean, original_y=TABLE["label"])
    assert_allclose(tidy.issue_probability, expected.issue_probability)


@pytest.mark.parametrize("empty", [np.nan, None, ""])
def test_a_verified_column_may_still_be_empty(empty):
    expected = sprl.fit_table(TABLE, ["label"], ignore="checked", learner="linear")
    assert_array_equal(fit(TABLE.assign(checked=empty)).predict(NEW), expected.predict(NEW))


def test_a_label_that_verification_removed_is_no_class():
    table = TABLE.assign(label=TABLE["label"].mask(TABLE.index == 3, "ltae"))
    assert fit(table).classes.tolist() == ["late", "on time"]


def test_numbers_as_labels_and_a_straight_line_stays_straight():
    x = RNG.normal(size=400)
    y = 1000 * x + 5000 + RNG.normal(size=400)
    table = pd.DataFrame({"x": x, "label": [f"{value:,.2f}" for value in y]})
    model = fit(table.assign(checked=np.where(np.arange(400) < 50, y, np.nan)))
    assert_allclose(model.predict(pd.DataFrame({"x": [0, 50]})), [5000, 55000], rtol=2e-3)


def test_options_and_named_columns():
    weights = RNG.integers(1, 4, N_ROWS)
    by_name = fit(TABLE.assign(w=weights), sample_weight="w", groups="order", alpha=3.0)
    by_value = fit(TABLE, sample_weight=weights, groups="order", alpha=3.0)
    assert_allclose(by_name.predict_proba(NEW), by_value.predict_proba(NEW))
    assert by_name.params["alpha"] == 3
    assert fit(TABLE, features=["gift", "price"]).feature_names == ("gift", "price")
    assert fit(TABLE, ignore=["gift", "day"], groups="city").feature_names == ("price", "weight")
    assert fit(TABLE.reset_index(), features=["index", "price"]).feature_names == ("index", "price")
    paced = sprl.fit_table(TABLE, "label", verified="checked", estimator=LogisticRegression())
    assert np.mean(paced.predict(NEW) == NEW_TRUTH) > 0.8


def test_groups_merge_spellings_and_leave_missing_ids_alone():
    table = Table(pd.DataFrame({"g": ["a", None, "A ", None, "b"], "x": 0, "y": 0}))
    unset = dict.fromkeys(["verified", "features", "ignore", "sample_weight"])
    roles = Roles.read(table.names, label="y", groups="g", **unset)
    assert roles.read_groups(table).tolist() == [0, 1, 0, 2, 3]


def test_the_table_is_not_modified():
    table = FORMS["respelled labels"](TABLE.assign(price=TABLE["price"].mask(ODD, np.inf)))
    before = table.copy()
    fit(table).predict(table)
    pd.testing.assert_frame_equal(table, before)


def test_predict_finds_columns_by_name(tidy):
    expected = tidy.predict_proba(NEW)
    assert_array_equal(tidy.predict_proba(NEW.iloc[:, 5:0:-1].assign(extra=1)), expected)
    assert_allclose(tidy.predict_proba(NEW[7:8]), expected[7:8], atol=1e-6)
    assert tidy.predict(NEW[:0]).shape == (0,)


def test_predict_takes_unseen_categories_and_new_missing_values(tidy):
    middle = np.sort(TABLE["price"])[N_ROWS // 2]
    assert_array_equal(*(tidy.predict_proba(NEW.assign(price=p)) for p in (None, middle)))
    assert_array_equal(*(tidy.predict_proba(NEW.assign(city=c)) for c in ("Rome", 7)))
    blank = pd.DataFrame(np.nan, [0], TABLE.columns)
    assert_allclose(tidy.predict_proba(blank).sum(), 1)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW.rename(columns={"price": "Price "}), "no column 'price'.*nearest names are 'Price '"),
        (NEW.assign(price="dear"), "'price' was fitted as numbers, but holds 'dear'"),
        (NEW.assign(day="soon"), "'day' was fitted as dates, but holds 'soon'"),
        (NEW.assign(day="01/02/2024"), "'day'.*either the day or the month"),
        (NEW.assign(day=5), "'day' holds numbers"),
        (np.zeros((3, 5)), "frame with named columns"),
    ],
)
def test_predict_names_a_bad_column(new, message, tidy):
    with pytest.raises((ValueError, TypeError), match=message):
        tidy.predict(new)


CHECKED = TABLE["checked"].notna()
AMOUNTS = TABLE.assign(label=TABLE["price"] * 2 + RNG.normal(size=N_ROWS), checked=None)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"verified": "chekced"}, "'chekced', which verified names.*are 'checked'"),
        (TABLE, {"ignore": ["CITY"]}, "nearest names are 'city'"),
        (TABLE, {"verified": CHECKED}, "verified takes column names"),
        (TABLE, {"features": ["label", "price"]}, "'label' holds labels"),
        (TABLE, {"features": ["order", "shop"]}, r"order \(an id\), shop \(constant\)"),
        (TABLE, {"learner": "forest"}, "learner must be one of"),
        (TABLE, {"alhpa": 1}, "'alhpa' is not an option"),
        (TABLE, {"original_y": TRUTH}, "does not take original_y"),
        (TABLE, {"embed": len}, "no feature holds free text"),
        (TABLE, {"sample_weight": "city"}, "sample_weight's column 'city'"),
        (TABLE, {"task": "regression"}, "'label' holds '.*', where the labels are numbers"),
        (TABLE[:0], {}, "no rows"),
        (TABLE.assign(label="late", checked=None), {}, "Column 'label' has one class"),
        (AMOUNTS.assign(label=ODD + 5 * CHECKED), {}, "Column 'label' has 4 distinct whole"),
        (
            AMOUNTS[:60].assign(label=[f"1:{minute:02}" for minute in range(60)]),
            {},
            "'label' has 60 distinct values on 60 rows",
        ),
        (TABLE.assign(label="", checked=None), {}, "holds no label"),
        (TABLE.assign(twin=TABLE["label"].str.upper()), {}, "'twin' is a copy of the label"),
        (TABLE.assign(best=TABLE["checked"].fillna(TABLE["label"])), {}, "'best' is a copy"),
        (CODED.assign(twin=CODED["label"].astype(bool)), {}, "'twin' is a copy"),
        (AMOUNTS.assign(twin=AMOUNTS["label"].astype("f4")), {}, "'twin' is a copy"),
        (AMOUNTS.assign(label=AMOUNTS["label"].astype(object).mask(ODD, "tbd")), {}, "'tbd'"),
        (TABLE.assign(checked=CHECKED), {}, "must hold the true label"),
        (TABLE.assign(checked=np.where(CHECKED, "x", None)), {}, "marks such as 'x'"),
        (CODED.assign(checked=CHECKED * 1), {}, "must hold the true label"),
        (CODED.assign(checked=np.where(CHECKED, True, None)), {}, "must hold the true label"),
        (CODED.assign(checked=CODED["checked"].fillna(-1)), {}, "marks such as -1"),
        (CODED.assign(label=CODED["label"].mask(ODD, -1)), {}, "If -1 means"),
        (TABLE.assign(label=[["a"], ["a", "b"]] * (N_ROWS // 2)), {}, "multi-label"),
        (TABLE.assign(day=["01/02/2024", "03/04/2024"] * (N_ROWS // 2)), {}, "'01/02/2024'"),
        (TABLE.assign(price=["1,234", "2,500"] * (N_ROWS // 2)), {}, "thousands or decimals"),
        (TABLE.assign(v=[[1.0], [1.0, 2.0]] * (N_ROWS // 2)), {}, "'v'.*one length"),
        (TABLE.assign(v=[{"a": 1}] * N_ROWS), {}, "'v' holds a dict"),
        (pd.concat([TABLE, TABLE["city"]], axis=1), {}, "several columns named 'city'"),
        (TABLE.to_numpy(), {}, "use sprl.fit"),
    ],
)
def test_a_bad_table_names_its_cause(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(table, **options)


def repeated(*values):
    return list(values) * 100


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RNG.permutation(1000)[:700], "an id"),
        (RNG.integers(0, 1000, 700), "numbers"),
        (np.arange(1960, 2020), "numbers"),
        (1_700_000_000 + 3600 * np.arange(500), "numbers"),
        (repeated("1", "2", "3", "4 or more"), "categories"),
        (repeated("May", "June"), "categories"),
        (repeated("1.2.3", "1.2.10"), "categories"),
        (repeated("[0-10]", "[10-20]"), "categories"),
        (repeated("2020_01", "2020_02"), "categories"),
        (repeated("strongly agree", "do not agree"), "categories"),
        (repeated("same", " Same"), "constant"),
        (repeated("caf\u00e9", "cafe\u0301"), "constant"),
        (repeated(1.0, None), "booleans"),
        (pd.Categorical(repeated(10, 20, 35)), "categories"),
        (pd.to_timedelta(repeated(1, 2, None), "h"), "numbers"),
        (repeated("9:30", "17:05:10"), "numbers"),
        (repeated("2024-01-31T10:00:00+01:00", "2024-07-01 12:30Z"), "dates"),
        (make_reviews()["review"], "text"),
        (["".join(RNG.choice(list("天地人山水火木金"), 9)) for _ in range(99)], "text"),
        ([f"{a}x {b}y clerk" for a in range(12) for b in range(12)] * 3, "categories and text"),
        ([str(vector) for vector in RNG.normal(size=(50, 4)).tolist()], "vectors"),
    ],
)
def test_what_a_column_is_read_as(values, kind):
    assert read_as(values) == kind


def test_one_row_with_a_missing_cell_does_not_set_the_prediction_for_all_such_rows():
    x = np.sin(np.arange(100))
    table = pd.DataFrame({"x": x, "z": np.cos(np.arange(100)), "label": x + np.sin(x * 99) / 2})
    table.loc[0, ["z", "label"]] = np.nan, 1.5
    model = fit(table, verified=None)
    assert model.predict(pd.DataFrame({"x": [0.0], "z": np.nan})) == pytest.approx(0, abs=0.3)


def test_a_written_index_is_left_out_of_a_small_table():
    """In a table that is sorted by its label, row numbers would give the label away."""
    small = pd.DataFrame({"x": np.sin(np.arange(60)), "label": np.repeat(["a", "b"], 30)})
    text = small.to_csv().encode()
    for table in (
        pd.read_csv(io.BytesIO(text)),
        pl.read_csv(text),
        pa.Table.from_pandas(small, preserve_index=True),
        small.reset_index(names="rownames"),
    ):
        assert "(an id)" in repr(fit(table, verified=None))


def test_whole_numbers_named_as_ids_are_categories_if_they_repeat():
    encoder, _ = encode(
        shop_id=repeated(5, 9, 70), userId=range(0, 3000, 10), paid=repeated(5, 9, 7)
    )
    assert encoder.facts() == [
        ("categories", "shop_id"),
        ("numbers", "paid"),
        ("left out", "userId (an id)"),
    ]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234", "999", "12,000"], [1234, 999, 12000]),
        (["1.234,5", "2.000", "0,25"], [1234.5, 2000, 0.25]),
        (["1 234,5", "\u22123", "12 %"], [1234.5, -3, 12]),
        (["\uff11\uff12\uff0e\uff15", "7.5-"], [12.5, -7.5]),
        (["(40)", "€5", "1e3", "NA"], [-40, 5, 1000, np.nan]),
    ],
)
def test_numbers_held_as_text(texts, numbers):
    assert_array_equal(encode(x=texts)[1].trees[:, 0], numbers)


def test_the_tree_view_has_raw_numbers_codes_and_date_parts():
    days = pd.to_datetime(["2021-01-04 06:00", "2022-03-13 18:00", None, "2021-01-04 06:00"])
    encoder, views = encode(x=[1.5, np.nan, -2, 7], c=["b", "a", "b", "a"], day=days)
    assert views.categorical == (1,)
    assert views.trees.dtype == np.float32
    assert_array_equal(views.trees[1], [np.nan, 0, 19064.75, 0.75, 6, 12, 71])
    assert_array_equal(views.trees[2], [-2, 1, *[np.nan] * 5])
    unseen = encoder.encode(Table(pd.DataFrame({"x": [0], "c": ["z"], "day": [None]})))
    assert np.isnan(unseen.trees[0, 1])
    assert np.isfinite(views.linear).all()
    fine = 1e9 + np.arange(50) / 8
    assert_array_equal(encode(x=fine)[1].trees[:, 0], fine)


@pytest.mark.parametrize("extreme", [-9999, 1e30, np.finfo(float).max, np.inf, -np.inf])
@pytest.mark.parametrize("unit", [1e-12, 1])
def test_extreme_values_do_not_crush_the_rest(extreme, unit):
    x = RNG.normal(size=500)
    linear = encode(x=np.append(x * unit, [extreme] * 5))[1].linear
    assert np.abs(linear).max() < 15
    assert linear[:500, 0].std() > 0.5
    assert np.corrcoef(linear[:500, 0], x)[0, 1] > 1 - 1e-6


def test_many_categories_are_sparse_and_each_is_learned():
    codes = RNG.integers(800, size=4000)
    table = pd.DataFrame({"c": [f"c{code}" for code in codes], "x": RNG.normal(size=4000)})
    views = encode(**table)[1]
    assert sparse.issparse(views.linear)
    assert views.linear.nnz <= 2 * 4000
    y = RNG.normal(size=800)[codes] + table["x"]
    assert Ridge(0.01).fit(views.linear, y).score(views.linear, y) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_text_is_encoded_as_scikit_learn_would(seed):
    rng = np.random.default_rng(seed)
    signs = [*"abAB1_ß!?.,'-", *"  \t\n\xa0\u3000\x1c", *"e\u0301éﬁ¨İΣ猫がก\u0e33😀"]
    old, new = (
        Coded.of(np.array(["".join(rng.choice(signs, size)) for size in sizes], object))
        for sizes in rng.integers(0, 25, (2, 300))
    )
    unspaced = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
    reference = TfidfVectorizer(
        preprocessor=fold,
        token_pattern=rf"[^\W{unspaced}]+|[{unspaced}!?]",
        ngram_range=(1, 2),
        min_df=2,
        sublinear_tf=True,
        dtype=np.float32,
    ).fit([*old.texts, ""])
    encoder, block = text.Text.fit("x", old)
    assert encoder.terms == tuple(reference.get_feature_names_out())
    wordless = Coded.of(np.array(["...", None], object))
    for cells, found in [(old, block), *((each, encoder.encode(each)) for each in (new, wordless))]:
        expected = reference.transform([*cells.texts, ""])[cells.codes]
        assert_array_equal(found.linear[0].toarray(), expected.toarray())


def test_the_commonest_terms_are_kept(monkeypatch):
    monkeypatch.setattr(text, "MOST_TERMS", 3)
    texts = ["a y z", "a b y z", "b y z", "c y"]
    assert text.Text.fit("x", Coded.of(np.array(texts, object)))[0].terms == ("y", "y z", "z")


def test_text_is_sparse_and_has_pairs_of_words():
    reviews, new = make_reviews(), make_reviews(seed=1)
    views = encode(review=reviews["review"])[1]
    assert sparse.issparse(views.linear)
    assert views.trees is None
    model = sprl.fit_table(reviews, "label")
    assert np.mean(model.predict(new) == new["label"]) > 0.95
    assert_array_equal(*(model.predict_proba(new.assign(review=text)) for text in (None, "zz")))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_list_column_is_vectors(library):
    vectors = RNG.normal(size=(40, 3)).astype(np.float32)
    views = encode(library, v=[None, None, *vectors.tolist()])[1]
    assert_array_equal(views.trees, [[np.nan] * 3] * 2 + vectors.tolist())
    assert_array_equal(views.linear[0], [0, 0, 0, 1])
    assert_allclose(views.linear[2:, :3].var(axis=0).sum(), 1, rtol=1e-5)


def length_and_vowels(texts):
    return [[len(text), sum(map(text.count, "aeiou"))] for text in texts]


def test_embed_takes_a_function(tmp_path, capsys):
    reviews, new = make_reviews(), make_reviews(seed=1)
    reviews["label"] = reviews["review"].str.len() + RNG.normal(size=len(reviews)) / 10
    model = sprl.fit_table(reviews, "label", embed=length_and_vowels, progress=True)
    assert "batch" in capsys.readouterr().err
    assert np.corrcoef(model.predict(new), new["review"].str.len())[0, 1] > 0.95
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))
    with pytest.raises(TypeError, match="holds a function: give embed a model's name"):
        model.save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ValueError, match="one vector of finite numbers for each text"):
        sprl.fit_table(reviews, "label", embed=lambda texts: [[1.0]])


def test_embed_takes_a_sentence_models_folder(tmp_path):
    library = pytest.importorskip("sentence_transformers", "6")
    from sentence_transformers.sentence_transformer.modules import BoW

    words = BoW(vocab=["word1", "word2"])
    library.SentenceTransformer(modules=[words], device="cpu").save(str(tmp_path / "words"))
    reviews = make_reviews()
    model = sprl.fit_table(reviews, "label", embed=tmp_path / "words")
    counts = [[text.split().count(w) for w in ("word1", "word2")] for text in reviews["review"]]
    assert_array_equal(model._predictor.encoder.encode(Table(reviews)).trees, counts)
    model.save(tmp_path / "model")
    embedding._sentence_model.cache_clear()
    loaded = sprl.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(reviews), model.predict_proba(reviews))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[embed\]"'):
        sprl.fit_table(make_reviews(), "label", embed="any")


def test_a_dask_frame_gives_the_local_result(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    table = FORMS["respelled labels"](TABLE).set_index("order").sort_index().assign(w=2.0)
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model, local = (fit(each, sample_weight="w") for each in (frame, table))
    assert_allclose(model.predict_proba(frame).compute(), local.predict_proba(table), atol=1e-3)
    assert model.issues(5).index.tolist() == local.issues(5).index.tolist()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), model.predict(NEW))
    with pytest.raises(ValueError, match='Use learner="linear"'):
        fit(frame, learner="trees")


@pytest.mark.parametrize("partitions", [None, 3])
def test_reviewed_rows_are_clean_but_no_random_sample(partitions, monkeypatch):
    seen, whole = [], sprl._method.driver.fit_whole
    monkeypatch.setattr(
        "sprl._method.driver.fit_whole",
        lambda learner, *rest: seen.append(learner.targets) or whole(learner, *rest),
    )
    picked = (TABLE["label"] != TRUTH).to_numpy() & ODD
    table = TABLE.assign(again=np.where(picked, TRUTH, None))
    if partitions:
        table = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=partitions)
    model = sprl.fit_table(table, "label", verified="checked", reviewed="again", learner="linear")

    sampled = np.arange(N_ROWS) < N_VERIFIED
    assert_array_equal(seen[0].sampled, sampled)
    assert_array_equal(seen[0].clean, sampled | picked)
    assert np.all(seen[0].original[picked] != seen[0].y[picked])
    assert not np.asarray(model.issue_probability)[picked].any()
    assert "again" not in model.feature_names


def test_only_a_sample_of_a_dask_frame_is_gathered(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("sprl._dask_table.SAMPLE_ROWS", 150)
    sizes, fit_encoder = [], TableEncoder.fit

    def watched(columns, **options):
        sizes.extend(map(len, columns.values()))
        return fit_encoder(columns, **options)

    monkeypatch.setattr(TableEncoder, "fit", watched)
    table = make_reviews(900).assign(part=np.arange(900) % 7)
    table["checked"] = table["label"].where(table.index < N_VERIFIED)
    table.loc[500, "label"] = 2
    frame = dd.from_pandas(table, npartitions=5).shuffle("part", shuffle_method="tasks")
    model = fit(frame)
    assert max(sizes) <= 150
    assert model.classes.tolist() == [0, 1, 2]
    assert np.mean(model.predict(table) == table["label"]) > 0.95


def test_a_dask_model_with_an_embed_function_pickles_whole():
    dd = pytest.importorskip("dask.dataframe")
    reviews = make_reviews()
    model = fit(dd.from_pandas(reviews, npartitions=2), verified=None, embed=length_and_vowels)
    loaded = pickle.loads(pickle.dumps(model))
    assert type(loaded) is sprl.Model
    assert_array_equal(loaded.issue_probability, model.issue_probability.compute())
    assert_array_equal(loaded.predict(reviews), model.predict(reviews))
