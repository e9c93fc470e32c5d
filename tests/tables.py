"""A raw table with every common kind of column, and a fifth of its labels wrong."""

import numpy as np
import pandas as pd

N_ROWS, N_VERIFIED = 600, 80


def make_orders(n_rows=N_ROWS, seed=0):
    """The table, and its true labels."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "order": [f"A{number:06d}" for number in rng.permutation(n_rows)],
            "price": rng.normal(1500, 400, n_rows).round(2),
            "weight": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(1, 40, n_rows)),
            "gift": rng.random(n_rows) < 0.3,
            "city": rng.choice(["Oslo", "Lima", "New York", None], n_rows),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 800, n_rows), "D"),
            "shop": "main",
        }
    )
    score = (table["price"] - 1500) / 400 + 2 * (table["city"] == "Lima") - 1.5 * table["gift"]
    truth = np.where(score + 2 * (table["day"].dt.day_of_week > 4) > 0.6, "late", "on time")
    wrong = rng.random(n_rows) < 0.2
    table["label"] = np.where(wrong, np.where(truth == "late", "on time", "late"), truth)
    table["checked"] = np.where(np.arange(n_rows) < N_VERIFIED, truth, None)
    return table, truth


def make_reviews(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    words = [f"word{number}" for number in range(60)]
    truth = rng.integers(2, size=n_rows)
    # Only a pair of words tells the classes apart.
    texts = [" ".join([*rng.choice(words, 6), ["good not", "not good"][k]]) for k in truth]
    return pd.DataFrame({"review": texts, "label": truth})
