"""Figures and cells as the page shows them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

LONGEST_CELL = 400  # characters
LEAST_DIGITS = 4


def percent(share: float) -> str:
    """With a decimal near either end, so that a small share does not read as none."""
    near_an_end = 0.0005 <= share < 0.0995 or 0.99 < share < 0.9995
    return f"{share:.1%}" if near_an_end else f"{share:.0%}"


def count(number: float) -> str:
    return f"{number:,.0f}"


def amount(number: float, precision: float = math.inf) -> str:
    """To four digits, or to more where they are needed to show a difference of `precision`."""
    if not 1e-4 <= abs(number) < 1e15:
        return f"{number:.{LEAST_DIGITS}g}"
    decimals = LEAST_DIGITS - 1 - math.floor(math.log10(abs(number)))
    if 0 < precision < math.inf:
        decimals = max(decimals, 1 - math.floor(math.log10(precision)))
    text = f"{number:,.{min(max(decimals, 0), 15)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def cell(value: Any) -> str:
    """One of the user's own values. It is empty if it is missing, and cut short if it is long."""
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if len(text) <= LONGEST_CELL else text[:LONGEST_CELL] + "\N{HORIZONTAL ELLIPSIS}"
