"""Weak segments as findings: the losses that the search reads, and the figures over all rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from xai_causal.inspection.inputs import get_true_class_indices
from xai_causal.inspection.review import statements
from xai_causal.inspection.review.conditions import build_condition_index
from xai_causal.inspection.review.finding import Finding, select_examples
from xai_causal.inspection.review.inputs import ReviewInputs
from xai_causal.inspection.review.segment_search import Segment, find_weak_segments

MAX_SEARCH_ROWS = 20_000


def iter_segment_findings(
    inputs: ReviewInputs, outcomes: np.ndarray, faulty_features: Sequence[str]
) -> Iterator[Finding]:
    """Yield the weak segments, except those that the effects of `faulty_features` account for."""
    table = inputs.measured.table
    decision = inputs.decision
    labeled_indices = np.flatnonzero(~np.isnan(outcomes[:, 0]))
    losses = _compute_losses(inputs, outcomes, table.outputs, table.class_indices)
    scores = table.outputs[:, 0]
    if decision.task != "regression":
        scores = decision.compute_margin(table.outputs)

    search_indices = np.random.default_rng(0).permutation(labeled_indices)[:MAX_SEARCH_ROWS]
    columns = [column for column in inputs.fit_pipeline.space.schema.values() if column.is_usable]
    feature_indices = [inputs.feature_indices[column.name] for column in columns]
    protected_features = inputs.fit_pipeline.statistics.context.protected_features
    corrected_losses = None
    if faulty_features:
        corrected_losses = _compute_corrected_losses(inputs, outcomes, faulty_features)
        corrected_losses = corrected_losses[search_indices]
    segments = find_weak_segments(
        build_condition_index(columns, inputs.matrix[np.ix_(search_indices, feature_indices)]),
        losses[search_indices],
        scores[search_indices],
        is_isolated=np.array([column.name in protected_features for column in columns]),
        corrected_losses=corrected_losses,
    )
    for segment in segments:
        yield _build_finding(inputs, segment, outcomes, losses, labeled_indices)


def _compute_losses(
    inputs: ReviewInputs, outcomes: np.ndarray, outputs: np.ndarray, class_indices: np.ndarray
) -> np.ndarray:
    """Return each row's absolute error, or whether it is misclassified."""
    if inputs.decision.task == "regression":
        return np.abs(outcomes - inputs.to_outcome_scale(outputs))[:, 0]
    return get_true_class_indices(inputs.decision, outcomes) != class_indices


def _compute_corrected_losses(
    inputs: ReviewInputs, outcomes: np.ndarray, faulty_features: Sequence[str]
) -> np.ndarray:
    """Return the losses without the effects of `faulty_features`, or NaN for an unmeasured row."""
    sample_indices = inputs.measured.sample_indices
    outputs = inputs.measured.attributions.outputs - inputs.sum_effects(faulty_features)
    class_indices = inputs.decision.select_class_index(outputs)
    losses = np.full(len(outcomes), np.nan)
    losses[sample_indices] = _compute_losses(
        inputs, outcomes[sample_indices], outputs, class_indices
    )
    return losses


def _build_finding(
    inputs: ReviewInputs,
    segment: Segment,
    outcomes: np.ndarray,
    losses: np.ndarray,
    labeled_indices: np.ndarray,
) -> Finding:
    table = inputs.measured.table
    decision = inputs.decision
    conditions = segment.conditions
    features = tuple(condition.column.name for condition in conditions)
    is_inside = np.ones(len(labeled_indices), bool)
    for name, condition in zip(features, conditions, strict=True):
        values = inputs.matrix[labeled_indices, inputs.feature_indices[name]]
        is_inside &= condition.select_rows(values)
    row_indices = labeled_indices[is_inside]
    loss = float(losses[row_indices].mean())
    other_loss = float(losses[labeled_indices[~is_inside]].mean())
    all_statements = [
        statements.SegmentError(conditions, len(row_indices), loss, other_loss),
        statements.SegmentConfirmed(
            conditions, segment.confirmed_loss, segment.confirmed_other_loss
        ),
    ]

    predictions = inputs.to_outcome_scale(table.outputs[row_indices])
    outputs_labels_only = inputs.fit_pipeline.statistics.context.outputs_labels_only
    if not (decision.task == "regression" or decision.has_margin_scores or outputs_labels_only):
        expected_rate = _compute_expected_error_rate(predictions, table.class_indices[row_indices])
        all_statements.append(statements.ExpectedErrorRate(conditions, expected_rate))
    absolute_errors = np.abs(outcomes[row_indices] - predictions).sum(axis=1)
    return Finding(
        kind="weak_segment",
        features=features,
        importance=inputs.sum_shares(features),
        excess_error=float(1 - other_loss / losses[labeled_indices].mean()),
        statements=tuple(all_statements),
        example_indices=select_examples(row_indices, absolute_errors),
        conditions=conditions,
    )


def _compute_expected_error_rate(probabilities: np.ndarray, class_indices: np.ndarray) -> float:
    """Return the error rate that the model would have if `probabilities` were calibrated."""
    if probabilities.shape[1] == 1:
        probabilities = np.hstack([1 - probabilities, probabilities])
    return float(1 - probabilities[np.arange(len(class_indices)), class_indices].mean())
