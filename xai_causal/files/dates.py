"""Conversion of common date formats to ISO 8601 strings."""

import re
from contextlib import suppress

import pandas as pd

from xai_causal.data.schema import ISO_DATE_PATTERN

_DAY_PATTERN = r"(\d{1,4}|[A-Za-z]{3,9})[ ./-]+(\d{1,2}|[A-Za-z]{3,9})[ ./,-]+(\d{1,4})"
_TIME_PATTERN = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AaPp][Mm])? ?(?:Z|UTC|[+-]\d\d:?\d\d)?"
DATE_PATTERN = re.compile(rf"{_DAY_PATTERN}(?:[T ,]+({_TIME_PATTERN}))?")
_TWO_DIGIT_YEAR_PIVOT = 29  # as in Excel, 29 is 2029 and 30 is 1930


def parse_dates(text: pd.Series, order: str) -> pd.Series:
    """Return `text` in ISO 8601, with NA where it is not a date in `order`, such as "dmy"."""
    iso_text = text.where(text.str.fullmatch(ISO_DATE_PATTERN.pattern).fillna(False))
    is_valid_iso = pd.to_datetime(iso_text, format="ISO8601", errors="coerce", utc=True).notna()
    iso_by_value = {
        value: _to_iso_date(value, order) for value in text[iso_text.isna()].dropna().unique()
    }
    return text.where(is_valid_iso, text.map(iso_by_value).astype(text.dtype))


def _to_iso_date(text: str, order: str) -> str | None:
    delimited_text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    match = DATE_PATTERN.fullmatch(delimited_text)
    if not match:
        return None
    *fields, time = match.groups()
    if fields[0].isalpha():
        order = "mdy"
    elif len(fields[0]) == 4:
        order = "ymd"
    elif fields[1].isalpha() and order != "ymd":
        order = "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    # The second condition excludes version numbers, such as 1.2.10.
    if len(year) == 2 and ("/" in text or month.isalpha() or len(text) == 8):
        century = "20" if int(year) <= _TWO_DIGIT_YEAR_PIVOT else "19"
        year = century + year
    with suppress(ValueError):
        if len(year) == 4:
            timestamp = pd.Timestamp(f"{year}-{month}-{day} {time or ''}")
            return timestamp.isoformat() if time else timestamp.date().isoformat()
    return None
