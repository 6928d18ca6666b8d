"""The kind of each column, inferred from its values unless the user overrides it."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from xai_causal._utils.limits import MAX_CLASSES, MIN_DISCLOSURE_COUNT
from xai_causal.data.conversion import (
    get_array,
    look_up_indices,
    to_epoch_days,
    to_float_array,
    to_json_scalar,
    to_level_keys,
)
from xai_causal.errors import XaiCausalError, check_choices

ColumnKind = Literal["number", "category", "boolean", "date", "id", "text", "constant"]
COLUMN_KINDS: tuple[ColumnKind, ...] = get_args(ColumnKind)
# A numeric column with at most this many unique values, such as a ticket class, has levels.
MAX_DISCRETE_VALUES = 5
# An integer target with at most this many unique values holds classes.
MAX_INFERRED_CLASSES = 10
# A string column with at most this many unique values is a category, even if none repeats.
LOW_CARDINALITY_LIMIT = 15
# A column named like an id is one if it has more unique values than this.
ID_CARDINALITY_THRESHOLD = 50
# If this many duplicates are expected, a measurement has none with probability 1 in 20,000.
MIN_EXPECTED_DUPLICATES = 10
ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")

CODE_DIGITS = 9  # fixed-width integers of at least this length are codes, such as phone numbers

ID_NAME_PATTERN = re.compile(r"(?i:(^|[\W_])(id|uuid)|^index)$|[a-z](Id|ID)$")
# The names that pandas and pyarrow generate for a saved index that had none.
INDEX_PLACEHOLDER = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")
_SERIAL_NAME_PATTERN = re.compile(r"(?i:(^|[\W_])(no|nr|number|key)\.?)$|[a-z](No|Nr|Number|Key)$")
_NUMERIC_PART = re.compile(r"(?i)\d|^\W*inf(inity)?\s*$")
_EMAIL_PATTERN = re.compile(r"[^@\s]+@[^@\s]+\.\w+")


@dataclass(frozen=True)
class Column:
    """The description of one column. `low` and `high` are on the scale of `to_float_array`."""

    name: str
    kind: ColumnKind
    levels: tuple[Any, ...] = ()  # of a category, a boolean, or a number with few values
    low: float | None = None
    high: float | None = None
    is_integer: bool = False  # all values are integers
    has_missing: bool = False
    counts: tuple[int, ...] = ()  # the row count of each level
    date_format: str | None = None  # of dates that are text, unless it is ISO 8601
    missing_markers: tuple[str, ...] = ()  # strings in a numeric column, such as "refused"

    @property
    def is_usable(self) -> bool:
        """Ids, free text and constants stay out of the graph and of the built-in model."""
        return self.kind not in ("id", "text", "constant")

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("number", "date")

    def get_frequent_levels(
        self, max_levels: int | None = None, *, min_count: float = 0
    ) -> tuple[Any, ...]:
        """Return the `max_levels` most frequent levels with at least `min_count` rows, in order."""
        indices_by_count = sorted(range(len(self.levels)), key=lambda index: -self.counts[index])
        indices = sorted(indices_by_count[:max_levels])
        return tuple(self.levels[index] for index in indices if self.counts[index] >= min_count)

    def get_disclosable_levels(self, max_levels: int | None = None) -> tuple[Any, ...]:
        """Return the levels that an output about another row may show."""
        return self.get_frequent_levels(max_levels, min_count=MIN_DISCLOSURE_COUNT)

    def to_float_array(self, values: pd.Series) -> np.ndarray:
        """Return `values` as float64, with dates in days since 1970 and NaN for missing."""
        if self.kind == "date":
            return to_epoch_days(values, self.date_format)
        return to_float_array(values)

    def to_level_codes(self, values: pd.Series) -> np.ndarray:
        """Return each value's index in `levels`, or -1 if it is missing or unseen."""
        return look_up_indices(values, self.index_by_level, missing=-1)

    def encode_values(self, values: pd.Series) -> np.ndarray:
        """Return floats: the values if ordered, or else their level codes. Missing is NaN."""
        if self.is_ordered:
            return self.to_float_array(values)
        return look_up_indices(values, self.index_by_level, missing=np.nan).astype(float)

    def encode_value(self, value: Any) -> float:
        """Encode one JSON scalar as `encode_values` does. Dates are not supported."""
        if value is None or value in self.missing_markers:
            return np.nan
        return float(value) if self.is_ordered else self.index_by_level.get(value, -1)

    def decode_value(self, encoded_value: float) -> Any:
        """Return the JSON scalar that `encode_values` maps to `encoded_value`."""
        if np.isnan(encoded_value):
            return None
        if self.kind == "date":
            return to_json_scalar(pd.Timestamp(round(encoded_value * 86_400), unit="s"))
        if self.is_ordered:
            return (
                int(encoded_value)
                if self.is_integer and encoded_value == int(encoded_value)
                else float(encoded_value)
            )
        return self.levels[int(encoded_value)]

    def count_levels(self, values: pd.Series) -> Column:
        """Return a copy with the `counts` of its levels among `values`."""
        counts = np.bincount(self.to_level_codes(values) + 1, minlength=len(self.levels) + 1)[1:]
        return replace(self, counts=tuple(counts.tolist()))

    @cached_property
    def index_by_level(self) -> dict[Any, int]:
        return {level: index for index, level in enumerate(self.levels)}


