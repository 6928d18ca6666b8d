"""The margin by which a counterfactual must pass its goal to remain valid after retraining.

Noise that a model has fitted appears as residuals around a smooth additive surrogate, so the margin
grows with their standard deviation. The search also consults the surrogate's prediction, because
it would otherwise favor the counterfactuals where that noise happens to help.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from xai_causal.attribution.attributor import Attributor
from xai_causal.counterfactual.domains import FeatureDomain
from xai_causal.counterfactual.lookup import Cells, PiecewiseLinearLookup
from xai_causal.effects.least_squares import fit_least_squares
from xai_causal.effects.splines import evaluate_splines
from xai_causal.models.decision import DecisionRule
from xai_causal.models.scale import from_scale, to_scale

RESIDUAL_STD_MULTIPLIER = 1.0
MAX_PROBABILITY_MARGIN = 0.22  # retraining seldom moves a probability from 72% to 50%
MIN_MARGIN_FRACTION = 0.02  # of the outputs' standard deviation, so that rounded values still work
PROBABILITY_CLIP = 0.002  # probabilities nearer to 0 or 1 would dominate a fit in log-odds
MIN_BOUNDARY_ROWS = 20  # the rows nearest to the decision boundary give the residuals


@dataclass(frozen=True, eq=False)
class RobustnessMargin:
    """The default margin, and the surrogate: a linear model of the main effects."""

    margin: float
    spline_coefficients: np.ndarray  # of each feature's term in the surrogate
    intercepts: np.ndarray  # (outputs,)
    uses_log_odds: bool

    def bind_rows(
        self, knot_coordinates: np.ndarray, knot_lookup: PiecewiseLinearLookup
    ) -> RowSurrogate:
        """Return the surrogate for counterfactuals of the rows with these `knot_coordinates`."""
        terms = evaluate_splines(self.spline_coefficients, knot_coordinates)
        return RowSurrogate(self, knot_lookup, terms, terms.sum(axis=1) + self.intercepts)


@dataclass(frozen=True, eq=False)
class RowSurrogate:
    robustness: RobustnessMargin
    knot_lookup: PiecewiseLinearLookup
    original_terms: np.ndarray  # (rows, features, outputs)
    original_sums: np.ndarray  # (rows, outputs)

    def predict_outputs(self, row_indices: np.ndarray, changed_cells: Cells) -> np.ndarray:
        """Return the outputs for the rows at `row_indices`, once `changed_cells` are written."""
        plan_indices, feature_indices, _ = changed_cells
        coordinates = self.knot_lookup.evaluate_cells(changed_cells)
        knot_indices = coordinates.astype(int)
        lower_terms = self.robustness.spline_coefficients[feature_indices, knot_indices]
        upper_terms = self.robustness.spline_coefficients[feature_indices, knot_indices + 1]
        terms = lower_terms + (coordinates - knot_indices)[:, None] * (upper_terms - lower_terms)
        original_terms = self.original_terms[row_indices[plan_indices], feature_indices]
        sums = self.original_sums[row_indices]
        np.add.at(sums, plan_indices, terms - original_terms)
        return from_scale(sums, "log-odds") if self.robustness.uses_log_odds else sums


def fit_robustness_margin(
    domains: Mapping[str, FeatureDomain], decision: DecisionRule, attributor: Attributor
) -> RobustnessMargin:
    problem = attributor.problem
    if problem.background is problem.training_sample:
        outputs = problem.background_outputs
    else:
        outputs = problem.model(problem.training_sample)
    uses_log_odds = decision.has_probability_scores
    targets = outputs
    if uses_log_odds:
        targets = to_scale(outputs.clip(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP), "log-odds")
    domain_list = list(domains.values())
    spline_coefficients = attributor.main_effects.spline_coefficients
    encoded_rows = np.column_stack([domain.encoded_data for domain in domain_list])
    design = _build_design(domain_list, spline_coefficients, encoded_rows)
    coefficients = np.array(
        [fit_least_squares(terms, target) for terms, target in zip(design, targets.T, strict=True)]
    )

    residuals = outputs - _predict_from_design(design, coefficients, uses_log_odds)
    boundary_row_count = max(MIN_BOUNDARY_ROWS, len(outputs) // 3)
    boundary_rows = np.argsort(decision.compute_margin(outputs))[:boundary_row_count]
    margin = max(
        RESIDUAL_STD_MULTIPLIER * residuals[boundary_rows].std(axis=0).max(),
        MIN_MARGIN_FRACTION * outputs.std(axis=0).max(),
    )
    if uses_log_odds:
        threshold = decision.threshold or 0.5
        margin = min(margin, 2 * MAX_PROBABILITY_MARGIN * min(threshold, 1 - threshold))
    weighted_splines = spline_coefficients * coefficients[:, :-1].T[:, None]
    return RobustnessMargin(margin, weighted_splines, coefficients[:, -1], uses_log_odds)


def _build_design(
    domains: Sequence[FeatureDomain], spline_coefficients: np.ndarray, encoded_rows: np.ndarray
) -> np.ndarray:
    """Return the main effects and an intercept: (outputs, rows, features + 1)."""
    coordinates = [
        domain.get_knot_coordinates(values)
        for domain, values in zip(domains, encoded_rows.T, strict=True)
    ]
    effects = evaluate_splines(spline_coefficients, np.column_stack(coordinates))
    return np.pad(effects, [(0, 0), (0, 1), (0, 0)], constant_values=1).transpose(2, 0, 1)


def _predict_from_design(
    design: np.ndarray, coefficients: np.ndarray, uses_log_odds: bool
) -> np.ndarray:
    predictions = np.einsum("orf,of->ro", design, coefficients)
    return from_scale(predictions, "log-odds") if uses_log_odds else predictions
