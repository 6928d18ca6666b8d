"""JSON serialization of DataFrames that preserves their dtypes and values exactly."""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from xai_causal._utils.types import JsonObject
from xai_causal.data.conversion import to_json_scalar
from xai_causal.errors import XaiCausalError

_STRING_DTYPE = pd.Series([""]).dtype
# A value without a JSON type is stored as [tag, *arguments].
_DECODERS_BY_TAG: dict[str, Callable[..., Any]] = {
    "nan": lambda: np.nan,
    "na": lambda: pd.NA,
    "datetime": pd.Timestamp,
    "date": date.fromisoformat,
    "decimal": Decimal,
    "interval": pd.Interval,
}


def serialize_frame(frame: pd.DataFrame) -> JsonObject:
    """Return a JSON record for each column. Raise if a column does not round-trip exactly."""
    columns = {}
    for name, values in frame.items():
        try:
            columns[name] = _serialize_column(values)
            is_lossless = _deserialize_column(columns[name]).equals(values)
        except TypeError, ValueError, NotImplementedError:
            is_lossless = False
        if not is_lossless:
            raise XaiCausalError(
                f"Column {name!r}, of dtype {values.dtype}, cannot be saved without loss. "
                "Convert it to numbers, text or dates."
            )
    return columns


def deserialize_frame(columns: JsonObject) -> pd.DataFrame:
    return pd.DataFrame({name: _deserialize_column(column) for name, column in columns.items()})


def _serialize_column(values: pd.Series) -> JsonObject:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return {
            "dtype": "category",
            "categories": _serialize_column(pd.Series(values.cat.categories)),
            "ordered": bool(values.cat.ordered),
            "values": values.cat.codes.tolist(),
        }
    needs_tags = values.dtype == object or isinstance(values.dtype, pd.IntervalDtype)
    dtype = str(values.dtype)
    if isinstance(values.dtype, pd.ArrowDtype) and dtype == "string[pyarrow]":
        dtype = "utf8[pyarrow]"  # pandas parses "string[pyarrow]" as StringDtype
    return {
        "dtype": dtype,
        "values": list(map(_serialize_value if needs_tags else to_json_scalar, values.array)),
    }


def _deserialize_column(column: JsonObject) -> pd.Series:
    dtype = column["dtype"]
    values = [
        _DECODERS_BY_TAG[value[0]](*value[1:]) if isinstance(value, list) else value
        for value in column["values"]
    ]
    if dtype == "category":
        categories = pd.Index(_deserialize_column(column["categories"]))
        return pd.Series(pd.Categorical.from_codes(values, categories, column["ordered"]))
    if types.is_datetime64_any_dtype(dtype):
        has_timezone = "," in dtype
        return pd.Series(pd.to_datetime(values, format="ISO8601", utc=has_timezone)).astype(dtype)
    if dtype == "str":  # the string dtype of pandas 3; pandas 2 uses object
        return pd.Series(
            [np.nan if value is None else value for value in values], dtype=_STRING_DTYPE
        )
    return pd.Series(values, dtype=dtype)


def _serialize_value(value: Any) -> Any:
    if value is not None and to_json_scalar(value) is None:
        return ["na" if value is pd.NA else "nan"]
    if isinstance(value, pd.Interval):
        return ["interval", to_json_scalar(value.left), to_json_scalar(value.right), value.closed]
    for tag, value_type in (("datetime", datetime), ("date", date), ("decimal", Decimal)):
        if isinstance(value, value_type):
            return [tag, str(value)]
    return to_json_scalar(value)
