"""Handwritten digits, with 100 verified labels and 45% of the rest moved to the next digit."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import sprl

X, X_test, y_true, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
clean_idx = np.arange(100)
y = sprl.datasets.corrupt(y_true, "pair", 0.45, clean_idx)

model = sprl.fit(X, y, clean_idx)
print(model, end="\n\n")

rivals = {
    "clean rows only": sprl.baselines.clean_only(X, y, clean_idx),
    "all rows": sprl.baselines.all_rows(X, y),
}
accuracy = np.mean(model.predict(X_test) == y_test)
print(f"{'sprl':16} test accuracy {accuracy:.1%}")
for name, rival in rivals.items():
    theirs = np.mean(rival.predict(X_test) == y_test)
    print(
        f"{name:16} test accuracy {theirs:.1%}; sprl gains {100 * (accuracy - theirs):.1f} points"
    )

flagged, wrong = model.issues()["row"], y != y_true
print(f"\nOf {wrong.sum()} wrong labels it found {wrong[flagged].sum()}, in {len(flagged)} flags.")
