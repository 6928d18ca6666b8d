"""Conversion of tables to DataFrames, of columns to float arrays, and of values to scalars."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks

from xai_causal.errors import XaiCausalError, format_names

type ColumnArray = np.ndarray | ExtensionArray

_MAX_UNFACTORIZED_LENGTH = 32  # up to this length, factorizing costs more than it saves


def to_json_scalar(value: Any) -> Any:
    """Return `value` as a JSON scalar: None, bool, int, float or str."""
    if isinstance(value, str):
        return str(value)
    if pd.isna(value) is True:
        return None
    if isinstance(value, date | np.datetime64):
        return pd.Timestamp(value).isoformat().removesuffix("T00:00:00")
    if isinstance(value, np.float32 | np.float16 | Decimal):
        return float(str(value))  # 0.1, and not 0.10000000149
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        return value.item()
    return value if isinstance(value, bool | int | float) else str(value)


def to_json_values(array: ColumnArray) -> list[Any]:
    """Return `to_json_scalar` of each value."""
    return list(map(to_json_scalar, array)) if is_narrow_float(array) else to_level_keys(array)


def is_narrow_float(array: ColumnArray) -> bool:
    """Return whether the level keys of `array` are widened, and so differ from its JSON values."""
    return isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.itemsize < 8


def to_level_keys(array: ColumnArray) -> list[Any]:
    """Return the values as the JSON scalars that levels hold, in which a float32 is widened."""
    if isinstance(array, pd.Categorical):
        if len(array) * _MAX_UNFACTORIZED_LENGTH < len(array.categories):
            array = array.remove_unused_categories()
        keys = [*map(to_json_scalar, array.categories.tolist()), None]
        return [keys[code] for code in array.codes.tolist()]
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiub":
        return [value if value == value else None for value in array.tolist()]
    if isinstance(array, ExtensionArray) and isinstance(array.dtype, pd.StringDtype):
        return array.to_numpy(dtype=object, na_value=None).tolist()
    return list(map(to_json_scalar, array))


def look_up_keys(
    keys: Iterable[Any], index_by_value: Mapping[Any, int], *, missing: float, other: int
) -> list[float]:
    """Map `keys` through `index_by_value`. None maps to `missing`, and other keys to `other`."""
    return [missing if key is None else index_by_value.get(key, other) for key in keys]


def look_up_indices(
    values: pd.Series | ColumnArray,
    index_by_value: Mapping[Any, int],
    *,
    missing: float,
    other: int = -1,
) -> np.ndarray:
    """Map `values` through `index_by_value`. NA maps to `missing`, and other keys to `other`."""
    unique_values = get_array(values) if isinstance(values, pd.Series) else values
    codes = slice(-1)
    if len(values) > _MAX_UNFACTORIZED_LENGTH:
        codes, unique_values = pd.factorize(unique_values)
    keys = to_level_keys(unique_values)
    indices = look_up_keys(keys, index_by_value, missing=missing, other=other)
    return np.array([*indices, missing])[codes]  # factorize gives NA the code -1


def get_array(values: pd.Series) -> ColumnArray:
    """Return the data of `values` without a copy. Dates and durations stay pandas arrays."""
    dtype = values.dtype
    is_numpy = isinstance(dtype, np.dtype) and dtype.kind not in "mM"
    return np.asarray(values.array) if is_numpy else values.array


def get_column_arrays(frame: pd.DataFrame) -> dict[str, ColumnArray]:
    """Return the result of `get_array` for each column."""
    return dict(zip(frame.columns.tolist(), iter_column_arrays(frame), strict=True))


def iter_column_arrays(frame: pd.DataFrame) -> Iterator[ColumnArray]:
    """Yield the data of each column as a view, which the caller must not modify."""
    # Every public accessor builds a Series per column, which takes about 20 times as long.
    return frame._iter_column_arrays()


def build_frame(arrays: Mapping[str, ColumnArray]) -> pd.DataFrame:
    """Return one or more `arrays` of equal length as a frame, with no copy or dtype inference."""
    blocks = [
        (array[None] if isinstance(array, np.ndarray) else array, np.array([index]))
        for index, array in enumerate(arrays.values())
    ]
    row_index = pd.RangeIndex(len(next(iter(arrays.values()))))
    return create_dataframe_from_blocks(blocks, row_index, build_column_index(*arrays).view())


@lru_cache(maxsize=16)
def build_column_index(*names: str) -> pd.Index:
    return pd.Index(list(names))


def to_dataframe(table: Any) -> pd.DataFrame:
    """Return a frame, array or tensor as a DataFrame whose column names are unique strings."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.Series):  # such as the texts of a model that reads one column
        table = table.to_frame("x0" if table.name is None else table.name)
    elif isinstance(table, list | np.ndarray) and len(table) and isinstance(table[0], str):
        table = pd.DataFrame({"x0": table})
    elif hasattr(table, "detach"):  # a tensor
        table = table.detach().cpu().numpy()
    if not isinstance(table, pd.DataFrame):
        if hasattr(table, "toarray") or np.ndim(table) != 2:
            raise XaiCausalError(
                f"The data must be a DataFrame or a dense 2-D array, got {type(table).__name__}."
            )
        table = pd.DataFrame(table).infer_objects().add_prefix("x")
    columns = build_column_index(*map(str, table.columns.tolist()))
    if columns.has_duplicates:
        duplicate_names = columns[columns.duplicated()].unique()
        raise XaiCausalError(f"More than one column is named {format_names(duplicate_names)}.")
    return table.set_axis(columns.view(), axis=1)


def assign_columns(
    frame: pd.DataFrame, columns: Mapping[str, object] | pd.DataFrame
) -> pd.DataFrame:
    """Return `frame` with `columns` set. `assign` rejects "self" and warns on wide frames."""
    return pd.DataFrame({**frame, **columns}, copy=False)


def is_string_column(values: pd.Series | ColumnArray) -> bool:
    """Return whether every value is a string, in a string or object dtype."""
    return types.infer_dtype(values) == "string"


def to_float_array(values: pd.Series | ColumnArray) -> np.ndarray:
    """Return `values` as float64, with durations in days, and NaN for anything else."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        array = values.values if isinstance(values, pd.Series) else values
        return np.asarray(array, dtype=np.float64)
    values = pd.Series(values, dtype=values.dtype, copy=False)
    if types.is_timedelta64_dtype(values):
        values = values / pd.Timedelta(days=1)
    elif not types.is_numeric_dtype(values):
        values = pd.to_numeric(values.astype(object), errors="coerce")
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def to_epoch_days(values: pd.Series | ColumnArray, date_format: str | None = None) -> np.ndarray:
    """Return dates, or strings in `date_format` or ISO 8601, as days since 1970, or else NaN."""
    dtype = object if values.dtype == "category" else values.dtype
    values = pd.Series(values, dtype=dtype, copy=False)
    if isinstance(dtype, pd.PeriodDtype):
        values = values.dt.start_time
    timestamps = pd.to_datetime(values, format=date_format or "ISO8601", errors="coerce", utc=True)
    return to_float_array(timestamps - pd.Timestamp("1970-01-01", tz="UTC"))
