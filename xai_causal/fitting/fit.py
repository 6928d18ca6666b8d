"""The steps of `fit`: infer the features, wrap the model, learn the graph, select the engine."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from xai_causal._utils.deferred import Deferred
from xai_causal._utils.limits import check_table_size
from xai_causal._utils.types import TableLike, VectorLike
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.engine import ShapleyProblem
from xai_causal.attribution.engine_selection import select_engine
from xai_causal.config import DiscoveryOptions
from xai_causal.constraints.inference import infer_constraints
from xai_causal.data.conversion import assign_columns
from xai_causal.data.feature_groups import FeatureGroups, find_feature_groups
from xai_causal.data.feature_space import FeatureSpace, build_casters
from xai_causal.data.schema import (
    Column,
    Schema,
    coerce_numeric_outcome,
    infer_outcome_column,
    infer_schema,
)
from xai_causal.data.validation import cast_columns
from xai_causal.discovery.problem import DiscoveryProblem, SearchOptions, build_discovery_problem
from xai_causal.discovery.sample import MAX_SEARCH_ROWS
from xai_causal.discovery.search import search_graph
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import SplineBasis
from xai_causal.errors import XaiCausalError, check_choices, format_names
from xai_causal.fitting.fit_input import FitInput
from xai_causal.fitting.model_setup import build_model_wrapper
from xai_causal.fitting.outcomes import convert_to_model_labels, encode_outcomes
from xai_causal.fitting.reference import sample_reference_rows, sample_rows, select_comparison_group
from xai_causal.fitting.result import FitResult
from xai_causal.fitting.row_ids import infer_row_id_resolver
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.knowledge import Knowledge
from xai_causal.graph.staged_graph import StagedGraph
from xai_causal.models.checks import check_deterministic
from xai_causal.models.decision import DecisionRule, infer_decision_rule
from xai_causal.models.default_forest import ValidationScore, train_default_forest
from xai_causal.models.predictor import Predictor, predict_in_chunks
from xai_causal.models.scale import from_scale
from xai_causal.models.wrapper import ModelWrapper
from xai_causal.settings import Settings


@dataclass(frozen=True)
class _FeatureTable:
    """The features of all rows. A feature is an input column or a group of columns."""

    columns: Schema  # of the input columns
    groups: FeatureGroups
    frame: pd.DataFrame  # one column per feature
    schema: Schema  # of the features


def fit_explainer(
    user_model: object,
    fit_input: FitInput,
    settings: Settings,
    *,
    graph: CausalGraph | None,
    knowledge: Knowledge | None,
    discovery: DiscoveryOptions,
    reference: TableLike | VectorLike | None,
    progress: bool,
) -> FitResult:
    """Return everything that explanations require. `graph=None` selects causal discovery."""
    frame = fit_input.frame
    if settings.id and settings.id == fit_input.original_index.name and settings.id not in frame:
        settings = replace(settings, id=None)  # a named index identifies the rows by default
    target = _choose_target_name(fit_input.y, graph, frame.columns)
    kinds = settings.get_kind_overrides(target)
    fit_input, outcome_column = _prepare_target(fit_input, target, kinds.pop(target, None))
    check_choices("id column", [settings.id] if settings.id else [], list(frame.columns))
    features = _build_feature_table(frame, infer_schema(frame, kinds), graph, settings)

    validation = None
    if user_model is None:
        user_model, validation = _train_model(fit_input, features.columns, outcome_column, settings)
        fit_input = replace(fit_input, output_selectors=[None], is_polars=False)
    rng = np.random.default_rng(0)  # the reference rows do not depend on `random_state`
    data = sample_rows(frame, rng)
    model = build_model_wrapper(
        user_model, data, fit_input, outcome_column, settings, check_target=validation is None
    )
    outputs = model(data)
    if validation is None:
        check_deterministic(model, data, outputs)
    decision = infer_decision_rule(model, data, outputs, settings.threshold)

    outcome, outcome_kind = _get_graph_outcome(frame, fit_input.y, model, decision)
    rules = infer_constraints(features.frame, features.schema, features.groups, settings.rules)
    graph_table = assign_columns(features.frame, {target: outcome})
    if graph is not None:
        user_graph = _prepare_user_graph(graph, graph_table, model, decision)
        deferred_graph = Deferred.from_value(StagedGraph.from_final(user_graph))
        node_names = list(graph.bins)
    else:
        discovery_problem = build_discovery_problem(
            # The user may modify X before a deferred search reads it.
            graph_table.copy(deep=len(frame) <= MAX_SEARCH_ROWS),
            features.schema,
            target,
            outcome_kind,
            knowledge=(knowledge or Knowledge()).rename_columns(features.groups.resolve_features),
            rules=rules,
            options=SearchOptions(random_state=settings.random_state, **discovery.to_kwargs()),
        )
        deferred_graph = _schedule_search(discovery_problem, progress)
        node_names = list(discovery_problem.sample.bins)

    comparison_group = select_comparison_group(
        fit_input, reference, settings.compare_with, features.groups, model, decision, rng
    )
    reference_rows, weights = sample_reference_rows(comparison_group, fit_input, data, rng)
    outcomes = None if fit_input.y is None else encode_outcomes(outcome[data.index], decision)
    required_names = [*model.input_spec.columns, *node_names, *settings.protected]
    sample = _build_training_sample(features, required_names, data, outcomes)
    if fit_input.sample_weights is not None:
        sample = replace(sample, weights=fit_input.sample_weights[data.index].to_numpy(float))
    background = sample.data
    if reference_rows is not data:
        background = cast_columns(model.mask_missing(reference_rows), sample.space.casters)
        outputs = model(background)
    if decision.task == "regression" and not decision.has_user_threshold:
        decision = replace(decision, threshold=float(weights @ outputs[:, 0]))
    model = model.take_snapshot(background, outputs)
    problem = ShapleyProblem(
        model=model,
        feature_groups=sample.space.groups,
        spline_bases=sample.spline_bases,
        training_sample=sample.data,
        background=background,
        background_weights=weights,
        background_outputs=outputs,
        permutation_pair_count=settings.pairs,
        threshold=decision.threshold,
    )
    engine = select_engine(problem, np.random.default_rng(settings.random_state))
    return FitResult(
        settings=settings,
        knowledge=knowledge,
        discovery=discovery if graph is None else None,
        sample=sample,
        predictor=Predictor(model, decision, sample.space, sample.data.head(1), settings.output),
        attributor=Attributor(problem, engine),
        deferred_graph=deferred_graph,
        rules=tuple(rule for rule in rules if set(rule.facts) <= set(sample.space.schema)),
        naming=infer_row_id_resolver(frame, fit_input.original_index, features.columns, settings),
        has_comparison_group=comparison_group is not None,
        validation=validation,
    )


def _schedule_search(problem: DiscoveryProblem, progress: bool) -> Deferred[StagedGraph]:
    """Defer the search until the graph is read, since predictions and Shapley values need none."""
    search = partial(search_graph, problem, progress=progress)
    may_raise = problem.options.algorithm != "fci"  # the others limit the number of dummies
    is_too_large_to_keep = len(problem.frame) > MAX_SEARCH_ROWS
    if progress or may_raise or is_too_large_to_keep:
        return Deferred.from_value(search())
    return Deferred(search)


def _prepare_target(
    fit_input: FitInput, target: str, kind: str | None
) -> tuple[FitInput, Column | None]:
    """Return `fit_input` with `y` parsed and named `target`, and the schema of `y`."""
    if fit_input.y is None:
        return fit_input, None
    y = fit_input.y if kind else coerce_numeric_outcome(fit_input.y)
    y = y.rename(target)
    return replace(fit_input, y=y), infer_outcome_column(y, kind)


def _build_feature_table(
    frame: pd.DataFrame, columns: Schema, graph: CausalGraph | None, settings: Settings
) -> _FeatureTable:
    # A column that is a node of the user's graph is never grouped automatically.
    grouped_names = {name for members in settings.groups.values() for name in members}
    node_names = graph.bins if graph else ()
    singletons = {
        name: (name,) for name in node_names if name in columns and name not in grouped_names
    }
    groups = find_feature_groups(frame, columns, singletons | settings.groups)
    feature_frame = groups.to_feature_frame(frame)
    schema = groups.build_feature_schema(feature_frame, columns)
    referenced_names = [*settings.get_referenced_columns(), *settings.labels.columns]
    check_choices("column", referenced_names, {**schema, **columns})
    return _FeatureTable(columns=columns, groups=groups, frame=feature_frame, schema=schema)


def _train_model(
    fit_input: FitInput, columns: Schema, outcome_column: Column | None, settings: Settings
) -> tuple[object, ValidationScore]:
    y = fit_input.y
    if y is None or outcome_column is None:
        raise XaiCausalError("With no model, fit needs y to train the built-in one.")
    if settings.classes:
        raise XaiCausalError("classes requires a model; the built-in one takes them from y.")
    check_table_size(y.count(), fit_input.frame.shape[1])
    labeled_rows = fit_input.frame[y.notna()]
    return train_default_forest(
        labeled_rows, y.dropna(), columns, outcome_column, settings.random_state
    )


def _build_training_sample(
    features: _FeatureTable,
    required_names: list[str],
    data: pd.DataFrame,
    outcomes: np.ndarray | None,
) -> TrainingSample:
    """Return the sampled rows `data`, restricted to the features that cover `required_names`."""
    groups = features.groups.select_features(required_names)
    schema = {name: features.schema[name] for name in groups.columns_by_feature}
    spline_bases = {
        name: SplineBasis.from_values(column, features.frame[name][data.index])
        for name, column in schema.items()
    }
    data = data[list(groups.columns)].reset_index(drop=True)
    space = FeatureSpace(
        all_columns=tuple(features.columns),
        columns={name: features.columns[name] for name in groups.columns},
        schema=schema,
        groups=groups,
        left_out={
            name: column.kind for name, column in features.schema.items() if not column.is_usable
        },
        casters=build_casters(data, features.columns),
    )
    return TrainingSample(space, data, spline_bases, outcomes)


def _choose_target_name(
    outcome: pd.Series | None, graph: CausalGraph | None, columns: pd.Index
) -> str:
    explicit_name = graph.target if graph else getattr(outcome, "name", None)
    default_name = "prediction" if outcome is None else "y"
    name = default_name if explicit_name is None else str(explicit_name)
    if explicit_name is not None and name in columns:
        raise XaiCausalError(f"X holds the target {name!r}. Drop it from X, or rename y.")
    while name in columns:
        name += "_"
    return name


def _get_graph_outcome(
    frame: pd.DataFrame, outcome: pd.Series | None, model: ModelWrapper, decision: DecisionRule
) -> tuple[pd.Series, str]:
    """Return the target in the model's labels, or else its predictions, and the column kind."""
    classes = model.output_spec.classes
    if outcome is not None:
        return convert_to_model_labels(outcome, model), "category" if classes else "number"

    outputs, class_indices = predict_in_chunks(model, decision, frame)
    if classes and (np.ptp(class_indices) or decision.task == "multiclass"):
        return pd.Series(pd.Series(decision.class_labels).to_numpy()[class_indices]), "category"
    # A model may never predict a rare class; its score is then used as the outcome.
    return pd.Series(from_scale(outputs[:, 0], decision.scale)), "number"


def _prepare_user_graph(
    graph: CausalGraph, table: pd.DataFrame, model: ModelWrapper, decision: DecisionRule
) -> CausalGraph:
    """Validate the user's graph against the data, and compute the weights of added edges."""
    check_choices("column of the graph", graph.bins, list(table.columns))
    outcome_bins = graph.bins[graph.target]
    if len(outcome_bins.names) == 1:
        is_compatible = decision.task != "multiclass"
    else:
        is_compatible = (
            decision.task != "regression"
            and outcome_bins.encode_values(pd.Series(decision.class_labels)).max() >= 0
        )
    if not is_compatible:
        predicted = format_names(model.output_spec.classes) or "a number"
        raise XaiCausalError(
            f"The graph's outcome is {format_names(outcome_bins.names)}, but the model predicts "
            f"{predicted}. Discover the graph with the model's "
            "labels, or with kinds= naming the target a number."
        )
    return graph.weighted(table)
