"""A causal graph whose bootstrap runs only when its result is read."""

from dataclasses import dataclass
from typing import Self

from xai_causal._utils.deferred import Deferred
from xai_causal.graph.causal_graph import CausalGraph


@dataclass(frozen=True, eq=False)
class StagedGraph:
    """The graph before and after the bootstrap.

    The bootstrap gives each learned edge its stability and trust, and unorients unstable arrows.
    It changes no adjacency, origin, note or confirmed arrow, and reverses no edge into the outcome.
    """

    preliminary: CausalGraph
    deferred_final: Deferred[CausalGraph]

    @classmethod
    def from_final(cls, graph: CausalGraph) -> Self:
        return cls(graph, Deferred.from_value(graph))

    @property
    def final(self) -> CausalGraph:
        return self.deferred_final.get_value()
