"""Sampled interventional TreeSHAP ("tree descent"), for trees with too many patterns.

One traversal takes a foreground row and a bitset of 64 background rows through a tree, and branches
where they diverge. Each traversal has other background rows, so the ensemble covers the whole
background and only tree-specific variation is sampled. The difference between the two halves of
the bitset estimates the standard error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xai_causal.attribution.encoding import EncodedBatch
from xai_causal.attribution.engine import (
    CoalitionValues,
    ShapleyProblem,
    ShapleyValues,
    sample_systematically,
)
from xai_causal.attribution.trees.ensemble import TreeEnsemble, compute_shapley_weights
from xai_causal.attribution.trees.sampled_kernels import (
    BITSET_SIZE,
    BUCKET_COUNT,
    MAX_PATH_FEATURES,
    accumulate_coalition_values,
    accumulate_shapley_values,
    allocate_stack,
    fill_split_masks,
)


@dataclass(frozen=True, eq=False)
class SampledTreeSolver:
    """One sampling round."""

    problem: ShapleyProblem
    trees: TreeEnsemble
    split_masks: np.ndarray  # (repeats, nodes), bitsets of the background rows that go left
    shapley_weights: np.ndarray
    example_row: np.ndarray  # (1, encoded columns); any row serves for the empty coalition

    @property
    def elements_per_row(self) -> int:
        return BUCKET_COUNT * len(self.problem.features) * self.trees.output_count

    def compute_shapley_values(self, batch: EncodedBatch) -> ShapleyValues:
        feature_count = len(self.problem.features)
        totals = np.zeros(
            (len(batch.matrix), BUCKET_COUNT, self.trees.output_count, feature_count, 2)
        )
        accumulate_shapley_values(
            *self.trees,
            split_masks=self.split_masks,
            matrix=batch.matrix,
            shapley_weights=self.shapley_weights,
            stack=allocate_stack(),
            path_features=np.zeros(MAX_PATH_FEATURES + 1, "i4"),
            totals=totals,
        )
        sums, differences = totals.transpose(4, 1, 0, 3, 2) / self._samples_per_tree
        return ShapleyValues(sums.sum(axis=0), np.sqrt((differences**2).sum(axis=0)))

    def evaluate_coalitions(
        self, batch: EncodedBatch, row_indices: np.ndarray, masks: np.ndarray
    ) -> CoalitionValues:
        totals = self._sum_coalitions(batch.matrix, row_indices, masks)
        gains, differences = totals - self._empty_coalition_totals
        means = self.problem.baseline + gains.sum(axis=1)
        deviations = differences - differences.mean(axis=1, keepdims=True)
        samples = means[:, None] + BUCKET_COUNT * deviations
        return CoalitionValues(means, np.sqrt((differences**2).sum(axis=1)), samples)

    @property
    def _samples_per_tree(self) -> int:
        return BITSET_SIZE * len(self.split_masks)

    @cached_property
    def _empty_coalition_totals(self) -> np.ndarray:
        empty_mask = np.zeros((1, len(self.problem.features)), bool)
        return self._sum_coalitions(self.example_row, np.zeros(1, int), empty_mask)

    def _sum_coalitions(
        self, matrix: np.ndarray, row_indices: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """Return the sums and the half-sample differences, (2, coalitions, buckets, outputs).

        Up to 64 consecutive coalitions of one row form a block, which is traversed as a bitset.
        """
        coalition_indices = np.arange(len(row_indices))
        starts_row = np.append(True, np.diff(row_indices) != 0)
        row_starts = np.maximum.accumulate(np.where(starts_row, coalition_indices, 0))
        bit_indices = (coalition_indices - row_starts) % BITSET_SIZE
        block_starts = np.flatnonzero(bit_indices == 0)
        bits = np.uint64(1) << bit_indices.astype("u8")
        totals = np.zeros((BUCKET_COUNT, self.trees.output_count, len(row_indices), 2))
        accumulate_coalition_values(
            *self.trees,
            split_masks=self.split_masks,
            matrix=matrix[row_indices[block_starts]],
            block_starts=block_starts,
            block_coalitions=np.add.reduceat(bits, block_starts),
            memberships=np.add.reduceat(masks * bits[:, None], block_starts),
            stack=allocate_stack(),
            totals=totals,
        )
        return totals.transpose(3, 2, 0, 1) / self._samples_per_tree


def build_sampled_tree_solver(
    problem: ShapleyProblem,
    trees: TreeEnsemble,
    background_matrix: np.ndarray,
    repeat_count: int,
    rng: np.random.Generator,
) -> SampledTreeSolver:
    """Sample background rows for `repeat_count` traversals of each tree."""
    tree_count = len(trees.roots)
    background_indices = _sample_background(problem, repeat_count * tree_count, rng)
    split_masks = np.zeros((repeat_count, len(trees.nodes)), "u8")
    fill_split_masks(
        nodes=trees.nodes,
        left_categories=trees.left_categories,
        node_offsets=np.append(trees.roots, len(trees.nodes)),
        background_matrix=background_matrix,
        background_indices=background_indices.reshape(repeat_count, tree_count, BITSET_SIZE),
        split_masks=split_masks,
    )
    shapley_weights = compute_shapley_weights(min(len(problem.features), MAX_PATH_FEATURES))
    example_row = background_matrix[:1].copy()
    return SampledTreeSolver(problem, trees, split_masks, shapley_weights, example_row)


def _sample_background(
    problem: ShapleyProblem, traversal_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return row indices, (traversals, 64). Each half has one row from every output stratum."""
    order = problem.output_order
    sample_count = traversal_count * BITSET_SIZE
    indices = order[sample_systematically(problem.background_weights[order], sample_count, rng)]
    strata = indices.reshape(BITSET_SIZE // 2, -1)
    return rng.permuted(strata, axis=1).T.reshape(traversal_count, BITSET_SIZE)
