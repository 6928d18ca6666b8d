"""One row's argumentation framework: weighted relations between features, and Dung attacks.

The attacks follow AA-CBR (Čyras, Satoh and Toni, KR 2016). A position is a coalition S of the
leading arguments, stored as a bitmask, with the class that its value v(S) predicts: its claim. The
empty coalition and the whole row are positions too. A position attacks a subset with a different
claim, unless a position between the two already has its claim. Nothing attacks the whole row, so
by induction the grounded extension (Dung, 1995) holds exactly the positions whose claim is the
model's prediction. py_arg computes the extensions.
"""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import import_module
from itertools import permutations
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pandas as pd

from xai_causal._utils.deferred import Deferred
from xai_causal.argumentation.feature_attributions import Fact, Interaction
from xai_causal.errors import check_choices
from xai_causal.graph.marks import DIRECTED_MARKS
from xai_causal.graph.structure import Edge

if TYPE_CHECKING:
    import networkx as nx

NO_CLAIM = -1  # the claim of the empty coalition when the threshold is the baseline itself
SOLVERS_BY_SEMANTICS = {
    "grounded": "get_grounded_extension",
    "complete": "get_complete_extensions",
    "preferred": "get_preferred_extensions",
    "stable": "get_stable_extensions",
    "semi-stable": "get_semistable_extensions",
}


def compute_extensions[Node](
    nodes: Sequence[Node], attacks: Collection[tuple[Node, Node]], semantics: str
) -> list[list[Node]]:
    """Return the extensions of a Dung framework. All but "grounded" take exponential time."""
    from py_arg.abstract_argumentation_classes.abstract_argumentation_framework import (
        AbstractArgumentationFramework,
    )
    from py_arg.abstract_argumentation_classes.argument import Argument
    from py_arg.abstract_argumentation_classes.defeat import Defeat

    solver_name = SOLVERS_BY_SEMANTICS[semantics]
    solver = getattr(import_module(f"py_arg.algorithms.semantics.{solver_name}"), solver_name)
    arguments = {node: Argument(str(index)) for index, node in enumerate(nodes)}
    defeats = [Defeat(arguments[attacker], arguments[target]) for attacker, target in attacks]
    solution = solver(AbstractArgumentationFramework("row", list(arguments.values()), defeats))
    extensions = [solution] if semantics == "grounded" else solution
    index_lists = [sorted(int(member.name) for member in extension) for extension in extensions]
    return [[nodes[index] for index in indices] for indices in sorted(index_lists)]


@dataclass(frozen=True)
class PositionFramework:
    """The positions of one debate, their attacks and the grounded extension."""

    claim_by_position: dict[int, int]  # the class index of each bitmask, smallest coalition first
    attacks: tuple[tuple[int, int], ...]  # (attacker, target)
    grounded_extension: frozenset[int]

    @property
    def full_coalition(self) -> int:
        return max(self.claim_by_position)

    @property
    def accepted_claim_index(self) -> int:
        return self.claim_by_position[min(self.grounded_extension)]

    def get_attackers(self, position: int) -> list[int]:
        """Return the attackers, ordered by size and then by the strength of their arguments."""
        return [attacker for attacker, target in self.attacks if target == position]

    def find_accepted_attacker(self, position: int) -> int:
        """Return the first attacker of a rejected position that is in the grounded extension."""
        attackers = self.get_attackers(position)
        return next(attacker for attacker in attackers if attacker in self.grounded_extension)

    def trace_main_line(self) -> list[int]:
        """Return a chain of attacks from the empty coalition to an unattacked position."""
        positions = [0]
        while attackers := self.get_attackers(positions[-1]):
            if positions[-1] in self.grounded_extension:
                positions.append(attackers[0])
            else:
                positions.append(self.find_accepted_attacker(positions[-1]))
        return positions


