"""Decides whether the real outcomes back the model's use of each feature.

There are two questions. Relevance does not involve the model's effects, which may be overfitted to
the same rows: a feature is relevant if the graph links it to the outcome, or if it passes a lenient
test given the outcome's other neighbors, since discovery misses weak causes in small tables.
Direction is tested in `direction.py`, once for each block of near-duplicates.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.argumentation.backing_terms import (
    TermBuilder,
    create_term_builder,
)
from xai_causal.argumentation.direction import Direction, build_direction_test
from xai_causal.argumentation.feature_attributions import Backing
from xai_causal.attribution.causal_model import CausalModel
from xai_causal.attribution.engine import MainEffects
from xai_causal.constraints.kinds import FormulaConstraint
from xai_causal.effects.association import AssociationTest, TermMoments, build_association_test
from xai_causal.effects.leakage import Leak
from xai_causal.effects.sample import TrainingSample
from xai_causal.graph.structure import Graph

BACKING_LABELS: tuple[Backing, ...] = ("unconfirmed", "confirmed", "contradicted", "redundant")
LENIENT_ALPHA = 0.02  # for each of two tests, so pure noise passes about one time in 25
MARGINAL_ALPHA = 0.01
# Screening must raise the p-value by this factor, or a lack of power would pass for redundancy.
MIN_SCREENING_FACTOR = 20
# A block is contradicted if one z-score is below the first limit, and the other below the second.
CONTRADICTION_THRESHOLD = -3.0
CORROBORATION_THRESHOLD = -1.5
# A contradiction from fit is one prior hypothesis on other rows, so a one-sided 5% test suffices.
REPLICATED_CONTRADICTION_THRESHOLD = -1.645
REPLICATION_THRESHOLD = 2.0  # the z-score that confirms an edge on rows that it was not learnt from
# The z-score from which a direction overrules an unadjusted rate. It is strict, because the model
# may have fitted its main effects to the same rows.
CLEAR_DIRECTION_THRESHOLD = 4.0
SEPARATING_SET_SIZES = (1, 2, 3, 4, 6, 8, 12)  # tried before all neighbors of the outcome


class FeatureBacking(NamedTuple):
    """The verdict on one feature, with the statistics that decided it."""

    verdict: Backing = "unconfirmed"
    screened_by: tuple[str, ...] = ()  # for "redundant": the features given which it adds nothing
    direction_statistic: float = 0.0  # `Direction.given_model`
    adjusted_direction_statistic: float = 0.0  # `Direction.given_graph`
    marginal_p_value: float = 1.0
    conditional_p_value: float = 1.0  # given the outcome's other neighbors in the graph
    leak: Leak = ()  # the features, including this one, that together give the outcome away
    has_components: bool = False  # whether the statistics include interactions or cycles

    @property
    def has_clear_direction(self) -> bool:
        """Whether an adjusted test clearly shows the main effect in the model's direction."""
        statistic = max(self.direction_statistic, self.adjusted_direction_statistic)
        return statistic > CLEAR_DIRECTION_THRESHOLD and not self.has_components


def compute_backing(
    sample: TrainingSample,
    outcomes: np.ndarray,
    outputs: np.ndarray,
    *,
    causal_model: CausalModel,
    main_effects: MainEffects,
    block_labels: Sequence[int],
    fit_backing: Mapping[str, FeatureBacking] | None,
) -> dict[str, FeatureBacking]:
    """Return each feature's backing on the rows of `sample`, whose `outcomes` are all known.

    `outputs` holds the model's outputs for those rows. `fit_backing` is None for the training
    rows, on which a learnt edge to the outcome establishes relevance by itself. On other rows,
    the edges and the contradictions in `fit_backing` must be replicated.
    """
    names = list(sample.space.schema)
    backing = dict.fromkeys(names, FeatureBacking())
    builder = create_term_builder(sample)
    members_by_label = defaultdict(list)
    for name, label in zip(names, block_labels, strict=True):
        if name in builder.splines:
            members_by_label[label].append(name)
    blocks = list(members_by_label.values())
    edge_origins = _get_outcome_edge_origins(causal_model.graph, builder.splines)
    neighbors = list(edge_origins)
    conditioning_sets = _build_conditioning_sets(neighbors, blocks, causal_model)
    association_test = build_association_test(
        {name: builder.build_covariate_terms(name) for name in neighbors}, outcomes
    )
    direction_test = build_direction_test(
        builder,
        association_test,
        main_effects,
        outputs=outputs,
        outcomes=outcomes,
        neighbors=neighbors,
    )
    classifier = _BackingClassifier(
        builder=builder,
        test=association_test,
        conditioning_sets=conditioning_sets,
        learnt_neighbors={name for name, origin in edge_origins.items() if origin != "user"},
        fit_backing=fit_backing,
    )
    for block in blocks:
        covariates = set(neighbors).intersection(*(conditioning_sets[name] for name in block))
        direction = direction_test.compute_direction(block, sorted(covariates))
        backing.update({name: classifier.classify_feature(name, direction) for name in block})
    return backing


