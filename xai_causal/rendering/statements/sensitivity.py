"""Statements about the prediction without some facts, and with one fact at other values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from xai_causal.counterfactual.stable_ranges import StableRange
from xai_causal.rendering.formatting import capitalize_first
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement

MAX_NAMED_LEVELS = 5


@dataclass(frozen=True)
class AblatedPrediction(Statement):
    """With `features` marginalized out, the model would predict `claim`."""

    features: tuple[str, ...]
    is_named: bool  # False on a page, where the struck points show which features are meant
    claim: Any  # None if the score is within its error of the decision boundary
    is_unchanged: bool
    scored: Any
    score: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        removed = messages.struck_points()
        if self.is_named:
            removed = phrases.names(self.features) if self.features else messages.nothing()
        score = phrases.format_claim_score(self.claim, self.scored, self.score)
        if self.claim is None:
            return messages.without_undecided(removed, score)
        macro = messages.would_still if self.is_unchanged else messages.would
        return messages.without(removed, macro(phrases.claim(self.claim)), score)


@dataclass(frozen=True)
class StableInterval(Statement):
    """The decision holds for any value of `feature` from `low` to `high`."""

    claim: Any
    feature: str
    low: Any
    high: Any

    def render_text(self, phrases: PhraseFormatter) -> str:
        name = phrases.formatter.name(self.feature)
        holds = capitalize_first(_format_holding_clause(phrases, self.claim))
        low = phrases.format_value(self.feature, self.low, exact=True)
        if self.low == self.high:
            return phrases.messages.holds_at(holds, name, low)
        high = phrases.format_value(self.feature, self.high, exact=True)
        return phrases.messages.holds_between(holds, name, low, high)


@dataclass(frozen=True)
class StableLevels(Statement):
    """The decision holds for `levels` of `feature`, out of the `trial_count` that were scored."""

    claim: Any
    feature: str
    levels: tuple[Any, ...]
    trial_count: int

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        name = phrases.formatter.name(self.feature)
        holds = _format_holding_clause(phrases, self.claim)
        is_truncated = len(self.levels) > MAX_NAMED_LEVELS + 1  # "1 more" is as long as a level
        if is_truncated and len(self.levels) == self.trial_count:
            return messages.holds_for_all(capitalize_first(holds), name, self.trial_count)
        named_levels = self.levels[:MAX_NAMED_LEVELS] if is_truncated else self.levels
        if all(isinstance(level, int | float) for level in named_levels):
            named_levels = tuple(sorted(named_levels))
        texts = [phrases.format_value(self.feature, level, exact=True) for level in named_levels]
        if len(self.levels) == 1:
            return messages.holds_only_for(holds, name, texts[0], self.trial_count)
        if is_truncated:
            texts.append(messages.more(len(self.levels) - MAX_NAMED_LEVELS))
        return messages.holds_for(capitalize_first(holds), name, messages.either(tuple(texts)))


def _format_holding_clause(phrases: PhraseFormatter, claim: Any) -> str:
    """A regression's headline is a value, so the side of the threshold must be named."""
    if phrases.formatter.task == "regression":
        return phrases.messages.prediction_stays(phrases.claim(claim))
    return phrases.messages.decision_holds()


def build_stable_ranges(ranges: Iterable[StableRange], claim: Any) -> list[Statement]:
    """Return a statement for each range whose feature could be varied."""
    return [
        StableLevels(claim, item.fact, item.levels, item.trials)
        if item.levels
        else StableInterval(claim, item.fact, item.low, item.high)
        for item in ranges
        if item.trials
    ]
