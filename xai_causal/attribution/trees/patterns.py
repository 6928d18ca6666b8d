"""Exact interventional Shapley values and coalition values of a tree ensemble.

A foreground and a background row can reach a leaf together only if no slot fails for both. Their
contribution depends only on their two patterns (see `paths`), so the background is aggregated by
pattern once, as in Woodelf (Nadel and Wettenstein, 2025).

The kernels memoize by pattern at each leaf. The table `memo` maps a pattern to a value of a counter
that only increases. Entries from earlier leaves are thus recognizably stale, and need no clearing.
"""

from dataclasses import dataclass

import numpy as np

from xai_causal._utils.compiler import compile_kernel, compile_subroutine
from xai_causal.attribution.trees.ensemble import TreeEnsemble, compute_shapley_weights
from xai_causal.attribution.trees.intrinsics import Bitset, count_bits, count_trailing_zeros
from xai_causal.attribution.trees.paths import (
    MAX_SLOTS,
    LeafPaths,
    append_empty_coalition,
    build_leaf_paths,
    fill_coalition_slots,
    to_memberships,
)

BITSET_SIZE = 64
MAX_NODES = 400_000  # each node costs a pass over the background at fit
SHAPLEY_WEIGHTS = compute_shapley_weights(MAX_SLOTS)


