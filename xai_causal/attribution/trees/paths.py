"""A depth-first traversal of all trees, as a list of steps that is applied to many rows at once.

The features on a path are assigned *slots* in order of first appearance. A row's *pattern* at a
node is a bitset of the slots whose feature fails a split condition on the path to that node.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from xai_causal._utils.compiler import compile_kernel, compile_subroutine
from xai_causal.attribution.trees.ensemble import TreeEnsemble, goes_left

MAX_SLOTS = 22  # a table that is indexed by pattern has 2**slots entries
PATTERNS_PER_BLOCK = 100_000  # fits in the CPU cache
STEP_DTYPE = np.dtype(
    [
        ("node", "i4"),  # the node that the step enters
        ("parent", "i4"),  # -1 at a root
        ("depth", "i4"),
        ("slot", "i4"),  # of the parent's split feature
        ("slot_count", "i4"),  # on the path to the node
        ("output_index", "i4"),
    ]
)


@dataclass(frozen=True, eq=False)
class LeafPaths:
    """The paths to all leaves. A tree with a single node only adds a constant, and is omitted."""

    trees: TreeEnsemble
    output_count: int
    steps: np.ndarray  # of STEP_DTYPE, in preorder, without the roots
    max_depth: int
    step_offsets: np.ndarray  # (leaves + 1,), the bounds of the steps that end in each leaf
    slot_features: np.ndarray  # (leaves, slots), feature indices
    slot_counts: np.ndarray  # (leaves,)
    values: np.ndarray  # (leaves, margins per tree)
    output_indices: np.ndarray  # (leaves,), the first margin to which each leaf adds

    @property
    def leaf_count(self) -> int:
        return len(self.values)

    def iter_patterns(self, matrix: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield blocks of leaves with the rows' patterns, (leaves, rows), which are read-only.

        A block is valid only until the next one is requested.
        """
        if self.leaf_count * len(matrix) <= PATTERNS_PER_BLOCK:
            matrix_bytes = np.asarray(matrix, dtype=float).tobytes()
            return iter(_list_cached_patterns(self, matrix_bytes, len(matrix)))
        return self._generate_patterns(matrix)

    def _generate_patterns(self, matrix: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        columns = np.ascontiguousarray(matrix.T, dtype=float)
        block_size = max(1, min(self.leaf_count, PATTERNS_PER_BLOCK // len(matrix)))
        path_patterns = np.zeros((self.max_depth, len(matrix)), "u4")
        leaf_patterns = np.empty((block_size, len(matrix)), "u4")
        for start in range(0, self.leaf_count, block_size):
            stop = min(start + block_size, self.leaf_count)
            _fill_leaf_patterns(
                steps=self.steps[self.step_offsets[start] : self.step_offsets[stop]],
                nodes=self.trees.nodes,
                left_categories=self.trees.left_categories,
                columns=columns,
                path_patterns=path_patterns,
                leaf_patterns=leaf_patterns,
            )
            yield slice(start, stop), leaf_patterns[: stop - start]


@lru_cache(maxsize=1)  # consecutive sampling rounds often need the patterns of the same rows
def _list_cached_patterns(
    paths: LeafPaths, matrix_bytes: bytes, row_count: int
) -> list[tuple[slice, np.ndarray]]:
    """Return the patterns of a float64 matrix whose leaves fit in one block."""
    matrix = np.frombuffer(matrix_bytes).reshape(row_count, -1).copy()
    return list(paths._generate_patterns(matrix))


def build_leaf_paths(trees: TreeEnsemble, feature_count: int) -> LeafPaths | None:
    """Return the paths of `trees`, or None if one has more than `MAX_SLOTS` features."""
    steps, stack = np.zeros((2, len(trees.nodes)), STEP_DTYPE)
    step_count = _fill_traversal_steps(
        trees.nodes, trees.roots, trees.output_indices, steps, stack, np.zeros(feature_count, "i4")
    )
    steps = steps[np.flatnonzero(steps["parent"][:step_count] >= 0)]
    max_slot_count = steps["slot_count"].max(initial=0)
    if max_slot_count > MAX_SLOTS:
        return None
    leaf_steps = np.flatnonzero(trees.nodes["left"][steps["node"]] < 0)

    # At a leaf, a slot has the feature of the latest step that wrote to that slot.
    step_features = trees.nodes["feature_index"][steps["parent"]]
    slot_features = np.empty((len(leaf_steps), max_slot_count), "u4")
    for slot in range(max_slot_count):
        writes = np.where(steps["slot"] == slot, np.arange(len(steps)), 0)
        slot_features[:, slot] = step_features[np.maximum.accumulate(writes)[leaf_steps]]
    return LeafPaths(
        trees=trees,
        output_count=trees.output_count,
        steps=steps,
        max_depth=int(steps["depth"].max(initial=0)),
        step_offsets=np.append(0, leaf_steps + 1),
        slot_features=slot_features,
        slot_counts=steps["slot_count"][leaf_steps],
        values=trees.values[steps["node"][leaf_steps]],
        output_indices=steps["output_index"][leaf_steps],
    )


def append_empty_coalition(
    row_indices: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the arguments with the empty coalition last, so that its value can be subtracted."""
    empty_mask = np.zeros(masks.shape[1], bool)
    return np.append(row_indices, 0).astype("u4"), np.vstack([masks, empty_mask])


def to_memberships(masks: np.ndarray) -> np.ndarray:
    """Return coalition `masks` as (features, coalitions), with all bits set for a member."""
    return np.ascontiguousarray(masks.T) * ~np.uint32(0)


@compile_subroutine
def fill_coalition_slots(
    slot_features: np.ndarray, slot_count: int, memberships: np.ndarray, result: np.ndarray
) -> None:
    """Write to `result` the bitset of a leaf's slots whose feature is in each coalition."""
    for slot in range(slot_count):
        is_member = memberships[slot_features[slot]]
        slot_bit = np.uint32(1 << slot)
        lower_bits = np.uint32(slot_bit - 1)  # so that slot 0 overwrites the previous result
        for coalition in range(len(result)):
            result[coalition] = result[coalition] & lower_bits | is_member[coalition] & slot_bit


@compile_kernel
def _fill_traversal_steps(
    nodes: np.ndarray,
    roots: np.ndarray,
    output_indices: np.ndarray,
    steps: np.ndarray,
    stack: np.ndarray,
    path_features: np.ndarray,
) -> int:
    step_count = 0
    for tree in range(len(roots)):
        root_step = stack[0]
        root_step.node = roots[tree]
        root_step.parent = -1
        root_step.depth = 0
        root_step.slot_count = 0
        stack_size = 1
        while stack_size:
            stack_size -= 1
            steps[step_count] = stack[stack_size]
            step = steps[step_count]
            step.output_index = output_indices[tree]
            step_count += 1
            if step.parent >= 0:
                path_features[step.slot] = nodes[step.parent].feature_index
            node = nodes[step.node]
            if node.left < 0:
                continue
            slot = 0
            while slot < step.slot_count and path_features[slot] != node.feature_index:
                slot += 1
            for child in (node.right, node.left):
                child_step = stack[stack_size]
                child_step.node = child
                child_step.parent = step.node
                child_step.depth = step.depth + 1
                child_step.slot = slot
                child_step.slot_count = max(step.slot_count, slot + 1)
                stack_size += 1
    return step_count


@compile_kernel
def _fill_leaf_patterns(
    steps: np.ndarray,
    nodes: np.ndarray,
    left_categories: np.ndarray,
    columns: np.ndarray,
    path_patterns: np.ndarray,  # (depths, rows); preorder keeps a parent's valid for both children
    leaf_patterns: np.ndarray,  # result, (leaves, rows)
) -> None:
    leaf = 0
    for index in range(len(steps)):
        step = steps[index]
        parent = nodes[step.parent]
        slot_bit = np.uint32(1 << step.slot)
        left_bit = np.uint32(0) if parent.left == step.node else slot_bit
        right_bit = np.uint32(slot_bit - left_bit)
        values = columns[parent.column_index]
        parent_patterns = path_patterns[step.depth - 1]
        is_leaf = nodes[step.node].left < 0
        child_patterns = leaf_patterns[leaf] if is_leaf else path_patterns[step.depth]
        leaf += is_leaf
        if parent.category_offset < 0:  # a separate branch-free loop, which the compiler vectorizes
            threshold = parent.threshold
            missing_left = parent.missing_left
            for row in range(len(values)):
                value = values[row]
                is_left = (value <= threshold) | (missing_left & (value != value))
                child_patterns[row] = parent_patterns[row] | (left_bit if is_left else right_bit)
        else:
            for row in range(len(values)):
                is_left = goes_left(parent, left_categories, values[row])
                child_patterns[row] = parent_patterns[row] | (left_bit if is_left else right_bit)
