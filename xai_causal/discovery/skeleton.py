"""The adjacency search of FCI, in the order-independent form of Colombo and Maathuis (2014)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from xai_causal.discovery.independence import IndependenceTest

MAX_SET_SIZE = 8
_BATCH_ELEMENTS = 60_000  # Arrays of this size stay in the processor's cache.

type Candidates = Mapping[int, list[int]]  # For each node, the nodes that it may condition on.


def build_skeleton(allowed: np.ndarray, test: IndependenceTest) -> Skeleton:
    """Return the graph of the `allowed` pairs that are marginally dependent."""
    node_count = len(allowed)
    nodes = np.arange(node_count)
    empty_sets = np.empty((node_count, 0), dtype=int)
    dependence = test(nodes, np.tile(nodes, (node_count, 1)), empty_sets)
    is_independent = np.minimum(dependence, dependence.T) < 1
    is_adjacent = allowed & ~is_independent & ~np.eye(node_count, dtype=bool)
    return Skeleton(
        test=test,
        marginal_dependence=dependence,
        is_marginally_independent=is_independent,
        adjacency=[set(np.flatnonzero(row).tolist()) for row in is_adjacent],
    )


@dataclass
class Skeleton:
    """An undirected graph that loses an edge whenever a conditioning set separates its endpoints.

    At most `budget` sets of one size are tested for a node. If there are more, they are drawn from
    the nodes on which it depends most, and the node is added to `truncated_nodes`.
    """

    test: IndependenceTest
    marginal_dependence: np.ndarray
    is_marginally_independent: np.ndarray
    adjacency: list[set[int]]
    # For each removed edge, the lowest dependence found and the set that gave it.
    separations: dict[tuple[int, int], tuple[float, list[int]]] = field(default_factory=dict)
    truncated_nodes: set[int] = field(default_factory=set)

    def get_neighbors(self) -> list[list[int]]:
        return [sorted(neighbors) for neighbors in self.adjacency]

    def get_separating_set(self, first: int, second: int) -> Sequence[int] | None:
        """Return the set that best separated the pair, or None if no test separated it."""
        if self.is_marginally_independent[first, second]:
            return ()
        separation = self.separations.get((first, second) if first < second else (second, first))
        return separation[1] if separation else None

    def prune_by_neighbors(self, budget: int) -> None:
        """Test subsets of each node's neighbors, in order of size."""
        for set_size in range(1, MAX_SET_SIZE + 1):
            candidates = {
                node: self._limit_candidates(node, neighbors, set_size, budget)
                for node, neighbors in enumerate(self.get_neighbors())
                if len(neighbors) > set_size
            }
            if not candidates:
                return
            self._prune_edges(candidates, set_size)
        for node, neighbors in enumerate(self.adjacency):
            if len(neighbors) > MAX_SET_SIZE + 1:
                self.truncated_nodes.add(node)

    def prune_by_candidates(self, candidates: Candidates, budget: int) -> None:
        """Test subsets of each node's candidates, smallest first, up to `budget` sets in total."""
        remaining = dict.fromkeys(candidates, budget)
        for set_size in range(1, budget.bit_length()):
            selected = {}
            for node, pool in candidates.items():
                if len(pool) > set_size and remaining[node] > 0:
                    selected[node] = self._limit_candidates(node, pool, set_size, remaining[node])
                    remaining[node] -= comb(len(pool), set_size)
            self._prune_edges(selected, set_size)
        self.truncated_nodes.update(node for node in candidates if remaining[node] <= 0)

    def _limit_candidates(
        self, node: int, pool: list[int], set_size: int, budget: int
    ) -> list[int]:
        max_count = _compute_max_candidate_count(budget, set_size)
        if len(pool) <= max_count:
            return pool
        self.truncated_nodes.add(node)
        nodes = np.array(pool)
        ranking = np.argsort(-self.marginal_dependence[node, nodes], stable=True)
        return nodes[ranking[:max_count]].tolist()

    def _prune_edges(self, candidates: Candidates, set_size: int) -> None:
        if not candidates:
            return
        neighbors = self.get_neighbors()
        candidates = {node: pool for node, pool in candidates.items() if neighbors[node]}
        for nodes in _iter_node_batches(candidates, neighbors, set_size):
            width = max(len(neighbors[node]) for node in nodes)
            # Padding with the node itself is safe, since no set separates a node from itself.
            others = np.array(
                [neighbors[node] + [node] * (width - len(neighbors[node])) for node in nodes]
            )
            subsets = _list_subsets(len(candidates[nodes[0]]), set_size)
            conditioning_sets = np.array([candidates[node] for node in nodes])[:, subsets]
            dependence = self.test(
                np.repeat(nodes, len(subsets)),
                others.repeat(len(subsets), axis=0),
                conditioning_sets.reshape(-1, set_size),
            ).reshape(len(nodes), len(subsets), width)
            node_indices, other_indices = (dependence.min(1) < 1).nonzero()
            subset_indices = dependence[node_indices, :, other_indices].argmin(1)
            for node, other, min_dependence, separating_set in zip(
                np.take(nodes, node_indices).tolist(),
                others[node_indices, other_indices].tolist(),
                dependence[node_indices, subset_indices, other_indices].tolist(),
                conditioning_sets[node_indices, subset_indices].tolist(),
                strict=True,
            ):
                self._remove_edge(node, other, (min_dependence, separating_set))

    def _remove_edge(self, first: int, second: int, separation: tuple[float, list[int]]) -> None:
        self.adjacency[first].discard(second)
        self.adjacency[second].discard(first)
        pair = (first, second) if first < second else (second, first)
        self.separations[pair] = min(separation, self.separations.get(pair, separation))


def _iter_node_batches(
    candidates: Candidates, neighbors: list[list[int]], set_size: int
) -> Iterator[list[int]]:
    """Yield batches of nodes with equally many candidates, which can share one subset table."""
    nodes_by_count = defaultdict(list)
    for node, pool in candidates.items():
        nodes_by_count[len(pool)].append(node)
    for candidate_count, nodes in nodes_by_count.items():
        nodes.sort(key=lambda node: len(neighbors[node]))
        max_degree = len(neighbors[nodes[-1]])
        elements_per_node = comb(candidate_count, set_size) * (max_degree + set_size)
        batch_size = max(1, _BATCH_ELEMENTS // elements_per_node)
        for start in range(0, len(nodes), batch_size):
            yield nodes[start : start + batch_size]


@cache
def _list_subsets(candidate_count: int, set_size: int) -> np.ndarray:
    return np.array(list(combinations(range(candidate_count), set_size)), dtype=np.int16)


@cache
def _compute_max_candidate_count(budget: int, set_size: int) -> int:
    """Return the most candidates that have at most `budget` subsets of `set_size` members."""
    candidate_count = set_size
    while comb(candidate_count + 1, set_size) <= budget:
        candidate_count += 1
    return candidate_count