@dataclass(frozen=True, eq=False)
class PatternTreeShapley:
    paths: LeafPaths
    feature_count: int
    pattern_offsets: np.ndarray  # (leaves + 1,), the bounds of each leaf in the next two arrays
    background_patterns: np.ndarray  # the unique patterns of each leaf, concatenated
    pattern_weights: np.ndarray  # the total weight of the background rows with each pattern

    def compute_shapley_values(self, matrix: np.ndarray) -> np.ndarray:
        row_count = len(matrix)
        shapley_values = np.zeros((self.feature_count, self.paths.output_count, row_count))
        memo = _allocate_memo(self.paths)
        slot_weights = np.empty((row_count, self.paths.slot_features.shape[1]))
        for leaves, patterns in self.paths.iter_patterns(matrix):
            _accumulate_shapley_values(
                **self._get_block_arguments(leaves),
                patterns=patterns,
                memo=memo,
                shapley_weights=SHAPLEY_WEIGHTS,
                slot_weights=slot_weights,
                memo_indices=np.empty(row_count, "u4"),
                shapley_values=shapley_values,
            )
        return shapley_values.transpose(2, 0, 1)

    def compute_coalition_gains(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        row_indices, masks = append_empty_coalition(row_indices, masks)
        memberships = to_memberships(masks)
        coalition_values = np.zeros((self.paths.output_count, len(masks)))
        memo = _allocate_memo(self.paths)
        for leaves, patterns in self.paths.iter_patterns(matrix):
            _accumulate_coalition_values(
                **self._get_block_arguments(leaves),
                patterns=patterns,
                memo=memo,
                row_indices=row_indices,
                memberships=memberships,
                coalition_slots=np.empty_like(row_indices),
                reach_weights=np.empty(len(masks)),
                coalition_values=coalition_values,
            )
        return (coalition_values[:, :-1] - coalition_values[:, -1:]).T

    def _get_block_arguments(self, leaves: slice) -> dict[str, np.ndarray | int]:
        return {
            "first_leaf": leaves.start,
            "slot_features": self.paths.slot_features[leaves],
            "slot_counts": self.paths.slot_counts[leaves],
            "values": self.paths.values[leaves],
            "output_indices": self.paths.output_indices[leaves],
            "pattern_offsets": self.pattern_offsets[leaves.start :],
            "background_patterns": self.background_patterns,
            "pattern_weights": self.pattern_weights,
        }


def build_pattern_shapley(
    trees: TreeEnsemble,
    *,
    feature_count: int,
    background_matrix: np.ndarray,
    background_weights: np.ndarray,
    max_patterns: int,
) -> PatternTreeShapley | None:
    """Aggregate the background by pattern, or return None if a size limit is exceeded."""
    paths = build_leaf_paths(trees, feature_count) if len(trees.nodes) <= MAX_NODES else None
    if paths is None:
        return None
    memo = _allocate_memo(paths)
    pattern_offsets = np.zeros(paths.leaf_count + 1, int)
    background_patterns = np.empty(max_patterns, "u4")
    pattern_weights = np.zeros(max_patterns)
    for leaves, patterns in paths.iter_patterns(background_matrix):
        is_complete = _count_patterns(
            patterns=patterns,
            memo=memo,
            row_weights=background_weights,
            pattern_offsets=pattern_offsets[leaves.start :],
            background_patterns=background_patterns,
            pattern_weights=pattern_weights,
        )
        if not is_complete:
            return None
    pattern_count = pattern_offsets[-1]
    return PatternTreeShapley(
        paths=paths,
        feature_count=feature_count,
        pattern_offsets=pattern_offsets,
        background_patterns=background_patterns[:pattern_count].copy(),
        pattern_weights=pattern_weights[:pattern_count].copy(),
    )


def _allocate_memo(paths: LeafPaths) -> np.ndarray:
    return np.zeros(1 << paths.slot_features.shape[1], int)


@compile_kernel
def _count_patterns(
    patterns: np.ndarray,
    memo: np.ndarray,
    row_weights: np.ndarray,
    pattern_offsets: np.ndarray,
    background_patterns: np.ndarray,
    pattern_weights: np.ndarray,
) -> bool:
    """Extend the last three arrays, and return False if the patterns do not fit."""
    counter = pattern_offsets[0]
    for leaf in range(len(patterns)):
        leaf_start = counter
        for row in range(len(row_weights)):
            pattern = patterns[leaf, row]
            if memo[pattern] <= leaf_start:
                if counter == len(background_patterns):
                    return False
                background_patterns[counter] = pattern
                counter += 1
                memo[pattern] = counter
            pattern_weights[np.uint64(memo[pattern] - 1)] += row_weights[row]
        pattern_offsets[leaf + 1] = counter
    return True


@compile_kernel
def _accumulate_shapley_values(
    first_leaf: int,
    slot_features: np.ndarray,
    slot_counts: np.ndarray,
    values: np.ndarray,
    output_indices: np.ndarray,
    pattern_offsets: np.ndarray,
    background_patterns: np.ndarray,
    pattern_weights: np.ndarray,
    patterns: np.ndarray,
    memo: np.ndarray,
    shapley_weights: np.ndarray,
    slot_weights: np.ndarray,  # buffer, (unique patterns, slots)
    memo_indices: np.ndarray,  # buffer, (rows,): each row's index in `slot_weights`
    shapley_values: np.ndarray,  # result, (features, margins, rows)
) -> None:
    row_count = len(memo_indices)
    for leaf in range(len(patterns)):
        leaf_start = (first_leaf + leaf) * row_count
        counter = leaf_start
        for row in range(row_count):
            pattern = patterns[leaf, row]
            if memo[pattern] <= leaf_start:
                _compute_slot_weights(
                    pattern, background_patterns, pattern_weights, pattern_offsets[leaf],
                    pattern_offsets[leaf + 1], shapley_weights, slot_weights[counter - leaf_start],
                )  # fmt: skip
                counter += 1
                memo[pattern] = counter
            memo_indices[row] = memo[pattern] - 1 - leaf_start
        for output in range(values.shape[1]):
            leaf_value = values[leaf, output]
            if leaf_value == 0:  # as for most classes in the leaves of a forest
                continue
            for slot in range(slot_counts[leaf]):
                totals = shapley_values[slot_features[leaf, slot], output_indices[leaf] + output]
                for row in range(row_count):
                    totals[row] += leaf_value * slot_weights[memo_indices[row], slot]


@compile_subroutine
def _compute_slot_weights(
    foreground_pattern: Bitset,
    background_patterns: np.ndarray,
    pattern_weights: np.ndarray,
    start: int,
    stop: int,
    shapley_weights: np.ndarray,
    result: np.ndarray,
) -> None:
    """Write to `result` each slot's Shapley value at a leaf of value 1.

    The leaf has the background patterns from `start` to `stop`. A slot that fails for one row must
    come from the other row for the leaf to be reached.
    """
    for slot in range(len(result)):
        result[slot] = 0.0
    background_count = np.uint64(count_bits(foreground_pattern))
    loss = 0.0
    for block_start in range(start, stop, BITSET_SIZE):
        # A bitset of the patterns that can reach the leaf avoids an unpredictable branch for each.
        patterns = background_patterns[block_start : min(block_start + BITSET_SIZE, stop)]
        compatible = 0
        for bit in range(len(patterns)):
            compatible |= (patterns[bit] & foreground_pattern == 0) << bit
        while compatible:
            index = np.uint64(block_start) + count_trailing_zeros(compatible)
            foreground_slots = np.int64(background_patterns[index])
            foreground_count = np.uint64(count_bits(foreground_slots))
            loss += pattern_weights[index] * shapley_weights[background_count, foreground_count]
            gain = pattern_weights[index] * shapley_weights[foreground_count, background_count]
            for slot in range(len(result)):  # faster than a loop over the set bits
                result[slot] += gain if foreground_slots >> slot & 1 else 0.0
            compatible &= compatible - 1
    background_slots = np.int64(foreground_pattern)
    while background_slots:
        result[count_trailing_zeros(background_slots)] = -loss
        background_slots &= background_slots - 1


@compile_kernel
def _accumulate_coalition_values(
    first_leaf: int,
    slot_features: np.ndarray,
    slot_counts: np.ndarray,
    values: np.ndarray,
    output_indices: np.ndarray,
    pattern_offsets: np.ndarray,
    background_patterns: np.ndarray,
    pattern_weights: np.ndarray,
    patterns: np.ndarray,
    memo: np.ndarray,
    row_indices: np.ndarray,
    memberships: np.ndarray,
    coalition_slots: np.ndarray,  # buffer, (coalitions,)
    reach_weights: np.ndarray,  # buffer: the background weight that reaches the leaf, by memo
    coalition_values: np.ndarray,  # result, (margins, coalitions)
) -> None:
    for leaf in range(len(patterns)):
        fill_coalition_slots(slot_features[leaf], slot_counts[leaf], memberships, coalition_slots)
        leaf_start = (first_leaf + leaf) * len(row_indices)
        counter = leaf_start
        start = np.uint64(pattern_offsets[leaf])
        stop = np.uint64(pattern_offsets[leaf + 1])
        for output in range(values.shape[1]):
            leaf_value = values[leaf, output]
            if leaf_value == 0:
                continue
            totals = coalition_values[output_indices[leaf] + output]
            for coalition in range(len(row_indices)):
                slots = coalition_slots[coalition]
                if patterns[leaf, row_indices[coalition]] & slots:
                    continue
                if memo[slots] <= leaf_start:
                    total_weight = 0.0
                    for index in range(start, stop):
                        is_reached = background_patterns[index] | slots == slots
                        total_weight += pattern_weights[index] * is_reached
                    reach_weights[counter - leaf_start] = total_weight
                    counter += 1
                    memo[slots] = counter
                totals[coalition] += leaf_value * reach_weights[memo[slots] - 1 - leaf_start]
