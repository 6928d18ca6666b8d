"""Sensitivity analysis: which edges are found at each significance level."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.types import TableLike
from xai_causal.discovery.discover import discover
from xai_causal.discovery.sensitivity_plot import plot_sensitivity
from xai_causal.errors import XaiCausalError
from xai_causal.graph.causal_graph import CausalGraph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_ALPHAS = (0.0001, 0.001, 0.01, 0.05, 0.1)
_REVERSED_MARKS = {"-->": "<--", "o->": "<-o"}


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """The causal graph at each significance level."""

    alphas: tuple[float, ...]
    graphs: tuple[CausalGraph, ...]

    @property
    def table(self) -> pd.DataFrame:
        """One row per column pair, with its edge mark at each alpha, or "" for no edge.

        The column `share` is the fraction of alphas at which the pair has an edge.
        """
        labels = self._alpha_labels
        marks_by_pair: dict[tuple[str, str], dict[str, str]] = {}
        for label, graph in zip(labels, self.graphs, strict=True):
            for edge in graph.edges:
                pair = (edge.source, edge.target)
                mark: str = edge.mark
                if (edge.target, edge.source) in marks_by_pair:
                    pair = (edge.target, edge.source)
                    mark = _REVERSED_MARKS.get(mark, mark)
                marks_by_pair.setdefault(pair, {})[label] = mark
        pairs = sorted(marks_by_pair, key=lambda pair: (-len(marks_by_pair[pair]), pair))
        rows = []
        for pair in pairs:
            marks = [marks_by_pair[pair].get(label, "") for label in labels]
            rows.append([*pair, *marks, len(marks_by_pair[pair]) / len(labels)])
        return pd.DataFrame(rows, columns=["source", "target", *labels, "share"])

    @property
    def _alpha_labels(self) -> list[str]:
        return [str(alpha) for alpha in self.alphas]

    def to_text(self) -> str:
        rows = self.table.to_dict("records")
        return render_template("graph_sensitivity.txt", rows=rows, levels=self._alpha_labels)

    def plot(self) -> Figure:
        """Draw `table` as a matplotlib figure."""
        return plot_sensitivity(self.table, self._alpha_labels)

    def __repr__(self) -> str:
        return self.to_text()


def sensitivity(
    data: TableLike, target: str, *, alphas: Iterable[float] = DEFAULT_ALPHAS, **options: Any
) -> Sensitivity:
    """Learn the graph at several significance levels, to show which edges depend on the level.

    Args:
        data: A DataFrame that contains the target.
        target: The name of the outcome column.
        alphas: The significance levels.
        **options: Options of `discover`, except `alpha`. Here `bootstrap` defaults to 0.
    """
    sorted_alphas = tuple(sorted(set(alphas)))
    if "alpha" in options:
        raise XaiCausalError(
            f"sensitivity takes a list `alphas` instead of `alpha`, got alpha={options['alpha']!r}."
        )
    if not sorted_alphas:
        raise XaiCausalError("alphas must contain at least 1 significance level, got 0.")
    options = {"bootstrap": 0} | options
    graphs = tuple(discover(data, target, alpha=alpha, **options) for alpha in sorted_alphas)
    return Sensitivity(sorted_alphas, graphs)
