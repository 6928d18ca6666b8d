"""Tests whether the model uses a block of features in the direction that the outcomes have.

The outcome is regressed on the model's own effect of the block. A negative coefficient means that
the reversed effect fits better. Two adjustments keep Simpson's paradox from counting against a
correct model: for the sum of the model's other main effects, and for the outcome's neighbors in
the graph. Each fails in its own way, the first if the model overweights correlated features and
the second if the graph misses a confounder, so a contradiction needs both.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.argumentation.backing_terms import (
    CANDIDATE_FEATURE_COUNT,
    Component,
    TermBuilder,
)
from xai_causal.attribution.engine import MainEffects
from xai_causal.effects.association import AssociationTest, build_association_test

COMPONENT_ALPHA = 1e-4  # strict, since the model may have chosen its components on the same rows
MIN_COMPONENT_FRACTION = 0.5  # of the norm of the main effect; a smaller component is ignored
MIN_MAIN_EFFECT_FRACTION = 0.25  # of the norm of the whole effect; a smaller one is mostly noise
# Below this z-score, a main effect overrules the interactions and cycles.
MAIN_EFFECT_THRESHOLD = -1.5
MAX_TERM_CORRELATION = 0.98  # between a block's effect and the sum of the others


class Direction(NamedTuple):
    """The z-scores of one block's effect. They are 0 if the model has no such effect."""

    given_model: float
    given_graph: float  # computed only if `given_model` is negative, and else equal to it
    agrees_marginally: bool
    component_features: frozenset[str]  # the features of its real interactions and cycles


@dataclass(frozen=True, eq=False)
class DirectionTest:
    """The model's effects on the tested rows. Effects and outcomes are centered (rows, outputs)."""

    builder: TermBuilder
    association_test: AssociationTest
    splines: Mapping[str, np.ndarray]  # the main effect of each feature
    total_effect: np.ndarray  # the sum of all main effects
    components: Sequence[Component]
    outcomes: np.ndarray

    def compute_direction(self, block: Sequence[str], covariates: Sequence[str]) -> Direction:
        """Test the effect of `block`. `covariates` are the neighbors to adjust for."""
        main_effect = _sum_splines(self.builder, {name: self.splines[name] for name in block})
        other_effects = self.total_effect - main_effect
        components = _select_components(self.components, block, main_effect)
        effect = main_effect + sum(component.effect for component in components)
        given_model = self._test_given_model(effect, other_effects)
        min_main_norm = MIN_MAIN_EFFECT_FRACTION * np.linalg.norm(effect)
        if components and np.linalg.norm(main_effect) > min_main_norm:
            # A correct interaction must not hide a reversed main effect.
            main_statistic = self._test_given_model(main_effect, other_effects)
            if main_statistic < MAIN_EFFECT_THRESHOLD:
                effect = main_effect
                given_model = main_statistic
        given_graph = given_model
        if given_model < 0:
            given_graph = self._test_given_graph(effect, covariates)
        return Direction(
            given_model=given_model,
            given_graph=given_graph,
            agrees_marginally=bool(np.vdot(effect, self.outcomes) >= 0),
            component_features=frozenset(name for item in components for name in item.features),
        )

    def _test_given_model(self, effect: np.ndarray, other_effects: np.ndarray) -> float:
        unit_vector = other_effects / (np.linalg.norm(other_effects) or 1)
        overlap = np.vdot(unit_vector, effect)
        # Like near-duplicates, two nearly proportional terms are tested as one.
        if overlap >= MAX_TERM_CORRELATION * np.linalg.norm(effect):
            return self._compute_z_score(effect, effect, self.outcomes)
        response = self.outcomes - unit_vector * np.vdot(unit_vector, self.outcomes)
        return self._compute_z_score(effect, effect - unit_vector * overlap, response)

    def _test_given_graph(self, effect: np.ndarray, covariates: Sequence[str]) -> float:
        matrix = np.hstack([effect, self.outcomes])
        residuals, residual_count = self.association_test.remove_covariates(matrix, covariates)
        regressor, response = np.hsplit(residuals, 2)
        correction = np.sqrt(max(0, residual_count) / len(matrix))
        return float(correction * self._compute_z_score(effect, regressor, response))

    def _compute_z_score(
        self, effect: np.ndarray, regressor: np.ndarray, response: np.ndarray
    ) -> float:
        """Return the z-score of the slope on `regressor`, which is `effect` after adjustment.

        The outputs share one slope. Its variance is the larger of the classical estimate and the
        sandwich estimate clustered by row, which alone is too small for an effect on few rows.
        """
        sum_of_squares = np.vdot(regressor, regressor)
        if sum_of_squares <= 1e-8 * np.vdot(effect, effect) or not self.outcomes.any():
            return 0.0
        score = np.vdot(regressor, response)
        residuals = response - regressor * (score / sum_of_squares)
        row_scores = np.einsum("ij,ij->i", regressor, residuals)
        min_sum_of_squares = 1e-8 * np.vdot(self.outcomes, self.outcomes)  # for a perfect fit
        residual_variance = max(np.vdot(residuals, residuals), min_sum_of_squares) / residuals.size
        variance = max(row_scores @ row_scores, residual_variance * sum_of_squares)
        return float(score / np.sqrt(variance))


