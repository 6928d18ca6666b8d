"""Builds each row's arguments and complete explanation from a batch of attributions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from xai_causal._utils.deferred import Deferred
from xai_causal.argumentation.ablation import find_certain_coalitions
from xai_causal.argumentation.arguments import Argument, ArgumentException, combine_backings
from xai_causal.argumentation.attribution_batch import (
    SIDE_LABELS,
    AttributionBatch,
    compute_attribution_batch,
)
from xai_causal.argumentation.correlations import CLAIM_INDEX, MIN_CORRELATION, EdgeCorrelations
from xai_causal.argumentation.debate import (
    DebateBuilder,
    DebatePlan,
    find_interactions,
    plan_debate,
)
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.feature_attributions import Fact, Interaction
from xai_causal.argumentation.framework import (
    NO_CLAIM,
    ArgumentationFramework,
    PositionFramework,
    solve_positions,
)
from xai_causal.argumentation.grouping import GroupingRules, group_features
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.attribution.chunks import iter_evaluated_chunks
from xai_causal.attribution.engine import MIN_REASON_FRACTION, CoalitionValues
from xai_causal.data.row_batch import RowBatch
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.graph.structure import Edge

MAX_BATCH_ROWS = 256  # a larger batch does not lower the model's cost per row
MAX_EVIDENCE_FEATURES = 3  # the number of features that one sentence names
CONFLICT_CORRELATION_THRESHOLD = -0.2  # at or below this r, two values rarely co-occur
MIN_EXCEPTION_WEIGHT_FRACTION = 0.25  # of the weight of the argument that is attacked


def iter_attribution_batches(
    pipeline: ExplanationPipeline, rows: RowBatch, *, jobs: int | None = None
) -> Iterator[tuple[slice, AttributionBatch]]:
    """Yield slices of the validated `rows` with their attributions, computed on `jobs` threads."""
    chunks = iter_evaluated_chunks(
        pipeline.attributor.engine, rows.frame, max_chunk_rows=MAX_BATCH_ROWS, jobs=jobs
    )
    for row_slice, evaluation, shapley_values in chunks:
        chunk_rows = rows.take_rows(row_slice)
        yield row_slice, compute_attribution_batch(pipeline, chunk_rows, evaluation, shapley_values)


def iter_explanations[ExplanationT: ExplanationData](
    explanation_type: type[ExplanationT],
    pipeline: ExplanationPipeline,
    rows: RowBatch,
    row_identifiers: Sequence[RowIdentifier],
    rival_index: int | None,
) -> Iterator[ExplanationT]:
    """Yield one explanation per row. The contrast class `rival_index` defaults to the runner-up."""
    # Batch jobs and servers call this from one process per core, so it starts no threads.
    for row_slice, batch in iter_attribution_batches(pipeline, rows, jobs=1):
        builder = ExplanationBuilder(batch)
        yield from builder.build_explanations(
            explanation_type, row_identifiers[row_slice], rival_index
        )


class ExplanationBuilder:
    """Builds the records of the rows in one batch. Lookups are vectorized over the batch."""

    def __init__(self, batch: AttributionBatch) -> None:
        self._batch = batch
        self._statistics = batch.statistics
        self._context = batch.statistics.context
        self._decision = batch.pipeline.predictor.decision

    def build_arguments(self, row_index: int) -> list[Argument]:
        """Return the row's arguments, strongest first and without their exceptions."""
        tables = self._statistics.feature_correlations
        correlations = self._feature_correlations[row_index]
        pair_indices = np.flatnonzero(correlations >= MIN_CORRELATION)
        neighbors = defaultdict(list)
        for first, second, correlation in zip(
            tables.first_indices[pair_indices].tolist(),
            tables.second_indices[pair_indices].tolist(),
            correlations[pair_indices].tolist(),
            strict=True,
        ):
            neighbors[first].append((second, correlation))
            neighbors[second].append((first, correlation))

        ranking = self._batch.feature_ranking[row_index].tolist()
        effects = self._batch.direct_effects[row_index].tolist()
        groups = group_features(ranking, effects, neighbors, self._grouping_rules)
        arguments = [self._build_argument(row_index, group) for group in groups]
        total = float(self._batch.total_absolute_effects[row_index]) or 1
        return sorted(arguments, key=lambda argument: -round(abs(argument.weight) / total, 7))

    def build_explanations[ExplanationT: ExplanationData](
        self,
        explanation_type: type[ExplanationT],
        row_identifiers: Sequence[RowIdentifier],
        rival_index: int | None,
    ) -> Iterator[ExplanationT]:
        """Yield each row's explanation. The coalitions of all debates are evaluated together."""
        row_indices = range(len(row_identifiers))
        plans = [
            plan_debate(self.build_arguments(index), has_outcomes=self._context.has_outcomes)
            for index in row_indices
        ]
        model_features = self._batch.pipeline.attributor.problem.features
        masks = [plan.build_coalition_masks(model_features) for plan in plans]
        coalition_counts = [len(row_masks) for row_masks in masks]
        values = self._batch.evaluation.evaluate_coalitions(
            np.repeat(row_indices, coalition_counts), np.vstack(masks)
        )
        claims = self._classify_coalitions(values)
        offsets = np.cumsum([0, *coalition_counts]).tolist()
        for row_index, plan in enumerate(plans):
            coalition_slice = slice(offsets[row_index], offsets[row_index + 1])
            row_values = values.take_coalitions(coalition_slice)
            yield self._build_explanation(
                explanation_type,
                row_index=row_index,
                identifier=row_identifiers[row_index],
                rival_index=rival_index,
                debate=self._solve_debate(row_index, plan, row_values, claims[coalition_slice]),
                values=row_values,
            )

    @cached_property
    def _attributions(self) -> list[list[Fact]]:
        return self._batch.build_feature_attributions()

    @cached_property
    def _grouping_rules(self) -> GroupingRules:
        if self._batch.is_known.all():
            return self._statistics.grouping_rules
        return self._statistics.build_grouping_rules(np.flatnonzero(~self._batch.is_known).tolist())

    @cached_property
    def _violations(self) -> dict[int, tuple[str, ...]]:
        return self._batch.find_violations()

    @cached_property
    def _level_codes(self) -> np.ndarray:
        codes = self._statistics.edge_correlations.encode_rows(self._batch.rows)
        codes[:, np.flatnonzero(~self._batch.is_known)] = -1
        return codes

    @cached_property
    def _conflicting_edges(self) -> list[list[tuple[int, int, float]]]:
        """By row, both feature indices and the correlation of each edge with a rare value pair."""
        tables = self._statistics.edge_correlations.tables
        correlations = tables.get_values(self._level_codes)
        is_feature_edge = tables.second_indices != CLAIM_INDEX
        is_conflict = (correlations <= CONFLICT_CORRELATION_THRESHOLD) & is_feature_edge
        row_indices, edge_indices = np.nonzero(is_conflict)
        edges_by_row: list[list[tuple[int, int, float]]] = [[] for _ in correlations]
        for row_index, first, second, correlation in zip(
            row_indices.tolist(),
            tables.first_indices[edge_indices].tolist(),
            tables.second_indices[edge_indices].tolist(),
            correlations[is_conflict].tolist(),
            strict=True,
        ):
            edges_by_row[row_index].append((first, second, correlation))
        return edges_by_row

    @cached_property
    def _feature_correlations(self) -> np.ndarray:
        return self._statistics.feature_correlations.get_values(self._level_codes)

    @cached_property
    def _similarity_codes(self) -> list[list[int]]:
        return self._statistics.similar_rows.encode_rows(self._batch.rows).tolist()

    def _build_argument(self, row_index: int, feature_indices: list[int]) -> Argument:
        attributions = self._attributions[row_index]
        top = attributions[feature_indices[0]]
        if len(feature_indices) == 1 and not top.side:  # the common case in a wide table
            return Argument(
                (top.column,), top.direct, top.error, None, top.backing, screened_by=top.screened_by
            )

        members = [attributions[index] for index in feature_indices]
        names = tuple(member.column for member in members)
        weight = sum(member.direct for member in members)
        error = math.hypot(*(member.error for member in members))
        backing, screened_by = combine_backings(members)
        min_weight = MIN_REASON_FRACTION * self._batch.total_absolute_effects[row_index]
        if abs(weight) <= max(2 * error, min_weight):
            return Argument(names, weight, error, None, backing, screened_by=screened_by)

        prediction_sign = int(self._batch.prediction_signs[row_index])
        side = SIDE_LABELS[prediction_sign if weight > 0 else -prediction_sign]
        agreeing = [index for index in feature_indices if attributions[index].side == side]
        agreeing = agreeing or feature_indices[:1]
        evidence = None
        if top.column not in self._context.protected_features:
            codes = self._similarity_codes[row_index]
            features = tuple((index, codes[index]) for index in agreeing[:MAX_EVIDENCE_FEATURES])
            output_index = self._batch.output_indices[row_index]
            evidence = self._statistics.similar_rows.find_evidence(features, output_index)
        if evidence and backing == "confirmed":
            # The text sets the adjusted effect against an opposing rate, so it must be clear.
            supporting_gap = (evidence.outcome - evidence.usual) * np.sign(weight)
            is_opposing = supporting_gap < -2 * evidence.error
            if is_opposing and not self._statistics.backing[top.column].has_clear_direction:
                evidence = None
        return Argument(
            names, weight, error, side, backing, evidence=evidence, screened_by=screened_by
        )

    def _classify_coalitions(self, values: CoalitionValues) -> list[int | None]:
        """Return the class of each v(S), or None where its margin is within two standard errors."""
        is_certain = find_certain_coalitions(self._decision, values)
        class_indices = self._decision.select_class_index(values.means)
        return np.where(is_certain, class_indices, np.array(None)).tolist()

    def _solve_debate(
        self, row_index: int, plan: DebatePlan, values: CoalitionValues, claims: list[int | None]
    ) -> DebateBuilder:
        decision = self._decision
        output_index = self._batch.output_indices[row_index]
        # The empty coalition gets the exact baseline in place of its sampled estimate.
        baseline = self._batch.pipeline.attributor.problem.baseline
        scores = values.means[:, output_index].tolist()
        scores[0] = float(baseline[output_index])
        if decision.threshold is not None:  # a negligible distance from it supports no claim
            tolerance = MIN_REASON_FRACTION * self._batch.total_absolute_effects[row_index]
            for index, score in enumerate(scores):
                if abs(score - decision.threshold) <= tolerance:
                    claims[index] = None
        if decision.task == "regression" and not decision.has_user_threshold:
            claims[0] = NO_CLAIM
        else:
            claims[0] = int(decision.select_class_index(baseline))
        subset_claims = tuple(claims[: plan.subset_count])
        return DebateBuilder(
            plan=plan,
            positions=solve_positions(subset_claims, self._batch.class_indices[row_index]),
            claims=claims,
            scores=scores,
            row_score=float(self._batch.outputs[row_index, output_index]),
            class_labels=decision.class_labels,
        )

    def _build_explanation[ExplanationT: ExplanationData](
        self,
        explanation_type: type[ExplanationT],
        *,
        row_index: int,
        identifier: RowIdentifier,
        rival_index: int | None,
        debate: DebateBuilder,
        values: CoalitionValues,
    ) -> ExplanationT:
        batch = self._batch
        decision = self._decision
        class_index = batch.class_indices[row_index]
        runner_up, margin = self._find_runner_up(row_index)

        arguments = list(debate.plan.arguments)
        leading = [arguments[index] for index in debate.plan.leading_indices]
        interactions = find_interactions(values, leading, decision, class_index, runner_up)
        for index in debate.plan.leading_indices:
            exceptions = self._find_exceptions(row_index, arguments[index], interactions)
            arguments[index] = arguments[index]._replace(exceptions=exceptions)

        ranking = batch.feature_ranking[row_index].tolist()
        attributions = tuple(self._attributions[row_index][index] for index in ranking)
        contrast = None
        if decision.task == "multiclass":
            if rival_index is None or rival_index == class_index:
                rival_index = runner_up
            contrast = batch.build_class_contrast(row_index, rival_index)
        imputation_summary = None
        if batch.imputations:
            imputation_summary = batch.imputations.summarize_scores(batch.output_indices[row_index])

        return explanation_type(
            name=identifier,
            prediction=decision.get_prediction(class_index, debate.row_score),
            verdict=decision.class_labels[debate.positions.accepted_claim_index],
            score=debate.row_score,
            baseline=debate.scores[0],
            scored=decision.get_scored_class(class_index),
            margin=margin,
            facts=attributions,
            arguments=tuple(arguments),
            debate=debate.build_debate(),
            dissent=debate.find_dissent(),
            paths=batch.build_effect_paths(row_index),
            interactions=interactions,
            protected=batch.build_protected_effects(row_index, attributions),
            contrast=contrast,
            unknown=imputation_summary,
            broken_rules=self._violations.get(row_index, ()),
            framework=self._build_framework(
                row_index, attributions, leading, interactions, debate.positions
            ),
            context=self._context,
        )

    def _find_runner_up(self, row_index: int) -> tuple[int, float]:
        """Return the best class other than the predicted one, and the prediction's margin."""
        class_index = self._batch.class_indices[row_index]
        # The baseline breaks ties between equally unlikely classes in favor of the more frequent.
        baseline = self._batch.pipeline.attributor.problem.baseline
        outputs = self._batch.outputs[row_index] + 1e-9 * baseline
        class_scores = self._decision.compute_class_scores(outputs).tolist()
        rivals = (index for index in range(len(class_scores)) if index != class_index)
        runner_up = max(rivals, key=class_scores.__getitem__)
        return runner_up, round(class_scores[class_index] - class_scores[runner_up], 7)

    def _build_framework(
        self,
        row_index: int,
        attributions: Sequence[Fact],
        leading_arguments: Sequence[Argument],
        interactions: Sequence[Interaction],
        positions: PositionFramework,
    ) -> ArgumentationFramework:
        batch = self._batch
        class_effects = self._decision.to_class_effects(batch.effects_by_output[row_index])
        # The choices are for a feature that is against the prediction, negligible, or for it.
        claim_choices: list[Any] = [
            class_effects.argmax(axis=1),
            -1,
            batch.class_indices[row_index],
        ]
        supported_claims = np.choose(batch.side_codes[row_index] + 1, claim_choices)
        edge_paths = batch.pipeline.causal_model.indirect_effects.edges.paths
        edge_effects = batch.edge_effects.effects[row_index].tolist()
        return ArgumentationFramework(
            claim_labels=self._statistics.edge_correlations.claim_labels,
            feature_attributions=attributions,
            supported_claim_indices=supported_claims[batch.feature_ranking[row_index]].tolist(),
            claim_scores=self._decision.list_display_scores(batch.outputs[row_index]),
            deferred_edges=Deferred(
                partial(
                    _list_row_edges,
                    self._statistics.final_edge_correlations,
                    self._level_codes[row_index],
                )
            ),
            indirect_effects=dict(zip(edge_paths, edge_effects, strict=True)),
            interactions=interactions,
            top_features=[argument.facts[0] for argument in leading_arguments],
            positions=positions,
        )

    def _find_exceptions(
        self, row_index: int, argument: Argument, interactions: Sequence[Interaction]
    ) -> tuple[ArgumentException, ...]:
        """Return the conflicts and undercuts of `argument` that involve no protected feature."""
        exceptions = self._find_conflicts(row_index, argument)
        top_feature = argument.facts[0]
        for first, second, effect, _ in sorted(interactions, key=lambda term: -abs(term.effect)):
            if top_feature in (first, second) and effect * argument.weight < 0:
                attacker = second if top_feature == first else first
                exceptions.append(ArgumentException("undercut", attacker, top_feature, effect))
        return tuple(
            exception
            for exception in exceptions
            if self._context.protected_features.isdisjoint((exception.fact, exception.against))
        )

    def _find_conflicts(self, row_index: int, argument: Argument) -> list[ArgumentException]:
        """Return the strong opposing features whose values rarely co-occur with the argument's."""
        has_low_lift = self._statistics.similar_rows.has_low_lift
        attributions = self._attributions[row_index]
        codes = self._similarity_codes[row_index]

        conflicts = []
        for first, second, correlation in self._conflicting_edges[row_index]:
            for member_index, attacker_index in ((first, second), (second, first)):
                member = attributions[member_index]
                attacker = attributions[attacker_index]
                if member.column not in argument.facts or member.side != argument.side:
                    continue
                if not attacker.side or attacker.column in argument.facts:
                    continue
                is_strong = attacker.direct / argument.weight <= -MIN_EXCEPTION_WEIGHT_FRACTION
                # The graph's bins are wide, so the finer similarity bins must show low lift too.
                if is_strong and has_low_lift((first, codes[first]), (second, codes[second])):
                    conflicts.append(
                        ArgumentException("at_odds", attacker.column, member.column, correlation)
                    )
        # Names break ties, because the order of the edges depends on whether the bootstrap has run.
        return sorted(conflicts, key=attrgetter("strength", "fact", "against"))


def _list_row_edges(
    deferred_correlations: Deferred[EdgeCorrelations], level_codes: np.ndarray
) -> list[tuple[tuple[Edge, str], float]]:
    edge_correlations = deferred_correlations.get_value()
    correlations = edge_correlations.tables.get_values(level_codes[None])[0].tolist()
    return list(zip(edge_correlations.edge_targets, correlations, strict=True))