@lru_cache(maxsize=4096)
def solve_positions(claims: tuple[int | None, ...], predicted_class: int) -> PositionFramework:
    """Build and solve the framework. `claims` is indexed by bitmask, with None where uncertain."""
    claim_of = {position: claim for position, claim in enumerate(claims) if claim is not None}
    full_coalition = 2 * len(claims) - 1  # one more bit represents all remaining features
    claim_of[full_coalition] = predicted_class
    positions = sorted(claim_of, key=lambda position: (position.bit_count(), position))

    attacks = []
    for attacker in positions:
        subsets = [other for other in positions if other & attacker == other != attacker]
        agreeing = [subset for subset in subsets if claim_of[subset] == claim_of[attacker]]
        for target in subsets:
            # This also skips an agreeing target, which is a subset of itself.
            if not any(target & subset == target for subset in agreeing):
                attacks.append((attacker, target))
    (grounded_extension,) = compute_extensions(positions, attacks, "grounded")
    return PositionFramework(
        claim_by_position={position: claim_of[position] for position in positions},
        attacks=tuple(attacks),
        grounded_extension=frozenset(grounded_extension),
    )


class Relation(NamedTuple):
    """An edge of the causal graph as it applies to one row, or an interaction."""

    source: str
    target: str
    kind: Literal["supports", "opposes", "undercuts", "reinforces"]
    r: float | None = None  # for an edge, the correlation between the row's two values
    flow: float = 0.0
    mark: str | None = None
    trusted: bool = False
    interaction: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class ArgumentationFramework:
    """Nodes are named as "Sex" (a feature), "Survived=1" (a claim) or "{Sex, Age}" (a position)."""

    claim_labels: Mapping[str, Any]  # the class label of each claim name
    feature_attributions: Sequence[Fact]
    supported_claim_indices: Sequence[int]  # the claim that each feature supports, or -1
    claim_scores: Sequence[float]
    # Each edge with its target feature or claim, and its correlation. Reading runs the bootstrap.
    deferred_edges: Deferred[list[tuple[tuple[Edge, str], float]]]
    indirect_effects: Mapping[tuple[str, ...], float]
    interactions: Sequence[Interaction]
    top_features: Sequence[str]  # one for each argument in the debate
    positions: PositionFramework

    def __repr__(self) -> str:
        return (
            f"<ArgumentationFramework: {len(self.feature_attributions)} features, "
            f"{len(self.claim_labels)} claims, {len(self.positions.claim_by_position)} positions>"
        )

    @cached_property
    def relation_records(self) -> tuple[Relation, ...]:
        return (*self._build_edge_relations(), *self._build_interaction_relations())

    @property
    def sides(self) -> dict[str, str | None]:
        """The name of the claim that each feature supports, or None."""
        claim_names = [*self.claim_labels, None]
        pairs = zip(self.feature_attributions, self.supported_claim_indices, strict=True)
        return {attribution.column: claim_names[index] for attribution, index in pairs}

    @property
    def strength_by_node(self) -> dict[str, float]:
        claim_scores = dict(zip(self.claim_labels, self.claim_scores, strict=True))
        return self._get_direct_effects() | claim_scores

    def relations(self) -> pd.DataFrame:
        """Return a table with one row for each relation."""
        frame = pd.DataFrame(self.relation_records, columns=Relation._fields)
        return frame.astype({"r": float, "flow": float, "interaction": float})

    def strengths(self) -> pd.Series:
        """Return each feature's direct effect, and the model's score for each claim."""
        return pd.Series(self.strength_by_node, name="strength")

    def extensions(
        self, semantics: str = "grounded", *, moves: bool = True
    ) -> list[frozenset[str]]:
        """Return the sets of positions and claims that are acceptable under `semantics`.

        With `moves=False`, attacks are symmetric, and the extensions are the rival cases.
        """
        check_choices("semantics", [semantics], SOLVERS_BY_SEMANTICS)
        if moves:  # the attacks are acyclic, so every semantics gives the grounded extension
            (extension,) = compute_extensions(
                self._list_node_names(), self.list_attacks(), "grounded"
            )
            return [frozenset(extension)]
        # Nodes with the same claim have the same attacks, so each group is solved as one node.
        groups = self._group_nodes_by_claim()
        extensions = compute_extensions(list(groups), list(permutations(groups, 2)), semantics)
        return [
            frozenset(name for claim in extension for name in groups[claim])
            for extension in extensions
        ]

    def list_attacks(self, *, moves: bool = True) -> list[tuple[str, str]]:
        """Return the attacks as (attacker, target) pairs of node names."""
        groups = self._group_nodes_by_claim()
        if not moves:
            return [
                (attacker, target)
                for attackers, targets in permutations(groups.values(), 2)
                for attacker in attackers
                for target in targets
            ]
        position_attacks = [
            (self._format_position(attacker), self._format_position(target))
            for attacker, target in self.positions.attacks
        ]
        claim_attacks = [
            (self._format_position(position), groups[other_claim][0])
            for position, claim in self.positions.claim_by_position.items()
            for other_claim in groups
            if other_claim != claim
        ]
        return position_attacks + claim_attacks

    def to_networkx(self) -> nx.MultiDiGraph:
        """Return the graph of the relations, with the strength and side of each node."""
        import networkx as nx

        graph = nx.MultiDiGraph()
        sides = self.sides
        for name, strength in self.strength_by_node.items():
            kind = "claim" if name in self.claim_labels else "fact"
            graph.add_node(name, kind=kind, strength=strength, side=sides.get(name) or "")
        for relation in self.relation_records:
            fields = {key: value for key, value in relation._asdict().items() if value is not None}
            graph.add_edge(fields.pop("source"), fields.pop("target"), **fields)
        return graph

    def to_apx(self, *, moves: bool = True) -> str:
        """Return the Dung framework in ASPARTIX format, with each node's name in a comment."""
        if moves:
            names = self._list_node_names()
        else:
            names = [name for group in self._group_nodes_by_claim().values() for name in group]
        atoms = {name: f"a{index}" for index, name in enumerate(names)}
        lines = [f"% {atom}: {json.dumps(name)}" for name, atom in atoms.items()]
        lines += [f"arg({atom})." for atom in atoms.values()]
        for attacker, target in self.list_attacks(moves=moves):
            lines.append(f"att({atoms[attacker]},{atoms[target]}).")
        return "\n".join(lines) + "\n"

    def _get_direct_effects(self) -> dict[str, float]:
        return {attribution.column: attribution.direct for attribution in self.feature_attributions}

    def _build_edge_relations(self) -> list[Relation]:
        ranks = {name: rank for rank, name in enumerate(self._get_direct_effects())}
        relations = []
        for (edge, target), correlation in self.deferred_edges.get_value():
            if math.isnan(correlation):
                continue
            source = edge.source
            if edge.mark not in DIRECTED_MARKS and ranks.get(target, len(ranks)) < ranks[source]:
                source, target = target, source  # an undirected edge starts at the stronger feature
            relation = Relation(
                source=source,
                target=target,
                kind="supports" if correlation > 0 else "opposes",
                r=correlation,
                flow=self.indirect_effects.get((source, target), 0.0),
                mark=edge.mark,
                trusted=edge.trusted,
            )
            relations.append(relation)
        return relations

    def _build_interaction_relations(self) -> list[Relation]:
        direct_effects = self._get_direct_effects()
        return [
            Relation(
                source=source,
                target=target,
                kind="reinforces" if effect * direct_effects[target] > 0 else "undercuts",
                interaction=effect,
            )
            for first, second, effect, _ in self.interactions
            for source, target in ((second, first), (first, second))
        ]

    def _format_position(self, position: int) -> str:
        if position == self.positions.full_coalition:
            return "the whole row"
        names = [name for bit, name in enumerate(self.top_features) if position >> bit & 1]
        return "{" + ", ".join(names) + "}"

    def _list_node_names(self) -> list[str]:
        claim_names = [group[0] for group in self._group_nodes_by_claim().values()]
        return [*claim_names, *map(self._format_position, self.positions.claim_by_position)]

    def _group_nodes_by_claim(self) -> dict[int, list[str]]:
        """Return, for each debated class, its claim's name followed by those of its positions."""
        claim_names = list(self.claim_labels)
        claim_by_position = self.positions.claim_by_position
        claims = [0, 1]
        if len(claim_names) > 2:
            claims = sorted(set(claim_by_position.values()) - {NO_CLAIM})
        groups = {claim: [claim_names[claim]] for claim in claims}
        for position, claim in claim_by_position.items():
            if claim in groups:
                groups[claim].append(self._format_position(position))
        return groups
