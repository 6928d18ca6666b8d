"""The statistics of an audit: score gaps, their decomposition by feature, and error rates.

Each group is compared with its complement. A score is the baseline plus the Shapley values, so a
difference in mean score is the sum of the differences in mean Shapley value (Lundberg, 2020).
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_causal._utils.types import JsonObject, Scalar
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.attribution.engine import enforce_efficiency
from xai_causal.fitting.shapley_values import iter_shapley_chunks
from xai_causal.inspection.groups import RowGroup
from xai_causal.inspection.inputs import get_max_sample_size, get_true_class_indices
from xai_causal.models.decision import DecisionRule
from xai_causal.models.scale import from_scale

MIN_GROUP_ROWS = 20  # per group or rate: fewer rows are uninformative and may identify people
MIN_SAMPLED_GROUP_ROWS = 200  # the expected sample size per group, when rows are subsampled


class GapRecord(NamedTuple):
    """One row of `Audit.gaps`."""

    column: str
    group: str
    rows: int
    score: float
    gap: float
    low: float
    high: float
    rate: float
    others_rate: float
    scored: Scalar


class ContributionRecord(NamedTuple):
    """One row of `Audit.parts`."""

    column: str
    group: str
    fact: str
    part: float
    error: float
    own: bool
    scored: Scalar


class SampledAttributions(NamedTuple):
    row_mask: np.ndarray  # (rows,)
    weights: np.ndarray  # (sampled rows,), inverse inclusion probabilities
    values: np.ndarray  # (sampled rows, features, outputs)
    standard_errors: np.ndarray  # same shape as `values`


def sample_attributions(
    pipeline: ExplanationPipeline, rows: pd.DataFrame, groups: list[RowGroup], progress: bool
) -> SampledAttributions:
    """Compute the Shapley values of a Poisson sample that oversamples small groups."""
    base_probability = get_max_sample_size(pipeline) / len(rows)
    probabilities = np.zeros(len(rows))
    for group in groups:
        probability = max(base_probability, MIN_SAMPLED_GROUP_ROWS / group.row_mask.sum())
        probabilities[group.row_mask] = np.maximum(probabilities[group.row_mask], probability)
    row_mask = np.random.default_rng(0).random(len(rows)) < probabilities
    weights = 1 / probabilities[row_mask].clip(max=1)
    chunks = list(
        iter_shapley_chunks(
            pipeline.predictor, pipeline.attributor, rows[row_mask], progress=progress
        )
    )
    if not chunks:  # every group is withheld
        return SampledAttributions(row_mask, weights, np.empty(0), np.empty(0))
    values = np.concatenate([chunk.values for chunk in chunks])
    standard_errors = np.concatenate([chunk.standard_errors for chunk in chunks])
    return SampledAttributions(row_mask, weights, values, standard_errors)


def compute_welch_interval(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return Welch's 95% confidence interval for `first.mean() - second.mean()`."""
    from scipy.stats import ttest_ind  # slow to import

    if not np.ptp(first) and not np.ptp(second):  # the degrees of freedom are undefined
        difference = first.mean() - second.mean()
        return difference, difference
    with warnings.catch_warnings():
        # A constant score within one group is valid input, but scipy warns of it.
        warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
        low, high = ttest_ind(first, second, equal_var=False).confidence_interval(0.95)
    return low, high


