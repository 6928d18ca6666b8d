"""Validation of new rows against the fitted columns."""

from collections.abc import Mapping
from difflib import get_close_matches
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.data.casting import ColumnCaster
from xai_causal.data.conversion import (
    ColumnArray,
    build_column_index,
    build_frame,
    get_column_arrays,
    to_dataframe,
)
from xai_causal.errors import RowError, format_names


def coerce_rows(rows: Any, names: tuple[str, ...]) -> pd.DataFrame:
    """Convert a frame, a list of dicts, or an array with the columns `names` to a DataFrame."""
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping | pd.Series) for row in rows):
        labels = [getattr(row, "name", None) for row in rows]
        index = None if None in labels else pd.Index(labels, tupleize_cols=False)
        records = [_to_record(row) for row in rows]
        keys = dict.fromkeys(chain.from_iterable(records) if rows else names)
        cells = (record.get(key, np.nan) for record in records for key in keys)
        matrix = np.fromiter(cells, dtype=object).reshape(len(records), len(keys))
        columns = build_column_index(*map(str, keys))
        return to_dataframe(pd.DataFrame(matrix, index, columns, dtype=object, copy=False))
    frame = to_dataframe(rows)
    if not hasattr(rows, "columns") and not isinstance(rows, Mapping):
        if frame.shape[1] != len(names):
            raise RowError(f"row must have {len(names)} values, got {frame.shape[1]}.")
        return frame.set_axis(names, axis=1)
    return frame


def _to_record(row: Mapping[Any, Any] | pd.Series) -> dict[Any, Any]:
    if isinstance(row, pd.Series) and row.index.is_unique:
        return dict(zip(row.index.tolist(), row.array, strict=True))
    return dict(row)


def coerce_single_row(row: Any, names: tuple[str, ...]) -> pd.DataFrame:
    """Convert a Series, a dict, a 1-D array or a one-row frame to a one-row DataFrame."""
    if isinstance(row, Mapping | pd.Series):
        return coerce_rows([row], names)
    if isinstance(row, str) and len(names) == 1:
        return coerce_rows([row], names)
    if np.ndim(row) == 0:
        raise RowError(
            f"row must be a Series, a dict or a one-row frame, got {type(row).__name__}."
        )
    frame = coerce_rows(np.array([row], dtype=object) if np.ndim(row) == 1 else row, names)
    if len(frame) != 1:
        raise RowError(f"row must have 1 row, got {len(frame)}. For several, use explain_many.")
    return frame


def cast_columns(rows: pd.DataFrame, casters: Mapping[str, ColumnCaster]) -> pd.DataFrame:
    """Return the columns of `rows` that `casters` names, cast and in the order of `casters`."""
    return build_frame(cast_arrays(rows, casters))


def cast_arrays(rows: pd.DataFrame, casters: Mapping[str, ColumnCaster]) -> dict[str, ColumnArray]:
    """Return the result of `cast_columns` as one array per column."""
    arrays = get_column_arrays(rows)
    missing_names = [name for name in casters if name not in arrays]
    if missing_names:
        extra_names = {name.casefold(): name for name in rows.columns if name not in casters}
        matches = get_close_matches(missing_names[0].casefold(), extra_names, n=1)
        hint = f" It has {extra_names[matches[0]]!r}; is that the same?" if matches else ""
        raise RowError(f"The row lacks {format_names(missing_names)}.{hint}", missing_names[0])
    return {name: caster.cast_array(arrays[name]) for name, caster in casters.items()}
