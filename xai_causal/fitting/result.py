"""The result of `fit`, which is also the content of a saved explainer."""

from dataclasses import dataclass

from xai_causal._utils.deferred import Deferred
from xai_causal.attribution.attributor import Attributor
from xai_causal.config import DiscoveryOptions
from xai_causal.constraints.kinds import Constraint
from xai_causal.effects.sample import TrainingSample
from xai_causal.fitting.row_ids import RowIdResolver
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.knowledge import Knowledge
from xai_causal.graph.staged_graph import StagedGraph
from xai_causal.models.default_forest import ValidationScore
from xai_causal.models.predictor import Predictor
from xai_causal.settings import Settings


@dataclass(frozen=True, eq=False)
class FitResult:
    """The fitted state. Only `persistence` and `explain.components` use it as a whole."""

    settings: Settings
    knowledge: Knowledge | None
    discovery: DiscoveryOptions | None  # None when the graph was given
    sample: TrainingSample
    predictor: Predictor
    attributor: Attributor
    deferred_graph: Deferred[StagedGraph]
    rules: tuple[Constraint, ...]
    naming: RowIdResolver
    has_comparison_group: bool  # whether the reference rows are a subgroup of the data
    validation: ValidationScore | None

    @property
    def graph(self) -> CausalGraph:
        """The causal graph. The first read may run its search and its bootstrap."""
        return self.deferred_graph.get_value().final
