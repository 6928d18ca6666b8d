"""The sentences of an overview, for text and HTML. `words/overview.jinja` has the wording."""

import math
from typing import NamedTuple

import pandas as pd

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.inspection.given_outcomes import describe_backing_source
from xai_causal.inspection.output import format_fraction
from xai_causal.inspection.overview_data import OverviewData
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.phrases import PhraseFormatter

MAX_LISTED_CLASSES = 6
MAX_LISTED_VALUES = 8
MAX_LISTED_FEATURES = 6
MAX_DETAILED_FEATURES = 12
MIN_DETAILED_FRACTION = 0.01  # of the total importance
MIN_LISTED_FRACTION = 0.02  # of the total importance


class RankedFeature(NamedTuple):
    title: str
    importance: float
    figure: str
    backing: str | None  # None without outcomes
    backing_label: str


class OverviewViewModel:
    """The content of an overview, as unescaped text. Templates get it as `summary`."""

    format_fraction = staticmethod(format_fraction)

    def __init__(
        self,
        overview: OverviewData,
        formatter: ValueFormatter,
        template_directory: TemplateDirectory,
    ) -> None:
        self._overview = overview
        self._formatter = formatter
        self._template_directory = template_directory
        self.phrases = PhraseFormatter(formatter, template_directory)
        self.messages = get_message_catalog("overview", template_directory)
        self.backing_messages = get_message_catalog("backing", template_directory)

    def describe_model(self) -> str:
        messages = self.messages
        accuracy = self._overview.accuracy
        sentences = [messages.model(self._overview.model_name)]
        if accuracy is None:
            sentences.append(messages.no_outcomes())
        elif accuracy.guess is not None:
            rows = messages.evaluation_rows(accuracy.on)
            share = format_fraction(accuracy.value)
            sentences.append(messages.accuracy(share, rows, format_fraction(accuracy.guess)))
        elif not math.isnan(accuracy.value):  # R² is undefined for a constant outcome
            rows = messages.evaluation_rows(accuracy.on)
            sentences.append(messages.r2(f"{accuracy.value:.2f}", rows))
        return " ".join(sentences)

    def describe_rows(self, total_row_count: int = 0) -> str:
        """Describe the rows, which are the first of `total_row_count` if that is larger."""
        messages = self.messages
        overview = self._overview
        coverage = messages.covers(f"{overview.rows:,}")
        if total_row_count > overview.rows:
            coverage = messages.covers_first(f"{overview.rows:,}", f"{total_row_count:,}")
        sentences = [coverage, messages.predicts(self._format_class_counts())]
        if overview.measured_rows < overview.rows:
            sentences.append(messages.sampled(f"{overview.measured_rows:,}"))
        return " ".join(sentences)

    def list_cautions(self) -> list[str]:
        cautions = [
            self.phrases.messages.caution_leak(self.phrases.names(leak))
            for leak in self.phrases.context.leaks
        ]
        if left_out := self._overview.left_out:
            unlisted_count = len(left_out[MAX_LISTED_VALUES:])
            listed_values = tuple(left_out[:MAX_LISTED_VALUES])
            cautions.append(self.messages.atypical(listed_values, unlisted_count))
        return cautions

    def describe_unit(self) -> str:
        """Return the sentence that gives the unit of the effects on each row's prediction."""
        decision = self.phrases.context.decision
        if decision.task == "multiclass":
            unit = self.messages.own_class_unit(decision.scale_name)
        else:
            unit = self.phrases.unit(decision.get_scored_class(1))
        sentence = self.phrases.messages.figures(unit)
        return f"{sentence} {self.messages.geometric()}" if decision.scale == "log" else sentence

    def list_detailed_features(self) -> list[str]:
        """Return the most important features, which are shown before any others."""
        top_shares = self._overview.importance.share.iloc[:MAX_DETAILED_FEATURES]
        return list(top_shares.index[top_shares >= MIN_DETAILED_FRACTION])

    def list_ranked_features(self) -> list[RankedFeature]:
        has_outcomes = self.phrases.context.has_outcomes
        table = self._overview.importance
        return [
            RankedFeature(
                title=self._formatter.title(name),
                importance=importance,
                figure=self._formatter.effect(importance).removeprefix("+"),
                backing=backing if has_outcomes else None,
                backing_label=self.backing_messages.label(backing) if has_outcomes else "",
            )
            for name, importance, backing in zip(
                table.index, table.importance, table.backing, strict=True
            )
        ]

    def compute_doubted_shares(self) -> pd.Series:
        """Return the share of importance of the top unconfirmed and contradicted features."""
        table = self._overview.importance
        return table.share[_select_features(table, ["unconfirmed", "contradicted"])]

    def list_backing_findings(self) -> list[str]:
        """Return the paragraphs on where the data does not back the model."""
        source = describe_backing_source(self._overview.backed_by, self._template_directory)
        if not self.phrases.context.has_outcomes:
            return [source] if source else []
        messages = self.messages
        table = self._overview.importance
        unconfirmed = format_fraction((table.share * table.unconfirmed).sum())
        contradicted = format_fraction((table.share * table.contradicted).sum())
        sentences = [messages.unbacked(unconfirmed, contradicted)]
        if unconfirmed == contradicted == format_fraction(0):
            sentences = [messages.all_backed()]
        doubted = [
            messages.doubted(
                self._formatter.name(name),
                format_fraction(share),
                self.backing_messages.label(table.backing[name]),
            )
            for name, share in self.compute_doubted_shares().items()
        ]
        if doubted:
            sentences.append(messages.largest(self.phrases.join_phrases(doubted)))
        redundant = [
            messages.redundant(
                self._formatter.title(name),
                self.phrases.names(table.screened_by[name]),
                len(table.screened_by[name]),
            )
            for name in _select_features(table, ["redundant"])
        ]
        return [" ".join(sentences), *redundant, f"{source} {messages.backing_guide()}"]

    def _format_class_counts(self) -> str:
        """Return the most frequent predictions with their row counts, and a count of the rest."""
        counts = [item for item in self._overview.predictions.items() if item[1]]
        counts.sort(key=lambda item: -item[1])
        named_counts = [(self.phrases.claim(label), count) for label, count in counts]
        if len(counts) > MAX_LISTED_CLASSES + 1:
            other_counts = [count for _, count in counts[MAX_LISTED_CLASSES:]]
            other_classes = self.messages.other_classes(len(other_counts))
            named_counts[MAX_LISTED_CLASSES:] = [(other_classes, sum(other_counts))]
        return self.phrases.join_phrases(
            [self.messages.class_count(name, f"{count:,}") for name, count in named_counts]
        )


def _select_features(importance: pd.DataFrame, backings: list[str]) -> list[str]:
    """Return the most important features that have one of `backings`."""
    is_selected = importance.backing.isin(backings) & (importance.share >= MIN_LISTED_FRACTION)
    return list(importance.index[is_selected][:MAX_LISTED_FEATURES])
