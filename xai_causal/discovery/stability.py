"""Decide which arrows are trusted: those from background knowledge, and bootstrap-stable ones."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from xai_causal.graph.knowledge import EdgeConstraints, find_cycle
from xai_causal.graph.marks import DIRECTED_MARKS, EdgeMarks
from xai_causal.graph.structure import CONFIRMED_ORIGINS, Edge

MIN_STABILITY = 0.75


def unorient_unstable_edges(
    edge_marks: EdgeMarks,
    resamples: Sequence[EdgeMarks],
    forbidden: np.ndarray,
    uncertain_edges: Container[tuple[int, int]],
) -> EdgeMarks:
    """Replace each unstable or uncertain arrow by "o-o", unless its reverse is forbidden."""
    edge_counts, arrow_counts = _count_edge_occurrences(resamples)
    stable_marks: EdgeMarks = {}
    for pair, mark in edge_marks.items():
        source, target = pair
        is_unstable = arrow_counts[pair] < MIN_STABILITY * edge_counts[frozenset(pair)]
        is_reversible = mark in DIRECTED_MARKS and not forbidden[target, source]
        if is_reversible and (is_unstable or pair in uncertain_edges):
            stable_marks[min(pair), max(pair)] = "o-o"
        else:
            stable_marks[pair] = mark
    return stable_marks


def assess_edge_stability(
    names: Sequence[str],
    edge_marks: EdgeMarks,
    resamples: Sequence[EdgeMarks],
    *,
    encoding_edges: EdgeMarks,
    user_constraints: EdgeConstraints,
    required: np.ndarray,
) -> list[Edge]:
    """Return named edges with their origin, bootstrap stability and trust.

    `encoding_edges` is the merged graph of the dual encoding. `required` holds the arrows that the
    user requires, and those into computed columns.
    """
    edge_counts, arrow_counts = _count_edge_occurrences(resamples)
    edge_marks = dict(edge_marks)
    for source, target in np.argwhere(required).tolist():
        edge_marks.pop((target, source), None)
        edge_marks[source, target] = "-->"
    outcome = len(names) - 1
    precedes = user_constraints.precedes
    edges = []
    for (source, target), mark in sorted(edge_marks.items()):
        if required[source, target]:
            origin = "user" if user_constraints.required[source, target] else "rule"
        elif target != outcome and (precedes[source, target] or precedes[target, source]):
            origin = "tiers"
            if not precedes[source, target]:
                source, target = target, source
            if mark not in DIRECTED_MARKS:
                mark = "o->"
        elif (source, target) in encoding_edges or (target, source) in encoding_edges:
            origin = "encoding"
        else:
            origin = "refinement"
        edge = Edge(names[source], names[target], mark, origin=origin)
        if resamples and not required[source, target]:
            edge = replace(
                edge, stability=edge_counts[frozenset((source, target))] / len(resamples)
            )
            if mark in DIRECTED_MARKS:
                edge = replace(edge, arrow_stability=arrow_counts[source, target] / len(resamples))
        edges.append(edge)

    trusted = _select_trusted_arrows(edges)
    return [replace(edge, trusted=(edge.source, edge.target) in trusted) for edge in edges]


def _select_trusted_arrows(edges: Sequence[Edge]) -> set[tuple[str, str]]:
    """Return the confirmed arrows, and add the stable ones that close no cycle, stablest first."""
    trusted = []
    stabilities = {}
    for edge in edges:
        if edge.origin in CONFIRMED_ORIGINS:
            trusted.append((edge.source, edge.target))
        elif edge.arrow_stability is not None and edge.arrow_stability >= MIN_STABILITY:
            stabilities[edge.source, edge.target] = edge.arrow_stability
    has_cycle = find_cycle([*trusted, *stabilities]) is not None
    for arrow in sorted(stabilities, key=stabilities.__getitem__, reverse=True):
        if not has_cycle or find_cycle([*trusted, arrow]) is None:
            trusted.append(arrow)
    return set(trusted)


def _count_edge_occurrences(
    resamples: Sequence[EdgeMarks],
) -> tuple[Counter[frozenset[int]], Counter[tuple[int, int]]]:
    """Count the resamples that contain each unordered pair, and those that contain each arrow."""
    edge_counts = Counter(frozenset(pair) for graph in resamples for pair in graph)
    arrow_counts = Counter(
        pair for graph in resamples for pair, mark in graph.items() if mark in DIRECTED_MARKS
    )
    return edge_counts, arrow_counts
