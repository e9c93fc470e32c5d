"""The ways in which people write one value, or none."""

from __future__ import annotations

import re
import unicodedata

# Every set is in lower case. These say "missing" wherever they stand.
MISSING = frozenset({"", "nan", "nat", "null", "n/a", "#n/a", "<na>"})
# These say it among numbers or dates. Among words they may be values: NA is also North America.
PERHAPS_MISSING = frozenset({"na", "n.a.", "none", "missing", "unknown", "?", "-", "--", "."})
TRUTHS = {"true": "1", "false": "0"}

_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+?)(?:\.0*)?")


def fold(text: str) -> str:
    """In lower case, and with one form of each character: Unicode has several for an accent."""
    return unicodedata.normalize("NFKC", text).casefold()


def key(text: str) -> str:
    """Equal for texts that differ only by case, spaces, or the form of a whole number."""
    text = " ".join(fold(text).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + whole[2] if whole else TRUTHS.get(text, text)
