"""The rows of the full style's table, from the baseline through each feature to the score."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement


class TableRow(NamedTuple):
    """A row as templates print it. `column` is None for the baseline and for the score."""

    statement: Statement
    column: str | None
    name: str
    value: str
    units: int  # the effect in fixed point
    effect: str
    error: str = ""
    note: str = ""

    @property
    def cells(self) -> list[str]:
        return [self.name, self.value, self.effect, self.error, self.note]


@dataclass(frozen=True)
class TableTotal(Statement):
    position: Literal["start", "end"]
    score: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        return " ".join(filter(None, self.format_row(phrases).cells))

    def format_row(self, phrases: PhraseFormatter) -> TableRow:
        messages = phrases.messages
        formatter = phrases.formatter
        if self.position == "end":
            name = messages.end(phrases.subject)
        else:
            name = messages.start_at_baseline() if formatter.has_link else messages.start()
        units = formatter.to_fixed_point(self.score)
        return TableRow(self, None, name, "", units, formatter.score(self.score))


@dataclass(frozen=True)
class FeatureEffect(Statement):
    """A feature's value, its Shapley value in fixed point, and its error and backing."""

    fact: Fact
    units: int
    point: int  # the number of its argument, or 0 in the remainder
    verdict: str | None  # its backing, unless that is "confirmed" or does not apply

    def render_text(self, phrases: PhraseFormatter) -> str:
        return " ".join(filter(None, self.format_row(phrases).cells))

    def format_row(self, phrases: PhraseFormatter) -> TableRow:
        messages = phrases.messages
        formatter = phrases.formatter
        notes = [messages.in_argument(self.point)] if self.point else []
        if self.verdict:
            notes.append(getattr(messages, f"note_{self.verdict}")())
        error = ""
        if error_units := formatter.to_fixed_point(2 * self.fact.error):
            error = messages.give_or_take(formatter.signed(error_units).lstrip("+"))
        return TableRow(
            statement=self,
            column=self.fact.column,
            name=formatter.title(self.fact.column),
            value=phrases.shown(self.fact),
            units=self.units,
            effect=formatter.signed(self.units),
            error=error,
            note="; ".join(notes),
        )


def build_feature_effect(
    formatter: ValueFormatter, fact: Fact, units: int, point: int
) -> FeatureEffect:
    has_verdict_note = fact.side and formatter.context.has_outcomes and fact.backing != "confirmed"
    return FeatureEffect(fact, units, point, fact.backing if has_verdict_note else None)
