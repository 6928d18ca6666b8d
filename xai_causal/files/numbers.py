"""Parsing of formatted numbers, such as 1,234.5 or 1.234,5, (12) or 12-, $7 or 7 kg."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this one
CURRENCY = "[$€£¥₹]"
_UNIT_PATTERN = r"[%kKM]| [A-Za-zµ°][A-Za-z/]{0,7}"
# A quantity that has no exact value, or an unknown scale: "<5", "about 30", "90+", "20k".
INEXACT_NUMBER = rf"([<>~≈≤≥]=? ?|[a-z. ]+ )?{CURRENCY}?-?\d[\d.,]*(\+| ?%|[kKM]| [A-Za-z/ ]+)?"


def parse_unformatted_numbers(text: pd.Series) -> pd.Series | None:
    """Return `text` as numbers if Arrow can cast every cell, which is fast and exact, or None."""
    strings = pa.array(text)
    for dtype in (pa.int64(), pa.uint64(), pa.float64()):
        try:
            pc.cast(strings[:200], dtype)  # a cast that fails is slow, so try a few cells first
            numbers = pc.cast(strings, dtype)
        except pa.ArrowInvalid:
            continue
        if pc.any(pc.match_substring_regex(strings, "^0[xX]|^[0-9]{21,}$")).as_py():
            return None
        return numbers.to_pandas(integer_object_nulls=True).set_axis(text.index)
    return None


def find_unit(text: pd.Series, *, suffixes: bool = True) -> str | None:
    """Return the currency symbol or, if `suffixes`, the unit suffix that most cells share."""
    sample = text.dropna().head(200).str.normalize("NFKC")
    pattern = f"({CURRENCY}|(?:{_UNIT_PATTERN})$)" if suffixes else f"({CURRENCY})"
    units = sample.str.extract(pattern)[0].mode()
    if len(units) and 2 * sample.str.contains(units[0], regex=False).sum() > len(sample):
        return units[0]
    return None


def parse_numbers(text: pd.Series, decimal: str, *, allow_units: bool = True) -> pd.Series:
    """Return `text` as float64, with NaN where it is not a number with the mark `decimal`."""
    text = text.str.strip()
    if not pc.all(pc.string_is_ascii(pa.array(text))).as_py():
        text = text.str.normalize("NFKC").str.replace("−", "-").str.replace("’", "'")
    # Only the unit that most cells share is dropped. A cell in another unit becomes NaN.
    unit = find_unit(text, suffixes=allow_units)
    if unit:
        text = text.str.replace(unit, "", n=1).str.strip()
    text = text.str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2", regex=True)
    separator = "[, ']" if decimal == "." else "[. ']"
    integer_part = rf"([0-9]+|[1-9][0-9]{{0,2}}({separator}[0-9]{{2,3}})*{separator}[0-9]{{3}})"
    mantissa = rf"({integer_part}([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    number_pattern = rf"[+-]?({mantissa}(e[+-]?[0-9]+)?|inf|infinity)"
    text = text.where(text.str.fullmatch(number_pattern, case=False).fillna(False))
    text = text.str.replace(separator, "", regex=True).str.replace(",", ".")
    return pc.cast(pa.array(text), pa.float64()).to_pandas().set_axis(text.index)
