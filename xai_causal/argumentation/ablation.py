"""The model's prediction with some features marginalized out: v(all features but these)."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xai_causal.attribution.engine import BatchEvaluation, CoalitionValues, ShapleyProblem
from xai_causal.models.decision import DecisionRule

RELATIVE_ROUNDING_ERROR = 1e-7  # of a float32 model's outputs


class AblationOutcome(NamedTuple):
    """`score` is that of the output which scores the complete row."""

    score: float
    error: float  # the standard error of `score`
    class_index: int
    is_certain: bool  # False if the decision's margin is within two standard errors


type AblationTable = Mapping[tuple[int, ...], AblationOutcome]  # by the removed arguments' indices


def build_ablation_mask(problem: ShapleyProblem, removed_features: Collection[str]) -> np.ndarray:
    """Return the coalition of the model's features that are not in `removed_features`."""
    return np.array([name not in removed_features for name in problem.features])


def find_certain_coalitions(decision: DecisionRule, values: CoalitionValues) -> np.ndarray:
    """Return a mask of the coalitions whose decision margin exceeds two standard errors."""
    margin_errors = np.sort(values.errors, axis=1)[:, -2:].sum(axis=1)
    rounding_errors = RELATIVE_ROUNDING_ERROR * np.abs(values.means).max(axis=1)
    return decision.compute_margin(values.means) > 2 * margin_errors + rounding_errors


def evaluate_ablations(
    problem: ShapleyProblem,
    decision: DecisionRule,
    evaluation: BatchEvaluation,
    class_indices: Sequence[int],
    masks_by_row: Sequence[np.ndarray],
) -> list[list[AblationOutcome]]:
    """Return each row's outcome for each of its coalition masks.

    `class_indices` holds the predicted class of each complete row.
    """
    empty_mask = np.zeros((1, len(problem.features)), dtype=bool)
    counts = [1 + len(row_masks) for row_masks in masks_by_row]
    starts = np.cumsum(counts) - counts
    row_indices = np.repeat(range(len(counts)), counts)
    masks = np.vstack([part for row_masks in masks_by_row for part in (empty_mask, row_masks)])
    values = evaluation.evaluate_coalitions(row_indices, masks)

    # A sampled background misses the baseline slightly, which the engine's errors leave out.
    sample_biases = values.means[starts] - problem.baseline
    values = values._replace(errors=np.hypot(values.errors, sample_biases[row_indices]))

    # The empty and the full coalition have exact values, which replace their estimates.
    is_empty = ~masks.any(axis=1)
    is_full = masks.all(axis=1)
    values.means[is_empty] = problem.baseline
    values.errors[is_empty | is_full] = 0
    if is_full.any():
        values.means[is_full] = evaluation.outputs[row_indices[is_full]]

    predicted_classes = np.repeat(class_indices, counts)
    classes = np.where(is_full, predicted_classes, decision.select_class_index(values.means))
    is_certain = is_full | find_certain_coalitions(decision, values)
    output_indices = np.repeat(list(map(decision.get_output_index, class_indices)), counts)
    scored = (np.arange(len(masks)), output_indices)
    fields = (values.means[scored], values.errors[scored], classes, is_certain)
    outcomes = list(map(AblationOutcome, *(field.tolist() for field in fields), strict=True))
    return [
        outcomes[start + 1 : start + count] for start, count in zip(starts, counts, strict=True)
    ]
