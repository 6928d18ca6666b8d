"""Casting of new values to the fitted dtypes, independently of the other rows in a batch.

A cast column has its fitted dtype or, if a value is incompatible with it, the object dtype.
`split_rows_by_dtype` then partitions the rows, so that a missing value in one row does not turn the
integers of other rows into floats.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from xai_causal._utils.limits import MAX_ABSOLUTE_VALUE
from xai_causal.data.conversion import (
    ColumnArray,
    get_array,
    is_string_column,
    look_up_indices,
    to_json_scalar,
    to_level_keys,
)
from xai_causal.data.matching import LevelMatcher
from xai_causal.data.schema import ISO_DATE_PATTERN, Column
from xai_causal.errors import RowError

type Dtype = np.dtype | pd.api.extensions.ExtensionDtype

_BOOLEAN_BY_STRING = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_INT64 = np.dtype("int64")
# The types whose values a dtype holds without a cast.
_PLAIN_TYPES_BY_DTYPE = {
    _INT64: (int, np.int64),
    np.dtype(float): (float, np.float64, int, np.int64),
}
# With two or more commas, none can be a decimal comma.
_MILLIONS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3}){2,}(\.\d+)?", re.ASCII)
_MAX_EXACT_INTEGER = 2**53


class ColumnCaster:
    """Casts values to the dtype of `fitted_values`, and raises `RowError` for invalid ones."""

    def __init__(self, fitted_values: pd.Series, column: Column) -> None:
        self.column = column
        self.dtype = fitted_values.dtype
        if self.dtype == "category":
            non_missing = fitted_values.cat.categories.to_series()
        else:
            non_missing = fitted_values.dropna()
        self._example_value = non_missing.iloc[0] if len(non_missing) else None
        self._is_text = is_string_column(non_missing)
        self._is_bool = types.is_bool_dtype(non_missing)
        self._is_integer = types.is_integer_dtype(non_missing)
        self._is_numeric = types.is_numeric_dtype(non_missing) or column.kind == "number"
        self._missing_value = np.nan
        if self.dtype == object and fitted_values.hasnans:  # a model may distinguish None and NaN
            self._missing_value = fitted_values[fitted_values.isna()].iloc[0]
        self._max_absolute_value = max(
            MAX_ABSOLUTE_VALUE, 10 * abs(column.low or 0), 10 * abs(column.high or 0)
        )
        self._level_matcher = LevelMatcher(column.levels)

    def __call__(self, values: pd.Series) -> pd.Series:
        array = self.cast_array(get_array(values))
        return pd.Series(array, dtype=array.dtype, copy=False)

    def cast_array(self, values: ColumnArray) -> ColumnArray:
        # In the other order, numpy would format a categorical dtype for a discarded error.
        if self.dtype == values.dtype and self._is_already_cast(values):
            # Equal categorical dtypes may still order their categories differently.
            return values if values.dtype is self.dtype else values.astype(self.dtype, copy=False)
        text_codes = self._code_by_text_level
        if all(type(value) is str and value in text_codes for value in values) and len(values):
            return self._build_text_array(values)
        if self._are_plain_numbers(values):
            return np.array(values, dtype=self.dtype)
        cast_values = [self._cast_value(value) for value in values]
        is_compatible = all(
            find_compatible_dtype(value, self.dtype) is self.dtype for value in set(cast_values)
        )
        try:
            if is_compatible and isinstance(self.dtype, np.dtype) and self.dtype.kind in "fiub":
                return np.array(cast_values, dtype=self.dtype)
            return get_array(pd.Series(cast_values, dtype=self.dtype if is_compatible else object))
        except (ValueError, OverflowError, NotImplementedError) as error:
            message = f"Column {self.column.name!r} cannot hold this value: {error}"
            raise RowError(message, self.column.name) from None

    def to_level_keys(self, cast_values: ColumnArray) -> list[Any]:
        """Return `to_level_keys(cast_values)`, without converting the fitted categories again."""
        if isinstance(cast_values, pd.Categorical) and cast_values.dtype is self.dtype:
            return [self._key_by_code[code] for code in cast_values.codes.tolist()]
        return to_level_keys(cast_values)

    @cached_property
    def _key_by_code(self) -> list[Any]:
        return [*map(to_json_scalar, self.dtype.categories.tolist()), None]

    @cached_property
    def _code_by_text_level(self) -> dict[Any, int]:
        """The strings that need no cast, with their codes if the dtype is categorical."""
        if not (self._is_text and self.column.kind == "category"):
            return {}
        levels = self.column.index_by_level
        if self.dtype != "category":
            return levels
        categories = self.dtype.categories.tolist()
        return {level: code for code, level in enumerate(categories) if level in levels}

    def _build_text_array(self, levels: ColumnArray) -> ColumnArray:
        if self.dtype == "category":
            codes = [self._code_by_text_level[level] for level in levels]
            return pd.Categorical.from_codes(codes, dtype=self.dtype, validate=False)
        if self.dtype == object:
            return np.array(levels, dtype=object)
        return pd.array(list(levels), dtype=self.dtype)

    def _are_plain_numbers(self, values: ColumnArray) -> bool:
        if not (values.dtype == object and self.dtype.kind in "fi" and self.column.kind != "date"):
            return False
        plain_types = _PLAIN_TYPES_BY_DTYPE.get(self.dtype)
        limit = min(self._max_absolute_value, _MAX_EXACT_INTEGER)
        return plain_types is not None and all(
            type(value) in plain_types and -limit <= value <= limit for value in values
        )

    def _is_already_cast(self, values: ColumnArray) -> bool:
        if values.dtype.kind == "f":
            if not isinstance(values, np.ndarray):
                values = values.to_numpy(dtype=float, na_value=0)
            return not (np.abs(values, dtype=float) > self._max_absolute_value).any()
        if values.dtype.kind in "iubmM" or values.dtype == "category":
            return True
        if not (self.column.kind == "category" and is_string_column(values)):
            return False
        return look_up_indices(values, self.column.index_by_level, missing=-1).min(initial=0) >= 0

    def _cast_value(self, value: Any) -> Any:
        if not (types.is_scalar(value) or isinstance(value, Decimal)):
            raise self._build_row_error(value, "a single value")
        needs_parsing = isinstance(value, str) and self._is_numeric and not self._is_text
        if needs_parsing and _MILLIONS_PATTERN.fullmatch(value):
            value = value.replace(",", "")
        if self.column.levels and not pd.isna(value):
            value = self._cast_level(value)
        if pd.isna(value):
            return self._missing_value
        if value in self.column.missing_markers:
            return value
        if self.column.kind == "date":
            return self._cast_date(value)
        if self.dtype.kind == "m":
            with suppress(ValueError, OverflowError):
                if not types.is_bool(value):
                    return pd.Timedelta(value)
            raise self._build_row_error(value, "a duration")
        if self._is_bool:
            boolean = _parse_boolean(value)
            if boolean in (True, False):
                return bool(boolean)
            raise self._build_row_error(value, "true or false")
        if self._is_text:
            if self._is_numeric and str(value).strip():
                number = self._cast_number(value)
                if self.column.is_integer and isinstance(value, float) and value.is_integer():
                    return str(int(number))
            return str(to_json_scalar(value))
        return self._cast_number(value) if self._is_numeric else value

    def _cast_level(self, value: Any) -> Any:
        """Return the fitted level that `value` matches, or `value` if there is none."""
        is_level = to_json_scalar(value) in self.column.index_by_level
        if is_level and not isinstance(self._example_value, pd.Interval):
            return value
        if self.column.kind == "boolean":
            value = _parse_boolean(value)
        if self.dtype == "category" and not self._is_text:
            return LevelMatcher(self.dtype.categories)(value)
        return self._level_matcher(value)

    def _cast_number(self, value: Any) -> Any:
        number = value
        if isinstance(value, str):
            with suppress(ValueError):
                number = float(value)
                number = int(value)  # a float would round a large integer
        if not isinstance(number, int | float | Decimal | np.number | np.bool_):
            raise self._build_row_error(value, "a number")
        if not abs(to_json_scalar(number) or 0) <= self._max_absolute_value:
            raise self._build_row_error(value, f"a number within ±{self._max_absolute_value:g}")
        if isinstance(self._example_value, Decimal):
            return Decimal(str(number))
        return int(number) if self._is_integer and float(number).is_integer() else number

    def _cast_date(self, value: Any) -> Any:
        """Cast a date. A string in the fitted format is left unchanged for the model to parse."""
        text = str(to_json_scalar(value))
        date_format = self.column.date_format
        with suppress(ValueError):
            if date_format and datetime.strptime(text, date_format):
                return text
        with suppress(ValueError, OverflowError, NotImplementedError):
            if ISO_DATE_PATTERN.fullmatch(text):
                return self._convert_timestamp(pd.Timestamp(text), text)
        raise self._build_row_error(value, "a date such as 2024-01-31")

    def _convert_timestamp(self, timestamp: pd.Timestamp, iso_text: str) -> Any:
        if not isinstance(self._example_value, date):
            return (
                timestamp.strftime(self.column.date_format) if self.column.date_format else iso_text
            )
        time_zone = getattr(self._example_value, "tzinfo", None)
        if timestamp.tzinfo:
            timestamp = timestamp.tz_convert(time_zone)
        else:
            timestamp = timestamp.tz_localize(time_zone, ambiguous="NaT", nonexistent="NaT")
        if pd.isna(timestamp):
            raise self._build_row_error(
                iso_text, "a time that exists exactly once in its time zone"
            )
        return timestamp.date() if type(self._example_value) is date else timestamp

    def _build_row_error(self, value: Any, expected: str) -> RowError:
        is_huge = isinstance(value, int) and value.bit_length() > 1024
        actual = "an integer of over 1024 bits" if is_huge else repr(to_json_scalar(value))[:80]
        return RowError(
            f"Column {self.column.name!r} needs {expected}, not {actual}.", self.column.name
        )


def _parse_boolean(value: object) -> object:
    """Return the boolean that a string such as "yes" denotes, or else `value`."""
    return _BOOLEAN_BY_STRING.get(str(value).strip().casefold(), value)


def find_compatible_dtype(value: Any, dtype: Dtype) -> Dtype:
    """Return `dtype` if it can represent `value`, or else the closest dtype that can."""
    if isinstance(dtype, pd.CategoricalDtype):
        if pd.isna(value) or value in dtype.categories:
            return dtype
        return pd.CategoricalDtype([*dtype.categories, value], dtype.ordered)
    if dtype.kind not in "iub":
        return dtype
    if pd.isna(value):
        return np.dtype(float) if isinstance(dtype, np.dtype) else dtype
    if dtype.kind == "b":
        return dtype
    if value == int(value):
        for candidate in (dtype, _INT64):
            bounds = np.iinfo(getattr(candidate, "numpy_dtype", candidate))
            if bounds.min <= value <= bounds.max:
                return candidate
    return np.dtype(float)


def split_rows_by_dtype(
    frame: pd.DataFrame, dtypes: Mapping[str, Dtype]
) -> Iterator[tuple[slice | np.ndarray, pd.DataFrame]]:
    """Partition cast rows by the dtypes that each row needs, and yield (row indices, rows)."""
    candidate_dtypes = {}
    dtype_codes = {}  # by column, each row's index into `candidate_dtypes`
    for name, actual_dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        if actual_dtype == "object" and dtypes[name] != "object":
            value_codes, unique_values = pd.factorize(frame[name], use_na_sentinel=False)
            value_dtypes = [find_compatible_dtype(value, dtypes[name]) for value in unique_values]
            candidates = list(dict.fromkeys(value_dtypes))
            candidate_dtypes[name] = candidates
            dtype_codes[name] = np.array(list(map(candidates.index, value_dtypes)))[value_codes]
    if not dtype_codes:
        yield slice(None), frame
        return
    for row_indices in pd.DataFrame(dtype_codes).groupby(list(dtype_codes)).indices.values():
        partition_dtypes = {
            name: candidate_dtypes[name][codes[row_indices[0]]]
            for name, codes in dtype_codes.items()
        }
        yield row_indices, frame.iloc[row_indices].reset_index(drop=True).astype(partition_dtypes)


def concat_columns(parts: Sequence[pd.Series]) -> pd.Series:
    """Concatenate cast columns, as objects if their dtypes differ, so that no value changes."""
    if len({part.dtype for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]
