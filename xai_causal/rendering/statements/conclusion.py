"""The conclusion: one sentence on what decides the prediction, and one on what it depends on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xai_causal.argumentation.debate import list_unbacked_indices
from xai_causal.rendering.formatting import ExplanationFormatter, capitalize_first
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement
from xai_causal.rendering.statements.points import build_backing

DEFAULT_REASON_COUNT = 2  # named when the prediction has no hinge


class NamedPoints(NamedTuple):
    """Displayed arguments, by their printed numbers and their top features."""

    numbers: tuple[int, ...]
    top_features: tuple[str, ...]

    def format_phrase(self, phrases: PhraseFormatter) -> str:
        names = phrases.names(self.top_features)
        return phrases.messages.named_points(names, phrases.format_point_numbers(self.numbers))


@dataclass(frozen=True)
class MainReasons(Statement):
    """`reasons` are the strongest arguments for the prediction."""

    reasons: NamedPoints

    def render_text(self, phrases: PhraseFormatter) -> str:
        reasons = self.reasons.format_phrase(phrases)
        return phrases.messages.in_short_reasons(reasons, len(self.reasons.numbers))


@dataclass(frozen=True)
class Outweighs(Statement):
    """`reasons`, or all other facts if it is None, have a larger effect than `objections`."""

    reasons: NamedPoints | None
    objections: NamedPoints

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        objections = self.objections.format_phrase(phrases)
        if self.reasons is None:
            return messages.in_short_others_outweigh(objections)
        reasons = self.reasons.format_phrase(phrases)
        return messages.in_short_outweighs(reasons, len(self.reasons.numbers), objections)


@dataclass(frozen=True)
class DefaultHolds(Statement):
    """The baseline already gives `claim`, and `objections` do not overturn it."""

    claim: Any
    objections: NamedPoints

    def render_text(self, phrases: PhraseFormatter) -> str:
        objections = self.objections.format_phrase(phrases)
        count = len(self.objections.numbers)
        return phrases.messages.in_short_default(phrases.claim(self.claim), objections, count)


@dataclass(frozen=True)
class NotEnough(Statement):
    """`points` count against the prediction, which holds nevertheless."""

    points: tuple[int, ...]

    def render_text(self, phrases: PhraseFormatter) -> str:
        numbers = capitalize_first(phrases.format_point_numbers(self.points))
        return phrases.messages.not_enough(numbers, len(self.points))


@dataclass(frozen=True)
class Hinge(Statement):
    """With `points` marginalized out, the model would predict `claim`."""

    points: tuple[int, ...]
    claim: Any

    def render_text(self, phrases: PhraseFormatter) -> str:
        numbers = phrases.format_point_numbers(self.points)
        return phrases.messages.rests_on(numbers, len(self.points), phrases.claim(self.claim))


@dataclass(frozen=True)
class UnbackedHinge(Statement):
    """A hinge whose points are all unconfirmed or contradicted."""

    points: tuple[int, ...]
    claim: Any

    def render_text(self, phrases: PhraseFormatter) -> str:
        numbers = phrases.format_point_numbers(self.points)
        return phrases.messages.unbacked(numbers, len(self.points), phrases.claim(self.claim))


def build_conclusion(
    formatter: ExplanationFormatter, number_by_index: Mapping[int, int]
) -> list[Statement]:
    """Return at most two statements, which refer only to leading arguments."""
    statements = [
        _build_balance(formatter, number_by_index),
        _build_dependence(formatter, number_by_index),
    ]
    return [statement for statement in statements if statement]


def _build_balance(
    formatter: ExplanationFormatter, number_by_index: Mapping[int, int]
) -> Statement | None:
    explanation = formatter.explanation
    arguments = explanation.arguments
    debate = explanation.debate
    supporting = [index for index in debate.leading if arguments[index].side == "for"]
    opposing = [index for index in debate.leading if arguments[index].side == "against"]

    def name_points(indices: Sequence[int]) -> NamedPoints:
        numbers = tuple(number_by_index[index] for index in indices)
        return NamedPoints(numbers, tuple(arguments[index].facts[0] for index in indices))

    if not opposing:
        count = len(debate.hinge.arguments) if debate.hinge else DEFAULT_REASON_COUNT
        return MainReasons(name_points(supporting[:count])) if supporting else None

    objections = name_points(opposing)
    min_count = len(debate.hinge.arguments) if debate.hinge else 1
    for count in range(min_count, len(supporting) + 1):
        if _is_clearly_heavier(formatter, supporting[:count], opposing):
            return Outweighs(name_points(supporting[:count]), objections)
    if debate.moves[0].kind == "presumption" and debate.moves[0].claim == explanation.verdict:
        return DefaultHolds(explanation.verdict, objections)
    if formatter.total_units * arguments[opposing[0]].weight < 0:
        return Outweighs(None, objections)
    return NotEnough(objections.numbers)


def _is_clearly_heavier(
    formatter: ExplanationFormatter, supporting: Sequence[int], opposing: Sequence[int]
) -> bool:
    """Return whether `supporting` outweighs `opposing` beyond the sampling and rounding errors."""
    arguments = formatter.explanation.arguments
    compared = [arguments[index] for index in (*supporting, *opposing)]
    excess = sum(abs(item.weight) * (1 if item.side == "for" else -1) for item in compared)
    rounding_error = len(compared) * formatter.resolution
    sampling_error = 2 * math.hypot(*(argument.error for argument in compared))
    return excess >= max(rounding_error, sampling_error)


def _build_dependence(
    formatter: ExplanationFormatter, number_by_index: Mapping[int, int]
) -> Statement | None:
    """Return the dissent if each of its points prints its verdict, or else the hinge."""
    explanation = formatter.explanation
    arguments = explanation.arguments
    if dissent := explanation.dissent:
        indices = list_unbacked_indices(arguments, explanation.debate.leading)
        if all(build_backing(formatter, arguments[index]) for index in indices):
            return UnbackedHinge(tuple(number_by_index[index] for index in indices), dissent.claim)
    if hinge := explanation.debate.hinge:
        return Hinge(tuple(number_by_index[index] for index in hinge.arguments), hinge.claim)
    return None
