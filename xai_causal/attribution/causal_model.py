"""The dependencies between features: the causal graph, the constraints and the regressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.indirect_effects import IndirectEffects, estimate_indirect_effects
from xai_causal.constraints.kinds import Constraint
from xai_causal.data.schema import Schema
from xai_causal.effects.regression import ParentRegression, build_parent_regressions
from xai_causal.effects.sample import TrainingSample
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.marks import DIRECTED_MARKS
from xai_causal.graph.staged_graph import StagedGraph
from xai_causal.settings import Settings


@dataclass(frozen=True, eq=False)
class CausalModel:
    staged_graph: StagedGraph
    schema: Schema
    rules: tuple[Constraint, ...]
    protected: tuple[str, ...]
    fixed: frozenset[str]  # the features that propagation never changes
    parent_models: Mapping[str, ParentRegression]  # by child, in topological order
    indirect_effects: IndirectEffects

    @property
    def graph(self) -> CausalGraph:
        """The graph for computations that ignore the direction and trust of learned edges."""
        return self.staged_graph.preliminary

    @cached_property
    def public_graph(self) -> CausalGraph:
        """The final graph, without the names of rare levels."""
        return self.staged_graph.final.redact_rare_levels(self.schema)


def build_causal_model(
    staged_graph: StagedGraph,
    rules: Sequence[Constraint],
    sample: TrainingSample,
    attributor: Attributor,
    settings: Settings,
) -> CausalModel:
    """Regress each feature on its active parents, and estimate the indirect effects."""
    space = sample.space
    protected = space.groups.resolve_features(settings.protected)
    fixed = frozenset(
        {*space.groups.resolve_features(settings.fixed), *protected} & space.schema.keys()
    )
    use_learned_edges = settings.arrows == "learnt"
    graph = staged_graph.preliminary
    if use_learned_edges or _has_learned_covariates(graph):
        graph = staged_graph.final
    active_edges = [
        edge for edge in graph.edges if edge.confirmed or (use_learned_edges and edge.trusted)
    ]
    parent_regressions = build_parent_regressions(graph, active_edges, sample.knot_coordinates)
    indirect_effects = estimate_indirect_effects(
        attributor.problem,
        attributor.engine.main_effects,
        parent_regressions,
        sample.knot_coordinates,
        protected,
    )
    return CausalModel(
        staged_graph=staged_graph,
        schema=space.schema,
        rules=tuple(rules),
        protected=protected,
        fixed=fixed,
        parent_models=parent_regressions,
        indirect_effects=indirect_effects,
    )


def _has_learned_covariates(graph: CausalGraph) -> bool:
    """Return whether a regression adjusts for a learned arrow, which the bootstrap may unorient."""
    children = {edge.target for edge in graph.edges if edge.confirmed} - {graph.target}
    return any(
        edge.target in children and edge.mark in DIRECTED_MARKS and not edge.confirmed
        for edge in graph.edges
    )
