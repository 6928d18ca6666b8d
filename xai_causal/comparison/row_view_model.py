"""Build the table and the sentences that compare one row's attributions with SHAP."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.messages import MessageCatalog, get_message_catalog
from xai_causal.comparison.records import AttributionPair, Difference, RowComparison
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.full_view_model import FullExplanationViewModel
from xai_causal.rendering.layouts import FULL_DETAIL

MAX_TABLE_ROWS = 8
MAX_DIFFERENCES_PER_KIND = 2


class RenderedTable(NamedTuple):
    """A table of formatted strings. The first column holds labels, and the others hold numbers."""

    head: list[str]
    lines: list[list[str]]


@dataclass(frozen=True)
class RowComparisonViewModel:
    """One element of the template variable `rows`."""

    view: ExplanationFormatter
    headline: str
    unit: str
    summary: str
    differences: list[str]
    table: RenderedTable
    bars: list[tuple[float, float, float] | None]  # (shap, direct, total), indexed by table row


def build_row_view_model(
    row: RowComparison, seed_count: int, template_directory: TemplateDirectory
) -> RowComparisonViewModel:
    formatter = ExplanationFormatter(row.explanation)
    if formatter.scale == 100:  # the methods often differ by less than one percentage point
        formatter.decimals = max(formatter.decimals, 1)
    view_model = FullExplanationViewModel(formatter, template_directory, FULL_DETAIL)
    renderer = _RowRenderer(
        formatter=formatter,
        view_model=view_model,
        messages=get_message_catalog("comparison", template_directory),
        seed_count=seed_count,
    )

    differences = _select_differences(row.differences)
    pairs_by_feature = {pair.column: pair for pair in row.attribution_pairs}
    sentences = [
        renderer.render_difference(difference, pairs_by_feature[difference.column])
        for difference in differences
    ]

    relevant_pairs = [
        pair
        for pair in row.attribution_pairs
        if formatter.facts[pair.column].read or formatter.to_fixed_point(pair.total)
    ]
    listed_features = {difference.column for difference in differences}
    listed_features.update(pair.column for pair in relevant_pairs[:MAX_TABLE_ROWS])
    listed_pairs = [pair for pair in relevant_pairs if pair.column in listed_features]
    remaining_pairs = [pair for pair in relevant_pairs if pair.column not in listed_features]
    bars = [(pair.shap, pair.direct, pair.total) for pair in listed_pairs]
    return RowComparisonViewModel(
        view=formatter,
        headline=view_model.headline,
        unit=view_model.unit,
        summary=view_model.messages.figures(view_model.unit),
        differences=sentences or [renderer.messages.alike()],
        table=renderer.render_table(row.shap_baseline, listed_pairs, remaining_pairs),
        bars=[None, *bars, None, None],  # the baseline, remainder and score rows have no bars
    )


def _select_differences(differences: Sequence[Difference]) -> list[Difference]:
    """Return the first `MAX_DIFFERENCES_PER_KIND` differences of each kind, grouped by kind."""
    groups = defaultdict(list)
    for difference in differences:
        groups[difference.kind].append(difference)
    return [
        difference for group in groups.values() for difference in group[:MAX_DIFFERENCES_PER_KIND]
    ]


@dataclass(frozen=True)
class _RowRenderer:
    formatter: ExplanationFormatter
    view_model: FullExplanationViewModel
    messages: MessageCatalog
    seed_count: int

    def render_table(
        self,
        shap_baseline: float,
        listed_pairs: Sequence[AttributionPair],
        remaining_pairs: Sequence[AttributionPair],
    ) -> RenderedTable:
        """Return rows for the baselines, each listed feature, the remainder and the score."""
        formatter = self.formatter
        baseline_row = self.view_model.start
        score_row = self.view_model.end
        table_rows = [[baseline_row.name, formatter.score(shap_baseline), baseline_row.effect, ""]]
        for pair in listed_pairs:
            value = self.view_model.phrases.format_value(pair.column, pair.value)
            effects = map(formatter.effect, (pair.shap, pair.direct, pair.total))
            table_rows.append([f"{formatter.title(pair.column)}: {value}", *effects])
        if remaining_pairs:
            if len(remaining_pairs) > 1:
                label = self.view_model.messages.rest(len(remaining_pairs))
            else:
                label = formatter.title(remaining_pairs[0].column)
            shap_sum = formatter.effect(sum(pair.shap for pair in remaining_pairs))
            direct_sum = formatter.effect(sum(pair.direct for pair in remaining_pairs))
            table_rows.append([label.rstrip("."), shap_sum, direct_sum, ""])
        table_rows.append([score_row.name, score_row.effect, score_row.effect, ""])
        header = [self.messages.head(key) for key in ("fact", "shap", "direct", "total")]
        return RenderedTable(header, table_rows)

    def render_difference(self, difference: Difference, pair: AttributionPair) -> str:
        if difference.kind == "upstream":
            return self._render_upstream_difference(difference, pair)
        feature_phrase = self._format_feature(pair.column)
        if difference.partner:
            partner_phrase = self._format_feature(difference.partner)
            effect = self.formatter.effect(difference.amount)
            return self.messages.interaction(feature_phrase, partner_phrase, effect)
        details = self.messages.gap(
            feature_phrase,
            self.formatter.effect(pair.shap),
            self.formatter.effect(pair.direct),
            self.seed_count,
            self._format_range(pair.shap_range),
            self._format_range(pair.direct_range),
        )
        return getattr(self.messages, difference.kind)(details)

    def _render_upstream_difference(self, difference: Difference, pair: AttributionPair) -> str:
        # Rounding before the subtraction makes the three printed numbers add up.
        direct = self.formatter.to_fixed_point(pair.direct)
        total = self.formatter.to_fixed_point(pair.total)
        mediators = list(dict.fromkeys(path.through[0] for path in difference.paths))
        is_certain = all(path.certain for path in difference.paths)
        macro = self.messages.upstream if is_certain else self.messages.doubtful_upstream
        return macro(
            self._format_feature(pair.column),
            self.formatter.signed(direct),
            self.formatter.signed(total - direct),
            self.view_model.phrases.names(mediators),
            self.formatter.signed(total),
        )

    def _format_feature(self, feature: str) -> str:
        return self.view_model.phrases.format_noun_phrase(self.formatter.facts[feature])

    def _format_range(self, bounds: tuple[float, float]) -> str:
        low, high = map(self.formatter.effect, bounds)
        return self.messages.stayed(low) if low == high else self.messages.ran(low, high)