Schema = Mapping[str, Column]


def infer_schema(frame: pd.DataFrame, kinds: Mapping[str, str] | None = None) -> dict[str, Column]:
    """Describe every column. `kinds` overrides the inferred kind of the columns it names."""
    kinds = kinds or {}
    check_choices("column", kinds, list(frame.columns))
    return {name: infer_column(frame[name], kinds.get(name)) for name in frame.columns}


def coerce_numeric_outcome(values: pd.Series) -> pd.Series:
    """Convert a target of mostly numeric text to floats, with NaN for its missing markers."""
    if not _is_categorical(values) and _is_decimal_text(values, _get_unique_values(values)):
        return pd.Series(to_float_array(values), values.index, name=values.name)
    return values


def find_missing_markers(unique_values: pd.Series) -> tuple[str, ...]:
    """Return the strings without a digit, such as "refused", unless there are too many."""
    if _is_numeric(unique_values):
        return ()
    markers = [
        value
        for value in unique_values.tolist()
        if isinstance(value, str) and not _NUMERIC_PART.search(value)
    ]
    return tuple(sorted(markers)) if len(markers) <= LOW_CARDINALITY_LIMIT else ()


def infer_outcome_column(values: pd.Series, kind: str | None = None) -> Column:
    """Describe the target: a "category" of classes, or a "number" for regression."""
    unique_values = _get_unique_values(values)
    if len(unique_values) < 2:
        description = (
            f"only one class, {to_json_scalar(unique_values[0])!r}"
            if len(unique_values)
            else "no values"
        )
        raise XaiCausalError(
            f"The target {values.name!r} has {description}. At least two are needed."
        )
    if kind is None and _is_numeric(unique_values) and not _is_categorical(values):
        has_few_integers = len(unique_values) <= MAX_INFERRED_CLASSES and _is_integer_valued(
            to_float_array(unique_values)
        )
        kind = "category" if len(unique_values) == 2 or has_few_integers else "number"
    if kind != "number" and len(unique_values) > MAX_CLASSES:
        raise XaiCausalError(
            f"The target {values.name!r} has {len(unique_values):,} classes. "
            f"The limit is {MAX_CLASSES}."
        )
    return infer_column(values, "number" if kind == "number" else "category")


