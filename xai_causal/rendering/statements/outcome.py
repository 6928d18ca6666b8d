"""Statements about the prediction, its score and the baseline."""

import math
import re
from dataclasses import dataclass
from typing import Any

from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.fitting.row_ids import RowIdentifier
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement

FIFTY_PERCENT_PATTERN = re.compile(r"50(\.0+)?%")
NARROW_MARGIN_LOG_ODDS = 0.2  # about 55% against 45%


@dataclass(frozen=True)
class PredictedClass(Statement):
    row: RowIdentifier
    claim: Any
    is_narrow: bool

    def render_text(self, phrases: PhraseFormatter) -> str:
        outcome = phrases.claim(self.claim)
        if self.is_narrow:
            outcome = phrases.messages.narrowly(outcome)
        return _render_headline(phrases, self.row, outcome)


@dataclass(frozen=True)
class PredictedValue(Statement):
    row: RowIdentifier
    score: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        outcome = phrases.formatter.score(self.score)
        if phrases.context.has_named_target or phrases.labels.score:
            outcome = phrases.messages.estimate(outcome, phrases.format_target())
        return _render_headline(phrases, self.row, outcome)


@dataclass(frozen=True)
class ClassScore(Statement):
    """The score of the class `scored`, compared with the baseline."""

    scored: Any
    is_predicted: bool  # whether `scored` is the predicted class
    score: float
    baseline: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        name = phrases.score_name(self.scored)
        if self.is_predicted and phrases.has_generic_score_name:
            name = messages.chance_of_that()
        score = phrases.formatter.score(self.score)
        is_level = score == phrases.formatter.score(self.baseline)
        if is_level and not phrases.formatter.has_link:
            has_group = phrases.context.comparison_group_label is not None
            return messages.summary_as_usual(name, score, has_group)
        return messages.summary(name, score, _format_baseline(phrases, self.baseline))


@dataclass(frozen=True)
class LabelShare(Statement):
    """The fraction of the reference rows that a labels-only model assigns to `scored`."""

    scored: Any
    baseline: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        baseline = _format_baseline(phrases, self.baseline)
        return phrases.messages.summary_of_labels(phrases.claim(self.scored), baseline)


@dataclass(frozen=True)
class SideOfBaseline(Statement):
    side: str  # "above", "below", or "level" if both figures are printed alike
    baseline: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        noun = "baseline" if phrases.formatter.has_link else "average"
        reference = _format_reference(phrases, f"the_{noun}", self.baseline)
        return getattr(phrases.messages, f"summary_{self.side}")(reference)


@dataclass(frozen=True)
class SideOfThreshold(Statement):
    claim: str
    baseline: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        baseline = _format_baseline(phrases, self.baseline)
        return phrases.messages.summary_against_threshold(phrases.claim(self.claim), baseline)


@dataclass(frozen=True)
class Threshold(Statement):
    threshold: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.turns_at(phrases.formatter.score(self.threshold))


@dataclass(frozen=True)
class LabelDisagrees(Statement):
    """The model's label is not the class that its probability implies."""

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.label_disagrees()


@dataclass(frozen=True)
class EffectUnit(Statement):
    scored: Any

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.figures(phrases.unit(self.scored))


def build_headline(explanation: ExplanationData) -> Statement:
    if explanation.context.decision.task == "regression":
        return PredictedValue(explanation.name, explanation.score)
    return PredictedClass(explanation.name, explanation.prediction, _has_narrow_margin(explanation))


def build_summary(explanation: ExplanationData, formatter: ValueFormatter) -> list[Statement]:
    """Return the statements that compare the score with the baseline and the threshold."""
    context = explanation.context
    baseline = explanation.baseline
    if formatter.task == "regression":
        if context.decision.has_user_threshold:
            return [SideOfThreshold(explanation.verdict, baseline)]
        is_level = formatter.score(explanation.score) == formatter.score(baseline)
        return [SideOfBaseline("level" if is_level else explanation.verdict, baseline)]
    if context.outputs_labels_only:
        return [LabelShare(explanation.scored, baseline)]

    is_predicted = explanation.scored == explanation.prediction
    statements: list[Statement] = [
        ClassScore(explanation.scored, is_predicted, explanation.score, baseline)
    ]
    threshold = explanation.threshold
    if threshold is not None and not FIFTY_PERCENT_PATTERN.fullmatch(formatter.score(threshold)):
        statements.append(Threshold(threshold))
    if explanation.margin < 0:
        statements.append(LabelDisagrees())
    return statements


def _render_headline(phrases: PhraseFormatter, row: RowIdentifier, outcome: str) -> str:
    if row_name := phrases.format_row_identifier(row):
        return phrases.messages.named_headline(row_name, outcome)
    return phrases.messages.headline(outcome)


def _format_baseline(phrases: PhraseFormatter, baseline: float) -> str:
    macro_name = "at_baseline" if phrases.formatter.has_link else "usual"
    return _format_reference(phrases, macro_name, baseline)


def _format_reference(phrases: PhraseFormatter, macro_name: str, baseline: float) -> str:
    """Call the macro `macro_name`, or its variant that names the comparison group."""
    messages = phrases.messages
    score = phrases.formatter.score(baseline)
    group = phrases.context.comparison_group_label
    if group is None:
        return getattr(messages, macro_name)(score)
    return getattr(messages, f"{macro_name}_for")(score, group or messages.group())


def _has_narrow_margin(explanation: ExplanationData) -> bool:
    context = explanation.context
    if context.decision.has_margin_scores:
        return False  # raw decision scores have no unit in which to judge a margin
    if context.decision.scale == "log-odds":
        return abs(explanation.margin) < NARROW_MARGIN_LOG_ODDS
    if explanation.threshold is None:
        return explanation.margin < explanation.score * -math.expm1(-NARROW_MARGIN_LOG_ODDS)
    if context.outputs_labels_only:
        return False
    sigmoid_slope = explanation.threshold * (1 - explanation.threshold)
    return abs(explanation.margin) < NARROW_MARGIN_LOG_ODDS * sigmoid_slope
