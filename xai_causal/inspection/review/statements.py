"""The typed statements of a review. `tests/oracle/test_review_statements.py` checks each kind."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

from xai_causal._utils.types import Scalar
from xai_causal.inspection.output import format_fraction
from xai_causal.inspection.review.conditions import Condition
from xai_causal.inspection.review.wording import ReviewWording


class FigureBar(NamedTuple):
    label: str
    figure: str
    value: float


class ReviewStatement(ABC):
    """A claim about the model on the reviewed rows. The fields are its subjects and figures."""

    @abstractmethod
    def render_text(self, wording: ReviewWording) -> str:
        """Return the statement as one line of unescaped text."""

    def list_bars(self, wording: ReviewWording) -> list[FigureBar]:
        """Return the figures that a page draws as bars."""
        return []


@dataclass(frozen=True)
class LeakFound(ReviewStatement):
    features: tuple[str, ...]
    is_leak_at_fit: bool
    is_leak_here: bool | None  # None if the reviewed rows have too few outcomes

    def render_text(self, wording: ReviewWording) -> str:
        names = wording.phrases.names(self.features)
        return wording.messages.leak(
            names, len(self.features), self.is_leak_at_fit, self.is_leak_here
        )


@dataclass(frozen=True)
class DirectionContradicted(ReviewStatement):
    features: tuple[str, ...]
    on: Literal["given", "fitted"]

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.contradicted(wording.phrases.names(self.features), self.on)


@dataclass(frozen=True)
class EffectUnconfirmed(ReviewStatement):
    features: tuple[str, ...]

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.unconfirmed(wording.phrases.names(self.features))


@dataclass(frozen=True)
class BackingLost(ReviewStatement):
    features: tuple[str, ...]
    verdict: Literal["contradicted", "unconfirmed", "weakened"]

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.unstable(wording.phrases.names(self.features), self.verdict)


@dataclass(frozen=True)
class EffectShare(ReviewStatement):
    features: tuple[str, ...]
    share: float

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.share(len(self.features), format_fraction(self.share))


@dataclass(frozen=True)
class ErrorWithoutEffect(ReviewStatement):
    """The Brier score or the RMSE, before and after subtracting the features' Shapley values."""

    features: tuple[str, ...]
    error: float
    error_without: float

    def render_text(self, wording: ReviewWording) -> str:
        figures = map(wording.format_error, (self.error, self.error_without))
        return wording.messages.error_without(wording.is_regression, *figures)

    def list_bars(self, wording: ReviewWording) -> list[FigureBar]:
        labels = (wording.messages.metric(wording.is_regression), wording.messages.bar_without())
        return [
            FigureBar(label, wording.format_error(value), value)
            for label, value in zip(labels, (self.error, self.error_without), strict=True)
        ]


@dataclass(frozen=True)
class MeanScores(ReviewStatement):
    scored_class: Scalar
    fit_row_count: int
    fit_mean: float
    mean: float

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.mean_scores(
            wording.format_mean_score_name(self.scored_class),
            f"{self.fit_row_count:,}",
            wording.formatter.score(self.fit_mean),
            wording.formatter.score(self.mean),
        )


@dataclass(frozen=True)
class ScoreShift(ReviewStatement):
    feature: str
    scored_class: Scalar
    shift: float
    low: float
    high: float

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.shift(
            wording.formatter.name(self.feature),
            wording.format_mean_score_name(self.scored_class),
            wording.phrases.context.decision.scale_name,
            *map(wording.formatter.effect, (self.shift, self.low, self.high)),
        )


@dataclass(frozen=True)
class FrequencyChange(ReviewStatement):
    condition: Condition
    fit_fraction: float
    fraction: float

    def render_text(self, wording: ReviewWording) -> str:
        figures = map(format_fraction, (self.fit_fraction, self.fraction))
        return wording.messages.frequency(wording.format_conditions([self.condition]), *figures)

    def list_bars(self, wording: ReviewWording) -> list[FigureBar]:
        label = wording.messages.bar_frequency(wording.format_conditions([self.condition]))
        return [
            FigureBar(label, format_fraction(self.fraction), self.fraction),
            FigureBar(
                wording.messages.bar_at_fit(), format_fraction(self.fit_fraction), self.fit_fraction
            ),
        ]


@dataclass(frozen=True)
class SegmentError(ReviewStatement):
    """The error rate or the mean absolute error, over all rows with an outcome."""

    conditions: tuple[Condition, ...]
    row_count: int
    loss: float
    other_loss: float

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.segment(
            wording.is_regression,
            f"{self.row_count:,}",
            wording.format_conditions(self.conditions),
            *map(wording.format_loss, (self.loss, self.other_loss)),
        )

    def list_bars(self, wording: ReviewWording) -> list[FigureBar]:
        messages = wording.messages
        labels = (messages.bar_segment(wording.is_regression), messages.bar_elsewhere())
        return [
            FigureBar(label, wording.format_loss(value), value)
            for label, value in zip(labels, (self.loss, self.other_loss), strict=True)
        ]


@dataclass(frozen=True)
class SegmentConfirmed(ReviewStatement):
    conditions: tuple[Condition, ...]
    loss: float
    other_loss: float

    def render_text(self, wording: ReviewWording) -> str:
        figures = map(wording.format_loss, (self.loss, self.other_loss))
        return wording.messages.segment_confirmed(*figures)


@dataclass(frozen=True)
class ExpectedErrorRate(ReviewStatement):
    conditions: tuple[Condition, ...]
    rate: float

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.expected_errors(format_fraction(self.rate))


@dataclass(frozen=True)
class UndecidedFeatures(ReviewStatement):
    features: tuple[str, ...]
    share: float

    def render_text(self, wording: ReviewWording) -> str:
        names = wording.phrases.names(self.features, max_count=6)
        return wording.messages.undecided(names, format_fraction(self.share))


@dataclass(frozen=True)
class RowsSeenAtFit(ReviewStatement):
    row_count: int

    def render_text(self, wording: ReviewWording) -> str:
        return wording.messages.seen_at_fit(f"{self.row_count:,}")
