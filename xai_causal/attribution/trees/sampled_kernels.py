"""The compiled traversals of `sampled`.

The last axis of `totals` has the sum over the 64 background rows, and the sum over the lower half
minus the sum over the upper half.
"""

import numpy as np

from xai_causal._utils.compiler import compile_kernel, compile_subroutine
from xai_causal.attribution.trees.ensemble import goes_left
from xai_causal.attribution.trees.intrinsics import Bitset, count_bits, count_trailing_zeros

BITSET_SIZE = 64
BUCKET_COUNT = 16  # traversals are summed in buckets before their differences are squared
MAX_PATH_FEATURES = 64  # a leaf behind more divergent features has a negligible Shapley weight
MAX_STACK_SIZE = 4096
ALL_BITS = np.uint64(2**BITSET_SIZE - 1)
LOWER_HALF_BITS = np.uint64(2 ** (BITSET_SIZE // 2) - 1)
NO_BITS = np.uint64(0)
STACK_FRAME_DTYPE = np.dtype(
    [
        ("samples", "u8"),  # the background rows that reach the node
        ("foreground_bits", "u8"),  # the features, or coalitions, that follow the foreground row
        ("background_bits", "u8"),  # the features that follow the background rows
        ("node", "i4"),
        ("last_feature", "i4"),  # the latest entry of `path_features`
        ("path_length", "i4"),  # the number of features at which the rows diverged
        ("foreground_count", "i4"),  # how many of those follow the foreground row
    ]
)


def allocate_stack() -> np.ndarray:
    return np.empty(MAX_STACK_SIZE, STACK_FRAME_DTYPE)


@compile_kernel
def fill_split_masks(
    nodes: np.ndarray,
    left_categories: np.ndarray,
    node_offsets: np.ndarray,  # (trees + 1,)
    background_matrix: np.ndarray,
    background_indices: np.ndarray,  # (repeats, trees, 64)
    split_masks: np.ndarray,  # result, (repeats, nodes)
) -> None:
    for repeat in range(len(background_indices)):
        for tree in range(len(node_offsets) - 1):
            for bit in range(BITSET_SIZE):
                row_values = background_matrix[background_indices[repeat, tree, bit]]
                for node_index in range(node_offsets[tree], node_offsets[tree + 1]):
                    node = nodes[node_index]
                    if node.left >= 0:
                        is_left = goes_left(node, left_categories, row_values[node.column_index])
                        split_masks[repeat, node_index] |= np.uint64(is_left) << np.uint64(bit)


@compile_kernel
def accumulate_shapley_values(
    nodes: np.ndarray,
    left_categories: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    output_indices: np.ndarray,
    split_masks: np.ndarray,
    matrix: np.ndarray,
    shapley_weights: np.ndarray,
    stack: np.ndarray,
    path_features: np.ndarray,
    totals: np.ndarray,  # result, (rows, buckets, margins, features, 2)
) -> None:
    """Add every leaf's contributions to `totals`.

    From index 1, `path_features` lists the features at which the rows diverged: `index` if the path
    follows the foreground row, and `~index` otherwise. The frame's two bitsets hold the same
    indices modulo 64, so the list is searched only if there are more than 64 features.
    """
    has_bit_collisions = totals.shape[3] > BITSET_SIZE
    for traversal in range(len(roots) * len(split_masks)):
        tree = traversal // len(split_masks)
        left_samples = split_masks[traversal % len(split_masks)]
        for row in range(len(matrix)):
            row_values = matrix[row]
            row_totals = totals[row, traversal % BUCKET_COUNT]
            size = _push_frame(stack, 0, roots[tree], ALL_BITS, NO_BITS, NO_BITS, 0, 0, 0)
            while size:
                size -= 1
                frame = stack[size]
                node_index = np.uint32(frame.node)
                samples = frame.samples
                foreground_bits = frame.foreground_bits
                background_bits = frame.background_bits
                last_feature = frame.last_feature
                path_length = np.int64(frame.path_length)
                foreground_count = np.int64(frame.foreground_count)
                path_features[path_length] = last_feature
                while nodes[node_index].left >= 0:
                    node = nodes[node_index]
                    feature_bit = np.uint64(1) << np.uint64(node.feature_index & BITSET_SIZE - 1)
                    is_foreground = foreground_bits & feature_bit != NO_BITS
                    is_background = background_bits & feature_bit != NO_BITS
                    if has_bit_collisions and (is_foreground or is_background):
                        is_foreground, is_background = _find_feature_on_path(
                            path_features, path_length, node.feature_index
                        )
                    value = row_values[np.uint32(node.column_index)]
                    is_left = goes_left(node, left_categories, value)
                    foreground_child = node.left if is_left else node.right
                    other_child = node.right if is_left else node.left
                    opposite = left_samples[node_index] ^ (ALL_BITS if is_left else NO_BITS)
                    divergent = NO_BITS if is_foreground else samples & opposite
                    node_index = np.uint32(foreground_child)
                    if not divergent or path_length == MAX_PATH_FEATURES:
                        continue
                    # The samples that agree with the foreground row continue unchanged.
                    size = _push_frame(
                        stack, size, foreground_child, samples ^ divergent, foreground_bits,
                        background_bits, last_feature, path_length, foreground_count,
                    )  # fmt: skip
                    samples = divergent
                    if not is_background:  # the feature is new on the path, so take both branches
                        path_length += 1
                        size = _push_frame(
                            stack, size, foreground_child, samples, foreground_bits | feature_bit,
                            background_bits, node.feature_index, path_length, foreground_count + 1,
                        )  # fmt: skip
                        last_feature = ~node.feature_index
                        path_features[path_length] = last_feature
                        background_bits |= feature_bit
                    node_index = np.uint32(other_child)

                sample_count = count_bits(samples)
                half_difference = 2 * count_bits(samples & LOWER_HALF_BITS) - sample_count
                background_count = path_length - foreground_count
                for output in range(values.shape[1]):
                    feature_totals = row_totals[output_indices[tree] + output]
                    leaf_value = values[node_index, output]
                    gain = leaf_value * shapley_weights[foreground_count, background_count]
                    loss = -leaf_value * shapley_weights[background_count, foreground_count]
                    for index in range(1, path_length + 1):
                        entry = path_features[index]
                        contribution = gain if entry >= 0 else loss
                        feature_index = np.uint32(entry ^ entry >> 31)  # undoes ~ without a branch
                        feature_totals[feature_index, 0] += contribution * sample_count
                        feature_totals[feature_index, 1] += contribution * half_difference


@compile_kernel
def accumulate_coalition_values(
    nodes: np.ndarray,
    left_categories: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    output_indices: np.ndarray,
    split_masks: np.ndarray,
    matrix: np.ndarray,  # (blocks, encoded columns)
    block_starts: np.ndarray,  # (blocks,), the index of each block's first coalition
    block_coalitions: np.ndarray,  # (blocks,), bitsets of all coalitions
    memberships: np.ndarray,  # (blocks, features), bitsets of the coalitions with the feature
    stack: np.ndarray,
    totals: np.ndarray,  # result, (buckets, margins, coalitions, 2)
) -> None:
    for traversal in range(len(roots) * len(split_masks)):
        tree = traversal // len(split_masks)
        left_samples = split_masks[traversal % len(split_masks)]
        bucket = traversal % BUCKET_COUNT
        for block in range(len(matrix)):
            size = _push_coalitions(stack, 0, roots[tree], ALL_BITS, block_coalitions[block])
            while size:
                size -= 1
                node_index = stack[size].node
                samples = stack[size].samples
                coalitions = stack[size].foreground_bits
                node = nodes[node_index]
                if node.left < 0:
                    sample_count = count_bits(samples)
                    half_difference = 2 * count_bits(samples & LOWER_HALF_BITS) - sample_count
                    for output in range(values.shape[1]):
                        leaf_value = values[node_index, output]
                        output_index = output_indices[tree] + output
                        block_totals = totals[bucket, output_index, block_starts[block] :]
                        remaining = coalitions
                        while remaining:
                            coalition = count_trailing_zeros(remaining)
                            block_totals[coalition, 0] += leaf_value * sample_count
                            block_totals[coalition, 1] += leaf_value * half_difference
                            remaining &= remaining - np.uint64(1)
                    continue
                is_left = goes_left(node, left_categories, matrix[block, node.column_index])
                foreground_child = node.left if is_left else node.right
                other_child = node.right if is_left else node.left
                with_feature = coalitions & memberships[block, node.feature_index]
                without_feature = coalitions ^ with_feature
                opposite = left_samples[node_index] ^ (ALL_BITS if is_left else NO_BITS)
                divergent = samples & opposite if without_feature else NO_BITS
                overridden = divergent if with_feature else NO_BITS
                agreeing = samples ^ divergent
                size = _push_coalitions(stack, size, other_child, divergent, without_feature)
                size = _push_coalitions(stack, size, foreground_child, overridden, with_feature)
                size = _push_coalitions(stack, size, foreground_child, agreeing, coalitions)


@compile_subroutine
def _find_feature_on_path(
    path_features: np.ndarray, path_length: int, feature_index: int
) -> tuple[bool, bool]:
    """Return whether the feature follows the foreground row, and whether the background rows."""
    is_foreground = False
    is_background = False
    for index in range(1, path_length + 1):
        is_foreground |= path_features[index] == feature_index
        is_background |= path_features[index] == ~feature_index
    return is_foreground, is_background


@compile_subroutine
def _push_frame(
    stack: np.ndarray,
    size: int,
    node: int,
    samples: Bitset,
    foreground_bits: Bitset,
    background_bits: Bitset,
    last_feature: int,
    path_length: int,
    foreground_count: int,
) -> int:
    """Return the new stack size. To avoid a branch, an empty frame is written but not counted."""
    frame = stack[np.uint64(size)]
    frame.node = node
    frame.samples = samples
    frame.foreground_bits = foreground_bits
    frame.background_bits = background_bits
    frame.last_feature = last_feature
    frame.path_length = path_length
    frame.foreground_count = foreground_count
    return size + ((samples != NO_BITS) & (size + 1 < len(stack)))


@compile_subroutine
def _push_coalitions(
    stack: np.ndarray, size: int, node: int, samples: Bitset, coalitions: Bitset
) -> int:
    return _push_frame(stack, size, node, samples, coalitions, NO_BITS, 0, 0, 0)
