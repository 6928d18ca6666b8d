"""A search over causal orders, based on BOSS (Andrews, Ramsey, Sanchez-Romero et al., 2023).

An order gives each node its best-scoring parents among the nodes before it. Sets of nodes are
bitmasks.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from xai_causal.discovery.bitmask import iter_set_bits, to_bitmask

# Maps a child and a parent mask to the score gain in each resample.
type GainFunction = Callable[[int, int], Sequence[float]]
# The gain and the mask of a node's best parents, and the mask of the nodes that were selected at
# any step. Without any of the other candidates, the selection would have taken the same steps.
type Family = tuple[float, int, int]

MAX_PARENTS = 8
_SCORE_TOLERANCE = 1e-6


def find_best_parents(
    get_gain: GainFunction,
    resample_index: int,
    child: int,
    candidates: int,
    *,
    required: int,
    max_parents: int,
    initial_parents: int = 0,
) -> Family:
    """Select parents by grow-shrink: add and remove greedily until neither improves the gain."""
    parents = required | initial_parents
    best_gain = get_gain(child, parents)[resample_index]
    selected = parents
    is_growing = True
    stalled_phases = 0
    while stalled_phases < 2:
        options = candidates & ~parents if is_growing else parents & ~required
        best_bit = 0
        if not is_growing or parents.bit_count() < max_parents:
            while options:
                bit = options & -options
                options ^= bit
                gain = get_gain(child, parents ^ bit)[resample_index]
                if gain > best_gain + _SCORE_TOLERANCE:
                    best_gain = gain
                    best_bit = bit
        if best_bit:
            parents ^= best_bit
            selected |= best_bit
            stalled_phases = 0
        else:
            is_growing = not is_growing
            stalled_phases += 1
    # Too many required parents score -inf in every order, so they must not affect the comparison.
    return (best_gain if best_gain > -np.inf else 0.0), parents, selected


def shuffle_subset(order: Sequence[int], subset: int, rng: np.random.Generator) -> list[int]:
    """Return `order` with the nodes in `subset` permuted among their positions."""
    shuffled = iter(rng.permutation(list(iter_set_bits(subset))).tolist())
    return [next(shuffled) if subset >> node & 1 else node for node in order]


def enforce_precedence(order: Sequence[int], predecessors: Sequence[int]) -> list[int]:
    """Return `order` with the `predecessors` of each node moved before that node."""
    ordered_nodes: dict[int, None] = {}
    for node in order:
        if predecessors[node]:
            earlier_nodes = sorted(
                iter_set_bits(predecessors[node]),
                key=lambda predecessor: predecessors[predecessor].bit_count(),
            )
            ordered_nodes.update(dict.fromkeys(earlier_nodes))
        ordered_nodes[node] = None
    return list(ordered_nodes)


class OrderSearch:
    """A local search that improves `order`, which must already respect `predecessors`.

    For each node, `candidates` holds its possible parents, `required` its mandatory parents, and
    `predecessors` the nodes that must come before it.
    """

    def __init__(
        self,
        get_gain: GainFunction,
        resample_index: int,
        order: list[int],
        *,
        candidates: Sequence[int],
        required: Sequence[int],
        predecessors: Sequence[int],
    ) -> None:
        self._get_gain = get_gain
        self._resample_index = resample_index
        self._candidates = candidates
        self._required = required
        self._predecessors = predecessors
        self._family_cache: list[dict[int, Family]] = [{} for _ in order]
        self._positions = [0] * len(order)
        self._available = [0] * len(order)  # Each node's candidates that come before it.
        self._set_order(order.copy())
        # A move changes the score or breaks a constraint only by passing one of these nodes.
        self._related_nodes: list[set[int]] = [set() for _ in order]
        for node in order:
            for other in iter_set_bits(candidates[node] | predecessors[node]):
                self._related_nodes[node].add(other)
                self._related_nodes[other].add(node)

    def get_parent_masks(self) -> list[int]:
        return [parents for _, parents, _ in self._score_families()]

    def run_hill_climbing(self, pending: set[int] | None = None) -> None:
        """Move one node at a time to its best position, until no move improves the score."""
        pending = set(self.order) if pending is None else pending
        while pending:
            for node in sorted(pending):
                pending.discard(node)
                if self._move_to_best_position(node):
                    pending.update(iter_set_bits(self._candidates[node]))

    def run_iterated_local_search(self, rng: np.random.Generator) -> None:
        """Escape local optima: shuffle a neighborhood, climb, and accept an order no worse."""
        families = self._score_families()
        for center in rng.permutation(len(self.order)).tolist():
            parent_masks = [parents for _, parents, _ in families]
            neighborhood = 1 << center
            for _ in range(rng.integers(1, 3)):
                neighborhood = _expand_neighborhood(neighborhood, parent_masks)
            if neighborhood.bit_count() < 3:
                continue
            previous_order = self.order
            shuffled_order = shuffle_subset(previous_order, neighborhood, rng)
            self._set_order(enforce_precedence(shuffled_order, self._predecessors))
            self.run_hill_climbing(set(iter_set_bits(neighborhood)))
            new_families = self._score_families()
            if _sum_gains(new_families) > _sum_gains(families) - _SCORE_TOLERANCE:
                families = new_families
            else:
                self._set_order(previous_order)

    def _set_order(self, order: list[int]) -> None:
        self.order = order
        prefix = 0
        for position, node in enumerate(order):
            self._positions[node] = position
            self._available[node] = prefix & self._candidates[node]
            prefix |= 1 << node

    def _score_family(self, child: int, candidates: int) -> Family:
        family = self._family_cache[child].get(candidates)
        if family is None:
            family = find_best_parents(
                self._get_gain,
                self._resample_index,
                child,
                candidates,
                required=self._required[child],
                max_parents=MAX_PARENTS,
            )
            self._family_cache[child][candidates] = family
        return family

    def _score_families(self) -> list[Family]:
        families = map(dict.get, self._family_cache, self._available, strict=True)
        return [
            family or self._score_family(child, self._available[child])
            for child, family in enumerate(families)
        ]

    def _move_to_best_position(self, node: int) -> bool:
        """Move `node` to the allowed position with the best score, and return whether it moved."""
        get_position = self._positions.__getitem__
        related_nodes = sorted(self._related_nodes[node], key=get_position)
        totals = self._score_ranks(node, related_nodes)
        rank = bisect(related_nodes, get_position(node), key=get_position)
        best_total = max(totals)
        if best_total <= totals[rank] + _SCORE_TOLERANCE:
            return False
        min_total = best_total - _SCORE_TOLERANCE / 2
        best_rank = next(index for index, total in enumerate(totals) if total > min_total)

        old_position = get_position(node)
        new_position = 0
        if best_rank:
            new_position = get_position(related_nodes[best_rank - 1]) + (best_rank < rank)
        self.order.insert(new_position, self.order.pop(old_position))
        for position in range(min(old_position, new_position), max(old_position, new_position) + 1):
            self._positions[self.order[position]] = position
        for other in related_nodes[min(rank, best_rank) : max(rank, best_rank)]:
            self._available[other] ^= self._candidates[other] & 1 << node
            self._available[node] ^= self._candidates[node] & 1 << other
        return True

    def _score_ranks(self, node: int, related_nodes: list[int]) -> list[float]:
        """Return the score, up to a constant, with `node` after each number of `related_nodes`."""
        score_family = self._score_family
        node_bit = 1 << node
        available = self._candidates[node]
        min_rank = 0
        max_rank = len(related_nodes)
        for rank, other in enumerate(related_nodes):
            if self._predecessors[node] >> other & 1:
                min_rank = rank + 1
            if self._predecessors[other] & node_bit:
                max_rank = min(rank, max_rank)
            if rank >= max_rank:
                available &= ~(1 << other)

        totals = [-np.inf] * (max_rank + 1)
        node_gain, _, selected = score_family(node, available)
        others_gain = 0.0
        totals[max_rank] = node_gain
        for rank in reversed(range(min_rank, max_rank)):
            other = related_nodes[rank]
            if self._candidates[other] & node_bit:
                with_node = self._available[other] | node_bit
                gain_with_node, _, other_selected = score_family(other, with_node)
                if other_selected & node_bit:
                    others_gain += gain_with_node - score_family(other, with_node ^ node_bit)[0]
            available &= ~(1 << other)
            if selected >> other & 1:
                node_gain, _, selected = score_family(node, available)
            totals[rank] = node_gain + others_gain
        return totals


def _sum_gains(families: Sequence[Family]) -> float:
    return sum(map(itemgetter(0), families))


def _expand_neighborhood(neighborhood: int, parent_masks: Sequence[int]) -> int:
    children = [node for node, parents in enumerate(parent_masks) if parents & neighborhood]
    expanded = neighborhood | to_bitmask(children)
    for node in iter_set_bits(neighborhood):
        expanded |= parent_masks[node]
    return expanded
