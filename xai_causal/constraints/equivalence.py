"""Find equivalent columns: those whose values are in one-to-one correspondence."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

MAX_CODE_CARDINALITY = 128  # A column with more distinct values is not treated as a category code.


def encode_partition(values: np.ndarray) -> np.ndarray:
    """Number the distinct values, including NaN, in order of first appearance."""
    return pd.factorize(values, use_na_sentinel=False)[0]


def find_equivalent_columns[Key](partitions: Mapping[Key, np.ndarray]) -> dict[Key, Key]:
    """Map each column to the first column that partitions the rows identically, or to itself.

    `partitions` holds results of `encode_partition`. Callers decide how many rows must support
    an equivalence.
    """
    first_by_partition: dict[bytes, Key] = {}
    representatives = {}
    for key, codes in partitions.items():
        if codes.max(initial=0) < MAX_CODE_CARDINALITY:
            partition = codes.astype(np.uint8).tobytes()
            representatives[key] = first_by_partition.setdefault(partition, key)
        else:
            representatives[key] = key
    return representatives
