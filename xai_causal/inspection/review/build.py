"""Runs the tests of a review, and ranks their findings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xai_causal._utils.types import Scalar, VectorLike
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.data.conversion import to_json_scalar
from xai_causal.fitting.reference import MAX_REFERENCE_ROWS, sample_rows
from xai_causal.inspection.coverage import ModelPerformance, evaluate_performance, get_model_name
from xai_causal.inspection.inputs import build_phrase_formatter
from xai_causal.inspection.measured_rows import MeasuredRows, measure_rows, predict_table
from xai_causal.inspection.review.data import UntestedReason
from xai_causal.inspection.review.drift import MIN_DRIFT_ROWS, compute_drift, iter_drift_findings
from xai_causal.inspection.review.features import review_features
from xai_causal.inspection.review.finding import Finding, FindingKind
from xai_causal.inspection.review.inputs import ReviewInputs
from xai_causal.inspection.review.result import Review
from xai_causal.inspection.review.segment_search import get_min_segment_size
from xai_causal.inspection.review.segments import MAX_SEARCH_ROWS, iter_segment_findings
from xai_causal.inspection.review.statements import RowsSeenAtFit

OUTCOME_KINDS: tuple[FindingKind, ...] = (
    "leak",
    "contradicted",
    "unconfirmed",
    "unstable",
    "weak_segment",
)
MIN_SEEN_FRACTION = 0.5  # held-out rows often repeat a smaller part of the rows kept from fit


def build_review(
    pipeline: ExplanationPipeline, input_rows: pd.DataFrame, y: VectorLike | None, progress: bool
) -> Review:
    """Predict all rows, compute the attributions of a sample of them, and review the model."""
    measured = measure_rows(pipeline, predict_table(pipeline, input_rows, y), progress)
    return review_rows(pipeline, measured, input_rows.index, progress)


def review_rows(
    fit_pipeline: ExplanationPipeline,
    measured: MeasuredRows,
    row_ids: Sequence[Scalar] | pd.Index,
    progress: bool = False,
) -> Review:
    """Review the model on `measured`. The backing of `fit_pipeline` must be that of the fit."""
    inputs = ReviewInputs(fit_pipeline, measured)
    table = measured.table
    untested = _find_untested_kinds(inputs)
    findings, undecided = review_features(inputs)
    faulty_features = list(dict.fromkeys(name for item in findings for name in item.features))
    drift = None
    if "drift" not in untested:
        drift = compute_drift(inputs, progress)
        findings += iter_drift_findings(inputs, drift)
    if table.true_outcomes is not None and "weak_segment" not in untested:
        findings += iter_segment_findings(inputs, table.true_outcomes, faulty_features)

    seen_count = _count_rows_seen_at_fit(inputs)
    searched_count = min(measured.backing_source.given_rows, MAX_SEARCH_ROWS)
    largest_effect = np.abs(measured.attributions.direct_effects).mean(axis=0).max()
    phrases = build_phrase_formatter(measured.pipeline.statistics.context, largest_effect)
    return Review(
        model_name=get_model_name(fit_pipeline),
        rows=len(table.rows),
        measured_rows=len(measured.sample_indices),
        accuracy=_evaluate_accuracy(inputs, has_seen_rows=seen_count > 0),
        untested=untested,
        undecided=tuple(undecided),
        _findings=sorted(findings, key=_get_rank_key),
        _example_ids={
            index: to_json_scalar(row_ids[index])
            for finding in findings
            for index in finding.example_indices
        },
        _shares=inputs.shares,
        _drift=drift,
        _cautions=[RowsSeenAtFit(seen_count)] if seen_count else [],
        _min_outcome_count=measured.backing_source.min_rows,
        _min_segment_size=2 * get_min_segment_size(searched_count),
        _formatter=phrases.formatter,
    )


def _evaluate_accuracy(inputs: ReviewInputs, *, has_seen_rows: bool) -> ModelPerformance | None:
    """Return the accuracy on the reviewed rows, unless they trained the built-in model."""
    table = inputs.measured.table
    if table.true_outcomes is None:
        return None
    return evaluate_performance(
        inputs.fit_pipeline,
        table.outputs,
        table.class_indices,
        table.true_outcomes,
        use_validation=has_seen_rows,
    )


def _get_rank_key(finding: Finding) -> tuple[int, float]:
    """Rank leaks first, then faults in a feature's use, then segments, and then drift."""
    tier = {"leak": 0, "weak_segment": 2, "drift": 3}.get(finding.kind, 1)
    if finding.kind == "drift":
        return tier, 0.0  # these are in order already
    return tier, -(finding.importance if finding.excess_error is None else finding.excess_error)


def _find_untested_kinds(inputs: ReviewInputs) -> dict[FindingKind, UntestedReason]:
    source = inputs.measured.backing_source
    untested: dict[FindingKind, UntestedReason] = {}
    if not inputs.has_tested_outcomes:
        reason: UntestedReason = "uniform_outcomes"
        if source.given_rows < source.min_rows:
            reason = "few_outcomes" if source.given_rows else "no_outcomes"
        untested = dict.fromkeys(OUTCOME_KINDS, reason)
    elif inputs.fit_pipeline.sample.outcomes is None:
        untested["unstable"] = "no_fit_outcomes"

    if _has_fit_rows(inputs):
        untested.setdefault("unstable", "same_rows")
        untested["drift"] = "same_rows"
    elif min(len(inputs.matrix), len(inputs.fit_matrix)) < MIN_DRIFT_ROWS:
        untested["drift"] = "few_rows"
    return untested


def _has_fit_rows(inputs: ReviewInputs) -> bool:
    """Return whether the reviewed table is that of the fit, which may have kept only a sample."""
    fit_row_count = len(inputs.fit_matrix)
    matrix = inputs.matrix
    if len(matrix) > fit_row_count == MAX_REFERENCE_ROWS:
        # This repeats the seeded sampling of `fit_explainer`.
        matrix = sample_rows(pd.DataFrame(matrix), np.random.default_rng(0)).to_numpy()
    return np.array_equal(matrix, inputs.fit_matrix, equal_nan=True)


def _count_rows_seen_at_fit(inputs: ReviewInputs) -> int:
    """Return how many reviewed rows equal a row kept from fit, or 0 if chance may explain them."""
    hashes, fit_hashes = (
        pd.util.hash_pandas_object(pd.DataFrame(matrix), index=False)
        for matrix in (inputs.matrix, inputs.fit_matrix)
    )
    # Rows repeat by chance about as often as they do within the fit.
    chance_fraction = fit_hashes.duplicated(keep=False).mean()
    min_fraction = chance_fraction + MIN_SEEN_FRACTION * (1 - chance_fraction)
    is_seen = hashes.isin(fit_hashes)
    is_repeated = fit_hashes.isin(hashes)
    if (
        chance_fraction < MIN_SEEN_FRACTION
        and max(is_seen.mean(), is_repeated.mean()) > min_fraction
    ):
        return int(is_seen.sum())
    return 0
