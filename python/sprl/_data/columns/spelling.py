"""The ways in which people write one value, or none."""

from __future__ import annotations

import re

# Every set is in lower case. These say "missing" wherever they stand.
MISSING = frozenset({"", "nan", "nat", "null", "n/a", "#n/a", "<na>"})
# These say it among numbers or dates. Among words they may be values: NA is also North America.
PERHAPS_MISSING = frozenset({"na", "n.a.", "none", "missing", "unknown", "?", "-", "--", "."})
TRUTHS = {"true": "1", "false": "0"}

_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+?)(?:\.0*)?")


def key(text: str) -> str:
    """Equal for texts that differ only by case, spaces, or the form of a whole number."""
    text = " ".join(text.split()).casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + whole[2] if whole else TRUTHS.get(text, text)
