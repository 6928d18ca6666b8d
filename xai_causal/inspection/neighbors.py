"""The graph as adjacency lists with sign and strength, which fit a page of any width."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from xai_causal.data.bins import Bins
from xai_causal.data.schema import Column
from xai_causal.graph.structure import Edge, Graph
from xai_causal.inspection.groups import format_interval
from xai_causal.rendering.phrases import PhraseFormatter


class LevelCorrelation(NamedTuple):
    """The correlation `r` between the indicators of a neighbor's level and of a node's level."""

    own: str
    other: str
    r: float


class GraphNeighbor(NamedTuple):
    fact: str
    way: str  # its relation to the node: "causes", "caused" or "tied"
    strength: float
    ties: list[LevelCorrelation]  # the largest and the smallest correlation


def list_neighbors(graph: Graph, phrases: PhraseFormatter) -> dict[str, list[GraphNeighbor]]:
    """Return the neighbors of the target and of each connected feature, strongest first."""
    level_names = {
        name: _format_level_names(bins, phrases)
        for name, bins in graph.bins.items()
        if name != graph.target
    }
    class_names = list(map(phrases.claim, graph.bins[graph.target].values))
    level_names[graph.target] = class_names or [phrases.messages.higher(phrases.format_target())]

    neighbors: dict[str, list[GraphNeighbor]] = {graph.target: []}
    for edge in graph.edges:
        correlations = _get_informative_correlations(graph, edge, phrases)
        strength = float(np.abs(correlations).max())
        source_relation, target_relation = _get_edge_directions(edge)
        for neighbor, node, matrix, relation in (
            (edge.source, edge.target, correlations, source_relation),
            (edge.target, edge.source, correlations.T, target_relation),
        ):
            if neighbor != graph.target:
                extremes = _find_extremes(matrix, level_names[neighbor], level_names[node])
                entry = GraphNeighbor(neighbor, relation, strength, extremes)
                neighbors.setdefault(node, []).append(entry)
    for entries in neighbors.values():
        entries.sort(key=lambda entry: -entry.strength)
    return neighbors


def _get_informative_correlations(graph: Graph, edge: Edge, phrases: PhraseFormatter) -> np.ndarray:
    """Return the edge's (source levels, target levels) correlations, with redundant ones zeroed."""
    correlations = np.array(edge.r, dtype=float)
    classes = graph.bins[graph.target].values
    if edge.target == graph.target and len(classes) == 2:  # the two classes differ only in sign
        scored_class = phrases.context.decision.class_labels[-1]
        scored_index = classes.index(scored_class) if scored_class in classes else 1
        correlations[:, 1 - scored_index] = 0
    # Joint missingness is rarely the reason for an edge.
    both_have_missing = graph.bins[edge.source].missing and graph.bins[edge.target].missing
    if both_have_missing and min(correlations.shape) > 2:
        correlations[-1, -1] = 0
    return correlations


def _find_extremes(
    correlations: np.ndarray, row_names: list[str], column_names: list[str]
) -> list[LevelCorrelation]:
    extremes = []
    for flat_index in (correlations.argmax(), correlations.argmin()):
        row, column = np.unravel_index(flat_index, correlations.shape)
        value = correlations[row, column]
        if round(value, 2):
            extremes.append(LevelCorrelation(row_names[row], column_names[column], float(value)))
    return extremes


def _format_level_names(bins: Bins, phrases: PhraseFormatter) -> list[str]:
    column = phrases.context.schema[bins.column]
    messages = phrases.messages
    if bins.values or bins.pooled:
        labels = [phrases.format_value(column.name, value) for value in bins.values]
        if bins.pooled:
            labels.append(messages.rare())
    elif bins.cuts:
        labels = _format_bin_intervals(bins, column, phrases)
    else:
        labels = [messages.given()]
    if bins.missing:
        labels.append(messages.missing())
    return [messages.noun_plain(phrases.formatter.name(column.name), label) for label in labels]


def _format_bin_intervals(bins: Bins, column: Column, phrases: PhraseFormatter) -> list[str]:
    def format_bounds(low: float, high: float) -> str:
        return format_interval(phrases, column, column.decode_value(low), column.decode_value(high))

    is_integer = column.is_integer and column.kind == "number"
    step = 1 if is_integer else 0
    edges = [math.floor(cut) if is_integer else cut for cut in bins.cuts]
    return [
        phrases.messages.up_to(format_bounds(edges[0], edges[0])),
        *(format_bounds(low + step, high) for low, high in pairwise(edges)),
        phrases.messages.over(format_bounds(edges[-1], edges[-1])),
    ]


def _get_edge_directions(edge: Edge) -> tuple[str, str]:
    """Return the relation of the source to the target, and of the target to the source."""
    return ("causes", "caused") if edge.confirmed else ("tied", "tied")
