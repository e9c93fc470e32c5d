"""The only classes that a model file may hold.

A part is a dataclass of arrays, numbers, text, tuples and other parts, and is saved field by field.
Its name here and the names of its fields belong to the format, while its class may move. A new
field needs a default, which older files get.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

# Each class is imported on first use, since some need an extra.
PARTS = {
    "audit": "sprl._results.audit.Audit",
    "checked_rows": "sprl._results.audit.Checked",
    "history": "sprl._learners.pacing.History",
    "origin": "sprl._data.frames.Origin",
    "linear_predictor": "sprl._learners.linear.predictor.LinearPredictor",
    "tree_predictor": "sprl._learners.trees.predictor.TreePredictor",
    "blend_predictor": "sprl._results.blend.BlendPredictor",
    "table_predictor": "sprl._results.table.TablePredictor",
    "table_encoder": "sprl._data.columns.encoder.TableEncoder",
    "category_column": "sprl._data.columns.categories.Categories",
    "date_column": "sprl._data.columns.dates.Dates",
    "embedded_column": "sprl._data.columns.embedding.Embedding",
    "number_column": "sprl._data.columns.numbers.Numbers",
    "text_column": "sprl._data.columns.text.Text",
    "vector_column": "sprl._data.columns.vectors.Vectors",
    "label_reader": "sprl._data.columns.label.LabelReader",
    "roles": "sprl._data.columns.roles.Roles",
    "examiner": "sprl._results.examiner.Examiner",
    "findings": "sprl._results.findings.Findings",
    "provenance": "sprl._data.provenance.Provenance",
    "source_answers": "sprl._data.provenance.SourceAnswers",
    "segment": "sprl._data.attributes.Segment",
    "class_noise": "sprl._noise.classes.ClassNoise",
    "source_noise": "sprl._noise.sources.SourceNoise",
    "paired_class_noise": "sprl._noise.paired_classes.PairedClassNoise",
    "confusions": "sprl._noise.confusions.Confusions",
    "channels": "sprl._noise.confusions.Channels",
    "number_noise": "sprl._noise.numbers.NumberNoise",
    "label_scale": "sprl._noise.numbers.LabelScale",
    "mixture": "sprl._noise.mixture.Mixture",
    "measurement_noise": "sprl._noise.measurements.MeasurementNoise",
    "reading": "sprl._noise.measurements.Reading",
    "distortions": "sprl._noise.distortions.Distortions",
    "sizes": "sprl._noise.lines.Sizes",
    "common_value": "sprl._noise.common_value.CommonValue",
    "pooling": "sprl._noise.pooling.Pooling",
    "truths": "sprl._noise.truths.Truths",
    "tolerant_noise": "sprl._noise.tolerance.TolerantNoise",
}


def name_of(kind: type) -> str | None:
    path = f"{kind.__module__}.{kind.__qualname__}"
    return next((name for name, listed in PARTS.items() if listed == path), None)


def class_of(name: str) -> Any:
    if name not in PARTS:
        raise ValueError(f"it holds the unknown part {name!r}, so a newer sprl may have written it")
    module, _, kind = PARTS[name].rpartition(".")
    return getattr(import_module(module), kind)
