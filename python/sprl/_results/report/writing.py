"""Gathers a model's findings, and fills the page's template with them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sprl._base.extras import needs_extra
from sprl._base.scalars import check_count
from sprl._results.audit import Audit
from sprl._results.labelling import Labelling
from sprl._results.report import sections, wording


class Reporting(Labelling):
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        table: Any = None,
        columns: bool | str | Sequence[str] | None = None,
        by: Any = None,
        n: int = 25,
        title: str = "Label audit",
    ) -> None:
        """Write one HTML page on the labels, for a reader who will never run Python.

        The page needs no other file and no network. It shows the table's own cells only if `table`
        or `columns` asks for them.

        Args:
            path: The file to write.
            table: The table that the model was fitted on, to show the suspects' own columns.
            columns: Which of its columns to show, or True for all.
            by: A column's name, or one value for each row, to break the wrong labels down by.
            n: The most suspects to list. They are the first of `issues(n)`.
            title: The page's heading.

        Returns:
            Nothing.

        Example:
            >>> model.report("audit.html", columns=["id", "text"], by="region")
        """
        with needs_extra("report"):
            import jinja2

        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {"percent": wording.percent, "number": wording.count}
        chosen = self._shortlist(Audit.most_suspect, check_count("n", n, 0))
        page = templates.get_template("page.html").render(
            self._headline(),
            title=wording.cell(title),
            by_column=None if by is None else sections.by_column(self, self._split(by, table)),
            patterns=sections.patterns(self),
            sources=sections.sources(self),
            by_label=sections.by_label(self),
            confusions=sections.confusions(self),
            shares=sections.shares(self),
            other_estimates=sections.other_estimates(self),
            suspects=sections.suspects(self, chosen, self._own_rows(chosen, columns, table)),
        )
        # Text that was read with the wrong encoding can hold halves of characters.
        Path(path).write_text(page, encoding="utf-8", errors="replace")

    def _headline(self) -> dict[str, Any]:
        n_reviews, finds = self._next_reviews()
        facts = {"tally": self._tally(), "n_reviews": n_reviews, "finds": finds}
        found = sections.supported_estimate(self, "noise_rate")
        return facts | {"interval": found and (found["low"][0], found["high"][0])}
