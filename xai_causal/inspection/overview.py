"""The global explanation of a model, with its text, page and plot."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal._utils.types import JsonObject, VectorLike
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.errors import XaiCausalError
from xai_causal.inspection.cohorts import (
    build_cohort_summaries,
)
from xai_causal.inspection.coverage import (
    evaluate_performance,
    find_underrepresented_values,
    get_model_name,
)
from xai_causal.inspection.inputs import build_phrase_formatter
from xai_causal.inspection.measured_rows import MeasuredRows, measure_rows, predict_table
from xai_causal.inspection.neighbors import list_neighbors
from xai_causal.inspection.output import convert_to_records
from xai_causal.inspection.overview_data import OverviewData
from xai_causal.inspection.overview_view_model import OverviewViewModel
from xai_causal.rendering.plots import Bar, plot_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DETAILED_CLASSES = 4


class Overview(OverviewData):
    """The result of `Explainer.overview`. docs/population.md describes its tables."""

    def to_dict(self) -> JsonObject:
        """Return the counts, `importance` and `arguments` as JSON-compatible values."""
        accuracy = None
        if self.accuracy:
            (accuracy,) = convert_to_records(pd.DataFrame([self.accuracy]))
        return {
            "model_name": self.model_name,
            "scale": self._pipeline.predictor.decision.scale_name,
            "rows": self.rows,
            "measured_rows": self.measured_rows,
            "accuracy": accuracy,
            "backed_by": self.backed_by._asdict(),
            "left_out": self.left_out,
            "predictions": [
                {"outcome": outcome, "rows": count} for outcome, count in self.predictions.items()
            ],
            "importance": convert_to_records(self.importance.reset_index()),
            "arguments": convert_to_records(self.arguments),
            "provenance": self._phrases.context.provenance._asdict(),
        }

    def to_text(self, *, templates: TemplateDirectory = None) -> str:
        """Return the summary, the feature importance and its backing as plain text."""
        template_directory = templates or self._phrases.context.template_directory
        summary = self._build_view_model(template_directory)
        return render_template("overview.txt", template_directory, summary=summary)

    def to_html(self, *, templates: TemplateDirectory = None) -> str:
        """Return a self-contained page, which needs no network."""
        template_directory = templates or self._phrases.context.template_directory
        variables = self.build_template_context(template_directory)
        provenance = self._phrases.context.provenance
        return render_template(
            "overview.html", template_directory, provenance=provenance, **variables
        )

    def plot(self, *, ax: Axes | None = None, max_display: int = 12) -> Axes:
        """Draw the importance and backing of the top `max_display` features, on `ax` if given."""
        if not isinstance(max_display, int) or max_display < 1:
            raise XaiCausalError(f"max_display must be an integer >= 1, got {max_display!r}.")
        summary = self._build_view_model(None)
        bars = [
            Bar(
                label=feature.title,
                length=feature.importance,
                figure=feature.figure,
                backing=feature.backing,
                backing_label=feature.backing_label,
            )
            for feature in summary.list_ranked_features()[:max_display]
        ]
        caption = f"{summary.messages.importance_guide()} {summary.describe_unit()}"
        return plot_bars(bars, title=summary.messages.title(), caption=caption, ax=ax)

    def build_template_context(self, templates: TemplateDirectory = None) -> dict[str, object]:
        """Return the variables of a page with the overview, its cohorts and the graph."""
        summary = self._build_view_model(templates)
        phrases = summary.phrases
        graph = self._pipeline.causal_model.public_graph
        output_index = self._get_output_index(None)
        features = self.importance.index
        return self._build_body_context(summary) | {
            "cohorts": build_cohort_summaries(self._measured, features, output_index, phrases),
            "rules": self._pipeline.causal_model.rules,
            "graph": graph,
            "has_graph_outcomes": self._pipeline.sample.outcomes is not None,
            "neighbours": list_neighbors(graph, phrases),
            "picture": graph.to_svg({name: phrases.formatter.title(name) for name in graph.bins}),
        }

    __str__ = to_text

    def __repr__(self) -> str:
        return f"Overview({self.rows} rows, led by {', '.join(self.importance.index[:3])})"

    def _repr_html_(self) -> str:
        variables = self._build_body_context(self._build_view_model(None))
        template_directory = self._phrases.context.template_directory
        return render_template("overview_fragment.html", template_directory, **variables)

    def _build_view_model(self, templates: TemplateDirectory) -> OverviewViewModel:
        template_directory = templates or self._phrases.context.template_directory
        return OverviewViewModel(self, self._phrases.formatter, template_directory)

    def _build_body_context(self, summary: OverviewViewModel) -> dict[str, object]:
        """Return the variables of the parts that need neither JavaScript nor Graphviz."""
        decision = self._pipeline.predictor.decision
        classes = sorted(self.predictions, key=lambda label: -self.predictions[label])
        return {
            "overview": replace(self, _phrases=summary.phrases),
            "summary": summary,
            "p": summary.phrases,
            "view": summary.phrases.formatter,
            "model": self.model_name,
            "drivers": summary.list_detailed_features(),
            "scored": decision.get_scored_class(decision.class_labels.index(classes[0])),
            "classes": classes[:MAX_DETAILED_CLASSES] if decision.task == "multiclass" else [None],
            "doubted": summary.compute_doubted_shares(),
        }


def build_overview(
    pipeline: ExplanationPipeline, input_rows: pd.DataFrame, y: VectorLike | None, progress: bool
) -> Overview:
    """Predict all rows, and summarize the attributions of a sample of them."""
    table = predict_table(pipeline, input_rows, y)
    return summarize_rows(measure_rows(pipeline, table, progress))


def summarize_rows(measured: MeasuredRows) -> Overview:
    pipeline = measured.pipeline
    table = measured.table
    largest_effect = np.abs(measured.attributions.direct_effects).mean(axis=0).max()
    phrases = build_phrase_formatter(pipeline.statistics.context, largest_effect)
    class_labels = pipeline.predictor.decision.class_labels
    class_counts = np.bincount(table.class_indices, minlength=len(class_labels)).tolist()
    return Overview(
        model_name=get_model_name(pipeline),
        rows=len(table.rows),
        measured_rows=len(measured.sample_indices),
        accuracy=evaluate_performance(
            pipeline, table.outputs, table.class_indices, table.true_outcomes
        ),
        backed_by=measured.backing_source,
        left_out=find_underrepresented_values(
            pipeline, table.feature_table, table.class_indices, phrases
        ),
        predictions=dict(zip(class_labels, class_counts, strict=True)),
        _measured=measured,
        _phrases=phrases,
    )
