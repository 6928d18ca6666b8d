"""Statements about how an explanation was made."""

from dataclasses import dataclass

from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement

MAX_EXCLUDED_NAMES = 12


@dataclass(frozen=True)
class ReferenceRows(Statement):
    row_count: int

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.method(f"{self.row_count:,}")


@dataclass(frozen=True)
class NoOutcomes(Statement):
    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.no_outcomes()


@dataclass(frozen=True)
class ExcludedColumns(Statement):
    features: tuple[str, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        return phrases.messages.left_out(phrases.names(self.features, MAX_EXCLUDED_NAMES))


@dataclass(frozen=True)
class BuiltInModel(Statement):
    """The held-out score of the built-in forest."""

    metric: str  # "accuracy" or "r2"
    value: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        figure = format(self.value, ".0%" if self.metric == "accuracy" else ".2f")
        return getattr(phrases.messages, f"built_in_{self.metric}")(figure)


def build_method_notes(context: ExplanationContext) -> list[Statement]:
    statements: list[Statement] = [ReferenceRows(context.reference_row_count)]
    if not context.has_outcomes:
        statements.append(NoOutcomes())
    excluded = tuple(name for name in context.left_out if name not in context.identifier_columns)
    if excluded:
        statements.append(ExcludedColumns(excluded))
    if validation := context.validation:
        statements.append(BuiltInModel(validation.metric, validation.value))
    return statements
