"""Tables as text and as HTML."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape


def as_text(title: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n  ".join([title, *lines])


def as_html(title: str, rows: Sequence[Sequence[str]]) -> str:
    def line(first: str, *rest: str) -> str:
        cells = "".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in rest)
        return f'<tr><th style="text-align:left">{escape(first)}</th>{cells}</tr>'

    body = "".join(line(*row) for row in rows)
    return f"<table><caption><b>{escape(title)}</b></caption>{body}</table>"
