"""Statements that only a letter makes."""

from dataclasses import dataclass
from typing import Any

from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement


@dataclass(frozen=True)
class LetterDecision(Statement):
    claim: Any

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.letter_decision(phrases.claim(self.claim))


@dataclass(frozen=True)
class LetterEstimate(Statement):
    score: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        score = phrases.formatter.score(self.score)
        return phrases.messages.letter_estimate(phrases.format_target(), score)


@dataclass(frozen=True)
class LetterEstimateSide(Statement):
    """The heading of the reasons, which says on which side of the threshold an estimate is."""

    claim: str

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.letter_reasons_of_estimate(phrases.claim(self.claim))


@dataclass(frozen=True)
class LetterReason(Statement):
    """`fact`, with the features in `includes`, has the `rank`-th largest effect for the result."""

    rank: int
    fact: Fact
    includes: tuple[str, ...]
    wording: str | None  # the user's approved sentence
    code: str | None

    def render_text(self, phrases: PhraseFormatter) -> str:
        column = self.fact.column
        if self.wording:
            text = self.wording.replace("{}", phrases.format_value(column, self.fact.value))
        else:
            text = phrases.format_sentence(phrases.format_clause(self.fact), column)
        return phrases.messages.letter_coded_reason(text, self.code) if self.code else text


@dataclass(frozen=True)
class LetterNoReason(Statement):
    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.letter_no_reason()


@dataclass(frozen=True)
class LetterUnknownFacts(Statement):
    features: tuple[str, ...]
    next_feature: str

    def render_text(self, phrases: PhraseFormatter) -> str:
        next_feature = phrases.formatter.name(self.next_feature)
        return phrases.messages.letter_unknown(phrases.names(self.features), next_feature)
