"""The public `CausalGraph`: a `Graph` with methods to save, load, export and draw it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from xai_causal._utils.atomic import write_atomically
from xai_causal._utils.types import JsonObject
from xai_causal.errors import XaiCausalError
from xai_causal.graph import drawing, export, text
from xai_causal.graph.structure import Graph

if TYPE_CHECKING:
    import networkx as nx

type FeatureLabels = Mapping[str, str] | None


class CausalGraph(Graph):
    """A causal graph over the features of a table, with the outcome as a sink.

    Each export takes `by`, which is "column" for features or "value" for their levels. With
    `encoding`, "drop-first" or "drop-last", it shows the edges found on that one-hot encoding.
    `labels` maps feature names to display names.
    """

    def to_dict(self) -> JsonObject:
        """Return the graph in the JSON format of `save`."""
        return export.serialize_graph(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, object]) -> Self:
        """Validate and load the result of `to_dict`, which may have been edited."""
        return export.deserialize_graph(cls, data)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"

    def save(self, path: str | Path) -> None:
        """Write the graph as JSON that can be edited and loaded again."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a graph that `save` wrote."""
        try:
            data = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise XaiCausalError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise XaiCausalError(f"{path} is not valid JSON: {error}.") from error
        return cls.from_dict(data)

    def to_text(self, *, by: str = "column", encoding: str | None = None) -> str:
        return text.render_text(self, by=by, encoding=encoding)

    def to_networkx(self, *, by: str = "column", encoding: str | None = None) -> nx.DiGraph:
        """Return a DiGraph with one edge per arrow, and two opposite edges for any other mark."""
        return text.build_networkx_graph(self, by=by, encoding=encoding)

    def to_graphml(self, *, by: str = "column", encoding: str | None = None) -> str:
        return text.render_graphml(self, by=by, encoding=encoding)

    def to_dot(
        self, labels: FeatureLabels = None, *, by: str = "column", encoding: str | None = None
    ) -> str:
        return drawing.render_dot(self, labels, by=by, encoding=encoding)

    def to_svg(
        self, labels: FeatureLabels = None, *, by: str = "column", encoding: str | None = None
    ) -> str:
        """Return an <svg> element that can be inlined in HTML."""
        return drawing.render_svg(self.to_dot(labels, by=by, encoding=encoding))

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        return self.to_svg().replace("<svg ", '<svg style="max-width: 100%; height: auto" ', 1)

    def __repr__(self) -> str:
        counts = f"{len(self.bins)} columns, {len(self.edges)} edges"
        return f"CausalGraph(target={self.target!r}, {counts})"
