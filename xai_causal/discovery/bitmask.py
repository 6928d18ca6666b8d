"""Sets of column indices stored as the bits of an integer, which hash and combine quickly."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np


def iter_set_bits(mask: int) -> Iterator[int]:
    """Yield the indices in `mask` in ascending order."""
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit


def to_bitmask(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)


def unpack_bitmasks(masks: Sequence[int], bit_count: int) -> np.ndarray:
    """Return a boolean matrix of shape (masks, bit_count)."""
    byte_count = (bit_count + 7) // 8
    buffer = b"".join([mask.to_bytes(byte_count, "little") for mask in masks])
    packed = np.frombuffer(buffer, np.uint8).reshape(len(masks), byte_count)
    return np.unpackbits(packed, axis=1, count=bit_count, bitorder="little").view(bool)
