"""The inputs and outputs of the networks that people fine-tune."""

import pickle
from collections import UserDict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset, default_collate, get_worker_info

from sprl.datasets import corrupt
from sprl.torch import fit
from sprl.torch.methods import METHODS

RNG = np.random.default_rng(0)
TRUTH, CLEAN = np.arange(120) % 3, np.arange(24)
Y = corrupt(TRUTH, "symmetric", 0.2, CLEAN)
MASK = torch.arange(6) < torch.tensor(RNG.integers(2, 7, (120, 1)))
IDS = torch.tensor(1 + 4 * TRUTH[:, None] + RNG.integers(4, size=(120, 6))) * MASK
TOKENS = {"input_ids": IDS, "attention_mask": MASK}
SEQUENCES = [ids[mask].tolist() for ids, mask in zip(IDS, MASK, strict=True)]
TEXTS = [" ".join(map(str, ids)) for ids in SEQUENCES]


class Encoder(nn.Module):
    """Called, and answering, as a Hugging Face classifier is."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words, self.head = nn.Embedding(13, 8), nn.Linear(8, 3)

    def forward(self, input_ids, attention_mask):
        words = self.words(input_ids) * attention_mask[..., None]
        return SimpleNamespace(logits=self.head(words.sum(1) / attention_mask.sum(1, True)))


def tokenize(texts):
    ids = pad_sequence([torch.tensor(list(map(int, text.split()))) for text in texts], True)
    return UserDict(input_ids=ids, attention_mask=ids > 0)


def tokenize_batches_only_in_a_worker(texts):
    assert len(texts) != 30 or get_worker_info() is not None
    return tokenize(texts)


def tokenize_records(records):
    labels = torch.tensor([record["label"] for record in records])
    return {**tokenize([record["text"] for record in records]), "labels": labels}


class Pairs:
    """A map-style dataset with no base class."""

    def __len__(self):
        return len(Y)

    def __getitem__(self, row):
        return (IDS[row], MASK[row]), Y[row]


def quick(X, y=Y, module=None, **options):
    options = {"epochs": 3, "optimizer": lambda w: torch.optim.Adam(w, 0.05), **options}
    return fit(Encoder() if module is None else module, X, y, CLEAN, **options)


@pytest.mark.parametrize(
    ("X", "y", "collate_fn"),
    [
        ((IDS.numpy(), MASK.numpy()), Y, None),
        ((pd.DataFrame(IDS.numpy()), MASK), Y, None),
        (UserDict(input_ids=IDS.tolist(), attention_mask=MASK.tolist(), labels=Y), None, None),
        (Pairs(), None, None),
        (Pairs(), None, default_collate),
        (
            [{"input_ids": i.tolist(), "attention_mask": m, "label": y} for (i, m), y in Pairs()],
            None,
            None,
        ),
        (TEXTS, Y, tokenize),
        (pd.Series(TEXTS, index=np.arange(1000, 1120)[::-1]), Y, tokenize),
        ([{"text": t, "label": y} for t, y in zip(TEXTS, Y, strict=True)], None, tokenize_records),
    ],
    ids=["tuple", "frame", "lists", "pairs", "collated", "dicts", "texts", "series", "records"],
)
def test_every_way_to_give_several_inputs_gives_the_same_model(X, y, collate_fn):
    expected = quick(TOKENS).predict_proba(TOKENS)
    model = quick(X, y, collate_fn=collate_fn)
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)
    assert_allclose(model.predict_proba(TOKENS), expected, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_an_encoder_on_padded_batches(method):
    model = quick(
        TEXTS, collate_fn=tokenize, method=method, epochs=6, batch_size=20, augment=lambda x: x
    )
    model = pickle.loads(pickle.dumps(model))
    assert np.mean(model.predict(TEXTS) == TRUTH) > 0.9
    assert model.predict(TEXTS[:1]).shape == (1,)
    assert model.params.get("mixup", 0) == 0


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning", "ignore:.*DataLoader")
def test_workers_collate_the_batches_and_change_nothing():
    options = {"method": "plain", "epochs": 1, "batch_size": 30}
    expected = quick(TEXTS, collate_fn=tokenize, **options).predict_proba(TOKENS)
    model = quick(TEXTS, collate_fn=tokenize_batches_only_in_a_worker, num_workers=1, **options)
    assert_array_equal(model.predict_proba(TOKENS), expected)


def test_a_list_is_read_as_pairs_or_as_a_table():
    table = RNG.normal(size=(120, 2))
    module = nn.Linear(2, 3)
    expected = quick(table, module=module).predict_proba(table)
    pairs = [(row, int(label)) for row, label in zip(table.tolist(), Y, strict=True)]
    for X, y in (pairs, None), (table.tolist(), Y), (list(torch.tensor(table)), Y):
        assert_array_equal(quick(X, y, module).predict_proba(X), expected)


def test_the_columns_of_a_frame_among_several_inputs_are_checked():
    frame = pd.DataFrame(IDS.numpy()).add_prefix("token")
    with pytest.raises(ValueError, match="another order"):
        quick((frame, MASK)).predict((frame.iloc[:, ::-1], MASK))


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (TensorDataset(IDS, MASK), {}, ValueError, r"give \(\(x1, x2\), label\)"),
        ((IDS, MASK[1:]), {}, ValueError, "same number of rows"),
        ({"input_ids": SEQUENCES}, {}, ValueError, "different lengths"),
        ([{"input_ids": ids} for ids in SEQUENCES], {}, ValueError, "collate_fn that pads"),
        (TEXTS, {}, TypeError, "Pass a collate_fn"),
        (TOKENS, {"collate_fn": tokenize}, ValueError, "would go unused"),
        (iter(TEXTS), {}, TypeError, "map-style dataset"),
        ((IDS, np.where(MASK, 1, np.nan)), {}, ValueError, "NaN"),
        (TOKENS, {"num_workers": -1}, ValueError, "num_workers"),
        (IDS, {"module": nn.RNN(6, 3)}, TypeError, "returned a tuple"),
    ],
)
def test_bad_input_is_refused(X, options, error, message):
    with pytest.raises(error, match=message):
        quick(X, **options)
