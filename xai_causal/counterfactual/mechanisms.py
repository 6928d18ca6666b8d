"""Structural equations, fitted to the data: how a feature responds to changes of its parents.

An additive regression gives the shift in the conditional mean. The row keeps its residual rank
among rows with a similar conditional mean, so a cheap ticket in one class stays a cheap ticket in
another. This is the counterfactual of a model that is monotonic in its noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from xai_causal.attribution.causal_model import CausalModel
from xai_causal.constraints.kinds import FormulaConstraint
from xai_causal.counterfactual.domains import FeatureDomain, find_nearest_indices
from xai_causal.effects.regression import SplineRegression, predict_additive
from xai_causal.effects.splines import MAX_LEVELS

MAX_STRATA = 10
MIN_STRATUM_ROWS = 50
RANK_CLIP_FRACTION = 0.05  # more extreme ranks are too noisy to distinguish
MIN_STANDARDIZED_EFFECT = 0.03  # in standard deviations; smaller effects are ignored
PROBABILITY_SMOOTHING = 0.03  # added to each level's probability, so rare levels add no noise

type Mechanism = RankPreservingMechanism | CategoricalMechanism


@dataclass(frozen=True, eq=False)
class RankPreservingMechanism:
    """The structural equation of an ordered feature, on a standardized scale."""

    spline_coefficients: np.ndarray
    scale_index: int  # the regression output that is used: 0 for raw values, 1 for normal scores
    candidate_values: np.ndarray
    scaled_candidates: np.ndarray
    proposable_values: np.ndarray
    scaled_proposable: np.ndarray
    stratum_edges: np.ndarray  # cuts of the conditional mean
    residuals_by_stratum: list[np.ndarray]  # each sorted

    def predict_values(
        self, old_parents: np.ndarray, new_parents: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the new encoded `values`, given the parents' old and new knot coordinates."""
        old_means = predict_additive(self.spline_coefficients, old_parents)[:, self.scale_index]
        new_means = predict_additive(self.spline_coefficients, new_parents)[:, self.scale_index]
        scaled_values = np.interp(values, self.candidate_values, self.scaled_candidates)
        ranks = self._compute_residual_ranks(old_means, scaled_values - old_means)
        old_residuals = self._get_residual_quantiles(old_means, ranks)
        new_residuals = self._get_residual_quantiles(new_means, ranks)
        targets = scaled_values + new_means - old_means + new_residuals - old_residuals
        nearest_indices = find_nearest_indices(self.scaled_proposable, targets)
        new_values = self.proposable_values[nearest_indices]

        # Neither noise between strata nor rounding may move a value against the effect.
        mean_shifts = new_means - old_means
        target_distances = np.abs(targets - scaled_values)
        is_changed = (new_values - values) * mean_shifts > 0
        is_changed &= np.abs(self.scaled_proposable[nearest_indices] - targets) < target_distances
        is_changed &= np.minimum(np.abs(mean_shifts), target_distances) > MIN_STANDARDIZED_EFFECT
        return np.where(is_changed, new_values, values)

    def _compute_residual_ranks(self, means: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return each residual's midrank within its stratum, as a fraction."""
        strata = np.searchsorted(self.stratum_edges, means)
        ranks = np.empty(len(means))
        for stratum, sorted_residuals in enumerate(self.residuals_by_stratum):
            row_mask = strata == stratum
            tie_bounds = np.searchsorted(
                sorted_residuals, residuals[row_mask, None] + [-1e-9, 1e-9]
            )
            ranks[row_mask] = tie_bounds.mean(axis=1) / len(sorted_residuals)
        return ranks.clip(RANK_CLIP_FRACTION, 1 - RANK_CLIP_FRACTION)

    def _get_residual_quantiles(self, means: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        strata = np.searchsorted(self.stratum_edges, means)
        residuals = np.empty(len(means))
        for stratum, sorted_residuals in enumerate(self.residuals_by_stratum):
            row_mask = strata == stratum
            indices = (ranks[row_mask] * len(sorted_residuals)).astype(int)
            residuals[row_mask] = sorted_residuals[indices]
        return residuals


@dataclass(frozen=True, eq=False)
class CategoricalMechanism:
    """The structural equation of an unordered feature: the likeliest level by maximal coupling.

    For two levels, this is equivalent to preserving the midrank of the row's level.
    """

    spline_coefficients: np.ndarray
    frequent_levels: np.ndarray
    candidate_levels: np.ndarray

    def predict_values(
        self, old_parents: np.ndarray, new_parents: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the new level codes, given the parents' old and new knot coordinates."""
        old_probabilities = self._predict_probabilities(old_parents)
        new_probabilities = self._predict_probabilities(new_parents)
        ratios = new_probabilities / old_probabilities
        stay_probabilities = np.minimum(1, ratios[_encode_one_hot(values, self.frequent_levels)])
        gains = np.maximum(0, new_probabilities - old_probabilities)
        level_gains = gains[:, :-1]
        total_gains = np.maximum(gains.sum(axis=1), 1e-12)
        move_probabilities = (1 - stay_probabilities) * level_gains.max(axis=1) / total_gains
        is_changed = move_probabilities > stay_probabilities
        is_changed &= np.isin(values, self.candidate_levels)
        return np.where(is_changed, self.frequent_levels[level_gains.argmax(axis=1)], values)

    def _predict_probabilities(self, parents: np.ndarray) -> np.ndarray:
        probabilities = predict_additive(self.spline_coefficients, parents).clip(0, 1)
        return probabilities + PROBABILITY_SMOOTHING


def fit_mechanisms(
    causal_model: CausalModel, domains: Mapping[str, FeatureDomain]
) -> dict[str, Mechanism]:
    """Fit a mechanism for each feature with parents, except for formula results."""
    formula_results = {
        rule.result for rule in causal_model.rules if isinstance(rule, FormulaConstraint)
    }
    mechanisms: dict[str, Mechanism] = {}
    for name, parent_model in causal_model.parent_models.items():
        domain = domains[name]
        if name in formula_results or len(domain.proposable) <= 1:
            continue
        row_mask = np.isin(domain.encoded_data, domain.candidate_values)
        regression = parent_model.regression.select_rows(row_mask)
        values = domain.encoded_data[row_mask]
        if domain.is_ordered and len(domain.candidate_values) > 2:
            mechanisms[name] = _fit_rank_preserving_mechanism(regression, values, domain)
        else:
            mechanisms[name] = _fit_categorical_mechanism(regression, values, domain)
    return mechanisms


def _fit_rank_preserving_mechanism(
    regression: SplineRegression, values: np.ndarray, domain: FeatureDomain
) -> RankPreservingMechanism:
    counts = domain.candidate_counts
    midranks = (counts.cumsum() - counts / 2) / counts.sum()
    normal_scores = list(map(NormalDist().inv_cdf, midranks))
    # Effects may be additive on the raw scale or, as with prices, on a less skewed one.
    scales: np.ndarray = np.column_stack([domain.candidate_values, normal_scores])
    value_indices = np.searchsorted(domain.candidate_values, values)
    scales = (scales - scales[value_indices].mean(axis=0)) / scales[value_indices].std(axis=0)
    targets = scales[value_indices]
    coefficients = regression.fit_coefficients(targets)
    predictions = predict_additive(coefficients, regression.knot_coordinates)
    residuals = targets - predictions
    scale_index = int(residuals.var(axis=0).argmin())

    scaled_candidates = scales[:, scale_index]
    stratum_edges = _compute_stratum_edges(predictions[:, scale_index])
    strata = np.searchsorted(stratum_edges, predictions[:, scale_index])
    return RankPreservingMechanism(
        spline_coefficients=coefficients,
        scale_index=scale_index,
        candidate_values=domain.candidate_values,
        scaled_candidates=scaled_candidates,
        proposable_values=domain.proposable,
        scaled_proposable=np.interp(domain.proposable, domain.candidate_values, scaled_candidates),
        stratum_edges=stratum_edges,
        residuals_by_stratum=[
            np.sort(residuals[strata == stratum, scale_index])
            for stratum in range(len(stratum_edges) + 1)
        ],
    )


def _fit_categorical_mechanism(
    regression: SplineRegression, values: np.ndarray, domain: FeatureDomain
) -> CategoricalMechanism:
    ranked_levels = domain.candidate_values[np.argsort(-domain.candidate_counts, kind="stable")]
    frequent_levels = ranked_levels[np.isin(ranked_levels, domain.proposable)][:MAX_LEVELS]
    indicators = _encode_one_hot(values, frequent_levels).astype(float)
    coefficients = regression.fit_coefficients(indicators)
    return CategoricalMechanism(coefficients, frequent_levels, domain.candidate_values)


def _encode_one_hot(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return (rows, levels + 1) indicators. The last column marks all other values."""
    indicators = values[:, None] == levels
    return np.column_stack([indicators, ~indicators.any(axis=1)])


def _compute_stratum_edges(means: np.ndarray) -> np.ndarray:
    """Return cuts that make strata of similar size and never separate equal values."""
    sorted_means = np.sort(means)
    stratum_size = max(MIN_STRATUM_ROWS, len(means) // MAX_STRATA)
    cuts = []
    start = 0
    while start + stratum_size < len(means):
        start = int(np.searchsorted(sorted_means, sorted_means[start + stratum_size - 1] + 1e-9))
        if len(means) - start >= MIN_STRATUM_ROWS:
            cuts.append(sorted_means[start - 1 : start + 1].mean())
    return np.array(cuts)
