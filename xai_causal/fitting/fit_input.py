"""Validation and conversion of the `X`, `y` and `sample_weight` arguments of `fit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xai_causal._utils.limits import check_table_size
from xai_causal.data.conversion import to_dataframe, to_float_array, to_json_scalar
from xai_causal.errors import XaiCausalError, format_names
from xai_causal.models.inputs import OutputSelector, mask_sentinel
from xai_causal.models.libraries import get_adapter
from xai_causal.models.training_schema import get_input_names


@dataclass(frozen=True)
class FitInput:
    """Validated arguments of `fit`. `frame`, `y` and `sample_weights` have a RangeIndex."""

    frame: pd.DataFrame
    original_index: pd.Index
    input_column_names: list[Any] | None  # the labels that a function expects; None for an array
    is_polars: bool
    y: pd.Series | None
    output_selectors: list[OutputSelector]  # alternative names of the selected output
    sample_weights: pd.Series | None

    @classmethod
    def from_data(
        cls, user_model: object, X: Any, y: Any, sample_weight: Any, output: OutputSelector
    ) -> FitInput:
        if hasattr(X, "toarray"):
            raise XaiCausalError(
                f"X must be a DataFrame or a dense 2-D array, got {type(X).__name__}. Fill absent "
                "entries with 0, or with NaN for XGBoost, which treats them as missing."
            )
        frame = to_dataframe(X)
        check_table_size(*frame.shape)
        if not frame.shape[1]:
            raise XaiCausalError("The data has no column besides the target.")
        names: list[Any] | None = list(frame.columns)
        if hasattr(X, "columns"):
            names = [to_json_scalar(name) for name in getattr(X, "column_names", X.columns)]
        elif np.ndim(X) == 2:
            names = None
            training_names = get_input_names(user_model)
            if len(training_names) == frame.shape[1]:
                frame = frame.set_axis(training_names, axis=1)
        sentinel = get_adapter(user_model).get_missing_value()
        frame = mask_sentinel(
            frame, sentinel, dict(frame.dtypes), get_input_names(user_model) or list(frame)
        )
        y, output_selectors = select_outcome_column(y, output)
        if y is not None:
            y = validate_row_vector("y", y, X, len(frame))
        if sample_weight is not None:
            sample_weight = validate_row_vector("sample_weight", sample_weight, X, len(frame))
            sample_weight = _normalize_sample_weights(sample_weight)
        return cls(
            frame=frame.reset_index(drop=True),
            original_index=frame.index,
            input_column_names=names,
            is_polars=type(X).__module__.startswith("polars"),
            y=y,
            output_selectors=output_selectors,
            sample_weights=sample_weight,
        )


def select_outcome_column(y: Any, output: OutputSelector) -> tuple[Any, list[OutputSelector]]:
    """Return the column of `y` that `output` selects, and the selectors that name it."""
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        raise XaiCausalError(
            f"y has the fields {format_names(fields)}, as for survival. Pass no y, or one field "
            "such as "
            f'y[{fields[0]!r}] with task="regression" for a model of risk.'
        )
    y = _convert_to_dense(y)
    if np.ndim(y) != 2:
        return y, [output]
    table = y if isinstance(y, pd.DataFrame) else pd.DataFrame(y).add_prefix("y")
    names = list(map(str, table.columns))
    if len(names) == 1:
        return (table.iloc[:, 0] if table is y else np.ravel(y)), [output]
    if output not in (*names, *range(len(names))):
        valid_selectors = names if table is y else range(len(names))
        raise XaiCausalError(
            f"y has {len(names)} columns. Pass one value per row or, for a model with several "
            f"outputs, choose one with output=, from {format_names(valid_selectors)}."
        )
    column_index = output if isinstance(output, int) else names.index(str(output))
    return table.iloc[:, column_index], [output, column_index]


def _convert_to_dense(values: Any) -> Any:
    if hasattr(values, "detach"):  # a tensor
        return values.detach().cpu().numpy()
    if hasattr(values, "toarray"):
        return values.toarray()
    if isinstance(values, list | tuple) and len(set(map(np.shape, values))) > 1:
        raise XaiCausalError("y has rows of different lengths. Pass one value per row.")
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def validate_row_vector(parameter_name: str, values: Any, X: Any, row_count: int) -> pd.Series:
    values = _convert_to_dense(values)
    if np.shape(values) != (row_count,):
        raise XaiCausalError(
            f"{parameter_name} needs one value for each of {row_count} rows, not shape "
            f"{np.shape(values)}."
        )
    has_indexes = isinstance(values, pd.Series) and isinstance(X, pd.DataFrame | pd.Series)
    if has_indexes and _is_reordered_index(X.index, values.index):
        raise XaiCausalError(
            f"X and {parameter_name} have the same index in different orders. Give "
            f"{parameter_name}.loc[X.index] to match them by index, or "
            f"{parameter_name}.to_numpy() to match them by position."
        )
    return pd.Series(values).reset_index(drop=True)


def align_mask(mask: Any, index: pd.Index) -> Any:
    """Return a Series `mask` in the order of `index`. Other masks are matched by position."""
    if not isinstance(mask, pd.Series) or not _is_reordered_index(index, mask.index):
        return mask
    if not mask.index.is_unique:
        raise XaiCausalError(
            "reference has the index of X in another order, with duplicate labels. "
            "Pass reference.to_numpy() to match it by position."
        )
    return mask.loc[index]


def _is_reordered_index(index: pd.Index, other_index: pd.Index) -> bool:
    return (
        not index.equals(other_index)
        and index.nlevels == other_index.nlevels
        and index.isin(other_index).all()
    )


def _normalize_sample_weights(values: pd.Series) -> pd.Series:
    weights = to_float_array(values)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise XaiCausalError("sample_weight needs finite numbers from 0, not all of them 0.")
    return pd.Series(weights / weights.max())