def infer_column(values: pd.Series, kind: Any = None) -> Column:
    """Describe one column, as the given `kind` or else the inferred one."""
    name = str(values.name)
    unique_values = _get_unique_values(values)
    if kind is None or not len(unique_values):
        kind = _infer_kind(values, unique_values)
    check_choices("column kind", [kind], COLUMN_KINDS)
    column = Column(name, kind, has_missing=bool(pd.isna(values.array).any()))
    if kind in ("category", "boolean"):
        return replace(column, levels=_sort_levels(values, unique_values)).count_levels(values)
    if not column.is_ordered:
        return column

    non_missing = _drop_blanks(unique_values)
    markers = find_missing_markers(unique_values) if kind == "number" else ()
    has_many_numbers = len(unique_values) - len(markers) > LOW_CARDINALITY_LIMIT
    if markers and has_many_numbers and 2 * values.isin(markers).sum() <= values.count():
        non_missing = non_missing[~non_missing.isin(markers)]
        column = replace(column, missing_markers=markers)
    column = replace(
        column,
        has_missing=column.has_missing or len(non_missing) < len(unique_values),
        date_format=_infer_date_format(non_missing) if kind == "date" else None,
    )
    float_values = column.to_float_array(non_missing)
    if not np.isfinite(float_values).all():
        invalid_value = to_json_scalar(non_missing[~np.isfinite(float_values)].iloc[0])
        raise XaiCausalError(
            f"Column {name!r} holds {invalid_value!r}, which is not a finite {kind}."
        )
    column = replace(
        column,
        low=float(float_values.min()),
        high=float(float_values.max()),
        is_integer=_is_integer_valued(float_values),
    )
    if (
        kind == "number"
        and len(unique_values) <= MAX_DISCRETE_VALUES
        and _is_numeric(unique_values)
    ):
        return replace(column, levels=_sort_levels(values, unique_values)).count_levels(values)
    return column


def _infer_kind(values: pd.Series, unique_values: pd.Series) -> ColumnKind:
    if len(unique_values) == 0 or (len(unique_values) == 1 and not values.hasnans):
        return "constant"
    inferred_dtype = types.infer_dtype(unique_values)
    if inferred_dtype == "boolean":
        return "boolean"
    if inferred_dtype in ("datetime64", "datetime", "date"):
        return "date"
    if _is_numeric(unique_values) and not _is_categorical(values):
        return _infer_numeric_kind(values, to_float_array(unique_values))
    return _infer_string_kind(values, unique_values)


def _infer_string_kind(values: pd.Series, unique_values: pd.Series) -> ColumnKind:
    """Classify a column of strings, mixed objects or the category dtype."""
    sample = [str(value) for value in unique_values.array[:200].tolist()]
    is_iso = (
        all(map(ISO_DATE_PATTERN.fullmatch, sample))
        and np.isfinite(to_epoch_days(unique_values)).all()
    )
    if is_iso or _infer_date_format(unique_values):
        return "date"
    if 2 * sum(bool(_EMAIL_PATTERN.fullmatch(value)) for value in sample) > len(sample):
        return "id"
    if len(unique_values) <= LOW_CARDINALITY_LIMIT:
        return "category"
    if _is_decimal_text(values, unique_values):
        markers = find_missing_markers(unique_values)
        float_values = to_float_array(unique_values[~unique_values.isin(markers)])
        return _infer_numeric_kind(values[~values.isin(markers)], float_values)
    counts = values.value_counts()
    row_count = counts.sum()
    rare_row_count = counts[counts < MIN_DISCLOSURE_COUNT].sum()
    if 2 * rare_row_count > row_count or 2 * len(unique_values) > row_count:
        if len(set(map(len, sample))) > 1 and _are_numerals(unique_values):
            return _infer_numeric_kind(values, to_float_array(unique_values))
        return "text" if np.mean([" " in value for value in sample]) > 0.5 else "id"
    has_id_name = bool(ID_NAME_PATTERN.search(str(values.name)))
    return "id" if has_id_name and len(unique_values) > ID_CARDINALITY_THRESHOLD else "category"


def _infer_numeric_kind(values: pd.Series, float_values: np.ndarray) -> ColumnKind:
    """Classify a numeric column, given its unique values as `float_values`."""
    if len(float_values) == 2 and set(float_values) == {0, 1}:
        return "boolean"
    if not _is_integer_valued(float_values):
        return "number"
    name = str(values.name)
    has_many_values = len(float_values) > min(ID_CARDINALITY_THRESHOLD, values.count() / 2)
    is_named_id = ID_NAME_PATTERN.search(name) and has_many_values
    is_id = (
        is_named_id or INDEX_PLACEHOLDER.fullmatch(name) or _is_serial_number(values, float_values)
    )
    return "id" if is_id else "number"


