"""Matching of differently spelled levels and column names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.data.conversion import to_json_scalar

# The strings that pandas reads as missing, except "None", which is often a level.
NA_STRINGS = frozenset(
    {"", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>", "#N/A", "#NA"}
    | {"#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
# The lowercase strings that denote a missing value in a numeric or date column.
MISSING_MARKERS = frozenset(
    {text.lower() for text in NA_STRINGS}
    | {"none", "?", "-", "--", "–", "—", ".", "n.a.", "nat", "missing", "unknown", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)

_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
# Case folding must not merge units such as mW and MW.
_MILLI_PREFIX_PATTERN = re.compile(r"(?<![A-Za-z])m(?=[A-Z][a-z]{0,2}\b)")
_PUNCTUATION_TRANSLATION = str.maketrans("‘’“”–—−", "''\"\"---")


def normalize_text(text: str) -> str:
    """Normalize the case, whitespace and punctuation of `text`, and drop a period after a word."""
    text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION_TRANSLATION)
    text = _MILLI_PREFIX_PATTERN.sub("milli", text)
    return re.sub(r"(?<=[^\W\d])\.$", "", " ".join(text.casefold().split()))


def strip_quotes(text: str) -> str:
    text = text.strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1].strip() if is_quoted else text


class LevelMatcher:
    """Maps a value to the level that it matches, or to itself if there is no unique match.

    If the levels are numeric, a missing marker such as "?" maps to NaN.
    """

    def __init__(self, levels: Iterable[Any]) -> None:
        self._level_by_value = {to_json_scalar(level): level for level in reversed(list(levels))}
        self._non_missing_levels = [
            level for scalar, level in self._level_by_value.items() if scalar is not None
        ]
        self._levels_by_key: dict[Callable[[Any], Hashable], dict[Hashable, list[Any]]] = {}

    def __call__(self, value: Any) -> Any:
        scalar = to_json_scalar(value)
        if scalar in self._level_by_value or scalar is None:
            return self._level_by_value.get(scalar, value)
        for key in (_get_stripped_key, _get_normalized_key, _get_numeric_key):
            if key not in self._levels_by_key:
                self._levels_by_key[key] = _group_by_key(self._non_missing_levels, key)
            matches = self._levels_by_key[key].get(key(scalar))
            if matches:
                return matches[0] if len(matches) == 1 else value
        has_string_level = any(isinstance(level, str) for level in self._non_missing_levels)
        is_numeric = self._non_missing_levels and not has_string_level
        return np.nan if is_numeric and str(scalar).strip().lower() in MISSING_MARKERS else value


def match_level(value: Any, levels: Iterable[Any]) -> Any:
    return LevelMatcher(levels)(value)


def match_levels(values: pd.Series, levels: Iterable[Any]) -> pd.Series:
    """Apply `match_level` to each of `values`. The result has dtype object."""
    matcher = LevelMatcher(levels)
    codes, unique_values = pd.factorize(values)
    matched = np.fromiter(map(matcher, [*unique_values, np.nan]), dtype=object)
    return pd.Series(matched[codes], index=values.index, name=values.name, dtype=object)


def match_names(names: Sequence[str], expected_names: Iterable[str]) -> list[str]:
    """Return `names`, with each unique match of an expected name replaced by that name."""
    result = list(names)
    expected_names = list(dict.fromkeys(expected_names))
    for normalize in (str, normalize_name, normalize_name_loosely):
        matched_names = set(expected_names) & set(result)
        unmatched_names = (name for name in result if name not in matched_names)
        unmatched_by_key = _group_by_key(unmatched_names, normalize)
        for name in expected_names:
            key = normalize(name)
            if name not in matched_names and len(unmatched_by_key.get(key, ())) == 1:
                (spelling,) = unmatched_by_key.pop(key)
                result[result.index(spelling)] = name
    return result


def normalize_name(name: str) -> str:
    return normalize_text(strip_quotes(name).lower())


def normalize_name_loosely(name: str) -> str:
    return re.sub(r"[ _-]", "", normalize_name(name))


def _get_stripped_key(value: object) -> str:
    return strip_quotes(str(to_json_scalar(value)))


def _get_normalized_key(value: object) -> str:
    return normalize_text(_get_stripped_key(value))


def _get_numeric_key(value: object) -> Hashable:
    text = _get_normalized_key(value)
    text = re.sub(r",(?!\d{3}$)", ".", text)  # a decimal comma, but no thousands separator
    text = {"true": "1", "false": "0"}.get(text, text)
    return Decimal(text) if _NUMBER_PATTERN.fullmatch(text) else text


def _group_by_key[Value](
    values: Iterable[Value], key: Callable[[Value], Hashable]
) -> dict[Hashable, list[Value]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups
