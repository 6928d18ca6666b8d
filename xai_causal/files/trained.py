"""Casting of a file's columns to the names, levels and dtypes of a model's training data."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.matching import NA_STRINGS, match_levels, match_names
from xai_causal.errors import XaiCausalError
from xai_causal.models.training_schema import TrainingColumn, get_input_names, get_training_schema

_MISSING_STRINGS = NA_STRINGS | {"?"}


def trained_levels(model: Any) -> dict[str, list[Any]]:
    """Return the model's training levels by column, for the `levels` of `read_table`."""
    return {
        name: column.levels for name, column in get_training_schema(model).items() if column.levels
    }


def as_trained(frame: pd.DataFrame, model: Any) -> pd.DataFrame:
    """Return `frame` with the column names, levels and dtypes that `model` stores."""
    frame = frame.set_axis(match_names(list(map(str, frame)), get_input_names(model)), axis=1)
    non_numeric_names = [name for name in frame if _is_non_numeric(frame[name].head(200))]
    for name, column in get_training_schema(model, non_numeric_names).items():
        if name in frame:
            frame[name] = _cast_to_training_column(frame[name], column)
    return frame


def _cast_to_training_column(values: pd.Series, column: TrainingColumn) -> pd.Series:
    if column.levels:
        values = _match_training_levels(values, column)
    elif column.is_categorical and _is_non_numeric(values) and values.dtype != "category":
        raise XaiCausalError(
            f"The model does not store the categories of {values.name!r}. Train it with "
            "XGBoost 3.1 or later, or wrap it in a function that sets the categories."
        )
    elif column.is_numeric:
        values = _coerce_numbers(values)
    if column.missing_value is None or to_json_scalar(column.missing_value) is not None:
        filled_values = values.astype(object).where(values.notna(), column.missing_value)
        values = filled_values if column.missing_value is None else filled_values.infer_objects()
    return values


def _match_training_levels(values: pd.Series, column: TrainingColumn) -> pd.Series:
    levels = [level for level in column.levels if to_json_scalar(level) is not None]
    missing_levels = [level for level in column.levels if to_json_scalar(level) is None]
    values = match_levels(values, column.levels)
    is_unseen = values.notna() & ~values.isin(levels)
    is_missing = values.isna() | (is_unseen & values.isin(_MISSING_STRINGS | {"None"}))
    markers = [level for level in levels if level in _MISSING_STRINGS]
    if missing_levels or column.is_imputed or column.is_categorical:
        values = values.where(~is_missing, missing_levels[0] if missing_levels else np.nan)
    elif len(markers) == 1:  # the training data had "NA" or "?" instead of NaN
        values = values.where(~is_missing, markers[0])
    if column.is_categorical:  # boosted trees treat an unseen level as missing
        return values.where(values.isin(levels)).astype(pd.CategoricalDtype(levels))
    if not any(isinstance(level, str) for level in levels):
        return _coerce_numbers(values)
    if all(isinstance(level, str) for level in levels) and None not in missing_levels:
        return values.map(str, na_action="ignore").infer_objects()
    return values


def _coerce_numbers(values: pd.Series) -> pd.Series:
    """Convert strings such as "007" to numbers. Invalid ones are kept for the caller to report."""
    values = values.infer_objects()
    if values.dtype.kind != "O" or types.infer_dtype(values) in ("boolean", "categorical"):
        return values
    numbers = pd.to_numeric(values.astype(object), errors="coerce")
    is_invalid = numbers.isna() & values.notna()
    return (
        numbers.astype(object).mask(is_invalid, values.astype(object))
        if is_invalid.any()
        else numbers
    )


def _is_non_numeric(values: pd.Series) -> bool:
    return values.dtype == "category" or not types.is_numeric_dtype(_coerce_numbers(values))
