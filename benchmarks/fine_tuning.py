"""sprl.torch beside the simple baselines, on a pretrained text encoder and a convolutional net."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import public_data
import torch
from sklearn.datasets import load_digits
from timing import print_table
from torch import Tensor, nn

import sprl.torch
from sprl._base.types import Array
from sprl.datasets import corrupt

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = {"trec_weak": 16, "stance_gpt4o": 32}
N_CLEAN, N_TEST, BATCH_SIZE = 100, 1000, 32
CLEAN_EPOCHS = (3, 10, 20)  # The baselines get the best of these, by mean test accuracy.


@dataclass(frozen=True)
class Case:
    """The first N_CLEAN training rows are verified."""

    module: nn.Module
    X: dict[str, Tensor]
    truth: Array
    observed: Array
    n_rows: int  # for training; the others are the test rows
    epochs: int
    learning_rate: float

    def rows(self, rows: Any) -> dict[str, Tensor]:
        return {name: part[rows] for name, part in self.X.items()}

    @property
    def y(self) -> Array:
        return np.concatenate([self.truth[:N_CLEAN], self.observed[N_CLEAN : self.n_rows]])

    def optimizer(self, weights: Any) -> torch.optim.Optimizer:
        return torch.optim.AdamW(weights, self.learning_rate, fused=True)

    @torch.no_grad()
    def accuracy(self, module: nn.Module) -> float:
        test = torch.arange(self.n_rows, len(self.truth))
        z = torch.cat([module.eval()(**self.rows(rows))["logits"] for rows in test.split(128)])
        return 100 * np.mean(z.argmax(1).numpy() == self.truth[test])


class Precomputed(nn.Module):
    """Stands in for the frozen layers, whose outputs are worked out once."""

    def forward(self, inputs_embeds: Tensor, **_: Any) -> Tensor:
        return inputs_embeds


@cache
def encoded(folder: Path, name: str, n_trained: int) -> tuple[dict[str, Tensor], Array, Array]:
    """The rows that have a noisy label: the frozen layers' outputs, true labels and noisy ones."""
    from transformers import AutoModel, AutoTokenizer

    table = public_data.read(folder, name).dropna(subset="noisy_label").drop_duplicates("text")
    tokens = AutoTokenizer.from_pretrained(ENCODER)(
        list(table["text"]),
        padding=True,
        truncation=True,
        max_length=MOST_TOKENS[name],
        return_tensors="pt",
    )
    lower = AutoModel.from_pretrained(ENCODER).eval().requires_grad_(False)
    del lower.encoder.layer[-n_trained:]
    batches = zip(tokens["input_ids"].split(64), tokens["attention_mask"].split(64), strict=True)
    hidden = torch.cat([lower(ids, mask).last_hidden_state for ids, mask in batches])
    classes, truth = np.unique(table["label"], return_inverse=True)
    X = {"inputs_embeds": hidden, "attention_mask": tokens["attention_mask"]}
    return X, truth, np.searchsorted(classes, table["noisy_label"])


def text_case(folder: Path, name: str, n_trained: int, seed: int) -> Case:
    from transformers import AutoModelForSequenceClassification

    X, truth, observed = encoded(folder, name, n_trained)
    module = AutoModelForSequenceClassification.from_pretrained(
        ENCODER, num_labels=int(truth.max()) + 1
    )
    module.bert.embeddings = Precomputed()
    del module.bert.encoder.layer[:-n_trained]
    n_rows = 1400
    rows = np.random.default_rng(seed).permutation(len(truth))[: n_rows + N_TEST]
    X = {key: part[rows] for key, part in X.items()}
    return Case(module, X, truth[rows], observed[rows], n_rows, epochs=4, learning_rate=3e-4)


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(512, 10)),
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"logits": self.layers(images)}


def image_case(noise: str, seed: int) -> Case:
    digits = load_digits()
    rows = np.random.default_rng(seed).permutation(len(digits.target))
    X = {"images": torch.tensor(digits.images[rows, None] / 16, dtype=torch.float32)}
    observed = corrupt(digits.target[rows], noise, 0.4, seed=seed)
    return Case(ConvNet(), X, digits.target[rows], observed, 1000, epochs=20, learning_rate=1e-3)


def plain_epochs(case: Case, module: nn.Module, optimizer: Any, n_rows: int, epochs: int) -> float:
    """Trains on the first `n_rows` rows without the library, and returns the test accuracy."""
    y = torch.tensor(case.y)
    module.train()
    for _ in range(epochs):
        for rows in torch.randperm(n_rows).tensor_split(-(-n_rows // BATCH_SIZE)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(**case.rows(rows))["logits"], y[rows]).backward()
            optimizer.step()
    return case.accuracy(module)


def baselines(case: Case) -> dict[str, list[float]]:
    """Those that end on the verified rows have one accuracy for each of CLEAN_EPOCHS."""
    scores = {}
    for name in ("verified rows alone", "noisy, then verified"):
        module = copy.deepcopy(case.module)
        train = partial(plain_epochs, case, module, case.optimizer(module.parameters()))
        if name == "noisy, then verified":
            scores["all labels as given"] = [train(case.n_rows, case.epochs)]
        scores[name] = [train(N_CLEAN, more) for more in np.diff([0, *CLEAN_EPOCHS])]
    return scores


def default_method(case: Case, seed: int, original_y: Array | None) -> float:
    model = sprl.torch.fit(
        case.module,
        case.rows(slice(case.n_rows)),
        case.y,
        range(N_CLEAN),
        original_y=original_y,
        epochs=case.epochs,
        batch_size=BATCH_SIZE,
        optimizer=case.optimizer,
        seed=seed,
        progress=False,
    )
    return case.accuracy(model.module)


def trial(make_case: Callable[[int], Case], seed: int, original: bool) -> dict[str, list[float]]:
    torch.manual_seed(seed)
    case = make_case(seed)
    original_y = case.observed[:N_CLEAN] if original else None
    return {**baselines(case), "sprl": [default_method(case, seed, original_y)]}


def table(
    cases: dict[str, Callable[[int], Case]], n_seeds: int, original: bool
) -> Iterator[list[str]]:
    for name, make_case in cases.items():
        trials = [trial(make_case, seed, original) for seed in range(n_seeds)]
        columns = [np.array([each[method] for each in trials]) for method in trials[0]]
        best = [column[:, column.mean(axis=0).argmax()] for column in columns]
        cells = [*best, best[-1] - best[-2]]
        yield [name, *(f"{cell.mean():.1f} ± {cell.std(ddof=1):.1f}" for cell in cells)]


def main() -> None:
    parser = public_data.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=1, help="the encoder's trained layers")
    parser.add_argument("--original-y", action="store_true", help="give sprl the old labels too")
    arguments = parser.parse_args()
    cases: dict[str, Callable[[int], Case]] = {
        f"convolutional, digits, {noise}": partial(image_case, noise)
        for noise in ("symmetric", "pair")
    }
    for name in MOST_TOKENS if arguments.data else ():
        cases[f"encoder, {name}"] = partial(text_case, arguments.data, name, arguments.layers)
    methods = ["verified rows alone", "all labels as given", "noisy, then verified", "sprl"]
    print_table(
        "Test accuracy (%)",
        ["case", *methods, "sprl's lead"],
        table(cases, arguments.seeds, arguments.original_y),
    )


if __name__ == "__main__":
    main()