def _is_serial_number(values: pd.Series, float_values: np.ndarray) -> bool:
    """Return whether integers are unique, and either named as serials or too dense for chance."""
    if len(float_values) < values.count():
        return False
    span = np.ptp(float_values) + 1
    expected_duplicates = len(float_values) * (len(float_values) - 1) / 2 / span
    has_serial_name = bool(_SERIAL_NAME_PATTERN.search(str(values.name)))
    return has_serial_name or span == len(values) or expected_duplicates >= MIN_EXPECTED_DUPLICATES


def _is_decimal_text(values: pd.Series, unique_values: pd.Series) -> bool:
    """Return whether a column is mostly numeric strings, with fractions or with missing markers."""
    if _is_numeric(unique_values):
        return False
    markers = find_missing_markers(unique_values)
    numerals = unique_values[~unique_values.isin(markers)]
    if len(numerals) <= LOW_CARDINALITY_LIMIT or not _are_numerals(numerals):
        return False
    if 2 * values.isin(markers).sum() > values.count():
        return False
    return bool(markers) or any("." in str(value) for value in numerals[:200])


def _are_numerals(unique_values: pd.Series) -> bool:
    """Return whether all values are numeric, and not codes such as 007 or both 1.1 and 1.10."""
    # A sample rejects most text without a full scan.
    if not np.isfinite(to_float_array(unique_values[:200])).all():
        return False
    float_values = to_float_array(unique_values)
    text = unique_values.astype(str)
    if not np.isfinite(float_values).all() or text.str.fullmatch(r"0\d+|\+\d{7,}").any():
        return False
    widths = text.str.len()
    if text.str.isdecimal().all() and widths.min() == widths.max() >= CODE_DIGITS:
        return False
    return len(set(float_values)) == len(float_values)


def _infer_date_format(unique_values: pd.Series) -> str | None:
    """Return the only format other than ISO 8601 that parses every value, or None."""
    first_value = unique_values.iloc[0]
    if (
        not isinstance(first_value, str)
        or ISO_DATE_PATTERN.fullmatch(first_value)
        or len(first_value) > 40
    ):
        return None
    if not re.match(r"\w+\W+\w+\W+\d", first_value):
        return None
    with warnings.catch_warnings(action="ignore"):  # pandas warns if `dayfirst` cannot apply
        day_first_options = [False] if first_value[:4].isdigit() else [False, True]
        formats = {
            guess_datetime_format(first_value, dayfirst=day_first)
            for day_first in day_first_options
        }
    valid_formats = [
        date_format
        for date_format in formats
        if date_format
        and "%Y" in date_format
        and "%d" in date_format
        and np.isfinite(to_epoch_days(unique_values, date_format)).all()
    ]
    return valid_formats[0] if len(valid_formats) == 1 else None


def _get_unique_values(values: pd.Series) -> pd.Series:
    try:
        unique_values = values.unique()
    except TypeError as error:
        raise XaiCausalError(f"Column {values.name!r} must hold single values: {error}") from None
    except OverflowError:
        raise XaiCausalError(
            f"Column {values.name!r} holds too large a number for float64."
        ) from None
    unique_values = pd.Series(unique_values[~pd.isna(unique_values)])
    return (
        unique_values.astype(object).infer_objects() if _is_categorical(values) else unique_values
    )


def _drop_blanks(unique_values: pd.Series) -> pd.Series:
    is_text = types.infer_dtype(unique_values) == "string"
    return (
        unique_values[unique_values.str.strip() != ""]
        if is_text and len(unique_values) > 1
        else unique_values
    )


def _sort_levels(values: pd.Series, unique_values: pd.Series) -> tuple[Any, ...]:
    observed_levels = set(to_level_keys(get_array(unique_values)))
    if _is_categorical(values) and values.cat.ordered:
        return tuple(
            level
            for level in map(to_json_scalar, values.cat.categories)
            if level in observed_levels
        )
    return tuple(sorted(observed_levels, key=lambda level: (isinstance(level, str), level)))


def _is_categorical(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def _is_numeric(unique_values: pd.Series) -> bool:
    numeric_dtypes = ("integer", "floating", "mixed-integer-float", "decimal", "timedelta64")
    return types.infer_dtype(unique_values) in numeric_dtypes


def _is_integer_valued(float_values: np.ndarray) -> bool:
    return bool(np.isfinite(float_values).all() and (float_values == np.round(float_values)).all())
