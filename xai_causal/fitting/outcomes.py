"""Conversion of the observed target to the model's labels and output layout."""

import numpy as np
import pandas as pd

from xai_causal.data.conversion import to_float_array, to_json_scalar
from xai_causal.data.matching import match_levels
from xai_causal.data.schema import Column
from xai_causal.errors import XaiCausalError, format_names
from xai_causal.models.decision import DecisionRule
from xai_causal.models.wrapper import ModelWrapper


def convert_to_model_labels(outcome: pd.Series, model: ModelWrapper) -> pd.Series:
    """Return `outcome` in the model's class labels. Raise for a value that it cannot predict."""
    classes = model.output_spec.classes
    if not classes:
        non_numeric = outcome[np.isnan(to_float_array(outcome)) & outcome.notna()]
        if len(non_numeric):
            raise XaiCausalError(
                f"The target holds {to_json_scalar(non_numeric.iloc[0])!r}, but the model predicts "
                "a number. Pass a numeric y, or omit y."
            )
        return outcome
    labels = match_levels(outcome, classes)
    unique_labels = map(to_json_scalar, labels.dropna().unique())
    unknown_labels = [label for label in unique_labels if label not in classes]
    if unknown_labels:
        raise XaiCausalError(
            f"The target holds {format_names(unknown_labels)}, but the model's classes are "
            f"{format_names(classes)}. Pass y in the model's labels, or omit y. "
            "If those are class indices, set classes= to the labels in index order."
        )
    return labels.infer_objects()


def encode_outcomes(outcome: pd.Series, decision: DecisionRule) -> np.ndarray:
    """Return the (rows, outputs) values of a perfect model, with NaN for a missing target."""
    if decision.task == "regression":
        return to_float_array(outcome)[:, None]
    codes = Column("y", "category", decision.class_labels).to_level_codes(outcome)[:, None]
    one_hot = np.where(codes < 0, np.nan, codes == np.arange(len(decision.class_labels)))
    return one_hot[:, 1:] if decision.task == "binary" else one_hot
