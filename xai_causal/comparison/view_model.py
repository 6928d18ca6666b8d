"""Build the template variables of a comparison. Its text is in `words/comparison.jinja`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from xai_causal._utils.templating.environment import TemplateDirectory, render_template
from xai_causal._utils.templating.filters import format_number
from xai_causal._utils.templating.messages import MessageCatalog, get_message_catalog
from xai_causal.comparison.records import Agreement, ComparisonData, MetricComparison
from xai_causal.comparison.row_view_model import MAX_TABLE_ROWS, RenderedTable, build_row_view_model
from xai_causal.rendering.formatting import ExplanationFormatter, capitalize_first


def render_comparison(
    comparison: ComparisonData, layout: str, template_directory: TemplateDirectory
) -> str:
    """Render `comparison` with the template named `layout`."""
    messages = get_message_catalog("comparison", template_directory)
    rows = [
        build_row_view_model(row, comparison.seeds, template_directory) for row in comparison.rows
    ]
    formatter = rows[0].view
    renderer = _SummaryRenderer(comparison, formatter, messages)
    return render_template(
        layout,
        template_directory,
        comparison=comparison,
        view=formatter,
        say=messages,
        rows=rows,
        averages=renderer.render_baselines(),
        facts=renderer.render_importance_table(),
        agreement=renderer.render_agreement_table(),
        measures=renderer.render_metric_table(),
        curves=renderer.render_curve_table(),
        wins=renderer.render_shap_advantages(),
        method=messages.method(
            comparison.shap_version, comparison.shap_algorithm, comparison.seeds
        ),
        ticks=_compute_axis_ticks(comparison, formatter.scale),
    )


@dataclass(frozen=True)
class _SummaryRenderer:
    """Renders the sections that aggregate over all compared rows."""

    comparison: ComparisonData
    formatter: ExplanationFormatter
    messages: MessageCatalog

    def render_baselines(self) -> str:
        first_row = self.comparison.rows[0]
        baseline = self.formatter.score(first_row.explanation.baseline)
        shap_baseline = self.formatter.score(first_row.shap_baseline)
        if shap_baseline == baseline:
            return self.messages.averages_agree(baseline)
        reference_row_count = f"{self.formatter.context.reference_row_count:,}"
        return self.messages.averages_differ(
            shap_baseline, baseline, self.comparison.background_rows, reference_row_count
        )

    def render_importance_table(self) -> RenderedTable:
        importances = _compute_mean_absolute_effects(self.comparison)
        table_rows = [
            [self.formatter.title(feature), *map(self._format_effect, means)]
            for feature, means in importances[:MAX_TABLE_ROWS]
        ]
        return self._build_table(("fact", "shap", "direct", "total", "gap"), table_rows)

    def render_agreement_table(self) -> RenderedTable:
        table_rows = []
        for name in Agreement._fields:
            values = [
                self._format_metric_value(name, getattr(agreement, name))
                for agreement in self.comparison.agreements.values()
            ]
            table_rows.append([self.messages.agreement(name, self.comparison.top), *values])
        return self._build_table(("against", "direct", "total"), table_rows)

    def render_metric_table(self) -> RenderedTable:
        table_rows = []
        for metric in self.comparison.metrics:
            label, value, shap_value = self._format_metric(metric)
            better = self.messages.head(metric.better)
            table_rows.append([capitalize_first(label), value, shap_value, better])
        return self._build_table(("measure", "ours", "shap", "better"), table_rows)

    def render_curve_table(self) -> RenderedTable:
        curves = self.comparison.lines
        # The first column of each test, which holds the direct effects, is named after the test.
        keys = [curve.test if curve.order == "direct" else curve.order for curve in curves]
        table_rows = [
            [str(feature_count), *(self._format_effect(curve.leads[step]) for curve in curves)]
            for step, feature_count in enumerate(curves[0].columns)
        ]
        return self._build_table(["facts", *keys], table_rows)

    def render_shap_advantages(self) -> list[str]:
        phrases = []
        for metric in self.comparison.metrics:
            if metric.better == "shap":
                label, value, shap_value = self._format_metric(metric)
                phrases.append(self.messages.win(label, shap_value, value))
        summary = self.messages.wins("; ".join(phrases)) if phrases else self.messages.no_wins()
        return [summary, self.messages.wins_trees(), self.messages.wins_plots()]

    def _build_table(self, header_keys: Iterable[str], rows: list[list[str]]) -> RenderedTable:
        return RenderedTable([self.messages.head(key) for key in header_keys], rows)

    def _format_effect(self, effect: float) -> str:
        return self.formatter.effect(effect).lstrip("+")

    def _format_metric(self, metric: MetricComparison) -> tuple[str, str, str]:
        """Return the metric's label, the explainer's value and shap's value."""
        return (
            self.messages.measure(metric.name, self.comparison.top),
            self._format_metric_value(metric.name, metric.ours),
            self._format_metric_value(metric.name, metric.shap),
        )

    def _format_metric_value(self, name: str, value: float | None) -> str:
        if value is None:
            return self.messages.undefined()
        match name:
            case "deletion" | "insertion":
                return format_number(value * self.formatter.scale, 3)
            case "model_rows" | "model_rows_with_setup" | "model_calls":
                return f"{value:,}"
            case "seconds" | "seconds_with_setup":
                return self.messages.seconds(format_number(value, 2))
            case "rank":
                return f"{value:.2f}"
            case "spread":
                return f"{value:.1%}"
            case _:
                return f"{value:.0%}"


def _compute_axis_ticks(comparison: ComparisonData, scale: float) -> list[float]:
    """Return y-axis ticks that cover zero and every faithfulness curve."""
    margins = [0, *(margin * scale for curve in comparison.lines for margin in curve.leads)]
    locator = MaxNLocator(5, steps=[1, 2, 5, 10])
    return list(locator.tick_values(min(margins), max(margins)))


def _compute_mean_absolute_effects(comparison: ComparisonData) -> list[tuple[str, np.ndarray]]:
    """Return each feature's mean absolute (shap, direct, total, direct - shap).

    The features are sorted by descending mean absolute direct effect.
    """
    effects_by_feature = defaultdict(list)
    for row in comparison.rows:
        for pair in row.attribution_pairs:
            effects = (pair.shap, pair.direct, pair.total, pair.direct - pair.shap)
            effects_by_feature[pair.column].append(effects)
    means = {name: np.abs(values).mean(axis=0) for name, values in effects_by_feature.items()}
    return sorted(means.items(), key=lambda item: -item[1][1])
