"""Statements that only the brief style makes."""

from dataclasses import dataclass

from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement
from xai_causal.rendering.statements.points import (
    ArgumentFacts,
    Contradicted,
    Unconfirmed,
    build_argument_facts,
    build_backing,
)


@dataclass(frozen=True)
class StrongestArgument(Statement):
    """The argument with the largest weight on `side`."""

    side: str
    features: tuple[str, ...]
    description: ArgumentFacts
    is_doubted: bool  # whether it is unconfirmed or contradicted

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        clause = self.description.format_clause(phrases)
        if self.side == "against":
            return messages.main_objection(clause)
        return messages.doubted_reason(clause) if self.is_doubted else messages.main_reason(clause)


@dataclass(frozen=True)
class HasUnusualValues(Statement):
    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.unusual_values()


@dataclass(frozen=True)
class HasUnknownFacts(Statement):
    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.partly_unknown()


def build_strongest_argument(
    formatter: ExplanationFormatter, side: str, max_features: int
) -> Statement | None:
    for argument in formatter.explanation.arguments:
        if argument.side == side and formatter.to_fixed_point(argument.weight):
            description = build_argument_facts(formatter, argument, max_features)
            is_doubted = isinstance(build_backing(formatter, argument), Unconfirmed | Contradicted)
            return StrongestArgument(side, argument.facts, description, is_doubted)
    return None
