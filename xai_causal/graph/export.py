"""Serialize a graph as editable JSON, in the format that docs/graph.md describes.

The pydantic models define the stored keys. Each field is mapped explicitly, so renaming an
attribute of the graph cannot change the file.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from xai_causal._utils.types import JsonObject
from xai_causal.data.bins import Bins
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.graph.correlations import CorrelationTable
from xai_causal.graph.marks import DIRECTED_MARKS, EdgeMark
from xai_causal.graph.structure import Edge, Graph, Level, Note, ValueEdge

FORMAT_NAME = "xai-causal-graph"
FORMAT_VERSION = 2

_Fraction = Annotated[float, Field(ge=0, le=1)]
_Correlation = Annotated[float, Field(ge=-1, le=1)]
# The source column and level index, the mark, the target column and level index, and r.
_LevelEdgeRecord = tuple[str, int, EdgeMark, str, int, _Correlation | None]
type _NamedCorrelations = dict[str, dict[str, float]]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class _BinsModel(_StrictModel):
    kind: Literal["number", "category", "boolean", "date"]
    values: tuple[bool | int | float | str, ...] = ()
    pooled: Annotated[bool, BeforeValidator(bool)] = False  # Version 1 lists the pooled values.
    cuts: tuple[float, ...] = ()
    missing: bool = False
    date_format: str | None = None


class _EdgeModel(_StrictModel):
    source: str
    target: str
    mark: EdgeMark
    trusted: bool | None = None
    stability: _Fraction | None = None
    arrow_stability: _Fraction | None = None
    origin: str = "user"
    r: dict[str, dict[str, _Correlation]] | None = None


class _NoteModel(_StrictModel):
    kind: str
    columns: tuple[str, ...] = ()


class _GraphModel(_StrictModel):
    format: str
    version: int
    target: str
    refined: bool = True
    edges: list[_EdgeModel]
    bins: dict[str, _BinsModel]
    notes: list[_NoteModel] = []
    encodings: dict[str, list[_LevelEdgeRecord]] = {}


def serialize_graph(graph: Graph) -> JsonObject:
    record = _GraphModel(
        format=FORMAT_NAME,
        version=FORMAT_VERSION,
        target=graph.target,
        refined=graph.refined,
        edges=[_serialize_edge(edge, graph.bins) for edge in graph.edges],
        bins={column: _serialize_bins(bins) for column, bins in graph.bins.items()},
        notes=[_NoteModel(kind=note.kind, columns=note.columns) for note in graph.notes],
        encodings={
            encoding: [(*edge.source, edge.mark, *edge.target, edge.r) for edge in edges]
            for encoding, edges in graph.encodings.items()
        },
    )
    return record.model_dump(mode="json", exclude_unset=True)


def deserialize_graph[GraphT: Graph](graph_class: type[GraphT], data: object) -> GraphT:
    """Validate `data` of any format version, and return it as an instance of `graph_class`."""
    record = _validate_record(data)
    bins = {column: _deserialize_bins(column, stored) for column, stored in record.bins.items()}
    graph = graph_class(
        target=record.target,
        bins=bins,
        edges=tuple(_deserialize_edge(edge, bins, record.target) for edge in record.edges),
        notes=tuple(Note(kind=note.kind, columns=note.columns) for note in record.notes),
        encodings={
            encoding: tuple(map(_deserialize_level_edge, edges))
            for encoding, edges in record.encodings.items()
        },
        refined=record.refined,
    )
    levels: set[Level] = {level for column in bins for level in graph.get_levels(column)}
    for encoding, edges in graph.encodings.items():
        for edge in edges:
            for level in (edge.source, edge.target):
                if level not in levels:
                    raise XaiCausalError(
                        f"encodings.{encoding} must name levels that are in bins, got {level}."
                    )
    return graph


def _validate_record(data: object) -> _GraphModel:
    if not isinstance(data, Mapping) or data.get("format") != FORMAT_NAME:
        raise XaiCausalError(f'This is not a saved graph: it lacks "format": "{FORMAT_NAME}".')
    if data.get("version") not in range(1, FORMAT_VERSION + 1):
        raise XaiCausalError(
            f"The graph has format version {data.get('version')!r}, and this release reads "
            f"up to {FORMAT_VERSION}."
        )
    try:
        return _GraphModel.model_validate(data)
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"]))
        raise XaiCausalError(f"The graph is not valid at {location}: {details['msg']}.") from None


def _serialize_bins(bins: Bins) -> _BinsModel:
    fields = {
        "kind": bins.kind,
        "values": bins.values,
        "pooled": bins.pooled,
        "cuts": bins.cuts,
        "missing": bins.missing,
        "date_format": bins.date_format,
    }
    return _BinsModel.model_validate({key: value for key, value in fields.items() if value})


def _deserialize_bins(column: str, record: _BinsModel) -> Bins:
    if list(record.cuts) != sorted(set(record.cuts)):
        raise XaiCausalError(
            f"The cuts of {column!r} must be strictly increasing, got {list(record.cuts)}."
        )
    return Bins(
        column=column,
        kind=record.kind,
        values=record.values,
        pooled=record.pooled,
        cuts=record.cuts,
        missing=record.missing,
        date_format=record.date_format,
    )


def _serialize_edge(edge: Edge, bins: Mapping[str, Bins]) -> _EdgeModel:
    correlations = None
    if edge.r:
        correlations = {
            source_level: dict(zip(bins[edge.target].names, row, strict=True))
            for source_level, row in zip(bins[edge.source].names, edge.r, strict=True)
        }
    return _EdgeModel(
        source=edge.source,
        target=edge.target,
        mark=edge.mark,
        trusted=edge.trusted,
        stability=edge.stability,
        arrow_stability=edge.arrow_stability,
        origin=edge.origin,
        r=correlations,
    )


def _deserialize_edge(record: _EdgeModel, bins: Mapping[str, Bins], outcome: str) -> Edge:
    """Return the stored edge. One that was reversed or directed by hand gets the origin "user"."""
    check_choices("column", (record.source, record.target), bins)
    source = record.source
    target = record.target
    is_directed = record.mark in DIRECTED_MARKS
    if source == outcome and not is_directed:
        source, target = target, source
    source_levels = bins[source].names
    target_levels = bins[target].names
    edge = Edge(
        source=source,
        target=target,
        mark=record.mark,
        trusted=is_directed,
        stability=record.stability,
        origin="user",
    )

    # If source and target were swapped by hand, `r` is still keyed in the old direction.
    if transposed := _read_correlations(record.r, target_levels, source_levels):
        return replace(edge, r=tuple(zip(*transposed, strict=True)))
    correlations = _read_correlations(record.r, source_levels, target_levels)
    if record.r and not correlations:
        raise XaiCausalError(
            f"The r of the edge {source!r} {record.mark} {target!r} must be keyed by the levels of "
            "these columns. Remove it to have it computed from the data."
        )
    # A learned arrow has both stabilities, so this edge was given its direction by hand.
    if is_directed and record.stability is not None and record.arrow_stability is None:
        return replace(edge, r=correlations)
    return replace(
        edge,
        trusted=is_directed if record.trusted is None else record.trusted,
        origin=record.origin,
        r=correlations,
        arrow_stability=record.arrow_stability,
    )


def _read_correlations(
    stored: _NamedCorrelations | None, row_levels: tuple[str, ...], column_levels: tuple[str, ...]
) -> CorrelationTable:
    """Return `stored` as a table, or an empty table unless its keys are exactly these levels."""
    if not stored or set(stored) != set(row_levels):
        return ()
    if any(set(row) != set(column_levels) for row in stored.values()):
        return ()
    return tuple(tuple(stored[row][column] for column in column_levels) for row in row_levels)


def _deserialize_level_edge(record: _LevelEdgeRecord) -> ValueEdge:
    source_column, source_index, mark, target_column, target_index, correlation = record
    source = (source_column, source_index)
    target = (target_column, target_index)
    return ValueEdge(source=source, target=target, mark=mark, r=correlation)
