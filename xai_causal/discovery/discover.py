"""The public `discover` function, which runs the steps of causal discovery on a table."""

from collections.abc import Mapping, Sequence

from xai_causal._utils.limits import check_table_size
from xai_causal._utils.types import TableLike
from xai_causal.constraints.inference import infer_constraints
from xai_causal.constraints.kinds import Constraint
from xai_causal.data.conversion import assign_columns, to_dataframe
from xai_causal.data.feature_groups import find_feature_groups
from xai_causal.data.schema import coerce_numeric_outcome, infer_schema
from xai_causal.discovery.problem import SearchOptions, build_discovery_problem
from xai_causal.discovery.search import search_graph
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.knowledge import Knowledge
from xai_causal.settings import ConstraintSettings


def discover(
    data: TableLike,
    target: str,
    *,
    alpha: float = SearchOptions.alpha,
    refine: bool = SearchOptions.refine,
    bootstrap: int = SearchOptions.bootstrap,
    cuts: Mapping[str, Sequence[object]] | None = None,
    knowledge: Knowledge | None = None,
    kinds: Mapping[str, str] | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    rules: Sequence[Constraint] | None = None,
    algorithm: str = SearchOptions.algorithm,
    random_state: int | None = 0,
    progress: bool = False,
) -> CausalGraph:
    """Learn the causal graph of a table, with the column `target` as its sink.

    Args:
        data: A DataFrame that contains the target. Rows with a missing target are ignored.
        target: The name of the outcome column.
        alpha: The significance level of the independence tests, which also sets the score's
            prior against each edge.
        refine: Whether a score-based search over whole columns refines the merged graph of the
            two one-hot encodings.
        bootstrap: The number of bootstrap resamples that decide which arrows are trusted.
        cuts: Bin edges for numeric or date columns, by column name.
        knowledge: Background knowledge: tiers, and required or forbidden edges.
        kinds: Column kinds that override the inferred ones, by column name.
        groups: Columns that form one node, by node name. One-hot groups are found automatically.
        rules: The table's constraints, which are inferred by default. In the refined graph, a
            computed column has arrows from its inputs.
        algorithm: The search on each encoding: "fci", "pc", "ges" or "boss".
        random_state: The seed of every random choice, or None for a random seed.
        progress: Whether to show a progress bar on standard error.
    """
    knowledge = Knowledge() if knowledge is None else knowledge
    if not isinstance(knowledge, Knowledge):
        raise XaiCausalError(f"knowledge must be a Knowledge, got {type(knowledge).__name__}.")
    frame = to_dataframe(data)
    target = str(target)
    check_choices("target", [target], frame.columns)
    inputs = frame.drop(columns=target)
    check_table_size(*inputs.shape)
    input_kinds = dict(kinds or {})
    target_kind = input_kinds.pop(target, None)
    input_schema = infer_schema(inputs, input_kinds)
    feature_groups = find_feature_groups(inputs, input_schema, groups or {})
    features = feature_groups.to_feature_frame(inputs)
    schema = feature_groups.build_feature_schema(features, input_schema)
    outcome = coerce_numeric_outcome(frame[target]) if target_kind is None else frame[target]
    if rules is None and refine:
        rules = infer_constraints(features, schema, feature_groups, ConstraintSettings())
    problem = build_discovery_problem(
        assign_columns(features, {target: outcome}),
        schema,
        target,
        target_kind,
        knowledge=knowledge.rename_columns(feature_groups.resolve_features),
        rules=rules or (),
        options=SearchOptions(alpha, refine, bootstrap, cuts, algorithm, random_state),
    )
    return search_graph(problem, progress=progress).final
