"""From a raw table with doubtful labels to a model and a list of suspects."""

from pathlib import Path

import numpy as np
import pandas as pd

import sprl

TOPICS = {
    "billing": ["invoice", "refund", "receipt", "payment", "card", "bill", "tax", "discount"],
    "delivery": ["parcel", "courier", "tracking", "address", "box", "depot", "van", "label"],
    "repairs": ["screen", "battery", "cable", "button", "hinge", "speaker", "fan", "plug"],
}
rng = np.random.default_rng(0)


def make_tickets(n):
    """Support tickets, each with the team that should get it. Some words are off the topic."""
    teams = rng.choice(list(TOPICS), n)
    topics = np.where(rng.random((n, 4)) < 0.3, rng.choice(list(TOPICS), (n, 4)), teams[:, None])
    words = [[rng.choice(TOPICS[topic]) for topic in row] for row in topics]
    texts = ["About my {}, {}, {} and {}".format(*row) for row in words]
    offices = rng.choice(["Lima", "Oslo", "Pune"], n)
    amounts = np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(4, 1, n).round(2))
    return pd.DataFrame({"text": texts, "office": offices, "amount": amounts, "team": teams})


# Some tickets were filed at random, and the Oslo office sent most of its own to billing.
table = make_tickets(3000)
truth = table["team"].copy()
table["team"] = sprl.datasets.corrupt(truth, "symmetric", 0.1)
table.loc[(table["office"] == "Oslo") & (rng.random(len(table)) < 0.7), "team"] = "billing"

# Someone has checked 100 rows, drawn at random. The column is empty on the rest.
table["checked"] = truth.sample(100, random_state=0)

model = sprl.fit_table(table, "team", verified="checked")
print(model, end="\n\n")
print(model.issues(5, columns="text").round(3).to_string(index=False), end="\n\n")
print(model.patterns()[["description", "rate_inside", "rate_outside"]].round(2), end="\n\n")

# The table is generated, so the truth can mark the result.
wrong, listed = (table["team"] != truth) & table["checked"].isna(), model.issues()["row"]
print(f"Of {wrong.sum()} wrong labels, it finds {wrong[listed].sum()} in {len(listed)} suspects.")
given, best = np.mean(table["team"] == truth), np.mean(model.labels() == truth)
print(f"Right labels: {given:.1%} as given, and {best:.1%} in model.labels().")
new = make_tickets(1000)
print(f"Right predictions for new tickets: {np.mean(model.predict(new) == new['team']):.1%}.")

Path("build").mkdir(exist_ok=True)
table.to_csv("build/tickets.csv", index=False)
model.report("build/audit.html", columns="text", by="office", title="Support tickets")
print("The table is in build/tickets.csv, and a report in build/audit.html.")
