"""A tree ensemble in flat arrays, and the prediction of its raw margins."""

from collections.abc import Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from xai_causal._utils.compiler import compile_kernel, compile_subroutine
from xai_causal.attribution.trees.intrinsics import Record
from xai_causal.models.structure import Tree

NODE_DTYPE = np.dtype(
    [
        ("threshold", "f8"),  # for a categorical split, its number of entries in `left_categories`
        ("left", "i4"),  # -1 at a leaf
        ("right", "i4"),
        ("column_index", "i4"),  # in the encoded matrix
        ("feature_index", "i4"),
        ("category_offset", "i4"),  # into `left_categories`, or -1 for a numeric split
        ("missing_left", "?"),
    ],
    align=True,
)


class TreeEnsemble(NamedTuple):
    nodes: np.ndarray  # of NODE_DTYPE
    left_categories: np.ndarray  # whether each code of each categorical split goes left
    values: np.ndarray  # (nodes, margins per tree)
    roots: np.ndarray  # (trees,), node indices
    output_indices: np.ndarray  # (trees,), the first margin to which each tree adds

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], feature_indices: np.ndarray) -> TreeEnsemble:
        """Concatenate `trees`. `feature_indices` has the feature of each encoded column."""
        offsets = np.cumsum([0, *(len(tree.left) for tree in trees)])
        roots = offsets[:-1]
        nodes = np.zeros(offsets[-1], NODE_DTYPE)
        left_categories = [False]
        for root, tree in zip(roots, trees, strict=True):
            tree_nodes = nodes[root : root + len(tree.left)]
            is_leaf = tree.left < 0
            tree_nodes["left"] = np.where(is_leaf, -1, tree.left + root)
            tree_nodes["right"] = tree.right + root
            tree_nodes["column_index"] = np.where(is_leaf, 0, tree.feature)
            tree_nodes["feature_index"] = feature_indices[tree_nodes["column_index"]]
            tree_nodes["category_offset"] = -1
            tree_nodes["threshold"] = tree.threshold
            tree_nodes["missing_left"] = tree.missing_left
            for node_index, codes in tree.left_categories.items():
                is_left = np.bincount(np.array(codes, dtype=int)) > 0
                tree_nodes["category_offset"][node_index] = len(left_categories)
                tree_nodes["threshold"][node_index] = len(is_left)
                left_categories += is_left.tolist()
        return cls(
            nodes=nodes,
            left_categories=np.array(left_categories),
            values=np.concatenate([tree.values for tree in trees]),
            roots=roots,
            output_indices=np.array([tree.output_index for tree in trees]),
        )

    @property
    def output_count(self) -> int:
        return int(self.output_indices.max()) + self.values.shape[1]

    def compute_raw_margins(self, matrix: np.ndarray) -> np.ndarray:
        margins = np.zeros((len(matrix), self.output_count))
        _accumulate_leaf_values(*self, np.ascontiguousarray(matrix), margins)
        return margins

    def scale_outputs(self, factors: np.ndarray) -> TreeEnsemble:
        """Return the ensemble whose margins are `margins @ factors`; see `OutputTransform`."""
        if factors.shape[1] > 1:
            return self._replace(values=self.values * factors[0, 0])
        width = self.values.shape[1]
        values_by_tree = np.split(self.values, self.roots[1:])
        scaled_values = [
            values @ factors[offset : offset + width]
            for values, offset in zip(values_by_tree, self.output_indices, strict=True)
        ]
        return self._replace(
            values=np.concatenate(scaled_values), output_indices=np.zeros_like(self.output_indices)
        )


def compute_shapley_weights(max_features: int) -> np.ndarray:
    """Return the Shapley weights of a leaf, indexed by `[foreground count, background count]`.

    If a leaf is reached when `a` features come from the foreground row and `b` from the background
    row, each of the former gets `weights[a, b]` of its value, and the latter `-weights[b, a]`.
    """
    weights = np.zeros((max_features + 1, max_features + 1))
    for foreground_count in range(1, max_features + 1):
        for background_count in range(max_features + 1):
            subset_count = comb(foreground_count + background_count, foreground_count)
            weights[foreground_count, background_count] = 1 / (foreground_count * subset_count)
    return weights


@compile_subroutine
def goes_left(node: Record, left_categories: np.ndarray, value: float) -> bool:
    if np.isnan(value):
        return node.missing_left
    if node.category_offset < 0:
        return value <= node.threshold
    return 0 <= value < node.threshold and left_categories[node.category_offset + int(value)]


@compile_kernel
def _accumulate_leaf_values(
    nodes: np.ndarray,
    left_categories: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    output_indices: np.ndarray,
    matrix: np.ndarray,
    margins: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        for row in range(len(matrix)):
            node_index = roots[tree]
            while nodes[node_index].left >= 0:
                node = nodes[node_index]
                is_left = goes_left(node, left_categories, matrix[row, node.column_index])
                node_index = node.left if is_left else node.right
            for output in range(values.shape[1]):
                margins[row, output_indices[tree] + output] += values[node_index, output]
