"""A uniform interface to any fitted model or function, with validated float64 outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.data.casting import split_rows_by_dtype
from xai_causal.data.conversion import assign_columns, to_json_scalar
from xai_causal.data.schema import Column
from xai_causal.errors import ModelError, format_names
from xai_causal.models.adapter import METHOD_BY_OUTPUT_KIND, ModelAdapter, OutputKind
from xai_causal.models.inputs import (
    InputSpec,
    OutputSelector,
    call_model,
    call_model_method,
    mask_sentinel,
)
from xai_causal.models.libraries import get_adapter
from xai_causal.models.margins import refine_log_odds
from xai_causal.models.scale import Link, Scale, apply_inverse_link, from_scale, to_scale
from xai_causal.models.snapshot import Snapshot, take_snapshot
from xai_causal.models.training_schema import get_training_schema

_ARGMAX_PREDICT_MODULES = (
    "sklearn.ensemble._forest",
    "sklearn.ensemble._hist_gradient_boosting",
    "sklearn.linear_model._base",
    "sklearn.neural_network",
    "sklearn.ensemble._gb",
    "sklearn.tree",
    "lightgbm.sklearn",
    "xgboost.sklearn",
)


@dataclass(frozen=True)
class OutputSpec:
    """The meaning of a model's outputs. `positive_index` identifies the scored binary class."""

    output_kind: OutputKind
    classes: tuple[Any, ...] = ()
    positive_index: int | None = None
    link: Link | None = None  # the inverse link from raw outputs to the kind in `output_kind`
    scores_negative_class: bool = False  # whether the single score refers to the negative class
    output: OutputSelector = None
    scale: Scale | None = None  # the scale to which scores are converted
    label_encoded: bool = False  # whether `predict` returns indices into `classes`

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Return the explained scores for model outputs that have classes on the last axis."""
        if self.positive_index is not None and values.shape[-1] == 2:
            values = values[..., [self.positive_index]]
        elif self.scores_negative_class:
            values = -values if self.output_kind == "margins" else 1 - values
        return to_scale(values, self.scale)


@dataclass(frozen=True)
class ModelWrapper:
    """A user's model with the specifications of its inputs and outputs."""

    source: Any
    input_spec: InputSpec
    output_spec: OutputSpec
    dtypes: Mapping[str, Any]  # the dtype of each column at fit
    snapshot: Snapshot | None = field(default=None, kw_only=True)

    @cached_property
    def adapter(self) -> ModelAdapter:
        return get_adapter(self.source)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the adapter, which may hold an unpicklable inference session."""
        return {name: value for name, value in vars(self).items() if name != "adapter"}

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        """Return scores of shape (rows, classes) for multiclass models, otherwise (rows, 1)."""
        return self.apply_by_dtype(self._score_frame, frame)

    def take_snapshot(self, rows: pd.DataFrame, outputs: np.ndarray) -> ModelWrapper:
        """Return a copy that `check_unchanged` compares with these `outputs` for `rows`."""
        unscaled = from_scale(outputs, self.output_spec.scale)
        return replace(self, snapshot=take_snapshot(self.source, rows, unscaled))

    def check_unchanged(self) -> None:
        """Raise if the model was retrained since `take_snapshot`."""
        if self.snapshot is not None:
            self.snapshot.check_unchanged(
                self.source, lambda rows: from_scale(self(rows), self.output_spec.scale)
            )

    def mask_missing(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with NaN for the model's missing-value sentinel."""
        return mask_sentinel(
            frame, self.adapter.get_missing_value(), self.dtypes, self.input_spec.columns
        )

    def apply_by_dtype(
        self, predict: Callable[[pd.DataFrame], np.ndarray], frame: pd.DataFrame
    ) -> np.ndarray:
        """Apply `predict` to each group of rows that need the same dtypes, keeping the row order.

        A missing value in one row therefore cannot change the dtype that another row is scored in.
        """
        frame = self.input_spec.select_columns(frame)
        actual_dtypes = dict(zip(self.input_spec.columns, frame.dtypes.tolist(), strict=True))
        for name in self._native_categorical_columns:
            dtype = self.dtypes[name]
            if actual_dtypes[name] != dtype:
                known_values = frame[name].where(frame[name].isin(dtype.categories))
                frame = assign_columns(frame, {name: known_values.astype(dtype)})
        row_indices, groups = zip(*split_rows_by_dtype(frame, self.dtypes), strict=True)
        if len(groups) == 1:
            return predict(groups[0])
        predictions = np.concatenate([predict(group) for group in groups])
        return predictions[np.argsort(np.concatenate(row_indices))]

    @cached_property
    def _native_categorical_columns(self) -> list[str]:
        """The categorical columns of boosted trees, for which an unseen level must be missing."""
        schema = get_training_schema(self.source)
        names = (name for name in self.input_spec.columns if self.dtypes[name] == "category")
        return [name for name in names if name in schema and schema[name].is_categorical]

    def _score_frame(self, frame: pd.DataFrame) -> np.ndarray:
        return self.score_with_adapter(self.adapter, self.input_spec.prepare_input(frame))

    def score_with_adapter(self, adapter: ModelAdapter, model_input: Any) -> np.ndarray:
        """Return the scores of `adapter`, which wraps this model or its final pipeline steps."""
        spec = self.output_spec
        method_name = METHOD_BY_OUTPUT_KIND.get(spec.output_kind, "predict")
        predictions = call_model_method(adapter, method_name, model_input, spec.output)
        if spec.output_kind == "labels":
            values = np.eye(len(spec.classes))[self._to_class_indices(predictions)]
        else:
            raw_values = _to_finite_array(predictions).reshape(len(predictions), -1)
            values = apply_inverse_link(raw_values, spec.link)
        _check_output_values(values, spec)
        scores = spec.compute_scores(values)
        if spec.scale == "log-odds":
            return refine_log_odds(scores, adapter.source, model_input, predictions, spec.link)
        return scores

    def predict_class_indices(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Return the index in `classes` of each row's label, or None without a label method."""
        if not self.adapter.has_label_method(self.output_spec.output_kind):
            return None
        return self.apply_by_dtype(self._classify_frame, frame)

    def _classify_frame(self, frame: pd.DataFrame) -> np.ndarray:
        output = self.output_spec.output
        labels = call_model(self.adapter, "predict", self.input_spec, frame, output)
        return self._to_class_indices(labels)

    @property
    def predicts_argmax(self) -> bool:
        """Whether `predict` is known to return the most probable class, except for ties."""
        estimator = self.source
        while _get_predict_module(estimator) == "sklearn.pipeline":
            estimator = estimator.steps[-1][1]
        return _get_predict_module(estimator).startswith(_ARGMAX_PREDICT_MODULES)

    def _to_class_indices(self, predictions: Any) -> np.ndarray:
        labels = pd.Series(np.asarray(predictions).ravel())
        if len(labels) != len(predictions):
            raise ModelError(
                f"The model returned shape {np.shape(predictions)}, not one label per row."
            )
        classes = self.output_spec.classes
        levels = tuple(range(len(classes))) if self.output_spec.label_encoded else classes
        class_indices = Column("label", "category", levels).to_level_codes(labels)
        if (class_indices < 0).any():
            unknown_label = to_json_scalar(labels[class_indices < 0].iloc[0])
            raise ModelError(
                f"The model returned {unknown_label!r}, which is not among "
                f"the classes {format_names(levels)}. If it is a class index, set classes= to the "
                "labels in index order."
            )
        return class_indices


def _check_output_values(values: np.ndarray, spec: OutputSpec) -> None:
    column_count = values.shape[1]
    expected_count = len(spec.classes) or 1
    is_single_binary_score = expected_count == 2 and column_count == 1
    if column_count != expected_count and not is_single_binary_score:
        raise ModelError(f"The model returned {column_count} values per row, not {expected_count}.")
    if spec.output_kind == "probabilities" and (values.min() < -1e-6 or values.max() > 1 + 1e-6):
        raise ModelError(
            "The model returned probabilities outside 0 to 1. If they are other scores, pass "
            'a function that returns them, and task="classification".'
        )


def _get_predict_module(source: object) -> str:
    return getattr(getattr(source, "predict", None), "__module__", None) or ""


def _to_finite_array(predictions: Any) -> np.ndarray:
    try:
        values = np.asarray(predictions, dtype=np.float64)
    except TypeError, ValueError:
        raise ModelError("The model returned values that are not numbers.") from None
    if not np.isfinite(values).all():
        raise ModelError(
            "The model returned NaN or infinity. It must return a finite number per row."
        )
    return values
