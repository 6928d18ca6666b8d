"""Builds the brief style. Like a letter, it is a headline followed by paragraphs and lists."""

from typing import NamedTuple

from xai_causal.rendering.statements.base import Sentence, Statement, count_words
from xai_causal.rendering.statements.brief import (
    HasUnknownFacts,
    HasUnusualValues,
    build_strongest_argument,
)
from xai_causal.rendering.view_model import ExplanationViewModel

MAX_BRIEF_WORDS = 50

type TextBlock = str | list[str]  # a paragraph, or the items of a list


class Prose(NamedTuple):
    blocks: list[TextBlock]
    sentences: list[Sentence]  # the statements in `blocks`


class _BriefLimits(NamedTuple):
    reason_features: int
    objection_features: int
    include_summary: bool = True


_BRIEF_DETAIL_LEVELS = (
    _BriefLimits(reason_features=2, objection_features=2),
    _BriefLimits(reason_features=2, objection_features=1),
    _BriefLimits(reason_features=1, objection_features=1),
    _BriefLimits(reason_features=1, objection_features=0),
    _BriefLimits(reason_features=1, objection_features=0, include_summary=False),
    _BriefLimits(reason_features=0, objection_features=0, include_summary=False),
)


def build_brief(view_model: ExplanationViewModel) -> Prose:
    """Return the most detailed text that has fewer than MAX_BRIEF_WORDS words."""
    headline = view_model.headline
    for limits in _BRIEF_DETAIL_LEVELS:
        sentences = _build_brief_sentences(view_model, limits)
        if count_words([headline, *sentences]) < MAX_BRIEF_WORDS:
            break
    return Prose([headline, " ".join(sentences)], [headline, *sentences])


def _build_brief_sentences(
    view_model: ExplanationViewModel, limits: _BriefLimits
) -> list[Sentence]:
    explanation = view_model.explanation
    statements: list[Statement | None] = [
        build_strongest_argument(view_model.formatter, side, max_features)
        for side, max_features in (
            ("for", limits.reason_features),
            ("against", limits.objection_features),
        )
        if max_features
    ]
    if any(attribution.unusual for attribution in explanation.facts):
        statements.append(HasUnusualValues())
    if explanation.unknown:
        statements.append(HasUnknownFacts())
    summary = view_model.summary_sentences if limits.include_summary else []
    sentences = [view_model.render_sentence(statement) for statement in statements if statement]
    return [*summary, *sentences, *view_model.changes[:1]]
