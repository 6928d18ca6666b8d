"""Bar charts for notebooks. matplotlib is imported on first use, since it is slow to load."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from xai_causal._utils.templating.filters import strip_control_characters
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.rendering.layouts import build_view_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POSITIVE_COLOR = "#17629e"
NEGATIVE_COLOR = "#a8450a"
NEUTRAL_COLOR = "#7b8794"
# A bar with one of these backings is hollow. Any other is filled.
HATCH_BY_BACKING = {"redundant": "....", "unconfirmed": "", "contradicted": "xxxx"}
LABEL_WIDTH = 36  # in characters
CAPTION_WIDTH = 68


class Bar(NamedTuple):
    label: str
    length: float  # in units of the score
    figure: str
    backing: str | None  # None for a remainder, and without outcomes
    backing_label: str


def plot_explanation(explanation: ExplanationData, ax: Axes | None) -> Axes:
    """Draw the points of the standard text, and their remainder, as signed bars."""
    context = explanation.context
    view_model = build_view_model(explanation, "standard", context.template_directory)
    backing_messages = get_message_catalog("backing", context.template_directory)
    formatter = view_model.formatter
    fixed_point_scale = formatter.scale * 10**formatter.decimals
    bars = []
    for point in filter(None, [*view_model.points, view_model.rest]):
        has_backing = point.number and context.has_outcomes
        bar = Bar(
            label=f"{point.number}. {point.text}" if point.number else point.text,
            length=point.units / fixed_point_scale,
            figure=point.effect,
            backing=point.backing if has_backing else None,
            backing_label=backing_messages.label(point.backing) if has_backing else "",
        )
        bars.append(bar)
    title = f"{view_model.headline} {view_model.summary}"
    caption = " ".join([view_model.messages.figures(view_model.unit), *view_model.cautions])
    return plot_bars(bars, title=title, caption=caption, ax=ax)


def plot_bars(bars: Sequence[Bar], *, title: str, caption: str, ax: Axes | None) -> Axes:
    """Draw `bars` from top to bottom. Sign and backing are also given in words and by shape."""
    labels = [_wrap_text(bar.label, LABEL_WIDTH, max_lines=3) for bar in bars]
    if ax is None:
        import matplotlib.pyplot as plt

        line_count = max((label.count("\n") + 1 for label in labels), default=1)
        height = 1.4 + len(bars) * (0.16 + 0.16 * line_count)
        _, ax = plt.subplots(figsize=(8, height), layout="constrained")

    for position, bar in enumerate(bars):
        color = POSITIVE_COLOR if bar.length > 0 else NEGATIVE_COLOR
        if bar.backing is None:
            color = NEUTRAL_COLOR
        hatch = HATCH_BY_BACKING.get(bar.backing or "")
        fill_color = color if hatch is None else "none"
        ax.barh(position, bar.length, 0.6, color=fill_color, edgecolor=color, hatch=hatch)

    # Users' text may contain "$", which must not start mathtext.
    positions = range(len(bars))
    ax.set_yticks(positions, labels, parse_math=False, fontsize=9)
    figures = [f"{bar.figure}  {bar.backing_label}".strip() for bar in bars]
    figure_axis = ax.secondary_yaxis("right")
    figure_axis.set_yticks(positions, figures, parse_math=False, fontsize=9)
    figure_axis.tick_params(length=0)
    figure_axis.spines[:].set_visible(False)
    ax.set_title(_wrap_text(title, CAPTION_WIDTH), parse_math=False, fontsize=10)
    ax.set_xlabel(_wrap_text(caption, CAPTION_WIDTH), parse_math=False, fontsize=8)
    ax.set_xticks([])
    ax.set_ylim(len(bars) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.axvline(0, color=NEUTRAL_COLOR, linewidth=0.8)
    return ax


def _wrap_text(text: str, width: int, max_lines: int | None = None) -> str:
    line = strip_control_characters(text)
    return textwrap.fill(line, width, max_lines=max_lines, placeholder="…")
