"""What a fit keeps of its rows beside the audit: how each source did, and each row's segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sprl._base.types import Array, Floats
from sprl._data.provenance import Provenance
from sprl._data.targets import Targets
from sprl._noise.confusions import answers_of
from sprl._noise.interface import HeldOut, Noise
from sprl._noise.measurements import MeasurementNoise
from sprl._noise.paired_classes import posterior_of
from sprl._results.audit import Audit
from sprl._results.mistakes import Mistakes


@dataclass(frozen=True, eq=False)
class Findings:
    """Those of blocks of rows can be joined."""

    # For each source, the number of its answers. Then for classes the expected number of right
    # ones, and for numbers the expected sums of their errors and of the squares of those.
    sums: Floats
    n_rows: int
    provenance: Provenance  # For classes, only the segments are kept.
    variances: Floats | None = None  # Of the held-out predictions.

    @classmethod
    def of(cls, targets: Targets, noise: Noise, held_out: HeldOut, origin: float) -> Findings:
        """The noise model and the scores measure numbers from `origin`."""
        kept, targets = targets.provenance, targets.measured_from(origin)
        answers = answers_of(targets)
        rows = answers.rows
        columns: list[Array] = [np.ones(len(rows))]
        if targets.classes is None:
            means, variances = _moments(noise, held_out, targets)
            errors = answers.values - means[rows]
            with np.errstate(over="ignore"):
                columns += [errors, errors**2 + variances[rows]]
        else:
            posterior = posterior_of(noise, held_out, targets)
            columns += [posterior[rows, answers.values.astype(np.intp)]]
        sums: Array = np.array(
            [np.bincount(answers.sources, c, answers.n_sources) for c in columns]
        ).T
        if isinstance(noise, MeasurementNoise):
            return cls(sums, len(targets.y), kept, held_out.variances)
        return cls(sums, len(targets.y), Provenance(segment=kept.segment))

    @classmethod
    def of_audit(cls, audit: Audit, classes: Array | None) -> Findings:
        """For a model that keeps no noise model, and so has one source."""
        mistakes = Mistakes.of(audit)
        wrong = mistakes.chances
        columns: list[Array] = [np.ones(len(wrong))]
        if classes is None:
            errors = mistakes.given - mistakes.true
            columns += [wrong * errors, wrong * errors**2]
        else:
            columns += [1 - wrong]
        return cls(np.sum(columns, axis=1)[None], len(audit.given), Provenance())

    @classmethod
    def joined(cls, *pieces: Findings) -> Findings:
        variances: Sequence[Floats] = [p.variances for p in pieces if p.variances is not None]
        return replace(
            pieces[0],
            sums=np.sum([piece.sums for piece in pieces], axis=0),
            n_rows=sum(piece.n_rows for piece in pieces),
            provenance=Provenance.joined([piece.provenance for piece in pieces]),
            variances=np.concatenate(variances) if variances else None,
        )

    def sources(self, names: Sequence[str]) -> dict[str, Array]:
        """The columns of `Model.sources`."""
        counts = self.sums[:, 0]
        means = self.sums[:, 1:].T / np.where(counts > 0, counts, np.nan)
        columns = {"source": np.array(names, object), "answers": counts.astype(np.int64)}
        columns["coverage"] = counts / self.n_rows
        if len(means) == 1:
            return columns | {"accuracy": means[0]}
        with np.errstate(over="ignore", invalid="ignore"):
            return columns | {
                "bias": means[0],
                "spread": np.sqrt((means[1] - means[0] ** 2).clip(0)),
            }


def _moments(noise: Noise, held_out: HeldOut, targets: Targets) -> tuple[Floats, Floats]:
    """The mean and the variance of each row's true number."""
    if isinstance(noise, MeasurementNoise):
        return noise.moments(held_out, targets)
    wrong, gaps = noise.chances(held_out, targets), held_out.scores[:, 0] - targets.y
    with np.errstate(over="ignore"):
        return targets.y + wrong * gaps, (np.sqrt(wrong * (1 - wrong)) * gaps) ** 2
