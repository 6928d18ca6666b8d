"""The data structures of the causal graph, and its tables of edges."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import NamedTuple, Self

import pandas as pd

from xai_causal.data.bins import Bins
from xai_causal.data.conversion import to_dataframe
from xai_causal.data.feature_groups import find_feature_groups
from xai_causal.data.schema import Schema, infer_schema
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.graph.correlations import CorrelationTable, LevelCorrelations
from xai_causal.graph.knowledge import find_cycle
from xai_causal.graph.marks import DIRECTED_MARKS, EdgeMark, merge_edges

type Level = tuple[str, int]  # A column name and an index into the names of its bins.

CONFIRMED_ORIGINS = ("user", "tiers", "rule")
_FEATURE_EDGE_COLUMNS = [
    "source",
    "target",
    "mark",
    "trusted",
    "stability",
    "arrow_stability",
    "origin",
    "confirmed",
    "strength",
]
_VALUE_EDGE_COLUMNS = [
    "source",
    "target",
    "mark",
    "r",
    "polarity",
    "trusted",
    "source_column",
    "target_column",
]


@dataclass(frozen=True)
class Edge:
    """An edge between two columns. `r[i][j]` correlates source level i with target level j.

    `stability` is the fraction of bootstrap resamples that contain the edge, and `arrow_stability`
    is the fraction in which it is also an arrow in this direction.
    """

    source: str
    target: str
    mark: EdgeMark
    trusted: bool = False
    stability: float | None = None
    origin: str = "user"
    r: CorrelationTable = ()
    arrow_stability: float | None = None

    @property
    def confirmed(self) -> bool:
        """Whether the direction comes from the user, their tiers or a computed column."""
        return self.trusted and self.origin in CONFIRMED_ORIGINS


@dataclass(frozen=True)
class Note:
    """A diagnostic from causal discovery. `graph_notes.jinja` has the message of each kind."""

    kind: str
    columns: tuple[str, ...] = ()


class ValueEdge(NamedTuple):
    """An edge between two levels, with their Pearson correlation `r`."""

    source: Level
    target: Level
    mark: EdgeMark
    r: float | None


@dataclass(frozen=True, repr=False)
class Graph:
    """The edges between columns, and the edges between levels found on each one-hot encoding."""

    target: str
    bins: Mapping[str, Bins]
    edges: tuple[Edge, ...]
    notes: tuple[Note, ...] = ()
    encodings: Mapping[str, tuple[ValueEdge, ...]] = field(default_factory=dict)
    refined: bool = True

    def __post_init__(self) -> None:
        check_choices("target", [self.target], self.bins)
        pairs = set()
        for edge in self.edges:
            self._check_edge(edge)
            pair = frozenset((edge.source, edge.target))
            if pair in pairs:
                raise XaiCausalError(
                    f"{_describe_edge(edge)} is the second one between these columns."
                )
            pairs.add(pair)
        if cycle := find_cycle((edge.source, edge.target) for edge in self.edges if edge.trusted):
            raise XaiCausalError(f"The trusted arrows form a cycle: {cycle}.")

    def weighted(self, frame: pd.DataFrame) -> Self:
        """Return this graph with `r` computed from `frame` for each edge that lacks it."""
        unweighted_edges = [edge for edge in self.edges if not edge.r]
        if not unweighted_edges:
            return self
        frame = to_dataframe(frame)
        if not set(self.bins) <= set(frame):  # A feature may be a group of the frame's columns.
            frame = find_feature_groups(frame, infer_schema(frame), {}).to_feature_frame(frame)
        for edge in unweighted_edges:
            check_choices("column", (edge.source, edge.target), frame.columns)
        correlations = LevelCorrelations(frame, self.bins, self.target)
        edges = tuple(
            replace(edge, r=edge.r or correlations.compute_table(edge.source, edge.target))
            for edge in self.edges
        )
        return replace(self, edges=edges)

    def redact_rare_levels(self, schema: Schema) -> Self:
        """Return this graph with placeholders for rare levels, which a loaded graph may name."""
        bins = dict(self.bins)
        for name, column in schema.items():
            if name in bins and column.levels:
                disclosable_levels = column.get_disclosable_levels()
                values = tuple(
                    value if value in disclosable_levels else f"rare {index}"
                    for index, value in enumerate(bins[name].values)
                )
                bins[name] = replace(bins[name], values=values)
        return replace(self, bins=bins)

    def feature_edges(self) -> pd.DataFrame:
        """Return one row per edge between columns. `strength` is the edge's largest absolute r."""
        rows = [
            (
                edge.source,
                edge.target,
                edge.mark,
                edge.trusted,
                edge.stability,
                edge.arrow_stability,
                edge.origin,
                edge.confirmed,
                max((abs(correlation) for row in edge.r for correlation in row), default=None),
            )
            for edge in self.edges
        ]
        float_dtypes = dict.fromkeys(["stability", "arrow_stability", "strength"], float)
        table = pd.DataFrame(rows, columns=_FEATURE_EDGE_COLUMNS)
        return table.astype(float_dtypes | {"trusted": bool, "confirmed": bool})

    def value_edges(self, encoding: str | None = None) -> pd.DataFrame:
        """Return one row per edge between levels, in the final graph or on one `encoding`.

        The levels of one column are mutually exclusive, and have r = -1.
        """
        trusted_pairs = {(edge.source, edge.target) for edge in self.edges if edge.trusted}
        rows = []
        for edge in self.iter_level_edges(encoding):
            source_column, source_index = edge.source
            target_column, target_index = edge.target
            source = self.bins[source_column].names[source_index]
            target = self.bins[target_column].names[target_index]
            polarity = None
            if edge.r:
                polarity = "supportive" if edge.r > 0 else "opposing"
            columns = (source_column, target_column)
            is_trusted = columns in trusted_pairs and edge.mark in DIRECTED_MARKS
            rows.append((source, target, edge.mark, edge.r, polarity, is_trusted, *columns))
        table = pd.DataFrame(rows, columns=_VALUE_EDGE_COLUMNS)
        return table.astype({"r": float, "trusted": bool})

    def iter_level_edges(self, encoding: str | None = None) -> Iterator[ValueEdge]:
        """Yield the rows of `value_edges`, with each level as a column name and an index."""
        if encoding is not None:
            check_choices("encoding", [encoding], self.encodings)
            yield from self.encodings[encoding]
            return
        merged_edges = {} if self.refined else self._merge_encodings()
        for edge in self.edges:
            level_edges = merged_edges.get(frozenset((edge.source, edge.target)))
            if not level_edges or edge.origin == "user":
                pairs = product(self.get_levels(edge.source), self.get_levels(edge.target))
                level_edges = [(source, target, edge.mark) for source, target in pairs]
            for source, target, mark in level_edges:
                # A level edge may point against its column edge, whose direction indexes `r`.
                indices = dict((source, target))
                correlation = edge.r[indices[edge.source]][indices[edge.target]] if edge.r else None
                yield ValueEdge(source, target, mark, correlation)
        for column in self.bins:
            if column != self.target:
                for source, target in combinations(self.get_levels(column), 2):
                    yield ValueEdge(source, target, "---", -1.0)

    def get_levels(self, column: str) -> list[Level]:
        """Return the levels of `column`, or only the last class of a binary outcome."""
        level_count = len(self.bins[column].names)
        if column == self.target and level_count == 2:
            return [(column, 1)]
        return [(column, index) for index in range(level_count)]

    def _check_edge(self, edge: Edge) -> None:
        check_choices("column", (edge.source, edge.target), self.bins)
        description = _describe_edge(edge)
        if edge.source == edge.target:
            raise XaiCausalError(f"{description} joins a column to itself.")
        if edge.source == self.target:
            raise XaiCausalError(f"{description} leaves the outcome, which can only be a target.")
        if edge.trusted and edge.mark not in DIRECTED_MARKS:
            raise XaiCausalError(f"{description} cannot be trusted: its mark must be --> or o->.")
        height = len(self.bins[edge.source].names)
        width = len(self.bins[edge.target].names)
        row_lengths = [len(row) for row in edge.r]
        if edge.r and row_lengths != [width] * height:
            raise XaiCausalError(
                f"{description} must have no r, or {height} rows of {width} values for its pairs "
                f"of levels, got rows of lengths {row_lengths}."
            )

    def _merge_encodings(self) -> dict[frozenset[str], list[tuple[Level, Level, EdgeMark]]]:
        """Return the union of the encodings' level edges, grouped by pair of columns."""
        columns = sorted(self.bins, key=lambda column: (column == self.target, column))
        levels = [level for column in columns for level in self.get_levels(column)]
        indices = {level: index for index, level in enumerate(levels)}
        indexed_edges = (
            ((indices[edge.source], indices[edge.target]), edge.mark)
            for edges in self.encodings.values()
            for edge in edges
        )
        sinks = {indices[level] for level in self.get_levels(self.target)}
        edges_by_pair = defaultdict(list)
        for (source_index, target_index), mark in merge_edges(indexed_edges, sinks).items():
            source = levels[source_index]
            target = levels[target_index]
            edges_by_pair[frozenset((source[0], target[0]))].append((source, target, mark))
        return edges_by_pair


def _describe_edge(edge: Edge) -> str:
    return f"The edge {edge.source!r} {edge.mark} {edge.target!r}"