@dataclass(frozen=True, eq=False)
class GroupStatistics:
    """The per-row results from which the records of each group are computed."""

    decision: DecisionRule
    feature_names: list[str]
    outputs: np.ndarray  # (rows, outputs)
    class_indices: np.ndarray  # (rows,)
    true_outcomes: np.ndarray | None  # (rows, outputs)
    attributions: SampledAttributions

    def iter_gap_records(
        self, name: str, group: RowGroup, complement_mask: np.ndarray
    ) -> Iterator[GapRecord]:
        for output_index, class_index in self._list_output_classes():
            group_scores = self.outputs[group.row_mask, output_index]
            complement_scores = self.outputs[complement_mask, output_index]
            low, high = compute_welch_interval(group_scores, complement_scores)
            is_predicted = self.class_indices == class_index
            yield GapRecord(
                column=name,
                group=group.label,
                rows=len(group_scores),
                score=group_scores.mean(),
                gap=group_scores.mean() - complement_scores.mean(),
                low=low,
                high=high,
                rate=is_predicted[group.row_mask].mean(),
                others_rate=is_predicted[complement_mask].mean(),
                scored=self.decision.get_scored_class(class_index),
            )

    def iter_contribution_records(
        self, name: str, group: RowGroup, complement_mask: np.ndarray
    ) -> Iterator[ContributionRecord]:
        group_mean, group_variance = self._estimate_mean_attributions(group.row_mask)
        complement_mean, complement_variance = self._estimate_mean_attributions(complement_mask)
        variance = group_variance + complement_variance
        # All rows share the engine's random draws, so its error does not shrink with the row count.
        is_in_group = group.row_mask[self.attributions.row_mask]
        engine_errors = self.attributions.standard_errors[is_in_group].mean(axis=0)
        errors = np.sqrt(variance + engine_errors**2)
        gap = self.outputs[group.row_mask].mean(axis=0) - self.outputs[complement_mask].mean(axis=0)
        differences = group_mean - complement_mean
        (contributions,) = enforce_efficiency(differences[None], variance[None], gap[None])

        for output_index, class_index in self._list_output_classes():
            scored = self.decision.get_scored_class(class_index)
            if name not in self.feature_names:
                yield ContributionRecord(
                    name, group.label, fact=name, part=0.0, error=0.0, own=True, scored=scored
                )
            for feature_index in np.argsort(-np.abs(contributions[:, output_index]), kind="stable"):
                yield ContributionRecord(
                    column=name,
                    group=group.label,
                    fact=self.feature_names[feature_index],
                    part=contributions[feature_index, output_index],
                    error=errors[feature_index, output_index],
                    own=self.feature_names[feature_index] == name,
                    scored=scored,
                )

    def iter_error_records(self, name: str, group: RowGroup) -> Iterator[JsonObject]:
        """Yield the group's rows of `Audit.errors`, whose columns depend on the task."""
        if self.true_outcomes is None:
            return
        row_mask = group.row_mask & ~np.isnan(self.true_outcomes[:, 0])
        record = {"column": name, "group": group.label, "rows": int(row_mask.sum())}
        if self.decision.task == "regression":
            true_values = self.true_outcomes[row_mask, 0]
            residuals = from_scale(self.outputs[row_mask, 0], self.decision.scale) - true_values
            yield record | {
                "real": _compute_mean(true_values),
                "bias": _compute_mean(residuals),
                "error": _compute_mean(np.abs(residuals)),
            }
            return
        true_classes = get_true_class_indices(self.decision, self.true_outcomes[row_mask])
        predicted_classes = self.class_indices[row_mask]
        for _, class_index in self._list_output_classes():
            is_positive = true_classes == class_index
            yield record | {
                "real": _compute_mean(is_positive),
                "error": _compute_mean(true_classes != predicted_classes),
                "false_positive": _compute_mean(predicted_classes[~is_positive] == class_index),
                "false_negative": _compute_mean(predicted_classes[is_positive] != class_index),
                "scored": self.decision.get_scored_class(class_index),
            }

    def _list_output_classes(self) -> list[tuple[int, int]]:
        """Return (output index, class index) pairs. A single output scores class 1."""
        output_count = self.outputs.shape[1]
        return [(index, index) for index in range(output_count)] if output_count > 1 else [(0, 1)]

    def _estimate_mean_attributions(self, row_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean Shapley values and their variance, both (features, outputs)."""
        is_selected = row_mask[self.attributions.row_mask]
        values = self.attributions.values[is_selected]
        weights = self.attributions.weights[is_selected]
        weights = weights / weights.sum()
        mean = np.tensordot(weights, values, 1)
        return mean, np.tensordot(weights**2, (values - mean) ** 2, 1)


def _compute_mean(values: np.ndarray) -> float:
    """Return the mean, or NaN for fewer than `MIN_GROUP_ROWS` values."""
    return float(values.mean()) if len(values) >= MIN_GROUP_ROWS else np.nan
