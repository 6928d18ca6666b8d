"""Selection of the reference rows: the background data that predictions are compared with."""

from typing import Any

import numpy as np
import pandas as pd

from xai_causal._utils.types import TableLike, VectorLike
from xai_causal.attribution.engine import sample_systematically
from xai_causal.data.conversion import to_dataframe
from xai_causal.data.feature_groups import FeatureGroups
from xai_causal.data.matching import match_level
from xai_causal.errors import XaiCausalError
from xai_causal.fitting.fit_input import FitInput, align_mask
from xai_causal.models.decision import DecisionRule
from xai_causal.models.outputs import find_class_index
from xai_causal.models.wrapper import ModelWrapper
from xai_causal.settings import ComparisonGroup

WeightedRows = tuple[pd.DataFrame, pd.Series | None]  # rows, and weights with the same index
MAX_REFERENCE_ROWS = 5000
MAX_SCORED_ROWS = 50_000  # the limit on rows scored to select a group by prediction


def sample_rows(
    frame: pd.DataFrame, rng: np.random.Generator, max_row_count: int = MAX_REFERENCE_ROWS
) -> pd.DataFrame:
    if len(frame) > max_row_count:
        frame = frame.iloc[np.sort(rng.choice(len(frame), max_row_count, replace=False))]
    return frame


def sample_reference_rows(
    group: WeightedRows | None, fit_input: FitInput, data: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the reference rows, which may be `data` itself, and weights that sum to 1."""
    rows, weights = group or (fit_input.frame, fit_input.sample_weights)
    if weights is None:
        rows = sample_rows(rows, rng) if group else data
        return rows, np.full(len(rows), 1 / len(rows))
    row_weights = weights[rows.index].to_numpy()
    if not row_weights.sum():
        raise XaiCausalError("Every row of the comparison group has the weight 0.")
    if np.count_nonzero(row_weights) > MAX_REFERENCE_ROWS:
        row_weights = np.bincount(
            sample_systematically(row_weights, MAX_REFERENCE_ROWS, rng), minlength=len(rows)
        )
    weighted_rows = data if rows is data and row_weights.all() else rows[row_weights > 0]
    return weighted_rows, row_weights[row_weights > 0] / row_weights.sum()


def select_comparison_group(
    fit_input: FitInput,
    reference: TableLike | VectorLike | None,
    group: ComparisonGroup | None,
    feature_groups: FeatureGroups,
    model: ModelWrapper,
    decision: DecisionRule,
    rng: np.random.Generator,
) -> WeightedRows | None:
    """Return the comparison group, or None for all rows. `reference` is a mask or a table."""
    if reference is None and group is None:
        return None
    frame, weights = _resolve_reference(fit_input, reference)
    group = group or ComparisonGroup()
    for name, condition in group.where.items():
        if name in frame:
            values = frame[name]
        else:
            values = feature_groups.select_features([name]).to_feature_frame(frame)[name]
        levels = values.dropna().unique()
        requested = condition if isinstance(condition, tuple) else (condition,)
        frame = frame[values.isin([match_level(value, levels) for value in requested])]
    if len(frame) and (group.prediction is not None or group.nearest < 1):
        frame = sample_rows(frame, rng, MAX_SCORED_ROWS)
        frame = _filter_by_prediction(frame, group, model, decision)
    if not len(frame):
        raise XaiCausalError("No row is in the comparison group.")
    return frame, weights


def _resolve_reference(fit_input: FitInput, reference: Any) -> WeightedRows:
    frame = fit_input.frame
    if reference is None:
        return frame, fit_input.sample_weights
    if np.ndim(reference) == 2:
        rows = to_dataframe(reference)
        if not hasattr(reference, "columns"):
            rows = rows.set_axis(frame.columns, axis=1)
        return rows, None
    mask = np.asarray(align_mask(reference, fit_input.original_index))
    if mask.dtype != bool or mask.shape != (len(frame),):
        raise XaiCausalError(
            f"`reference` must be rows, or one True or False for each of the {len(frame)} rows "
            f"of X, got dtype {mask.dtype} and shape {mask.shape}."
        )
    return frame[mask], fit_input.sample_weights


def _filter_by_prediction(
    frame: pd.DataFrame, group: ComparisonGroup, model: ModelWrapper, decision: DecisionRule
) -> pd.DataFrame:
    outputs = model(frame)
    row_indices = np.arange(len(frame))
    if group.prediction is not None:
        class_indices = decision.predict_class_indices(model, frame, outputs)
        row_indices = row_indices[
            class_indices == find_class_index(group.prediction, decision.class_labels)
        ]
    order_by_margin = np.argsort(decision.compute_margin(outputs[row_indices]), kind="stable")
    row_count = int(np.ceil(group.nearest * len(row_indices)))
    return frame.iloc[np.sort(row_indices[order_by_margin[:row_count]])]