def build_direction_test(
    builder: TermBuilder,
    association_test: AssociationTest,
    main_effects: MainEffects,
    *,
    outputs: np.ndarray,
    outcomes: np.ndarray,
    neighbors: Sequence[str],
) -> DirectionTest:
    """Evaluate the main effects, and find the model's components that the outcomes have too."""
    names = list(builder.sample.space.schema)
    splines = dict(zip(names, main_effects.spline_coefficients, strict=True))
    total_effect = _sum_splines(builder, splines)
    residual_norms = np.linalg.norm(main_effects.residual_std, axis=1)
    candidates = [
        names[index]
        for index in np.argsort(-residual_norms, kind="stable")
        if residual_norms[index] > 0 and names[index] in builder.splines
    ]
    components = builder.find_components(
        candidates[:CANDIDATE_FEATURE_COUNT], outputs - total_effect
    )
    return DirectionTest(
        builder=builder,
        association_test=association_test,
        splines=splines,
        total_effect=total_effect,
        components=_filter_real_components(builder, components, outcomes, neighbors),
        outcomes=outcomes - outcomes.mean(axis=0),
    )


def _sum_splines(builder: TermBuilder, splines: Mapping[str, np.ndarray]) -> np.ndarray:
    total = np.asarray(sum(builder.evaluate_spline(*item) for item in splines.items()))
    shifted = total - total[0]  # a constant effect becomes exactly zero
    return shifted - shifted.mean(axis=0)


def _filter_real_components(
    builder: TermBuilder,
    components: Sequence[Component],
    outcomes: np.ndarray,
    neighbors: Sequence[str],
) -> list[Component]:
    """Return the components whose terms predict the outcomes beyond the additive terms."""
    names = {*neighbors, *(name for component in components for name in component.features)}
    covariates: dict[Hashable, np.ndarray] = {
        name: builder.build_covariate_terms(name) for name in sorted(names)
    }
    covariates.update(enumerate(component.terms for component in components))
    test = build_association_test(covariates, outcomes)
    moments = [test.compute_moments(component.terms) for component in components]
    accepted: list[int] = []

    def compute_p_value(index: int) -> float:
        given = [*neighbors, *components[index].features, *accepted]
        return test.compute_p_value(moments[index], given)

    # The neighbors' own interactions go first, or their proxies would appear to interact as well.
    def get_priority(index: int) -> tuple[bool, float]:
        return not set(components[index].features) <= set(neighbors), compute_p_value(index)

    for index in sorted(range(len(components)), key=get_priority):
        if compute_p_value(index) < COMPONENT_ALPHA:
            accepted.append(index)
    return [components[index] for index in accepted]


def _select_components(
    components: Sequence[Component], block: Collection[str], main_effect: np.ndarray
) -> list[Component]:
    """Return the components that are a material part of the model's use of `block`."""
    min_norm = MIN_COMPONENT_FRACTION * np.linalg.norm(main_effect)
    return [
        component
        for component in components
        if any(name in block for name in component.features)
        and np.linalg.norm(component.effect) > min_norm
    ]
