"""The columns and container type that a model takes, and validated calls of the model."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from xai_causal.data.conversion import assign_columns, is_string_column
from xai_causal.data.schema import infer_column
from xai_causal.errors import ModelError, XaiCausalError, format_names, format_unknown_name
from xai_causal.models.adapter import ModelAdapter

PROBE_ROW_COUNT = 20
OutputSelector = int | str | None  # the index or name of one output of a multi-output model


class MultipleOutputsError(ModelError):
    def __init__(self, names: Sequence[Any]) -> None:
        super().__init__(
            f"The model has {len(names)} outputs, which are not class probabilities. "
            f"Choose one with output=, from {format_names(names)}."
        )


@dataclass(frozen=True)
class InputSpec:
    """The columns that a model reads, in its order. It takes them in a `container_type`."""

    columns: tuple[str, ...]
    names: (
        tuple[str | int, ...] | None
    )  # the column names that the model expects; None for an array
    container_type: Literal["pandas", "polars", "series"] = "pandas"

    def select_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if tuple(frame.columns.tolist()) == self.columns else frame[list(self.columns)]

    def prepare_input(self, frame: pd.DataFrame) -> Any:
        table = self.select_columns(frame)
        if self.names is None:
            return table.to_numpy(copy=True)
        table = table.copy(deep=False)  # the model may modify its input
        if self.names != self.columns:
            table.columns = list(self.names)
        if self.container_type == "polars":
            import polars

            with wrap_model_errors():
                return polars.from_pandas(table)
        return table.iloc[:, 0] if self.container_type == "series" else table


def mask_sentinel(
    frame: pd.DataFrame, sentinel: float | None, dtypes: Mapping[str, Any], columns: Sequence[str]
) -> pd.DataFrame:
    """Return `frame` with NaN for `sentinel` in those `columns` that are numeric in `dtypes`."""
    if sentinel is None:
        return frame
    masked = {}
    for name in columns:
        if name in frame and dtypes[name].kind in "fiu":
            is_sentinel = pd.to_numeric(frame[name], errors="coerce").isin([sentinel])
            masked[name] = frame[name].mask(is_sentinel)
    return assign_columns(frame, masked)


def call_model(
    adapter: ModelAdapter,
    method_name: str,
    input_spec: InputSpec,
    frame: pd.DataFrame,
    output: OutputSelector = None,
) -> Any:
    """Call the model on the columns of `frame` that it reads."""
    return call_model_method(adapter, method_name, input_spec.prepare_input(frame), output)


def call_model_method(
    adapter: ModelAdapter, method_name: str, model_input: Any, output: OutputSelector
) -> Any:
    """Call the model, and check that it returns one prediction per row."""
    with wrap_model_errors():
        predictions = _normalize_predictions(adapter.get_method(method_name)(model_input))
    predictions = _select_output(predictions, output)
    row_count = model_input.shape[0]
    if predictions.ndim not in (1, 2) or len(predictions) != row_count:
        raise ModelError(
            f"The model returned shape {predictions.shape} for {row_count} rows. It must return "
            "one value, or one probability per class, for each row."
        )
    return predictions


@contextmanager
def wrap_model_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if any("NotFitted" in error_type.__name__ for error_type in type(error).__mro__):
            raise ModelError("The model is not fitted. Call its fit method first.") from error
        cause = " ".join(str(error).split())[:400]
        raise ModelError(f"The model raised {type(error).__name__}: {cause}") from error


def _normalize_predictions(predictions: Any) -> Any:
    """Return an array or a DataFrame, or a dict of those for a multi-output model."""
    if hasattr(predictions, "detach"):  # a tensor
        return predictions.detach().cpu().numpy()
    if isinstance(predictions, Mapping):
        return {name: _normalize_predictions(values) for name, values in predictions.items()}
    if isinstance(predictions, list | tuple) and predictions:
        first = predictions[0]
        if isinstance(first, Mapping):  # one mapping from class to probability per row
            return pd.DataFrame(predictions)
        is_array_tuple = isinstance(predictions, tuple) and np.ndim(_normalize_predictions(first))
        if is_array_tuple or np.ndim(first) > 1:
            return _normalize_predictions(dict(enumerate(predictions)))
        if len(set(map(np.shape, predictions))) > 1:
            raise ValueError("It returned rows of different lengths.")
    if hasattr(predictions, "to_pandas"):
        predictions = predictions.to_pandas()
    return predictions if isinstance(predictions, pd.DataFrame) else np.asarray(predictions)


def _select_output(predictions: Any, output: OutputSelector) -> Any:
    if output is None and not isinstance(predictions, dict):
        return predictions
    outputs = (
        predictions if isinstance(predictions, dict) else dict(pd.DataFrame(predictions).items())
    )
    if output is None:
        if len(outputs) > 1:
            raise MultipleOutputsError(list(outputs))
        output = 0
    elif len(outputs) == 1:
        raise ModelError("The model has only one output, so there is none to choose with output=.")
    outputs_by_selector = {**dict(enumerate(outputs.values())), **outputs}
    if output not in outputs_by_selector:
        raise ModelError(format_unknown_name("output", output, list(outputs)))
    return outputs_by_selector[output]


def infer_input_spec(
    adapter: ModelAdapter,
    rows: pd.DataFrame,
    original_names: Sequence[Any] | None,
    *,
    identifier_columns: Sequence[str] = (),
    polars: bool = False,
) -> InputSpec:
    """Return the first input specification that the model accepts, or else the default one.

    `original_names` is None if the data was an array. `identifier_columns` are not model inputs.
    """
    default_spec = build_default_input_spec(
        adapter, list(rows.columns), original_names, identifier_columns
    )
    candidates = list(_iter_candidate_specs(default_spec, rows, polars))
    if len(candidates) == 1:
        return default_spec
    for candidate in candidates:
        try:
            call_model(adapter, "predict_proba", candidate, rows[:PROBE_ROW_COUNT])
        except MultipleOutputsError:
            return candidate
        except ModelError:
            continue
        return candidate
    return default_spec


def _iter_candidate_specs(
    default_spec: InputSpec, rows: pd.DataFrame, polars: bool
) -> Iterator[InputSpec]:
    if default_spec.names and polars:
        yield replace(default_spec, container_type="polars")
    yield default_spec
    if default_spec.names and "polars" in sys.modules:
        yield replace(default_spec, container_type="polars")
    text_columns = [name for name in default_spec.columns if is_string_column(rows[name].dropna())]
    if len(text_columns) != 1:
        text_columns = [name for name in text_columns if infer_column(rows[name]).kind == "text"]
    if len(text_columns) == 1:
        yield InputSpec((text_columns[0],), (text_columns[0],), "series")


def build_default_input_spec(
    adapter: ModelAdapter,
    columns: list[str],
    original_names: Sequence[Any] | None,
    identifier_columns: Sequence[str],
) -> InputSpec:
    if not adapter.is_callable():
        raise XaiCausalError(
            "The model must be a fitted estimator or a function, "
            f"not {type(adapter.source).__name__}."
        )
    if training_names := adapter.get_feature_names():
        # LightGBM and ONNX store "loan amount" as "loan_amount".
        column_by_spelling = {
            re.sub(pattern, "_", name): name for pattern in (r"\W+", " ") for name in columns
        }
        column_by_spelling |= {name: name for name in columns}
        for name in training_names:
            if name not in column_by_spelling:
                cause = format_unknown_name("column", name, columns)
                raise XaiCausalError(f"The data lacks a column that the model reads. {cause}")
        model_columns = tuple(column_by_spelling[name] for name in training_names)
        return InputSpec(model_columns, model_columns)
    feature_count = adapter.get_feature_count()
    indices = [
        index
        for index, name in enumerate(columns)
        if name not in identifier_columns or feature_count == len(columns)
    ]
    if feature_count is not None and feature_count != len(indices):
        raise XaiCausalError(
            f"The model was fitted on an array of {feature_count} columns, and the data has "
            f"{len(indices)}: {format_names(columns[index] for index in indices)}. "
            "Pass exactly its columns, in its order."
        )
    model_columns = tuple(columns[index] for index in indices)
    if feature_count is not None or original_names is None or adapter.requires_array:
        return InputSpec(model_columns, None)
    return InputSpec(model_columns, tuple(original_names[index] for index in indices))
