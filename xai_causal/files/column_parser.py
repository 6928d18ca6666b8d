"""Type inference and parsing of a column of raw cells, as numbers, booleans, dates or text."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types

from xai_causal.data.conversion import is_string_column, to_epoch_days, to_json_scalar
from xai_causal.data.matching import MISSING_MARKERS, NA_STRINGS
from xai_causal.data.schema import LOW_CARDINALITY_LIMIT, Column, find_missing_markers
from xai_causal.errors import XaiCausalError
from xai_causal.files.dates import DATE_PATTERN
from xai_causal.files.errors import build_invalid_cell_error, format_cell_location
from xai_causal.files.format_resolver import FormatResolver, find_decimal_marks
from xai_causal.files.labels import match_known_levels, normalize_labels
from xai_causal.files.layout import STRING_DTYPE
from xai_causal.files.numbers import (
    INEXACT_NUMBER,
    MAX_EXACT_INTEGER,
    parse_numbers,
    parse_unformatted_numbers,
)
from xai_causal.files.sources import FileSource

INFERENCE_SAMPLE_SIZE = 300  # a kind is inferred from this many cells, then checked on all
# Unparsable cells are typos up to these two limits. Beyond either, the column holds labels.
MAX_INVALID_VALUES = 5
MAX_INVALID_FRACTION = 0.05
_NUMERIC_DTYPES = ("integer", "floating", "mixed-integer-float", "decimal")
_NATIVE_DTYPES = (*_NUMERIC_DTYPES, "boolean", "datetime")


@dataclass(frozen=True)
class ColumnParser:
    """Parses the columns of one file."""

    source: FileSource
    formats: FormatResolver

    def infer_and_parse_column(
        self,
        raw_values: pd.Series,
        kind: str | None,
        levels: Collection[object],
        *,
        keep_dates: bool,
    ) -> pd.Series:
        """Parse a complete column as `kind`, or as the inferred kind if that is None."""
        values = _normalize_native_values(raw_values)
        if not is_string_column(values):
            return _to_pandas_dtype(values)
        is_known_level = match_known_levels(values, levels, self.source.assumed_encoding)
        text = self._strip_values(values)
        parsed = None
        if kind in ("number", "date"):
            text = _mask_missing_markers(text)
            parsed = self._parse_declared_kind(text, kind)
        elif kind != "text" and not is_known_level.any():
            is_stored_as_text = self.source.is_typed and is_string_column(raw_values)
            parsed = self._infer_typed_values(
                text, kind, is_stored_as_text=is_stored_as_text, keep_dates=keep_dates
            )
        if parsed is not None and not (keep_dates and kind == "date"):
            return _to_pandas_dtype(parsed)
        labels = normalize_labels(text, values, kind, self.source.warn)
        return _to_pandas_dtype(labels.mask(is_known_level, values))

    def parse_fitted_column(self, raw_values: pd.Series, column: Column) -> pd.Series:
        """Parse one block of a fitted column. An invalid cell is kept, to fail only its row."""
        values = _normalize_native_values(raw_values)
        if not is_string_column(values):
            return values
        text = self._strip_values(values)
        if column.is_ordered:
            text = _mask_missing_markers(text)
        is_stored_as_text = self.source.is_typed and is_string_column(raw_values)
        if column.kind == "number" and not is_stored_as_text:
            return self._parse_fitted_numbers(text, column)
        if column.kind == "date":
            return self._parse_fitted_dates(text, column)
        is_verbatim = match_known_levels(values, column.levels, self.source.assumed_encoding)
        if column.kind == "text":
            is_verbatim |= text.notna()
        return text.mask(is_verbatim, values)

    def _parse_fitted_numbers(self, text: pd.Series, column: Column) -> pd.Series:
        numbers = self.formats.parse_numbers(text)
        if self.formats.unit_suffixes.get(text.name) and column.low is not None:
            # The unit at fit is not stored, so the range must confirm the scale.
            is_in_range = column.low <= numbers.median() <= column.high
            numbers = numbers.where(numbers.notna() & is_in_range)
        numbers = numbers.astype(object)
        exceeds_float_precision = text.str.fullmatch(r"-?\d{16,}").fillna(False)
        strings = text.to_numpy(object, na_value=np.nan)
        return numbers.mask(exceeds_float_precision | numbers.isna(), strings)

    def _parse_fitted_dates(self, text: pd.Series, column: Column) -> pd.Series:
        """Return ISO 8601 strings, except for cells that are invalid or in the fitted format."""
        date_format = column.date_format or ""
        fitted_order = {"%d": "dmy", "%m": "mdy"}.get(date_format[:2])
        dates = self.formats.parse_dates(text, fitted_order)
        is_unchanged = dates.isna()
        if date_format:
            is_unchanged |= column.to_float_array(text) == to_epoch_days(dates)
        return dates.mask(is_unchanged, text)

    def _strip_values(self, values: pd.Series) -> pd.Series:
        text = values.astype(STRING_DTYPE).str.strip().str.rstrip("\0")
        return text.mask(text.isin([""] if self.source.is_typed else NA_STRINGS))

    def _parse_declared_kind(self, text: pd.Series, kind: str) -> pd.Series:
        """Parse `text` as a "number" or a "date", and raise for an invalid cell."""
        parse = self.formats.parse_numbers if kind == "number" else self.formats.parse_dates
        parsed = parse(text)
        invalid = text[parsed.isna()].dropna()
        has_many_numbers = kind == "number" and parsed.nunique() > LOW_CARDINALITY_LIMIT
        if has_many_numbers and len(invalid) <= parsed.count():
            markers = find_missing_markers(invalid.drop_duplicates())
            if markers:
                invalid = invalid[~invalid.isin(markers)]
                parsed = _format_numerals(parsed).fillna(text)
        if len(invalid):
            raise XaiCausalError(f"{format_cell_location(invalid)}, which is not a {kind}.")
        return parsed

    def _infer_typed_values(
        self, text: pd.Series, kind: str | None, *, is_stored_as_text: bool, keep_dates: bool
    ) -> pd.Series | None:
        """Return `text` as dates, booleans or numbers, or None if it holds labels."""
        if not text.count():
            return pd.Series(np.nan, text.index)
        sample = _mask_missing_markers(text.dropna().head(INFERENCE_SAMPLE_SIZE)).dropna().tolist()
        if sample and not re.search(r"(?i)\d|true|false", " ".join(sample)):
            return None
        masked_text = _mask_missing_markers(text)
        sample = sample or masked_text.dropna().head(INFERENCE_SAMPLE_SIZE).tolist()

        date_count = sum(bool(DATE_PATTERN.fullmatch(value)) for value in sample)
        if 2 * date_count > len(sample) and not (kind or keep_dates):
            dates = self.formats.parse_dates(masked_text)
            if dates.count():
                return _check_parsed_values(dates, masked_text, "date")
        if is_stored_as_text or not sample:
            return None
        if {value.lower() for value in sample} <= {"true", "false"}:
            booleans = masked_text.str.lower().astype(object).map({"true": True, "false": False})
            return booleans if booleans.count() == masked_text.count() else None

        count_with_digits = sum(bool(re.search(r"\d", value)) for value in sample)
        if 2 * count_with_digits < len(sample):
            return None
        if text.str.fullmatch(r"0\d+|\d{21,}").any():  # codes, such as 007
            return None
        if kind:  # a declared category or id must keep labels such as 1.1 and 1.10 distinct
            numbers = parse_unformatted_numbers(text)
            return numbers if numbers is not None and numbers.nunique() == text.nunique() else None
        return self._infer_numbers(masked_text, sample)

    def _infer_numbers(self, text: pd.Series, sample: list[str]) -> pd.Series | None:
        """Return `text` as numbers, or None if it holds labels."""
        sample_text = pd.Series(sample, dtype=STRING_DTYPE)
        if parse_unformatted_numbers(sample_text) is None:
            is_unparsed = (
                parse_numbers(sample_text, ".").isna() & parse_numbers(sample_text, ",").isna()
            )
            unparsed = sample_text[is_unparsed]
            codes = unparsed[unparsed.str.contains(r"\d") & ~unparsed.str.fullmatch(INEXACT_NUMBER)]
            if 2 * len(unparsed) > len(sample) or codes.nunique() > MAX_INVALID_VALUES:
                return None
        allow_units = len(set(sample)) > LOW_CARDINALITY_LIMIT
        numbers = self.formats.parse_numbers(text, allow_units=allow_units)
        if numbers.nunique() > LOW_CARDINALITY_LIMIT:
            return _keep_missing_markers(numbers, text)
        return _check_parsed_values(numbers, text, "number") if numbers.count() else None


def build_column_parser(source: FileSource, first_block: pd.DataFrame) -> ColumnParser:
    decimal_marks = find_decimal_marks(first_block.head(INFERENCE_SAMPLE_SIZE))
    return ColumnParser(source, FormatResolver(source.options, source.separator, decimal_marks))


def _normalize_native_values(raw_values: pd.Series) -> pd.Series:
    """Return workbook or JSON values unchanged if they have one type, or else as strings."""
    if raw_values.dtype != object or is_string_column(raw_values):
        return raw_values
    values = raw_values.mask(raw_values == "")
    if types.infer_dtype(values) in _NATIVE_DTYPES:
        return values
    return raw_values.map(_to_string, na_action="ignore").astype(STRING_DTYPE)


def _keep_missing_markers(numbers: pd.Series, text: pd.Series) -> pd.Series | None:
    """Return a mostly numeric column, as text if it has markers such as "refused".

    The schema records the markers, so that they are missing values in later rows too. The result
    is None for a column of codes, such as ticket numbers of which some have a prefix.
    """
    unparsed = text[numbers.isna()].dropna()
    if unparsed.empty:
        return numbers
    markers = find_missing_markers(unparsed.drop_duplicates())
    invalid = unparsed[~unparsed.isin(markers)]
    code_count = invalid[~invalid.str.fullmatch(INEXACT_NUMBER)].nunique()
    max_typo_count = min(MAX_INVALID_VALUES, max(1, MAX_INVALID_FRACTION * text.count()))
    if code_count > max_typo_count:
        return None
    if len(invalid):
        raise build_invalid_cell_error(invalid, "number")
    return _format_numerals(numbers).fillna(text)


def _check_parsed_values(parsed: pd.Series, text: pd.Series, kind: str) -> pd.Series | None:
    """Return `parsed` if every cell is valid, raise for a few typos, and else return None."""
    invalid = text[parsed.isna() & text.notna()]
    if invalid.empty:
        return parsed
    max_typo_count = max(1, MAX_INVALID_FRACTION * text.count()) if text.count() >= 10 else 0
    are_typos = len(invalid) <= max_typo_count and invalid.nunique() <= MAX_INVALID_VALUES
    if are_typos and (len(invalid) <= 2 or parsed.nunique() > LOW_CARDINALITY_LIMIT):
        raise build_invalid_cell_error(invalid, kind)
    return None


def _format_numerals(numbers: pd.Series) -> pd.Series:
    return numbers.map(str, na_action="ignore").astype(STRING_DTYPE).str.removesuffix(".0")


def _to_pandas_dtype(values: pd.Series) -> pd.Series:
    """Cast to the dtype that `read_csv` would give, unless a float would round an integer."""
    if values.dtype != object:
        return values.astype("str") if is_string_column(values) else values
    inferred_dtype = types.infer_dtype(values)
    if inferred_dtype in _NUMERIC_DTYPES:
        max_magnitude = values.dropna().abs().max()
        if max_magnitude > 1e308 and inferred_dtype != "floating":
            raise XaiCausalError(f"Column {values.name!r} holds too large a number for float64.")
        if inferred_dtype != "integer" or (values.hasnans and max_magnitude < MAX_EXACT_INTEGER):
            return values.astype(float)
    objects = pd.Series(values.to_numpy(object, na_value=np.nan), values.index, dtype=object)
    return objects if inferred_dtype == "integer" and values.hasnans else objects.infer_objects()


def _mask_missing_markers(text: pd.Series) -> pd.Series:
    return text.mask(text.str.lower().isin(MISSING_MARKERS))


def _to_string(value: object) -> str:
    if isinstance(value, float):
        # 1.234 becomes 1.2340, so that its point cannot be read as a thousands separator.
        return re.sub(r"(?<=\.\d{3})$", "0", str(value))
    return json.dumps(value) if isinstance(value, list | dict) else str(to_json_scalar(value))
