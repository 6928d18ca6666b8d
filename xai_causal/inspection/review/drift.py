"""Drift: the change in mean score since fit, as the sum of the changes in mean Shapley value."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xai_causal.attribution.engine import divide_or_zero
from xai_causal.fitting.shapley_values import iter_shapley_chunks
from xai_causal.inspection.inputs import get_max_sample_size, sample_row_indices
from xai_causal.inspection.review import statements
from xai_causal.inspection.review.conditions import build_condition_index
from xai_causal.inspection.review.finding import Finding, select_examples
from xai_causal.inspection.review.inputs import ReviewInputs
from xai_causal.inspection.review.significance import DRIFT_ALPHA, get_critical_z_score

MIN_DRIFT_ROWS = 30  # on each side, for the normal approximation
MIN_FIT_SAMPLE_SIZE = 1_000  # more rows from fit would hardly narrow the intervals of a short table
MIN_SHIFT = 0.05  # in standard deviations of the score at fit; a smaller shift is no finding
INTERVAL_ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Drift:
    fit_row_count: int  # the rows kept from fit whose attributions were computed
    fit_means: np.ndarray  # (outputs,)
    means: np.ndarray  # (outputs,)
    score_deviations: np.ndarray  # (outputs,), the standard deviations at fit
    shifts: np.ndarray  # (features, outputs); they sum to `means - fit_means`
    standard_errors: np.ndarray  # (features, outputs)

    @property
    def half_widths(self) -> np.ndarray:
        return get_critical_z_score(INTERVAL_ALPHA / 2) * self.standard_errors


def compute_drift(inputs: ReviewInputs, progress: bool) -> Drift:
    """Compare the measured rows with the rows kept from fit, or with a seeded sample of them."""
    pipeline = inputs.fit_pipeline
    attributions = inputs.measured.attributions
    sample_size = max(MIN_FIT_SAMPLE_SIZE, len(attributions.outputs))
    sample_size = min(sample_size, get_max_sample_size(pipeline) // 2)
    fit_indices = sample_row_indices(len(pipeline.sample.data), sample_size)
    fit_rows = pipeline.sample.data.iloc[fit_indices]
    chunks = list(
        iter_shapley_chunks(pipeline.predictor, pipeline.attributor, fit_rows, progress=progress)
    )
    fit_outputs = np.concatenate([chunk.outputs for chunk in chunks])
    fit_effects = np.concatenate([chunk.values for chunk in chunks])

    row_counts = np.array([len(fit_effects), len(attributions.effects)])
    variances = np.array(
        [
            effects.var(axis=0, ddof=1, dtype=float)
            for effects in (fit_effects, attributions.effects)
        ]
    )
    # Welch's estimate is too small if the shorter table lacks a rare value with a large effect.
    welch_variances = np.tensordot(1 / row_counts, variances, axes=1)
    pooled_variances = np.tensordot(1 / row_counts[::-1], variances, axes=1)
    shifts = attributions.effects.mean(axis=0, dtype=float) - fit_effects.mean(axis=0)
    # Both tables share the engine's random draws, so its error cancels as far as they are alike.
    standardized_shifts = divide_or_zero(np.abs(shifts), np.sqrt(variances.mean(axis=0)))
    engine_errors = attributions.standard_errors.mean(axis=0) * standardized_shifts.clip(max=1)
    return Drift(
        fit_row_count=len(fit_rows),
        fit_means=fit_outputs.mean(axis=0),
        means=attributions.outputs.mean(axis=0),
        score_deviations=fit_outputs.std(axis=0),
        shifts=shifts,
        standard_errors=np.sqrt(np.maximum(welch_variances, pooled_variances) + engine_errors**2),
    )


def iter_drift_findings(inputs: ReviewInputs, drift: Drift) -> Iterator[Finding]:
    """Yield the features whose shift is significant and material, largest first."""
    test_count = int(np.count_nonzero(drift.standard_errors))
    critical_z_score = get_critical_z_score(DRIFT_ALPHA / 2, test_count)
    min_shifts = np.maximum(
        critical_z_score * drift.standard_errors, MIN_SHIFT * drift.score_deviations
    )
    magnitudes = np.where(np.abs(drift.shifts) > min_shifts, np.abs(drift.shifts), 0)
    names = list(inputs.feature_indices)
    for feature_index in np.argsort(-magnitudes.max(axis=1), kind="stable"):
        if not magnitudes[feature_index].any():
            return
        name = names[feature_index]
        output_index = int(magnitudes[feature_index].argmax())
        shift = float(drift.shifts[feature_index, output_index])
        half_width = float(drift.half_widths[feature_index, output_index])
        scored_class = inputs.decision.get_scored_class(output_index)
        all_statements: list[statements.ReviewStatement] = [
            statements.ScoreShift(name, scored_class, shift, shift - half_width, shift + half_width)
        ]
        frequency_change = _find_frequency_change(inputs, name)
        if frequency_change:
            all_statements.append(frequency_change)
        elif inputs.fit_pipeline.space.schema[name].is_usable:
            # Its values are as at fit, so the shift comes from an interaction or from overfitting.
            continue
        all_statements.append(statements.EffectShare((name,), inputs.shares[name]))
        effects = inputs.sum_effects([name])[:, output_index]
        yield Finding(
            kind="drift",
            features=(name,),
            importance=inputs.shares[name],
            excess_error=None,
            statements=tuple(all_statements),
            example_indices=select_examples(inputs.measured.sample_indices, effects * shift),
            conditions=(frequency_change.condition,) if frequency_change else (),
        )


def _find_frequency_change(inputs: ReviewInputs, name: str) -> statements.FrequencyChange | None:
    """Return the condition on `name` whose frequency rose most clearly, if that is significant."""
    column = inputs.fit_pipeline.space.schema[name]
    if not column.is_usable:
        return None
    feature_index = inputs.feature_indices[name]
    tables = [matrix[:, [feature_index]] for matrix in (inputs.fit_matrix, inputs.matrix)]
    index = build_condition_index([column], np.concatenate(tables))
    if not index.conditions:
        return None
    fit_count, row_count = map(len, tables)
    fit_counts = index.sum_by_condition(np.arange(fit_count), None)
    counts = index.sum_by_condition(fit_count + np.arange(row_count), None)
    pooled = (fit_counts + counts) / (fit_count + row_count)
    variances = np.maximum(pooled * (1 - pooled), 1e-12) * (1 / fit_count + 1 / row_count)
    z_scores = (counts / row_count - fit_counts / fit_count) / np.sqrt(variances)
    best_index = int(z_scores.round(6).argmax())
    if z_scores[best_index] < get_critical_z_score(INTERVAL_ALPHA, len(z_scores)):
        return None
    return statements.FrequencyChange(
        index.conditions[best_index],
        float(fit_counts[best_index] / fit_count),
        float(counts[best_index] / row_count),
    )
