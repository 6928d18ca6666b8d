"""Tree margins along permutations, from the interval of ranks in which each leaf is reached.

A permutation replaces a background row's features by the foreground row's, at ranks 1, 2 and so on.
A leaf is reached once the last feature that fails for the background row is replaced (its *start
rank*), and until the first feature that fails for the foreground row is replaced (its *stop rank*).
Start ranks do not depend on the foreground row. Stop ranks are computed for 64 permutations per
vector operation, and only the few nonempty intervals are visited.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from xai_causal._utils.compiler import compile_kernel
from xai_causal.attribution.encoding import EncodedBatch
from xai_causal.attribution.margin_permutation import MarginIncrements
from xai_causal.attribution.permutation_plan import stack_antithetic_ranks
from xai_causal.attribution.trees.intrinsics import (
    LANE_COUNT,
    add_to_matching_lanes,
    compare_lanes_less,
    count_trailing_zeros,
    store_lane_minimums,
)
from xai_causal.attribution.trees.paths import (
    LeafPaths,
    append_empty_coalition,
    fill_coalition_slots,
    to_memberships,
)

COALITIONS_PER_CALL = 32  # their margins fit in the L1 cache
CACHE_LINE_BYTES = 64


@dataclass(frozen=True, eq=False)
class TreeMarginEvaluator:
    """The `MarginEvaluator` of a tree ensemble."""

    paths: LeafPaths
    background_matrix: np.ndarray  # (pairs, encoded columns)
    ranks: np.ndarray  # (pairs, features)

    def compute_increments(self, batch: EncodedBatch) -> MarginIncrements:
        matrix = batch.matrix
        paths = self.paths
        pair_count, feature_count = self.ranks.shape
        rank_count, lane_count = self._lane_ranks.shape
        increments = np.zeros((len(matrix), paths.output_count, rank_count + 1, lane_count), "f4")
        for leaves, patterns in paths.iter_patterns(matrix):
            _accumulate_increments(
                patterns=patterns,
                slot_features=paths.slot_features[leaves],
                values=paths.values[leaves],
                output_indices=paths.output_indices[leaves],
                lane_ranks=self._lane_ranks,
                start_ranks=self._start_ranks[leaves],
                stop_ranks=_allocate_aligned((lane_count,), self._lane_ranks.dtype),
                increments=increments,
            )
        return MarginIncrements(increments[:, :, 1 : feature_count + 1, : 2 * pair_count])

    def compute_coalition_gains(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        paths = self.paths
        row_indices, masks = append_empty_coalition(row_indices, masks)
        pair_count = len(self.ranks)
        margins = _allocate_aligned(
            (len(masks), paths.output_count, _pad_to_lanes(pair_count)), "f4"
        )
        for leaves, patterns in paths.iter_patterns(matrix):
            for start in range(0, len(masks), COALITIONS_PER_CALL):
                coalitions = slice(start, start + COALITIONS_PER_CALL)
                _accumulate_coalition_margins(
                    patterns=patterns,
                    slot_features=paths.slot_features[leaves],
                    slot_counts=paths.slot_counts[leaves],
                    values=paths.values[leaves],
                    output_indices=paths.output_indices[leaves],
                    background_patterns=self._background_patterns[leaves],
                    row_indices=row_indices[coalitions],
                    memberships=to_memberships(masks[coalitions]),
                    coalition_slots=np.empty_like(row_indices[coalitions]),
                    margins=margins[coalitions],
                )
        return (margins[:-1] - margins[-1])[..., :pair_count].mT

    @cached_property
    def _lane_ranks(self) -> np.ndarray:
        """Ranks from 1, (features + 1, lanes). The last row is the stop rank of an open interval.

        A lane is a permutation. Padding lanes have rank 0, so their intervals are empty.
        """
        pair_count, feature_count = self.ranks.shape
        lane_count = _pad_to_lanes(2 * pair_count)
        dtype = np.min_scalar_type(feature_count + 1)
        ranks = _allocate_aligned((feature_count + 1, lane_count), dtype)
        ranks[:-1, : 2 * pair_count] = stack_antithetic_ranks(self.ranks) + 1
        ranks[-1, : 2 * pair_count] = feature_count + 1
        return ranks

    @cached_property
    def _start_ranks(self) -> np.ndarray:
        """(leaves, lanes). It is 0 for the leaf of the background row itself."""
        paths = self.paths
        pair_count = len(self.ranks)
        lane_count = self._lane_ranks.shape[1]
        start_ranks = _allocate_aligned((paths.leaf_count, lane_count), self._lane_ranks.dtype)
        # A permutation and its reverse have the same background row, and so the same pattern.
        pair_starts = start_ranks[:, : 2 * pair_count].reshape(-1, 2, pair_count, copy=False)
        pair_ranks = self._lane_ranks[:, : 2 * pair_count].reshape(-1, 2, pair_count)
        for leaves, patterns in paths.iter_patterns(self.background_matrix):
            block_starts = pair_starts[leaves]
            for slot, features in enumerate(paths.slot_features[leaves].T):
                has_slot = np.flatnonzero(paths.slot_counts[leaves] > slot)
                is_failed = patterns[has_slot] & 1 << slot != 0
                failed_ranks = pair_ranks[features[has_slot]] * is_failed[:, None]
                block_starts[has_slot] = np.maximum(block_starts[has_slot], failed_ranks)
        return start_ranks

    @cached_property
    def _background_patterns(self) -> np.ndarray:
        """(leaves, pairs padded to lanes)."""
        pair_count = len(self.ranks)
        shape = (self.paths.leaf_count, _pad_to_lanes(pair_count))
        background_patterns = _allocate_aligned(shape, "u4")
        for leaves, patterns in self.paths.iter_patterns(self.background_matrix):
            background_patterns[leaves, :pair_count] = patterns
        return background_patterns


def _pad_to_lanes(count: int) -> int:
    return math.ceil(count / LANE_COUNT) * LANE_COUNT


def _allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector operation spans two lines."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES
    return np.ndarray(shape, dtype, buffer, offset)


@compile_kernel
def _accumulate_increments(
    patterns: np.ndarray,
    slot_features: np.ndarray,
    values: np.ndarray,
    output_indices: np.ndarray,
    lane_ranks: np.ndarray,
    start_ranks: np.ndarray,
    stop_ranks: np.ndarray,  # buffer, (lanes,)
    increments: np.ndarray,  # result, (rows, margins, features + 2 ranks, lanes)
) -> None:
    lane_count = len(stop_ranks)
    open_ranks = lane_ranks[-1]
    for row in range(patterns.shape[1]):
        for leaf in range(len(patterns)):
            starts = start_ranks[leaf]
            stops = open_ranks
            failed_slots = np.int64(patterns[leaf, row])
            is_foreground_leaf = failed_slots == 0
            while failed_slots:
                ranks = lane_ranks[slot_features[leaf, count_trailing_zeros(failed_slots)]]
                for first_lane in range(0, lane_count, LANE_COUNT):
                    store_lane_minimums(stop_ranks, stops, ranks, first_lane)
                stops = stop_ranks
                failed_slots &= failed_slots - 1
            for output in range(values.shape[1]):
                value = np.float32(values[leaf, output])
                totals = increments[row, output_indices[leaf] + output]
                if is_foreground_leaf:  # every permutation ends in it, and so has no stop rank
                    for index in range(lane_count):
                        totals[starts[index], index] += value
                    continue
                for first_lane in range(0, lane_count, LANE_COUNT):
                    reaching_lanes = compare_lanes_less(starts, stops, first_lane)
                    while reaching_lanes:
                        lane = np.uint64(first_lane) + count_trailing_zeros(reaching_lanes)
                        start = starts[lane]
                        stop = stops[lane]
                        totals[start, lane] += value
                        totals[stop, lane] -= value
                        reaching_lanes &= reaching_lanes - 1


@compile_kernel
def _accumulate_coalition_margins(
    patterns: np.ndarray,
    slot_features: np.ndarray,
    slot_counts: np.ndarray,
    values: np.ndarray,
    output_indices: np.ndarray,
    background_patterns: np.ndarray,
    row_indices: np.ndarray,
    memberships: np.ndarray,
    coalition_slots: np.ndarray,  # buffer, (coalitions,)
    margins: np.ndarray,  # result, (coalitions, margins, pairs)
) -> None:
    for leaf in range(len(patterns)):
        fill_coalition_slots(slot_features[leaf], slot_counts[leaf], memberships, coalition_slots)
        background = background_patterns[leaf]
        # The coalitions that the foreground row allows, as a bitset, which avoids a branch each.
        allowed = 0
        for index in range(len(row_indices)):
            allowed |= (patterns[leaf, row_indices[index]] & coalition_slots[index] == 0) << index
        while allowed:
            coalition = count_trailing_zeros(allowed)
            slots = coalition_slots[coalition]
            for output in range(values.shape[1]):
                value = np.float32(values[leaf, output])
                totals = margins[coalition, output_indices[leaf] + output]
                for first_lane in range(0, len(background), LANE_COUNT):
                    add_to_matching_lanes(totals, background, first_lane, slots, value)
            allowed &= allowed - 1