@dataclass(frozen=True, eq=False)
class _BackingClassifier:
    builder: TermBuilder
    test: AssociationTest
    conditioning_sets: Mapping[str, list[str]]
    learnt_neighbors: Collection[str]
    fit_backing: Mapping[str, FeatureBacking] | None

    def classify_feature(self, name: str, direction: Direction) -> FeatureBacking:
        """Return the backing of the feature `name`, whose block has `direction`."""
        moments = self.test.compute_moments(self.builder.build_test_terms(name))
        marginal_p_value = self._compute_p_value(name, moments, [])
        conditional_p_value = self._compute_p_value(name, moments, self.conditioning_sets[name])
        low_score, high_score = sorted((direction.given_model, direction.given_graph))
        has_edge = name in self.learnt_neighbors
        is_relevant = (
            (has_edge and (self.fit_backing is None or low_score > REPLICATION_THRESHOLD))
            or conditional_p_value < LENIENT_ALPHA
            or name in direction.component_features
        )
        max_marginal_p_value = min(MARGINAL_ALPHA, conditional_p_value / MIN_SCREENING_FACTOR)
        is_associated = marginal_p_value < max_marginal_p_value and direction.agrees_marginally

        verdict: Backing = "unconfirmed"
        screened_by: tuple[str, ...] = ()
        if self._is_contradicted(name, low_score, high_score):
            verdict = "contradicted"
        elif is_relevant:
            verdict = "confirmed" if low_score + high_score >= 0 else "unconfirmed"
        elif is_associated and not has_edge:
            verdict = "redundant"
            screened_by = self._find_separating_set(name, moments)
        return FeatureBacking(
            verdict=verdict,
            screened_by=screened_by,
            direction_statistic=direction.given_model,
            adjusted_direction_statistic=direction.given_graph,
            marginal_p_value=marginal_p_value,
            conditional_p_value=conditional_p_value,
            has_components=bool(direction.component_features),
        )

    def _is_contradicted(self, name: str, low_score: float, high_score: float) -> bool:
        if self.fit_backing is not None and self.fit_backing[name].verdict == "contradicted":
            return low_score < REPLICATED_CONTRADICTION_THRESHOLD and high_score < 0
        return low_score < CONTRADICTION_THRESHOLD and high_score < CORROBORATION_THRESHOLD

    def _compute_p_value(self, name: str, moments: TermMoments, given: Sequence[str]) -> float:
        is_ordered = self.builder.sample.space.schema[name].is_ordered
        return self.test.compute_p_value(moments, given, has_trend=is_ordered)

    def _find_separating_set(self, name: str, moments: TermMoments) -> tuple[str, ...]:
        """Return a small part of the conditioning set that separates `name` from the outcome."""

        def is_separating(given: Sequence[str]) -> bool:
            return self._compute_p_value(name, moments, given) >= LENIENT_ALPHA

        ranked = self.test.rank_confounders(moments, self.conditioning_sets[name])
        prefixes = (ranked[:size] for size in SEPARATING_SET_SIZES)
        separating_set = next(filter(is_separating, prefixes), ranked)
        if len(separating_set) <= SEPARATING_SET_SIZES[-1]:
            for candidate in separating_set[::-1]:
                remaining = [other for other in separating_set if other != candidate]
                if is_separating(remaining):
                    separating_set = remaining
        return tuple(separating_set)


def _get_outcome_edge_origins(graph: Graph, features: Collection[str]) -> dict[str, str]:
    """Return the origin of each feature's edge to the outcome, sorted by feature."""
    edges = [edge for edge in graph.edges if edge.target == graph.target]
    return dict(sorted((edge.source, edge.origin) for edge in edges if edge.source in features))


def _build_conditioning_sets(
    neighbors: Sequence[str], blocks: Sequence[Sequence[str]], causal_model: CausalModel
) -> dict[str, list[str]]:
    """Return, by feature, the outcome's neighbors outside its block and its formulas."""
    collinear = defaultdict(set, {name: set(block) for block in blocks for name in block})
    for rule in causal_model.rules:
        if isinstance(rule, FormulaConstraint):
            collinear[rule.result].update(rule.terms)
            for name in rule.terms:
                collinear[name].add(rule.result)
    return {
        name: [neighbor for neighbor in neighbors if neighbor not in excluded]
        for name, excluded in collinear.items()
    }
