"""Metadata that a fitted model stores about its training columns.

Columns are traced through Pipelines and ColumnTransformers while they keep their original
values: past imputers, but not past encoders, scalers or functions.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.models.adapter import get_estimator
from xai_causal.models.libraries import get_adapter

InputNames = Sequence[str | None]  # a step's inputs; None for one that an earlier step has changed


@dataclass
class TrainingColumn:
    levels: list[Any] = field(default_factory=list)
    is_categorical: bool = False  # it had pandas' category dtype
    is_numeric: bool = False
    is_imputed: bool = False
    missing_value: Any = np.nan  # the value that its imputer treats as missing


TrainingSchema = dict[str | None, TrainingColumn]


def get_input_names(model: Any) -> list[str]:
    """Return the model's feature names, or an empty list if it was trained on an array."""
    return get_adapter(model).get_feature_names()


def get_training_schema(
    model: Any, text_columns: Collection[str] = ()
) -> dict[str, TrainingColumn]:
    """Return the metadata of each training column. `text_columns` are known to hold strings."""
    schema: TrainingSchema = defaultdict(TrainingColumn)
    if names := get_input_names(model):
        _PipelineVisitor(schema, text_columns).visit_step(get_estimator(model), names)
    return {name: column for name, column in schema.items() if name is not None}


@dataclass
class _PipelineVisitor:
    schema: TrainingSchema
    text_columns: Collection[str]

    def visit_step(self, step: Any, names: InputNames) -> InputNames:
        """Record the metadata of the inputs of `step`, and return the names of its outputs."""
        if step is None or isinstance(step, str) or _is_identity(step):
            return [] if step == "drop" else names
        if not any(names) or getattr(step, "n_features_in_", len(names)) != len(names):
            return []
        # Wrappers come first, since some expose the attributes of the wrapped estimator.
        if inner_estimators := _get_inner_estimators(step):
            for estimator in inner_estimators:
                self.visit_step(estimator, names)
        elif hasattr(step, "steps"):
            for _, estimator in step.steps:
                names = self.visit_step(estimator, names)
            return names
        elif hasattr(step, "transformers_") and hasattr(step, "output_indices_"):
            return self._visit_column_transformer(step, names)
        elif hasattr(step, "statistics_"):
            return self._visit_imputer(step, names)
        elif hasattr(step, "categories_"):
            for name, levels in zip(names, step.categories_, strict=False):
                self.schema[name].levels = list(levels.tolist())
        else:
            self._visit_estimator(step, names)
        return []

    def _visit_estimator(self, step: Any, names: InputNames) -> None:
        native_levels = get_adapter(step).get_native_categories(names, self.text_columns)
        if native_levels is not None:
            self._record_categories(names, native_levels)
        elif getattr(step, "is_categorical_", None) is not None:  # HistGradientBoosting
            self.visit_step(getattr(step, "_preprocessor", None), names)
            for name, is_categorical in zip(names, step.is_categorical_, strict=True):
                column = self.schema[name]
                column.is_categorical = is_categorical
                column.is_numeric = not is_categorical
        elif _requires_numeric_input(step):
            for name in names:
                self.schema[name].is_numeric = True

    def _visit_column_transformer(self, step: Any, names: InputNames) -> InputNames:
        index_by_name = pd.Series(range(len(names)), index=getattr(step, "feature_names_in_", None))
        outputs: list[str | None] = []
        for label, transformer, columns in step.transformers_:
            first_selector = (
                columns.start or columns.stop if isinstance(columns, slice) else columns
            )
            by_name = any(isinstance(column, str) for column in np.atleast_1d(first_selector))
            indices = np.atleast_1d((index_by_name.loc if by_name else index_by_name.iloc)[columns])
            output_names = self.visit_step(transformer, [names[index] for index in indices])
            output_slice = step.output_indices_[label]
            output_count = output_slice.stop - output_slice.start
            outputs += output_names if len(output_names) == output_count else [None] * output_count
        return outputs

    def _visit_imputer(self, step: Any, names: InputNames) -> InputNames:
        outputs: list[str | None] = []
        for name, fill_value in zip(names, step.statistics_, strict=True):
            column = self.schema[name]
            column.is_imputed = True
            column.missing_value = step.missing_values
            column.is_numeric |= step.strategy in ("mean", "median")
            if not pd.isna(fill_value):  # a column without values is dropped
                outputs.append(name)
        return outputs + [None] * (len(step.indicator_.features_) if step.indicator_ else 0)

    def _record_categories(self, names: InputNames, levels: dict[int, list[Any]]) -> None:
        for index, name in enumerate(names):
            if index in levels:
                self.schema[name].levels = list(levels[index])
                self.schema[name].is_categorical = True
            else:
                self.schema[name].is_numeric = True


def _get_inner_estimators(step: Any) -> list[Any]:
    """Return the fitted estimators to which a search, calibrator or ensemble passes its input."""
    attributes = getattr(step, "__dict__", {})
    inner_estimators = [
        attributes.get(name) for name in ("best_estimator_", "regressor_", "estimator_")
    ]
    inner_estimators += [
        estimator.estimator for estimator in attributes.get("calibrated_classifiers_", ())
    ]
    inner_estimators += [*attributes.get("named_estimators_", {}).values()]
    inner_estimators += [estimator for _, estimator in attributes.get("transformer_list", ())]
    if isinstance(attributes.get("estimators_"), list):
        inner_estimators += [
            estimator
            for estimator in attributes["estimators_"]
            if hasattr(estimator, "feature_names_in_")
        ]
    fitted = [estimator for estimator in inner_estimators if hasattr(estimator, "n_features_in_")]
    return fitted or [
        estimator
        for estimator in [attributes.get("estimator")]
        if hasattr(estimator, "n_features_in_")
    ]


def _is_identity(step: Any) -> bool:
    """ColumnTransformer stores "passthrough" as a FunctionTransformer without a function."""
    return type(step).__name__ == "FunctionTransformer" and step.func is None


def _requires_numeric_input(step: object) -> bool:
    """Return whether `step` is a fitted scikit-learn estimator other than a FunctionTransformer."""
    is_sklearn = type(step).__module__.partition(".")[0] == "sklearn"
    return is_sklearn and hasattr(step, "n_features_in_") and not hasattr(step, "func")
