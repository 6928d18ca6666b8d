"""A library-independent representation of a model's trees or linear weights.

Intercepts, common factors and the link are omitted: the engines estimate them from model outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from xai_causal.data.conversion import iter_column_arrays


class Tree(NamedTuple):
    """A tree as arrays indexed by node, root first. A value <= `threshold` goes left."""

    left: np.ndarray  # -1 at a leaf
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    values: np.ndarray  # (nodes, width), added to the margins from `output_index` on
    output_index: int = 0
    left_categories: Mapping[int, Sequence[int]] = {}  # the codes that go left, by node


def to_float_matrix(model_input: Any, dtype: DTypeLike = float) -> np.ndarray:
    """Return `model_input` as float64, rounded to the `dtype` in which the model computes."""
    if hasattr(model_input, "toarray"):
        model_input = model_input.toarray()
    elif isinstance(model_input, pd.DataFrame):
        model_input = model_input.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(model_input, dtype=dtype).astype(float, copy=False)


class ModelStructure(NamedTuple):
    """Trees or weights. `to_matrix` converts a model input to the features they refer to."""

    to_matrix: Callable[[Any], np.ndarray] = to_float_matrix
    trees: Sequence[Tree] = ()
    weights: np.ndarray | None = None  # (features, margins)


def encode_categories(model_input: Any, levels: Sequence[Sequence[Any]]) -> Any:
    """Return a DataFrame as a matrix of codes and numbers. Other inputs are returned unchanged.

    `levels` has the training levels of each categorical column, in column order.
    """
    if not isinstance(model_input, pd.DataFrame):
        return model_input
    level_lists = iter(levels)
    columns = []
    is_categorical = []
    for array in iter_column_arrays(model_input):
        is_categorical.append(isinstance(array, pd.Categorical))
        if isinstance(array, pd.Categorical):
            codes = array.codes
            training_levels = next(level_lists, None)
            if training_levels and array.categories.tolist() != training_levels:
                code_map = pd.Index(training_levels).get_indexer(array.categories)
                codes = np.append(code_map, -1)[codes]
            columns.append(codes)
        elif isinstance(array, np.ndarray) and array.dtype != object:
            columns.append(array)
        else:
            values = pd.Series(array, dtype=array.dtype, copy=False)
            columns.append(values.to_numpy(dtype=float, na_value=np.nan))
    matrix = np.array(columns, dtype=float).T
    return np.ascontiguousarray(np.where((matrix < 0) & is_categorical, np.nan, matrix))
