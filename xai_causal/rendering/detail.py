"""Chooses which arguments an explanation displays, and how much it says about each."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from xai_causal.argumentation.arguments import ArgumentException
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements import points
from xai_causal.rendering.statements.base import (
    Sentence,
    count_words,
    render_statement,
    render_statements,
)

MAX_FEATURES = 3  # named in one argument
MAX_FULL_POINTS = 8
MAX_FULL_EXCEPTIONS = 3  # per argument
MAX_STANDARD_POINTS = 6
MAX_STANDARD_EVIDENCE = 3  # the number of arguments, strongest first, that show their evidence
MAX_POINTS = 12  # applies while the remainder is larger than the strongest argument
LAYOUT_WORDS_PER_POINT = 2  # its number and its effect
# What a word limit removes, in order, and from which rank on. A number limits the named features.
_REDUCTIONS: tuple[tuple[str | int, int], ...] = (
    ("evidence", 2),
    ("optional", 0),
    (2, 0),
    ("exceptions", 0),
    ("evidence", 1),
    (1, 0),
    ("evidence", 0),
    ("needed", 0),
)


class _Selection(NamedTuple):
    """The indices of the displayed arguments, by priority."""

    required: list[int]  # the leading arguments, and the one with the first reason code
    needed: list[int]  # those that keep the remainder below the strongest argument
    optional: list[int]


@dataclass(eq=False)
class PointDraft:
    """The sentences about one argument, from which a word limit may remove the optional ones."""

    index: int  # in `Explanation.arguments`
    description: Sentence
    backing: list[Sentence]
    evidence: list[Sentence]
    exceptions: list[Sentence]

    def count_words(self) -> int:
        sentences = [self.description, *self.backing, *self.evidence, *self.exceptions]
        return count_words(sentences) + LAYOUT_WORDS_PER_POINT


def draft_points(
    formatter: ExplanationFormatter, phrases: PhraseFormatter, max_words: int | None
) -> list[PointDraft]:
    """Return the displayed arguments, strongest first, in `max_words` words or with full detail."""
    is_full = max_words is None
    selection = _select_arguments(formatter, is_full)
    exceptions_by_index = points.select_exceptions(formatter)
    max_exceptions = MAX_FULL_EXCEPTIONS if is_full else 1
    drafts = []
    for rank, index in enumerate(sorted(chain(*selection))):
        exceptions = exceptions_by_index.get(index, [])[:max_exceptions]
        has_evidence = is_full or rank < MAX_STANDARD_EVIDENCE
        drafts.append(_draft_point(formatter, phrases, index, exceptions, has_evidence))
    if max_words is None:
        return drafts
    return _fit_to_word_limit(formatter, phrases, drafts, selection, max_words)


def list_displayable_indices(formatter: ExplanationFormatter) -> list[int]:
    """Return the ascending indices of the arguments that any style may display."""
    selections = (_select_arguments(formatter, is_full) for is_full in (False, True))
    return sorted({index for selection in selections for index in chain(*selection)})


def _draft_point(
    formatter: ExplanationFormatter,
    phrases: PhraseFormatter,
    index: int,
    exceptions: list[ArgumentException],
    has_evidence: bool,
) -> PointDraft:
    argument = formatter.explanation.arguments[index]
    description = points.build_argument_facts(formatter, argument, MAX_FEATURES)
    backing = points.build_backing(formatter, argument)
    evidence = points.build_evidence(formatter, argument) if has_evidence else None
    exception_statements = points.build_exceptions(formatter, argument, exceptions)
    return PointDraft(
        index=index,
        description=render_statement(description, phrases),
        backing=[render_statement(backing, phrases)] if backing else [],
        evidence=[render_statement(evidence, phrases)] if evidence else [],
        exceptions=render_statements(exception_statements, phrases),
    )


def _select_arguments(formatter: ExplanationFormatter, is_full: bool) -> _Selection:
    explanation = formatter.explanation
    arguments = explanation.arguments
    displayed = list(explanation.debate.leading)
    selection = _Selection(required=list(displayed), needed=[], optional=[])
    reason_features = [code.column for code in explanation.reason_codes]
    remainder = sum(
        argument.weight for index, argument in enumerate(arguments) if index not in displayed
    )
    max_count = MAX_FULL_POINTS if is_full else MAX_STANDARD_POINTS
    for index, argument in enumerate(arguments):
        if index in displayed or not argument.side or not formatter.to_fixed_point(argument.weight):
            continue
        weights = [abs(arguments[other].weight) for other in displayed] or [0]
        has_reason_code = any(name in argument.facts for name in reason_features)
        is_useful = is_full or has_reason_code or abs(remainder) > min(weights)
        if has_reason_code and reason_features[0] in argument.facts:
            selection.required.append(index)
        elif abs(remainder) > max(weights) and len(displayed) < MAX_POINTS:
            # The weaker arguments reduce the remainder only after the stronger ones are out of it.
            selection.needed.extend([*selection.optional, index])
            selection.optional.clear()
        elif is_useful and len(displayed) < max_count:
            selection.optional.append(index)
        else:
            continue
        displayed.append(index)
        remainder -= argument.weight
    return selection


def _fit_to_word_limit(
    formatter: ExplanationFormatter,
    phrases: PhraseFormatter,
    drafts: list[PointDraft],
    selection: _Selection,
    max_words: int,
) -> list[PointDraft]:
    """Apply each reduction to one draft at a time, weakest first, until the drafts fit."""
    excess_words = sum(draft.count_words() for draft in drafts) - max_words
    for reduction, first_rank in _REDUCTIONS:
        for draft in reversed(drafts[first_rank:]):
            if excess_words <= 0:
                return drafts
            excess_words -= draft.count_words()
            match reduction:
                case "evidence":
                    draft.evidence = []
                case "exceptions":
                    draft.exceptions = []
                case "optional" | "needed" if draft.index in getattr(selection, reduction):
                    drafts.remove(draft)
                    continue
                case int(max_features):
                    _shorten_description(formatter, phrases, draft, max_features)
            excess_words += draft.count_words()
    return drafts


def _shorten_description(
    formatter: ExplanationFormatter, phrases: PhraseFormatter, draft: PointDraft, max_features: int
) -> None:
    argument = formatter.explanation.arguments[draft.index]
    if len(argument.facts) <= max_features:
        return
    statement = points.build_argument_facts(formatter, argument, max_features)
    description = render_statement(statement, phrases)
    if count_words([description]) < count_words([draft.description]):
        draft.description = description
