"""Plot the edges that are found at each significance level."""

from typing import TYPE_CHECKING

import pandas as pd

from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.templating.filters import strip_control_characters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_EDGES = 80
_STABLE_COLOR = "#cfe0f3"
_UNSTABLE_COLOR = "#fbe0b5"


def plot_sensitivity(edges: pd.DataFrame, alpha_labels: list[str]) -> Figure:
    """Draw a `Sensitivity.table` as a grid with one row per edge and one column per alpha."""
    from matplotlib.figure import Figure

    # The least stable edges are last, and they are the most informative if not all edges fit.
    table = edges.tail(MAX_PLOTTED_EDGES)
    captions = render_template("graph_sensitivity_plot.txt", shown=len(table), edges=len(edges))
    title, axis_label = captions.splitlines()
    width = 4.5 + 0.7 * len(alpha_labels)
    height = 1.4 + 0.26 * len(table)
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    for row, marks in enumerate(table[alpha_labels].to_numpy()):
        color = _STABLE_COLOR if all(marks) else _UNSTABLE_COLOR
        for column, mark in enumerate(marks):
            if mark:
                axes.barh(row, width=0.94, height=0.84, left=column - 0.47, color=color)
                axes.text(column, row, mark, ha="center", va="center", family="monospace")
    edge_labels = [
        f"{strip_control_characters(source):.24}, {strip_control_characters(target):.24}"
        for source, target in zip(table.source, table.target, strict=True)
    ]
    axes.set_yticks(range(len(table)), edge_labels, parse_math=False)
    axes.set_xticks(range(len(alpha_labels)), alpha_labels)
    axes.set(xlim=(-0.5, len(alpha_labels) - 0.5), ylim=(len(table) - 0.4, -0.6), xlabel=axis_label)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.suptitle(title)
    return figure
