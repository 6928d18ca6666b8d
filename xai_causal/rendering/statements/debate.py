"""Statements about the debate. Each figure is the model's mean score given some of the points."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from xai_causal.argumentation.debate import Move
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import Statement


@dataclass(frozen=True)
class DebateMove(Statement):
    """With the points `added` to those of the earlier moves, the model would predict `claim`."""

    role: str  # the suffix of its macro
    added: tuple[int, ...]
    claim: Any
    scored: Any
    score: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        numbers = phrases.format_point_numbers(self.added) if self.added else ""
        score = phrases.format_claim_score(self.claim, self.scored, self.score)
        macro = getattr(phrases.messages, f"move_{self.role}")
        return macro(numbers, phrases.claim(self.claim), score)


@dataclass(frozen=True)
class OtherObjection(Statement):
    """`points` give `claim`, and adding `answer`, or all facts if it is empty, restores it."""

    points: tuple[int, ...]
    claim: Any
    scored: Any
    score: float
    answer: tuple[int, ...]
    answer_claim: Any
    answer_score: float

    def render_text(self, phrases: PhraseFormatter) -> str:
        messages = phrases.messages
        return messages.other_objection(
            phrases.format_point_numbers(self.points),
            phrases.claim(self.claim),
            phrases.format_claim_score(self.claim, self.scored, self.score),
            phrases.format_point_numbers(self.answer) if self.answer else messages.the_rest(),
            phrases.format_claim_score(self.answer_claim, self.scored, self.answer_score),
        )


def build_debate(
    explanation: ExplanationData, number_by_index: Mapping[int, int]
) -> list[DebateMove | OtherObjection]:
    """Return the debate's main line, followed by the other objections."""
    debate = explanation.debate
    scored = explanation.scored

    def get_numbers(indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(number_by_index[index] for index in indices)

    def build_move(move: Move, role: str) -> DebateMove:
        return DebateMove(role, get_numbers(move.arguments), move.claim, scored, move.score)

    statements: list[DebateMove | OtherObjection] = [
        build_move(move, _choose_role(move, previous))
        for previous, move in zip((None, *debate.moves), debate.moves, strict=False)
    ]
    displayed_positions = {move.facts for move in debate.moves}
    for given, move, reply in debate.objections:
        if move.facts in displayed_positions:  # one position may attack several others
            continue
        displayed_positions.add(move.facts)
        objection = OtherObjection(
            points=get_numbers([*given, *move.arguments]),
            claim=move.claim,
            scored=scored,
            score=move.score,
            answer=() if reply.kind == "together" else get_numbers(reply.arguments),
            answer_claim=reply.claim,
            answer_score=reply.score,
        )
        statements.append(objection)
    if debate.failed_objection:
        statements.append(build_move(debate.failed_objection, "not_enough"))
    return statements


def _choose_role(move: Move, previous: Move | None) -> str:
    """Return the role of a move in the main line. Only an objection can be answered."""
    if previous is None and move.kind == "objection":
        return "first_objection"
    if previous is None or previous.kind != "objection":
        return {"reply": "opening", "together": "all_facts"}.get(move.kind, move.kind)
    return move.kind
