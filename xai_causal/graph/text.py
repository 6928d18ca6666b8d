"""Export the causal graph as text, as a networkx graph and as GraphML."""

import io
import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import pandas as pd

from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.templating.filters import strip_control_characters
from xai_causal.errors import check_choices
from xai_causal.graph.marks import DIRECTED_MARKS
from xai_causal.graph.structure import Graph

if TYPE_CHECKING:
    import networkx as nx


def is_value_view(by: str, encoding: str | None) -> bool:
    """Return whether the nodes of an export are levels, as they always are for an `encoding`."""
    check_choices("view", [by], ("column", "value"))
    return by == "value" or encoding is not None


def render_text(graph: Graph, *, by: str, encoding: str | None) -> str:
    by_value = is_value_view(by, encoding)
    if by_value:
        edges = graph.value_edges(encoding)
        edges = edges[edges.source_column != edges.target_column]
        source_columns = edges.source_column
        target_columns = edges.target_column
    else:
        edges = graph.feature_edges()
        source_columns = edges.source
        target_columns = edges.target
    connected_columns = {*source_columns, *target_columns}
    is_outcome_edge = target_columns == graph.target
    return render_template(
        "graph.txt",
        graph=graph,
        by_value=by_value,
        encoding=encoding,
        edges=_to_records(pd.concat([edges[is_outcome_edge], edges[~is_outcome_edge]])),
        alone=[column for column in graph.bins if column not in connected_columns],
    )


def build_networkx_graph(graph: Graph, *, by: str, encoding: str | None) -> nx.DiGraph:
    import networkx as nx

    by_value = is_value_view(by, encoding)
    network = nx.DiGraph(target=graph.target)
    for column, bins in graph.bins.items():
        nodes = [column]
        if by_value:
            nodes = [bins.names[index] for _, index in graph.get_levels(column)]
        network.add_nodes_from(nodes, column=column, outcome=column == graph.target)
    for edge in _to_records(graph.value_edges(encoding) if by_value else graph.feature_edges()):
        source = edge.pop("source")
        target = edge.pop("target")
        attributes = {str(key): value for key, value in edge.items() if value is not None}
        network.add_edge(source, target, **attributes)
        if edge["mark"] not in DIRECTED_MARKS:
            network.add_edge(target, source, **attributes)
    return network


def render_graphml(graph: Graph, *, by: str, encoding: str | None) -> str:
    import networkx as nx

    network = build_networkx_graph(graph, by=by, encoding=encoding)
    buffer = io.BytesIO()
    nx.write_graphml_xml(network, buffer, named_key_ids=True)
    lines = buffer.getvalue().decode().split("\n")
    return "\n".join(map(sanitize_xml_text, lines))


def sanitize_xml_text(text: str) -> str:
    """Return `text` on one line, without the characters that XML 1.0 forbids even if escaped."""
    single_line = strip_control_characters(text)
    return re.sub(r"[\ud800-\udfff\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", single_line)


def _to_records(table: pd.DataFrame) -> list[dict[Hashable, Any]]:
    """Return one dictionary per row, with None for missing values."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
