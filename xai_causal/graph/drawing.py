"""Render the causal graph as DOT source, and as an image with Graphviz."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from xai_causal._utils.templating.environment import render_template
from xai_causal.errors import XaiCausalError
from xai_causal.graph.marks import EdgeMark
from xai_causal.graph.structure import Graph
from xai_causal.graph.text import is_value_view, sanitize_xml_text

MAX_LEVEL_EDGES_PER_PAIR = 3  # A refined edge joins all level pairs, so only the strongest show.
MAX_LAYERED_EDGES = 150  # A layered layout of more edges is slow and unreadable.
MAX_LAYERED_NODES = 60  # With more nodes, a layer is many screens wide.


class _DrawnNode(NamedTuple):
    label: str
    is_outcome: bool


class _DrawnEdge(NamedTuple):
    source: Hashable
    target: Hashable
    mark: EdgeMark
    is_confirmed: bool
    correlation: float | None


type _Drawing = tuple[dict[Hashable, _DrawnNode], list[_DrawnEdge]]


def render_dot(
    graph: Graph, labels: Mapping[str, str] | None, *, by: str, encoding: str | None
) -> str:
    titles = {column: (labels or {}).get(column, column) for column in graph.bins}
    if is_value_view(by, encoding):
        nodes, edges = _build_level_drawing(graph, titles, encoding)
    else:
        nodes, edges = _build_feature_drawing(graph, titles)
    node_ids = {key: f"n{index}" for index, key in enumerate(nodes)}
    return render_template(
        "graph.dot",
        nodes=[
            (node_ids[key], _quote_dot_label(node.label), node.is_outcome)
            for key, node in nodes.items()
        ],
        edges=[
            edge._replace(source=node_ids[edge.source], target=node_ids[edge.target])
            for edge in edges
        ],
        layered=len(edges) <= MAX_LAYERED_EDGES and len(nodes) <= MAX_LAYERED_NODES,
    )


def render_svg(source: str) -> str:
    """Return an <svg> element with its natural size and a viewBox, so that CSS can scale it."""
    document = render_image(source, "svg").decode()
    element = document[document.index("<svg") :]
    element = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", element)
    return element.replace("<svg ", '<svg role="img" aria-label="Causal graph" ', 1)


def render_image(source: str, output_format: str) -> bytes:
    """Lay out the DOT `source`, and return the image in a Graphviz `output_format`."""
    try:
        import pygraphviz
    except ImportError as error:
        raise XaiCausalError(f"Pictures need pygraphviz, which failed to load: {error}") from error
    graph = pygraphviz.AGraph(string=source)
    if output_format == "png":
        graph.graph_attr.update(dpi=144, size="40,40")
    return graph.draw(format=output_format, prog=graph.graph_attr["layout"])


def _build_feature_drawing(graph: Graph, titles: Mapping[str, str]) -> _Drawing:
    edges = [
        _DrawnEdge(edge.source, edge.target, edge.mark, edge.confirmed, correlation=None)
        for edge in graph.edges
    ]
    return {name: _DrawnNode(title, name == graph.target) for name, title in titles.items()}, edges


def _build_level_drawing(graph: Graph, titles: Mapping[str, str], encoding: str | None) -> _Drawing:
    edges_by_pair = defaultdict(list)
    for edge in graph.iter_level_edges(encoding):
        source_column, _ = edge.source
        target_column, _ = edge.target
        if source_column != target_column:
            edges_by_pair[source_column, target_column].append(edge)
    max_edges = MAX_LEVEL_EDGES_PER_PAIR if graph.refined and encoding is None else None
    confirmed_pairs = {(edge.source, edge.target) for edge in graph.edges if edge.confirmed}
    edges = []
    levels = set(graph.get_levels(graph.target))
    for pair, level_edges in edges_by_pair.items():
        is_confirmed = pair in confirmed_pairs and encoding is None
        for edge in sorted(level_edges, key=lambda edge: -abs(edge.r or 0))[:max_edges]:
            edges.append(_DrawnEdge(edge.source, edge.target, edge.mark, is_confirmed, edge.r))
            levels.update((edge.source, edge.target))
    labels = {name: replace(bins, column=titles[name]).names for name, bins in graph.bins.items()}
    nodes: dict[Hashable, _DrawnNode] = {
        (column, index): _DrawnNode(labels[column][index], column == graph.target)
        for column, index in sorted(levels)
    }
    return nodes, edges


def _quote_dot_label(label: str) -> str:
    """Return a quoted DOT string in which Graphviz interprets no escape or entity of `label`."""
    lines = textwrap.wrap(sanitize_xml_text(label), 28, max_lines=4, placeholder="…")
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
