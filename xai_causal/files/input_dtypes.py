"""Selection of the column representations that a model accepts, by probing the model.

A file does not show whether the model was trained on dates as written or in ISO 8601, on JSON's "1"
as a string or a number, or on integers with missing values as floats or as objects.
"""

from collections.abc import Callable
from itertools import compress, product

import numpy as np
import pandas as pd

from xai_causal.data.conversion import (
    assign_columns,
    is_string_column,
    to_float_array,
    to_json_scalar,
)
from xai_causal.data.schema import infer_column
from xai_causal.errors import ModelError
from xai_causal.files.layout import STRING_DTYPE
from xai_causal.files.numbers import parse_unformatted_numbers

PROBE_ROW_COUNT = 200


def select_input_dtypes(
    frame: pd.DataFrame, predict: Callable[[pd.DataFrame], np.ndarray]
) -> pd.DataFrame:
    """Return `frame` with the conversions under which `predict` uses the most columns.

    Ties favor leaving columns unconverted.
    """
    converters = (_to_iso_dates, parse_numeric_strings, _to_object_integers, _mask_missing_markers)
    conversions = [_convert_columns(frame, converter) for converter in converters]
    conversions = [columns for columns in conversions if columns]
    if not conversions:
        return frame

    candidates = []
    for selectors in product([False, True], repeat=len(conversions)):
        converted_columns: dict[str, pd.Series] = {}
        for columns in compress(conversions, selectors):
            converted_columns |= columns
        candidates.append(assign_columns(frame, converted_columns))

    is_sampled = np.arange(len(frame)) % (len(frame) // PROBE_ROW_COUNT + 1) == 0
    for columns in conversions:  # a model that fails on missing markers must receive one
        for name, values in columns.items():
            marker_indices = np.flatnonzero(values.isna() & frame[name].notna())
            is_sampled[marker_indices[:1]] = True
    names = [name for columns in conversions for name in columns]
    return max(
        candidates, key=lambda candidate: _count_used_columns(candidate[is_sampled], names, predict)
    )


def parse_numeric_strings(values: pd.Series) -> pd.Series | None:
    if not is_string_column(values) or values.str.fullmatch(r"0\d+").any():
        return None
    numbers = parse_unformatted_numbers(values.astype(STRING_DTYPE))
    return None if numbers is None else pd.to_numeric(numbers)


def _convert_columns(
    frame: pd.DataFrame, converter: Callable[[pd.Series], pd.Series | None]
) -> dict[str, pd.Series]:
    """Return the converted columns. `converter` returns None where it does not apply."""
    results = {name: converter(values) for name, values in frame.items()}
    return {name: values for name, values in results.items() if values is not None}


def _to_iso_dates(values: pd.Series) -> pd.Series | None:
    date_format = infer_column(values).date_format if is_string_column(values) else None
    return pd.to_datetime(values, format=date_format).map(to_json_scalar) if date_format else None


def _mask_missing_markers(values: pd.Series) -> pd.Series | None:
    if values.dtype.kind != "O" or not infer_column(values).missing_markers:
        return None
    return pd.Series(to_float_array(values), values.index)


def _to_object_integers(values: pd.Series) -> pd.Series | None:
    if values.dtype != float or not values.hasnans or not (values.dropna() % 1 == 0).all():
        return None
    return pd.Series(
        [value if np.isnan(value) else int(value) for value in values], values.index, dtype=object
    )


def _count_used_columns(
    rows: pd.DataFrame, names: list[str], predict: Callable[[pd.DataFrame], np.ndarray]
) -> int:
    """Count the columns whose permutation changes the predictions. Return -1 if `predict` fails."""
    permutation = np.random.default_rng(0).permutation(len(rows))
    used_count = 0
    try:
        original_predictions = predict(rows)
        for name in names:
            permuted_values = rows[name].iloc[permutation].set_axis(rows.index)
            predictions = predict(assign_columns(rows, {name: permuted_values}))
            if not np.array_equal(predictions, original_predictions):
                used_count += 1
    except ModelError:
        return -1
    return used_count
