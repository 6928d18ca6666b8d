"""Edge marks, and the rule that merges several edges between one pair of nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal

EdgeMark = Literal["-->", "o->", "<->", "o-o", "---"]
DIRECTED_MARKS = ("-->", "o->")

# Marks by (source, target) index. An edge without direction has the lower index as its source, so
# the outcome, which has the highest index, is always a target.
type EdgeMarks = dict[tuple[int, int], EdgeMark]


def merge_edges(
    edges: Iterable[tuple[tuple[int, int], EdgeMark]], sinks: Collection[int]
) -> EdgeMarks:
    """Return the union of `edges`. Conflicting orientations give "---", or "o->" into a sink."""
    orientations_by_pair = defaultdict(set)
    for endpoints, mark in edges:
        pair = (min(endpoints), max(endpoints))
        orientations_by_pair[pair].add((endpoints if mark in DIRECTED_MARKS else pair, mark))
    merged: EdgeMarks = {}
    for pair, orientations in sorted(orientations_by_pair.items()):
        endpoints, mark = min(orientations)
        if len(orientations) == 1:
            merged[endpoints] = mark
        elif orientations == {(endpoints, arrow) for arrow in DIRECTED_MARKS}:
            merged[endpoints] = "o->"
        else:
            merged[pair] = "o->" if pair[1] in sinks else "---"
    return merged
