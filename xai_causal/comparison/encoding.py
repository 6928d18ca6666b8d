"""Encode a DataFrame as the float matrix that shap requires, and decode it without loss."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A table as a float matrix, with the dtypes and levels that are needed to decode it."""

    matrix: np.ndarray  # (rows, columns)
    dtypes: pd.Series
    levels: Mapping[Hashable, ExtensionArray]  # only for the columns that are stored as codes
    has_uniform_dtype: bool

    def decode_matrix(self, matrix: np.ndarray) -> pd.DataFrame:
        """Decode `matrix`, in which each column holds values from that column of `self.matrix`."""
        if self.has_uniform_dtype:
            values = matrix.astype(self.dtypes.iloc[0], copy=False)
            return pd.DataFrame(values, columns=self.dtypes.index, copy=False)
        columns = {}
        for (name, dtype), values in zip(self.dtypes.items(), matrix.T, strict=True):
            if name in self.levels:
                decoded = self.levels[name].take(values.astype(np.intp))
                columns[name] = pd.Series(decoded, dtype=dtype, copy=False)
            else:
                columns[name] = values.astype(dtype)
        return pd.DataFrame(columns, copy=False)


def encode_table(table: pd.DataFrame) -> EncodedTable:
    """Encode `table`, with integer codes for each column that floats cannot represent."""
    matrix = np.empty(table.shape)
    levels = {}
    for column_index, (name, values) in enumerate(table.items()):
        if _is_float_representable(values):
            matrix[:, column_index] = values
            continue
        codes, _ = pd.factorize(values, use_na_sentinel=False)
        matrix[:, column_index] = codes
        # Taking the levels from the column preserves their types and missing-value markers.
        _, first_indices = np.unique(codes, return_index=True)
        levels[name] = values.array.take(first_indices)
    has_uniform_dtype = not levels and table.dtypes.nunique() == 1
    return EncodedTable(matrix, table.dtypes, levels, has_uniform_dtype)


def _is_float_representable(values: pd.Series) -> bool:
    """Return whether `values` convert to floats exactly, and remain distinct to shap.

    shap skips a feature if `np.isclose` finds its value equal to the background value.
    """
    if not isinstance(values.dtype, np.dtype) or values.dtype.kind not in "biuf":
        return False
    floats = values.to_numpy(dtype=float)
    max_magnitude = np.abs(floats).max()
    if not max_magnitude < 2**53:  # NaN, infinite, or beyond the exact integer range of float64
        return False
    distinct = np.unique(floats)
    # Any continuous column has a few near ties, so up to 10% of them are tolerated.
    near_tie_count = np.isclose(distinct[1:], distinct[:-1]).sum()
    return near_tie_count <= len(distinct) // 10
