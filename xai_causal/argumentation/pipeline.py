"""The fitted components and statistics that turn rows into attributions and arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from xai_causal._utils.deferred import Deferred
from xai_causal.argumentation.arguments import SimilarRowIndex, build_similar_row_index
from xai_causal.argumentation.backing import BACKING_LABELS, FeatureBacking, compute_backing
from xai_causal.argumentation.clusters import FeatureClusters
from xai_causal.argumentation.correlations import (
    EdgeCorrelations,
    PairwiseLookupTables,
    build_edge_correlations,
    compute_feature_correlations,
)
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.argumentation.grouping import GroupingRules, build_grouping_rules
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.causal_model import CausalModel
from xai_causal.data.feature_space import FeatureSpace
from xai_causal.effects.leakage import Leak, find_class_leaks, find_numeric_leaks
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import KnotEncoder
from xai_causal.graph.structure import Graph
from xai_causal.models.decision import DecisionRule
from xai_causal.models.predictor import Predictor

MAX_HOLDOUT_ROWS = 10_000
MIN_LABELED_ROWS = 10  # with fewer, every feature is unconfirmed


@dataclass(frozen=True, eq=False)
class ArgumentStatistics:
    """Statistics of the training data that are computed once per fit and shared by all rows."""

    context: ExplanationContext
    feature_names: list[str]
    edge_correlations: EdgeCorrelations
    final_edge_correlations: Deferred[EdgeCorrelations]  # with the marks after the bootstrap
    feature_correlations: PairwiseLookupTables
    clusters: FeatureClusters
    backing: Mapping[str, FeatureBacking]  # in the order of `feature_names`
    similar_rows: SimilarRowIndex
    knot_encoder: KnotEncoder
    quartile_bounds: np.ndarray  # (features, 2)

    @cached_property
    def backing_codes(self) -> np.ndarray:
        """The index in `BACKING_LABELS` of each feature's verdict."""
        return np.array([BACKING_LABELS.index(item.verdict) for item in self.backing.values()])

    @cached_property
    def grouping_rules(self) -> GroupingRules:
        return self.build_grouping_rules(imputed_indices=())

    def build_grouping_rules(self, imputed_indices: Sequence[int]) -> GroupingRules:
        """Return rules under which protected and imputed features are arguments of their own."""
        protected = self.context.protected_features
        isolated = [index for index, name in enumerate(self.feature_names) if name in protected]
        is_contradicted = [item.verdict == "contradicted" for item in self.backing.values()]
        return build_grouping_rules(self.clusters, is_contradicted, [*isolated, *imputed_indices])


@dataclass(frozen=True, eq=False)
class ExplanationPipeline:
    """Everything that is needed to explain a batch of rows."""

    sample: TrainingSample
    predictor: Predictor
    attributor: Attributor
    causal_model: CausalModel
    statistics: ArgumentStatistics

    @property
    def space(self) -> FeatureSpace:
        return self.sample.space


def compute_argument_statistics(
    sample: TrainingSample,
    causal_model: CausalModel,
    attributor: Attributor,
    clusters: FeatureClusters,
    context: ExplanationContext,
) -> ArgumentStatistics:
    """Compute the statistics. Protected features get no correlations, so they are never grouped."""
    names = list(sample.space.schema)
    edge_correlations = build_edge_correlations(
        causal_model.graph, sample.space.schema, context.decision
    )
    staged_graph = causal_model.staged_graph
    schema = sample.space.schema
    final_edge_correlations = Deferred(
        lambda: build_edge_correlations(staged_graph.final, schema, context.decision)
    )
    feature_correlations = compute_feature_correlations(
        sample, causal_model, attributor.main_effects, edge_correlations, context.protected_features
    )
    backing = _compute_sample_backing(
        _select_labeled_rows(sample),
        causal_model,
        attributor,
        clusters,
        context.leaks,
        fit_backing=None,
    )
    return ArgumentStatistics(
        context=context,
        feature_names=names,
        edge_correlations=edge_correlations,
        final_edge_correlations=final_edge_correlations,
        feature_correlations=feature_correlations,
        clusters=clusters,
        backing=backing,
        similar_rows=build_similar_row_index(sample),
        knot_encoder=KnotEncoder.from_bases(attributor.problem.spline_bases),
        quartile_bounds=np.array([_compute_quartile_bounds(sample, name) for name in names]),
    )


