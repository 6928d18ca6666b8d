"""Normalization of the spelling of categorical, id and text columns."""

import re
import unicodedata
from collections.abc import Callable, Collection

import pandas as pd

from xai_causal.data.matching import normalize_text
from xai_causal.data.schema import LOW_CARDINALITY_LIMIT
from xai_causal.errors import XaiCausalError
from xai_causal.files.errors import format_cell_location


def normalize_labels(
    text: pd.Series, unstripped_text: pd.Series, kind: str | None, warn: Callable[[str], None]
) -> pd.Series:
    """Give each level its most frequent spelling. Ids and free text are not merged."""
    counts = text.value_counts()
    replacements = {
        label: _normalize_unicode(label) for label in counts.index.tolist() if not label.isascii()
    }
    is_high_cardinality = len(counts) > max(LOW_CARDINALITY_LIMIT, len(text) / 2)
    if kind in ("id", "text") or (not kind and is_high_cardinality):
        is_free_text = kind != "id" and 2 * text.str.contains(" ").sum() > text.count()
        if is_free_text:
            text = text.mask(text.notna(), unstripped_text.str.lstrip().str.rstrip("\0"))
        return _replace_values(text, replacements)

    canonical_by_key: dict[str, str] = {}
    for spelling, count in counts.items():  # in descending order of count
        canonical = canonical_by_key.setdefault(normalize_text(spelling), spelling)
        # Short codes such as the genotypes AA and Aa are case-sensitive, unless one is rare.
        is_code = len(spelling) <= 2 and count > max(1, counts[canonical] / 20)
        if canonical != spelling and not is_code:
            replacements[spelling] = _normalize_unicode(canonical)
            warn(f"In {text.name!r}, read {spelling!r} as {canonical!r}.")
    return _replace_values(text, replacements)


def match_known_levels(
    values: pd.Series, levels: Collection[object], assumed_encoding: str | None
) -> pd.Series:
    """Return the mask of `values` that equal one of `levels`, and so must not be parsed.

    A value that differs from a level only in non-ASCII characters disproves `assumed_encoding`.
    """
    string_levels = [level for level in levels if isinstance(level, str)]
    is_known = values.isin(string_levels)
    masked_levels = {_mask_non_ascii(level) for level in string_levels if not level.isascii()}
    if not assumed_encoding or not masked_levels:
        return is_known
    normalized_levels = set(map(normalize_text, string_levels))
    for value in values[~is_known].dropna().unique():
        if (
            _mask_non_ascii(value) in masked_levels
            and normalize_text(value) not in normalized_levels
        ):
            raise XaiCausalError(
                f"{format_cell_location(values[values == value])}, which is a known level but for "
                f"its accents. So the encoding is not {assumed_encoding}: save the file as UTF-8, "
                "or set its encoding under [file] in the config."
            )
    return is_known


def _replace_values(text: pd.Series, replacements: dict[str, str]) -> pd.Series:
    return text.mask(text.isin(replacements), text.map(replacements)) if replacements else text


def _normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _mask_non_ascii(text: str) -> str:
    return re.sub(r"[^\x00-\x7f]", "?", text.strip()).lower()
