"""The typed statements about a difference between two scores of one case."""

from dataclasses import dataclass
from typing import Literal

from xai_causal._utils.types import Scalar
from xai_causal.inspection.diff.wording import DiffStatement, DiffWording
from xai_causal.models.decision import DecisionRule


@dataclass(frozen=True)
class ScoreMoved(DiffStatement):
    between: Literal["rows", "models"]
    scored_class: Scalar
    before: float
    after: float

    def render_text(self, wording: DiffWording) -> str:
        name = wording.phrases.score_name(self.scored_class)
        if wording.formatter.task == "regression":
            name = wording.messages.predicted(name, wording.phrases.messages.the_prediction())
        before, after = map(wording.formatter.score, (self.before, self.after))
        if self.between == "models":
            return wording.messages.model_scores(name, before, after)
        if before == after:
            return wording.messages.score_kept(name, after)
        return wording.messages.score_moved(name, before, after, self.after > self.before)


@dataclass(frozen=True)
class DecisionMoved(DiffStatement):
    between: Literal["rows", "models"]
    before: Scalar
    after: Scalar

    def render_text(self, wording: DiffWording) -> str:
        macro = getattr(wording.messages, f"decision_of_{self.between}")
        before, after = map(wording.phrases.claim, (self.before, self.after))
        return macro(before, after, self.before == self.after)


@dataclass(frozen=True)
class ThresholdsDiffer(DiffStatement):
    champion: float
    challenger: float

    def render_text(self, wording: DiffWording) -> str:
        thresholds = map(wording.formatter.score, (self.champion, self.challenger))
        return wording.messages.thresholds(*thresholds)


@dataclass(frozen=True)
class FeaturesChanged(DiffStatement):
    changed_count: int
    feature_count: int

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.changed_count(self.changed_count, self.feature_count)


@dataclass(frozen=True)
class UnusualValue(DiffStatement):
    feature: str
    side: Literal["before", "after"]
    kind: str  # "unseen", "outside" or "missing"

    def render_text(self, wording: DiffWording) -> str:
        return wording.messages.unusual(wording.formatter.name(self.feature), self.side, self.kind)


def list_threshold_differences(
    champion: DecisionRule, challenger: DecisionRule
) -> list[DiffStatement]:
    if champion.threshold is None or challenger.threshold is None:
        return []
    if champion.task == "regression" or champion.threshold == challenger.threshold:
        return []
    return [ThresholdsDiffer(champion.threshold, challenger.threshold)]
