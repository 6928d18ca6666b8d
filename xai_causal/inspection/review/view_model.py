"""The sentences and the pictures of a review, as unescaped text. Templates get it as `review`."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.inspection.output import format_fraction
from xai_causal.inspection.review.data import ReviewData
from xai_causal.inspection.review.drift import MIN_DRIFT_ROWS
from xai_causal.inspection.review.finding import Finding
from xai_causal.inspection.review.significance import FAMILY_ALPHA
from xai_causal.inspection.review.statements import (
    FigureBar,
    MeanScores,
    ReviewStatement,
    UndecidedFeatures,
)
from xai_causal.inspection.review.wording import ReviewWording
from xai_causal.rendering.formatting import format_config_key

MAX_PICTURED_FEATURES = 8  # besides those with a finding
MAX_DRIFT_PARTS = 5  # besides those with a finding


class FindingView(NamedTuple):
    rank: int
    kind: str
    label: str
    subject: str
    detail: str
    advice: str
    examples: str
    bars: list[FigureBar]


class FeatureBar(NamedTuple):
    title: str
    share: float
    figure: str
    findings: list[FindingView]


class DriftPart(NamedTuple):
    title: str
    figure: str
    interval: str
    extents: tuple[float, ...]  # the shift and its bounds, as fractions of the largest magnitude


class ReviewViewModel:
    def __init__(self, review: ReviewData, template_directory: TemplateDirectory) -> None:
        self._review = review
        self._formatter = review._formatter
        self._overview_messages = get_message_catalog("overview", template_directory)
        self.wording = ReviewWording(review._formatter, template_directory)
        self.messages = self.wording.messages

    def describe_rows(self) -> str:
        review = self._review
        messages = self._overview_messages
        sentences = [messages.model(review.model_name), messages.covers(f"{review.rows:,}")]
        if review.measured_rows < review.rows:
            sentences.append(messages.sampled(f"{review.measured_rows:,}"))
        if accuracy := review.accuracy:
            rows = messages.evaluation_rows(accuracy.on)
            if accuracy.on == "given":
                rows = self.messages.labeled_rows()
            if accuracy.guess is not None:
                figure, guess = map(format_fraction, (accuracy.value, accuracy.guess))
                sentences.append(messages.accuracy(figure, rows, guess))
            elif not math.isnan(accuracy.value):
                sentences.append(messages.r2(f"{accuracy.value:.2f}", rows))
        return " ".join(sentences)

    def summarize_findings(self) -> str:
        """Return the count of each kind, and the kinds that were not tested."""
        counts = Counter(finding.kind for finding in self._review._findings)
        join_phrases = self.wording.phrases.join_phrases
        sentences = [self.messages.no_findings()]
        if counts:
            parts = [self.messages.kind_count(kind, count) for kind, count in counts.items()]
            sentences = [self.messages.finding_counts(join_phrases(parts))]
        if self._review.untested:
            labels = [self.messages.kind_plural(kind) for kind in self._review.untested]
            sentences.append(self.messages.untested_summary(join_phrases(labels)))
        return " ".join(sentences)

    def list_cautions(self) -> list[str]:
        return [statement.render_text(self.wording) for statement in self._review._cautions]

    def list_findings(self) -> list[FindingView]:
        findings = enumerate(self._review._findings, start=1)
        return [self._build_finding_view(rank, finding) for rank, finding in findings]

    def list_feature_bars(self) -> list[FeatureBar]:
        """Return the features with the largest shares, and every other that has a finding."""
        shares = self._review._shares
        views = list(zip(self._review._findings, self.list_findings(), strict=True))
        bars = []
        for index, name in enumerate(sorted(shares, key=lambda name: -shares[name])):
            findings = [
                view
                for finding, view in views
                if name in finding.features and finding.kind != "weak_segment"
            ]
            if findings or (index < MAX_PICTURED_FEATURES and shares[name] > 0):
                title = self._formatter.title(name)
                bars.append(
                    FeatureBar(title, shares[name], format_fraction(shares[name]), findings)
                )
        return bars

    def describe_drift(self) -> str:
        """Return the mean scores at fit and here, or "" if drift was not tested."""
        statement = self._build_mean_scores()
        return statement.render_text(self.wording) if statement else ""

    def describe_drift_unit(self) -> str:
        phrases = self.wording.phrases
        scored_class = phrases.context.decision.get_scored_class(self._get_drift_output_index())
        return phrases.messages.figures(phrases.unit(scored_class))

    def list_drift_parts(self) -> list[DriftPart]:
        """Return the largest shifts, the rest and their total, or nothing without a finding."""
        drift = self._review._drift
        drifted = [item.features[0] for item in self._review._findings if item.kind == "drift"]
        if drift is None or not drifted:
            return []
        formatter = self._formatter
        names = list(self._review._shares)
        output_index = self._get_drift_output_index()
        shifts = drift.shifts[:, output_index]
        half_widths = drift.half_widths[:, output_index]
        scale = max((np.abs(shifts) + half_widths).max(), abs(shifts.sum()))
        total = formatter.to_fixed_point(drift.means[output_index])
        total -= formatter.to_fixed_point(drift.fit_means[output_index])

        parts = []
        remainder = total
        for position, index in enumerate(np.argsort(-np.abs(shifts), kind="stable")):
            fixed_point = formatter.to_fixed_point(shifts[index])
            if names[index] in drifted or (position < MAX_DRIFT_PARTS and fixed_point):
                bounds = shifts[index] + half_widths[index] * np.array([0, -1, 1])
                figure, low, high = map(formatter.effect, bounds)
                interval = self.wording.phrases.messages.span(low, high)
                title = formatter.title(names[index])
                parts.append(DriftPart(title, figure, interval, tuple(bounds / scale)))
                remainder -= fixed_point
        for title, amount in ((self.messages.rest(), remainder), (self.messages.total(), total)):
            extent = float(np.clip(amount * formatter.resolution / scale, -1, 1))
            parts.append(DriftPart(title, formatter.signed(amount), "", (extent,)))
        return parts

    def list_limits(self) -> list[str]:
        """Return what was not tested, and what no review can see."""
        review = self._review
        limits = []
        for reason in dict.fromkeys(review.untested.values()):
            kinds = [kind for kind in review.untested if review.untested[kind] == reason]
            labels = self.wording.phrases.join_phrases(list(map(self.messages.kind_plural, kinds)))
            min_count = MIN_DRIFT_ROWS if reason == "few_rows" else review._min_outcome_count
            limits.append(self.messages.untested(labels, reason, f"{min_count:,}"))
        if undecided := self._build_undecided_features():
            limits.append(undecided.render_text(self.wording))
        if "weak_segment" not in review.untested:
            limits.append(self.messages.small_segments(f"{review._min_segment_size:,}"))
        return [*limits, self.messages.confounding(), self.messages.control(f"{FAMILY_ALPHA:.0%}")]

    def list_statements(self) -> list[ReviewStatement]:
        """Return every statement that the text and the page print."""
        review = self._review
        statements = [item for finding in review._findings for item in finding.statements]
        optional_statements = (self._build_mean_scores(), self._build_undecided_features())
        return [*review._cautions, *statements, *filter(None, optional_statements)]

    def _build_finding_view(self, rank: int, finding: Finding) -> FindingView:
        wording = self.wording
        ids = [self._review._example_ids[index] for index in finding.example_indices]
        return FindingView(
            rank=rank,
            kind=finding.kind,
            label=self.messages.kind_label(finding.kind),
            subject=wording.phrases.names(finding.features),
            detail=" ".join(statement.render_text(wording) for statement in finding.statements),
            advice=self.messages.advice(finding.kind),
            examples=wording.phrases.join_phrases(list(map(format_config_key, ids))),
            bars=[bar for statement in finding.statements for bar in statement.list_bars(wording)],
        )

    def _get_drift_output_index(self) -> int:
        """Return the output whose score the features moved most."""
        drift = self._review._drift
        return int(np.abs(drift.shifts).sum(axis=0).argmax()) if drift else 0

    def _build_mean_scores(self) -> MeanScores | None:
        drift = self._review._drift
        if drift is None:
            return None
        index = self._get_drift_output_index()
        scored_class = self._formatter.context.decision.get_scored_class(index)
        return MeanScores(
            scored_class, drift.fit_row_count, drift.fit_means[index], drift.means[index]
        )

    def _build_undecided_features(self) -> UndecidedFeatures | None:
        names = self._review.undecided
        share = sum(self._review._shares[name] for name in names)
        return UndecidedFeatures(names, share) if names else None