def compute_holdout_backing(
    pipeline: ExplanationPipeline, rows: pd.DataFrame, outcomes: np.ndarray
) -> dict[str, FeatureBacking]:
    """Return each feature's backing on validated `rows` with `outcomes`, (rows, outputs).

    An edge of the graph confirms nothing here, since it was learnt from other rows.
    """
    sample = replace(pipeline.sample, data=rows, outcomes=outcomes, weights=None)
    sample = _select_labeled_rows(sample)
    return _compute_sample_backing(
        sample,
        pipeline.causal_model,
        pipeline.attributor,
        pipeline.statistics.clusters,
        _find_sample_leaks(sample, pipeline.predictor.decision),
        fit_backing=pipeline.statistics.backing,
    )


def find_leaks(sample: TrainingSample, graph: Graph, decision: DecisionRule) -> tuple[Leak, ...]:
    """Return the leaks in `sample`, and those that discovery found in its larger sample."""
    if sample.outcomes is None:
        return ()
    noted_leaks = [
        note.columns
        for note in graph.notes
        if note.kind == "leak" and set(note.columns) <= sample.space.schema.keys()
    ]
    leaks = [*_find_sample_leaks(_select_labeled_rows(sample), decision), *noted_leaks]
    return tuple(dict.fromkeys(tuple(sorted(leak)) for leak in leaks))


def _find_sample_leaks(sample: TrainingSample, decision: DecisionRule) -> list[Leak]:
    outcomes = sample.outcomes
    if outcomes is None or not len(outcomes):
        return []
    is_regression = decision.task == "regression"
    columns = {
        name: column.encode_values(sample.feature_table[name])
        for name, column in sample.space.schema.items()
        if column.is_usable and (column.is_ordered or not is_regression)
    }
    if is_regression:
        return find_numeric_leaks(columns, outcomes[:, 0])
    classes = outcomes[:, 0].astype(int) if decision.task == "binary" else outcomes.argmax(axis=1)
    return find_class_leaks(columns, classes)


def _select_labeled_rows(sample: TrainingSample) -> TrainingSample:
    """Return at most `MAX_HOLDOUT_ROWS` rows with an outcome, or `sample` if that is all of it."""
    if sample.outcomes is None:
        return sample
    indices = np.flatnonzero(~np.isnan(sample.outcomes[:, 0]))
    if len(indices) > MAX_HOLDOUT_ROWS:
        indices = np.sort(np.random.default_rng(0).choice(indices, MAX_HOLDOUT_ROWS, replace=False))
    if len(indices) == len(sample.data):
        return sample
    return replace(
        sample, data=sample.data.iloc[indices], outcomes=sample.outcomes[indices], weights=None
    )


def _compute_sample_backing(
    sample: TrainingSample,
    causal_model: CausalModel,
    attributor: Attributor,
    clusters: FeatureClusters,
    leaks: Sequence[Leak],
    *,
    fit_backing: Mapping[str, FeatureBacking] | None,
) -> dict[str, FeatureBacking]:
    if sample.outcomes is None or len(sample.data) < MIN_LABELED_ROWS:
        return dict.fromkeys(sample.space.schema, FeatureBacking())
    problem = attributor.problem
    is_background = sample.data is problem.background
    backing = compute_backing(
        sample,
        sample.outcomes,
        problem.background_outputs if is_background else problem.model(sample.data),
        causal_model=causal_model,
        main_effects=attributor.main_effects,
        block_labels=clusters.block_labels,
        fit_backing=fit_backing,
    )
    for leak in reversed(leaks):
        backing.update({name: backing[name]._replace(leak=leak) for name in leak})
    return backing


def _compute_quartile_bounds(sample: TrainingSample, name: str) -> tuple[float, float]:
    """Return the first and third quartiles of a continuous feature, or NaN for any other."""
    column = sample.space.schema[name]
    if column.kind != "number" or column.levels:
        return np.nan, np.nan
    values = column.to_float_array(sample.feature_table[name])
    if np.isnan(values).all():
        return np.nan, np.nan
    lower, upper = np.nanquantile(values, [0.25, 0.75], method="nearest")
    return float(lower), float(upper)
