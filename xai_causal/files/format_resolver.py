"""Parsing of numbers and dates whose format is ambiguous, such as 1.234 or 01/02/2024."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from xai_causal.data.conversion import to_json_scalar
from xai_causal.errors import XaiCausalError, format_names
from xai_causal.files.dates import parse_dates
from xai_causal.files.errors import format_cell_location
from xai_causal.files.numbers import (
    CURRENCY,
    MAX_EXACT_INTEGER,
    find_unit,
    parse_numbers,
    parse_unformatted_numbers,
)
from xai_causal.files.options import ReadOptions

MIN_VOTE_FRACTION = 0.95  # a format must have more of a column's unambiguous cells than this


def find_decimal_marks(sample: pd.DataFrame) -> set[str]:
    """Return the decimal marks that some numeric column of `sample` uses unambiguously."""
    decimal_marks = set()
    for _, raw_values in sample.items():
        strings = [
            value.strip() for value in raw_values.tolist() if isinstance(value, str) and value
        ]
        for mark, thousands_separator in ((".", ","), (",", ".")):
            number_pattern = re.compile(rf"-?[\d{thousands_separator}]+([{mark}]\d+)?")
            unambiguous_pattern = re.compile(rf"(^-?0|\d{{4}})[{mark}]|[{mark}](\d\d?|\d{{4,}})$")
            numerals = list(filter(number_pattern.fullmatch, strings))
            is_numeric = len(numerals) > 0.9 * len(strings)
            if is_numeric and any(map(unambiguous_pattern.search, numerals)):
                decimal_marks.add(mark)
    return decimal_marks


@dataclass
class FormatResolver:
    """Selects each column's decimal mark, unit and date order, consistently across blocks."""

    options: ReadOptions
    separator: str | None
    decimal_marks: set[str]  # the result of `find_decimal_marks`
    # The remaining fields are keyed by column name.
    unit_suffixes: dict[Hashable, str | None] = field(default_factory=dict)
    selected_formats: dict[Hashable, str | None] = field(default_factory=dict)
    format_votes: defaultdict[Hashable, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def parse_numbers(self, text: pd.Series, *, allow_units: bool = True) -> pd.Series:
        """Return `text` as numbers, with NaN where unparsable. Raise if it is ambiguous."""
        unformatted = parse_unformatted_numbers(text)
        is_formatted = unformatted is None
        default_mark = self.options.decimal or self._infer_decimal_mark(text, is_formatted)
        self._check_unit_suffix(text, find_unit(text) if allow_units and is_formatted else None)
        if unformatted is not None and (default_mark == "." or unformatted.dtype.kind != "f"):
            return unformatted

        candidates = {mark: parse_numbers(text, mark, allow_units=allow_units) for mark in ".,"}
        numbers = self._select_format(candidates, text, default_mark, 'decimal = "." or ","')
        has_fractions = text.str.contains(r"[.,](?:\d?\d?|\d{4,})(?:\D*$)|\d[eE]").any()
        are_integers = (numbers % 1 == 0).all() and numbers.abs().max() < MAX_EXACT_INTEGER
        return numbers.astype("int64") if are_integers and not has_fractions else numbers

    def parse_dates(self, text: pd.Series, default_order: str | None = None) -> pd.Series:
        """Return `text` as ISO 8601, with NA where unparsable. Raise if it is ambiguous."""
        if self.options.date_order:
            return parse_dates(text, self.options.date_order)
        if not default_order and text.dropna().str.match(r"\d\d?\.").all():
            default_order = "dmy"
        candidates = {order: parse_dates(text, order) for order in ("dmy", "mdy")}
        return self._select_format(candidates, text, default_order, 'date_order = "dmy" or "mdy"')

    def _infer_decimal_mark(self, text: pd.Series, is_formatted: bool) -> str | None:
        """Return the decimal mark to assume for a cell such as 1.234, or None if it is unsafe."""
        if self.decimal_marks == {"."}:
            return "."
        if self.decimal_marks == {","}:
            # Without values below 1000 in its column, 48.137 may be a coordinate.
            has_small_integers = text.str.fullmatch(r"-?\d{1,3}").any()
            return "," if has_small_integers or not text.str.contains(r"\.").any() else None
        if self.decimal_marks:
            return None
        if is_formatted and text.str.match(r"[-(]?[$£¥₹]").any():
            return "."
        if self.separator == ";" or text.str.contains(",").any():
            return None
        if self.separator != "," and text.str.fullmatch(r"-?\d{3}").any():
            return None
        return None if is_formatted and text.str.contains("€").any() else "."

    def _check_unit_suffix(self, text: pd.Series, unit: str | None) -> None:
        """Raise if a column mixes scales, such as "20 k" and 20000, or 20% and 0.2."""
        suffix = None if unit is None or re.fullmatch(CURRENCY, unit) else unit
        if suffix is None and not self.unit_suffixes.get(text.name):
            if text.name not in self.unit_suffixes and text.str.contains("[1-9]").any():
                self.unit_suffixes[text.name] = None
            return
        expected_suffix = self.unit_suffixes.setdefault(text.name, suffix)
        if suffix is not None and suffix != expected_suffix:
            conflicts = text.dropna()
        else:
            has_no_unit = text.str.fullmatch(r"[-+(]?[\d.,' ]*[1-9][\d.,' ]*\)?").fillna(False)
            conflicts = text[has_no_unit]
        if len(conflicts):
            description = f"the unit {expected_suffix.strip()!r}" if expected_suffix else "no unit"
            raise XaiCausalError(
                f"{format_cell_location(conflicts)}, but other cells have {description}. "
                "Write all numbers of the column in one unit."
            )

    def _select_format(
        self,
        candidates: Mapping[str, pd.Series],
        text: pd.Series,
        default_format: str | None,
        option_hint: str,
    ) -> pd.Series:
        """Return one of two `candidates`, which are `text` parsed in two formats.

        Each cell that parses in only one format votes for it. With no votes, `default_format`
        applies.
        """
        (first_format, first), (second_format, second) = candidates.items()
        votes = self.format_votes[text.name]
        votes[first_format] += int((first.notna() & second.isna()).sum())
        votes[second_format] += int((second.notna() & first.isna()).sum())
        top_format, vote_count = votes.most_common(1)[0]
        selected_format = default_format
        if vote_count:
            selected_format = top_format if vote_count > MIN_VOTE_FRACTION * votes.total() else None

        advice = f"Set {option_hint} under [file] in the config."
        if self.selected_formats.get(text.name, selected_format) != selected_format:
            raise XaiCausalError(
                f"From row {text.index[0]} on, {text.name!r} is written in another way. {advice}"
            )
        merged = first.fillna(second)
        is_ambiguous = (first.notna() & second.notna() & (first != second)).fillna(False)
        if not is_ambiguous.any():
            return merged
        if selected_format is None:
            alternatives = [
                to_json_scalar(parsed[is_ambiguous].iloc[0]) for parsed in (first, second)
            ]
            raise XaiCausalError(
                f"{format_cell_location(text[is_ambiguous])}, which can be either of "
                f"{format_names(alternatives)}. {advice}"
            )
        self.selected_formats[text.name] = selected_format
        return candidates[selected_format].fillna(merged)
