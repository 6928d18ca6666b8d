"""FCI's orientation rules, numbered as in Zhang (2008). R5 to R7, for selection bias, are omitted.

In the docstrings, `*` stands for any endpoint mark.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import combinations

import numpy as np

from xai_causal.discovery.bitmask import unpack_bitmasks
from xai_causal.graph.marks import EdgeMarks

CIRCLE = "o"
ARROWHEAD = ">"
TAIL = "-"

type SeparatingSetLookup = Callable[[int, int], Collection[int] | None]
type PathEndpointLookup = Callable[[int], set[int]]  # by the second node of the paths
type NodePairs = list[tuple[int, int]]


def orient_colliders(
    neighbors: Sequence[Sequence[int]], get_separating_set: SeparatingSetLookup
) -> PartialAncestralGraph:
    """Return the skeleton `neighbors` with arrowheads at its unshielded colliders (R0)."""
    marks = [dict.fromkeys(adjacent, CIRCLE) for adjacent in neighbors]
    for middle, adjacent in enumerate(neighbors):
        for left, right in combinations(adjacent, 2):
            if right in marks[left]:
                continue
            separating_set = get_separating_set(left, right)
            if separating_set is not None and middle not in separating_set:
                marks[left][middle] = ARROWHEAD
                marks[right][middle] = ARROWHEAD
    return PartialAncestralGraph(marks, get_separating_set)


@dataclass
class PartialAncestralGraph:
    """A graph in which `endpoint_marks[i][j]` is the mark at node j of the edge between i and j.

    Each rule replaces a circle, so noisy independence tests cannot make the rules loop.
    """

    endpoint_marks: list[dict[int, str]]
    get_separating_set: SeparatingSetLookup
    _continuations: dict[tuple[int, int], list[int]] = field(default_factory=dict, init=False)

    def find_possible_d_sep(self) -> list[list[int]]:
        """For each node, list the nodes reached by paths of only colliders and triangles."""
        marks = self.endpoint_marks
        # For each directed step, a bitmask holds the start nodes of the paths that take it.
        origins = {step: 1 << step[0] for step in self._list_ordered_pairs()}
        next_steps = {
            (left, middle): [
                (middle, right)
                for right in marks[middle]
                if right in marks[left]
                or (right != left and marks[left][middle] == marks[right][middle] == ARROWHEAD)
            ]
            for left, middle in origins
        }
        changed = set(origins)
        while changed:
            pending = changed
            changed = set()
            for step in pending:
                for next_step in next_steps[step]:
                    new_origins = origins[step] & ~origins[next_step] & ~(1 << next_step[1])
                    if new_origins:
                        origins[next_step] |= new_origins
                        changed.add(next_step)
        reached_from = [0] * len(marks)
        for (_, end), origin_mask in origins.items():
            reached_from[end] |= origin_mask
        is_reached = unpack_bitmasks(reached_from, len(marks)).T  # (start nodes, end nodes)
        return [row.nonzero()[0].tolist() for row in is_reached]

    def orient_edges(self, forbidden: np.ndarray, required: np.ndarray | None = None) -> EdgeMarks:
        """Apply the [cause, effect] background knowledge, then the rules until none applies."""
        marks = self.endpoint_marks
        pairs = self._list_ordered_pairs()
        for source, target in pairs:
            if required is not None and required[source, target]:
                marks[source][target] = ARROWHEAD
                marks[target][source] = TAIL
            elif forbidden[target, source]:
                # The other endpoint is unchanged, since a latent confounder remains possible.
                marks[source][target] = ARROWHEAD
        while (
            self._apply_arrowhead_rules(pairs, forbidden)
            or self._apply_discriminating_path_rule(pairs, forbidden)
            or self._apply_tail_rules(pairs)
        ):
            pass
        edge_marks: EdgeMarks = {}
        for source, target in pairs:
            source_mark = marks[target][source]
            target_mark = marks[source][target]
            if target_mark == ARROWHEAD and source_mark != ARROWHEAD:
                edge_marks[source, target] = "-->" if source_mark == TAIL else "o->"
            elif source < target and source_mark == target_mark:
                edge_marks[source, target] = "<->" if target_mark == ARROWHEAD else "o-o"
        return edge_marks

    def _list_ordered_pairs(self) -> NodePairs:
        """List each edge twice, once in each direction."""
        return [
            (node, neighbor)
            for node, neighbors in enumerate(self.endpoint_marks)
            for neighbor in neighbors
        ]

    def _is_parent(self, parent: int, child: int) -> bool:
        return self.endpoint_marks[child].get(parent) == TAIL

    def _is_unshielded_noncollider(self, left: int, middle: int, right: int) -> bool:
        return (
            left != right
            and right not in self.endpoint_marks[left]
            and middle in (self.get_separating_set(left, right) or ())
        )

    def _apply_arrowhead_rules(self, pairs: NodePairs, forbidden: np.ndarray) -> bool:
        """Apply R1 to R3 to each edge `neighbor *-o node`, and return whether a mark changed."""
        marks = self.endpoint_marks
        changed = False
        for neighbor, node in pairs:
            if marks[neighbor][node] != CIRCLE:
                continue
            incoming = [source for source in marks[node] if marks[source][node] == ARROWHEAD]
            if not forbidden[node, neighbor] and self._matches_rule_1(neighbor, node, incoming):
                marks[node][neighbor] = ARROWHEAD
                marks[neighbor][node] = TAIL
                changed = True
            elif self._matches_rule_2(neighbor, node, incoming) or self._matches_rule_3(
                neighbor, incoming
            ):
                marks[neighbor][node] = ARROWHEAD
                changed = True
        return changed

    def _matches_rule_1(self, neighbor: int, node: int, incoming: list[int]) -> bool:
        """Check for an unshielded noncollider `source *-> node o-* neighbor`."""
        return any(self._is_unshielded_noncollider(source, node, neighbor) for source in incoming)

    def _matches_rule_2(self, neighbor: int, node: int, incoming: list[int]) -> bool:
        """Check for `neighbor *-> middle *-> node`, where at least one edge has a tail."""
        return any(
            self._is_parent(neighbor, middle) or self._is_parent(middle, node)
            for middle in incoming
            if self.endpoint_marks[neighbor].get(middle) == ARROWHEAD
        )

    def _matches_rule_3(self, neighbor: int, incoming: list[int]) -> bool:
        """Check for an unshielded noncollider `left *-o neighbor o-* right` within `incoming`."""
        marks = self.endpoint_marks
        sources = [source for source in incoming if marks[source].get(neighbor) == CIRCLE]
        return any(
            self._is_unshielded_noncollider(left, neighbor, right)
            for left, right in combinations(sources, 2)
        )

    def _apply_discriminating_path_rule(self, pairs: NodePairs, forbidden: np.ndarray) -> bool:
        """Apply R4 to each edge `node o-* end`, and return whether a mark changed."""
        marks = self.endpoint_marks
        changed = False
        for end, node in pairs:
            if marks[end][node] != CIRCLE:
                continue
            separating_set = self._find_discriminating_set(node, end)
            if separating_set is not None:
                is_cause = node in separating_set and not forbidden[node, end]
                marks[node][end] = ARROWHEAD
                marks[end][node] = TAIL if is_cause else ARROWHEAD
                changed = True
        return changed

    def _find_discriminating_set(self, node: int, end: int) -> Collection[int] | None:
        """Return the set that separates the endpoints of a discriminating path for `node`."""
        marks = self.endpoint_marks
        colliders = [
            neighbor
            for neighbor in marks[node]
            if marks[node][neighbor] == ARROWHEAD and self._is_parent(neighbor, end)
        ]
        visited = {node, end, *colliders}
        for collider in colliders:
            for previous in marks[collider]:
                if previous in visited or marks[previous][collider] != ARROWHEAD:
                    continue
                if end not in marks[previous]:
                    return self.get_separating_set(previous, end)
                if marks[collider][previous] == ARROWHEAD and self._is_parent(previous, end):
                    visited.add(previous)
                    colliders.append(previous)
        return None

    def _apply_tail_rules(self, pairs: NodePairs) -> bool:
        """Apply R8 to R10 to each edge `source o-> target`, and return whether a mark changed."""
        marks = self.endpoint_marks
        changed = False
        for source, target in pairs:
            is_partial = marks[source][target] == ARROWHEAD and marks[target][source] == CIRCLE
            if is_partial and self._is_ancestor(source, target):
                marks[target][source] = TAIL
                changed = True
        return changed

    def _is_ancestor(self, source: int, target: int) -> bool:
        marks = self.endpoint_marks
        parents = {neighbor for neighbor in marks[target] if self._is_parent(neighbor, target)}
        if any(self._is_parent(source, parent) for parent in parents):  # R8
            return True
        second_nodes = [
            neighbor
            for neighbor in marks[source]
            if neighbor != target and marks[neighbor][source] != ARROWHEAD
        ]
        get_endpoints = cache(partial(self._find_uncovered_path_endpoints, source, stop=target))
        if self._matches_rule_9(source, target, second_nodes, get_endpoints):
            return True
        return self._matches_rule_10(source, parents, second_nodes, get_endpoints)

    def _matches_rule_9(
        self, source: int, target: int, second_nodes: list[int], get_endpoints: PathEndpointLookup
    ) -> bool:
        """Check for an uncovered path to `target` whose second node is not adjacent to it."""
        return any(
            self._is_unshielded_noncollider(node, source, target) and target in get_endpoints(node)
            for node in second_nodes
        )

    def _matches_rule_10(
        self,
        source: int,
        parents: set[int],
        second_nodes: list[int],
        get_endpoints: PathEndpointLookup,
    ) -> bool:
        """Check for uncovered paths to two of `parents` whose second nodes are not adjacent."""
        if len(parents) < 2:
            return False
        for left, right in combinations(second_nodes, 2):
            if self._is_unshielded_noncollider(left, source, right):
                left_parents = get_endpoints(left) & parents
                right_parents = get_endpoints(right) & parents
                if left_parents and right_parents and len(left_parents | right_parents) > 1:
                    return True
        return False

    def _get_continuations(self, previous: int, node: int) -> list[int]:
        """Return the nodes that make `node` an unshielded noncollider, whatever the marks are."""
        if (previous, node) not in self._continuations:
            self._continuations[previous, node] = [
                neighbor
                for neighbor in self.endpoint_marks[node]
                if self._is_unshielded_noncollider(previous, node, neighbor)
            ]
        return self._continuations[previous, node]

    def _find_uncovered_path_endpoints(self, first: int, second: int, stop: int) -> set[int]:
        """Return the ends of the uncovered, potentially directed paths from `first`, `second`."""
        marks = self.endpoint_marks
        visited = {(first, second)}
        queue = deque(visited)
        while queue:
            previous, node = queue.popleft()
            if node == stop:
                continue
            for neighbor in self._get_continuations(previous, node):
                step = (node, neighbor)
                if neighbor != first and marks[neighbor][node] != ARROWHEAD and step not in visited:
                    visited.add(step)
                    queue.append(step)
        return {end for _, end in visited}
