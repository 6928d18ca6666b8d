"""Explanations in the form that shap's plots take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.data.schema import Column
from xai_causal.errors import XaiCausalError

if TYPE_CHECKING:
    import shap


def convert_to_shap(explanations: Sequence[ExplanationData]) -> shap.Explanation:
    """Return the Shapley values of the features that the model reads.

    For a multiclass model, each row has the values of its predicted class.
    """
    import shap

    if not explanations:
        raise XaiCausalError("to_shap needs at least 1 row, got no explanation.")
    context = explanations[0].context
    model_features = {feature.column for feature in explanations[0].facts if feature.read}
    names = [name for name in context.feature_names if name in model_features]
    feature_values = collect_attribution_field(explanations, names, "value")
    frame = pd.DataFrame(feature_values, columns=names, dtype=object)
    frame = frame.map(lambda value: str(value) if isinstance(value, dict) else value)
    plot_values = [_encode_plot_values(context.schema[name], frame[name]) for name in names]
    display_values = [_format_display_values(context.schema[name], frame[name]) for name in names]
    return shap.Explanation(
        values=np.array(collect_attribution_field(explanations, names, "direct")),
        base_values=np.array([explanation.baseline for explanation in explanations]),
        data=np.column_stack(plot_values),
        display_data=np.column_stack(display_values),
        feature_names=names,
    )


def collect_attribution_field(
    explanations: Sequence[ExplanationData], feature_names: Sequence[str], field_name: str
) -> list[list[Any]]:
    """Return one field of the attributions, such as "direct", as rows by `feature_names`."""
    rows = []
    for explanation in explanations:
        by_name = {feature.column: getattr(feature, field_name) for feature in explanation.facts}
        rows.append([by_name[name] for name in feature_names])
    return rows


def _format_display_values(column: Column, values: pd.Series) -> np.ndarray:
    """Return only strings or only numbers, as shap infers a column's type from one value."""
    if not any(isinstance(value, str) for value in values):
        return values.where(values.notna(), np.nan).to_numpy(dtype=object)
    if column.kind == "number":
        return column.to_float_array(values).astype(object)
    return values.map(str).where(values.notna(), "missing").to_numpy(dtype=object)


def _encode_plot_values(column: Column, values: pd.Series) -> np.ndarray:
    """Return the numbers that set a plot's colours: the value itself, a level code, or NaN."""
    values = values.infer_objects()
    if column.is_ordered:
        return column.to_float_array(values)
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float)
    codes = column.to_level_codes(values)
    return np.where(codes < 0, np.nan, codes)
