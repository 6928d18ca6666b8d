"""The candidate parents of each feature, which are updated between rounds of the order search."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nlargest
from itertools import combinations

from xai_causal.discovery.bitmask import iter_set_bits, to_bitmask
from xai_causal.discovery.ordering import MAX_PARENTS
from xai_causal.discovery.score import LocalScore

MAX_CANDIDATES = 10  # Per feature and round. This bounds the number of parent sets to score.
MAX_NEW_CANDIDATES = 2  # Per feature and round.
TOP_ASSOCIATION_COUNT = 3  # Per feature, in addition to its neighbors in the merged graph.
MAX_SEPARATING_SET_SIZE = 2


@dataclass
class CandidatePool:
    """The mutable state from which each round selects its candidate parents.

    Attributes:
        score: The score on the full sample.
        allowed: For each variable, the mask of the parents that are neither forbidden nor pruned.
        required: For each variable, the mask of its required parents.
        proposed: For each feature, the mask of the features proposed as its parents so far.
    """

    score: LocalScore
    allowed: list[int]
    required: Sequence[int]
    proposed: list[int]

    def add_pairs(self, pairs: Iterable[Sequence[int]]) -> bool:
        """Propose each pair of features in both directions, and return whether any was new."""
        outcome = len(self.proposed)
        previous = list(self.proposed)
        for first, second in pairs:
            if outcome not in (first, second):
                self.proposed[first] |= 1 << second
                self.proposed[second] |= 1 << first
        return self.proposed != previous

    def iter_top_associations(self) -> Iterator[tuple[int, int]]:
        """Yield (parent, child) for the single parents with the highest gain for each feature."""
        for child, options in enumerate(self.allowed[:-1]):
            for gain, parent in self.score.find_best_additions(
                child, 0, options, TOP_ASSOCIATION_COUNT
            ):
                if gain > 0:
                    yield parent, child

    def select_candidates(
        self, parent_masks: Sequence[int], missed_edges: set[tuple[int, int]]
    ) -> list[int]:
        """Return candidate masks that prefer parents, missed parents, children, then high gain."""

        def get_priority(child: int, candidate: int) -> tuple[int, bool, int, list[float], int]:
            is_parent = parent_masks[child] >> candidate & 1
            is_missed = (candidate, child) in missed_edges
            is_child = parent_masks[candidate] >> child & 1
            gain = self.score.get_gain(child, parent_masks[child] | 1 << candidate)
            return is_parent, is_missed, is_child, gain, candidate

        candidate_masks = []
        for child, proposed in enumerate(self.proposed):
            options = iter_set_bits(proposed & self.allowed[child])
            selected = nlargest(MAX_CANDIDATES, options, key=partial(get_priority, child))
            candidate_masks.append(to_bitmask(selected))
        return candidate_masks

    def find_missed_edges(
        self, parent_masks: Sequence[int], candidate_masks: Sequence[int], order: Sequence[int]
    ) -> set[tuple[int, int]]:
        """Return (parent, child) for the non-candidates that add most gain and close no cycle."""
        descendants = [0] * len(parent_masks)
        for child in reversed(order):
            for parent in iter_set_bits(parent_masks[child]):
                descendants[parent] |= descendants[child] | 1 << child
        missed_edges = set()
        for child, parents in enumerate(parent_masks):
            if parents.bit_count() >= MAX_PARENTS:
                continue
            options = self.allowed[child] & ~candidate_masks[child] & ~descendants[child]
            for gain, node in self.score.find_best_additions(
                child, parents, options, MAX_NEW_CANDIDATES
            ):
                if gain > self.score.get_gain(child, parents)[0]:
                    missed_edges.add((node, child))
        return missed_edges

    def prune_separable_edges(
        self, parent_masks: Sequence[int], candidate_masks: Sequence[int]
    ) -> bool:
        """Disallow each triangle edge that a set of neighbors separates. Return whether any was.

        Such an edge only compensates for a latent confounder or for a reversed arrow.
        """
        previous = list(self.allowed)
        neighbors = build_neighbor_sets(parent_masks)
        conditioning_nodes = [
            neighbors[node].intersection(iter_set_bits(candidates))
            for node, candidates in enumerate(candidate_masks)
        ]
        for child, parents in enumerate(parent_masks):
            for parent in iter_set_bits(parents & ~self.required[child]):
                if not neighbors[parent] & neighbors[child]:
                    continue
                pools = (conditioning_nodes[parent] - {child}, conditioning_nodes[child] - {parent})
                if any(
                    self.score.is_separated(parent, child, to_bitmask(subset))
                    for size in range(MAX_SEPARATING_SET_SIZE + 1)
                    for pool in pools
                    for subset in combinations(pool, size)
                ):
                    self.allowed[parent] &= ~(1 << child)
                    self.allowed[child] &= ~(1 << parent)
        return self.allowed != previous


def build_neighbor_sets(parent_masks: Sequence[int]) -> list[set[int]]:
    """Return the parents and children of each node."""
    neighbors = [set(iter_set_bits(parents)) for parents in parent_masks]
    for child, parents in enumerate(parent_masks):
        for parent in iter_set_bits(parents):
            neighbors[parent].add(child)
    return neighbors
