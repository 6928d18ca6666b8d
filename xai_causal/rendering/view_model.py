"""Arranges the statements of an explanation. Every layout prints this view model."""

from functools import cached_property
from typing import NamedTuple

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal.argumentation.feature_attributions import Fact
from xai_causal.rendering.detail import PointDraft, draft_points
from xai_causal.rendering.formatting import ExplanationFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.base import (
    Sentence,
    Statement,
    count_words,
    render_statement,
    render_statements,
)
from xai_causal.rendering.statements.cautions import build_cautions, build_protected_uses
from xai_causal.rendering.statements.changes import build_recourse, build_what_if
from xai_causal.rendering.statements.conclusion import build_conclusion
from xai_causal.rendering.statements.outcome import EffectUnit, build_headline, build_summary
from xai_causal.rendering.statements.points import (
    Effect,
    Remainder,
    build_remainder_backing,
    list_model_facts,
)

LAYOUT_WORDS = 14  # an allowance for the two headings and the remainder


class DetailLimits(NamedTuple):
    """`max_words` excludes the changes, so that asking for them removes no other statement."""

    max_words: int | None
    max_changes: int
    max_cautions: int


STANDARD_DETAIL = DetailLimits(max_words=200, max_changes=3, max_cautions=3)
FULL_DETAIL = DetailLimits(max_words=None, max_changes=20, max_cautions=9)


class RenderedArgument(NamedTuple):
    """An argument, or the remainder, as templates print it."""

    number: int  # 0 for the remainder
    side: str
    text: Sentence
    backing: str
    support_sentences: list[Sentence]  # the backing and the evidence
    exceptions: list[Sentence]
    units: int  # the weight in fixed point
    effect: Sentence
    facts: list[Fact]  # those that the model reads

    @property
    def support(self) -> str:
        return " ".join(self.support_sentences)


class ExplanationViewModel:
    """The content of the standard style, as unescaped text. Templates get it as `story`."""

    def __init__(
        self,
        formatter: ExplanationFormatter,
        template_directory: TemplateDirectory,
        limits: DetailLimits,
    ) -> None:
        self.formatter = formatter
        self.explanation = formatter.explanation
        self.limits = limits
        self.phrases = PhraseFormatter(formatter, template_directory)
        self.messages = self.phrases.messages

    @property
    def p(self) -> PhraseFormatter:
        """The name of `phrases` in templates."""
        return self.phrases

    def render_sentence(self, statement: Statement) -> Sentence:
        return render_statement(statement, self.phrases)

    @cached_property
    def headline(self) -> Sentence:
        return self.render_sentence(build_headline(self.explanation))

    @cached_property
    def summary_sentences(self) -> list[Sentence]:
        return render_statements(build_summary(self.explanation, self.formatter), self.phrases)

    @property
    def summary(self) -> str:
        return " ".join(self.summary_sentences)

    @cached_property
    def cautions(self) -> list[Sentence]:
        statements = build_cautions(self.explanation)[: self.limits.max_cautions]
        return render_statements(statements, self.phrases)

    @property
    def unit(self) -> str:
        return self.phrases.unit(self.explanation.scored)

    @cached_property
    def unit_sentence(self) -> Sentence:
        return self.render_sentence(EffectUnit(self.explanation.scored))

    def heading(self, side: str) -> str:
        """Return the heading of the arguments on `side`."""
        if self.formatter.task != "regression":
            return self.messages.heading_for() if side == "for" else self.messages.heading_against()
        raises_score = (side == "for") == (self.explanation.verdict == "above")
        return self.messages.heading_up() if raises_score else self.messages.heading_down()

    @cached_property
    def argument_numbers(self) -> dict[int, int]:
        """The printed number of each displayed argument, by index."""
        return {draft.index: number for number, draft in enumerate(self._drafts, start=1)}

    @cached_property
    def entries(self) -> list[RenderedArgument]:
        """The displayed arguments and then the remainder, with effects that add up when rounded."""
        explanation = self.explanation
        formatter = self.formatter
        arguments = [explanation.arguments[draft.index] for draft in self._drafts]
        displayed = {name for argument in arguments for name in argument.facts}
        remaining = [
            fact for fact in explanation.facts if fact.read and fact.column not in displayed
        ]
        weights = [argument.weight for argument in arguments]
        if remaining:
            weights.append(sum(fact.direct for fact in remaining))
        units = formatter.round_to_total(weights, formatter.total_units)

        entries = []
        for index, (draft, argument) in enumerate(zip(self._drafts, arguments, strict=True)):
            facts = list_model_facts(formatter, argument)
            entry = RenderedArgument(
                number=index + 1,
                side=argument.side or "",
                text=draft.description,
                backing=argument.backing,
                support_sentences=draft.backing + draft.evidence,
                exceptions=draft.exceptions,
                units=units[index],
                effect=self.render_sentence(
                    Effect(tuple(fact.column for fact in facts), units[index])
                ),
                facts=facts,
            )
            entries.append(entry)
        if remaining:
            entries.append(self._render_remainder(remaining, units[-1]))
        return entries

    @property
    def points(self) -> list[RenderedArgument]:
        return self.entries[: len(self._drafts)]

    @property
    def rest(self) -> RenderedArgument | None:
        """The features that are in no displayed argument, or None if there are none."""
        return self.entries[-1] if len(self.entries) > len(self._drafts) else None

    @cached_property
    def conclusion(self) -> list[Sentence]:
        statements = build_conclusion(self.formatter, self.argument_numbers)
        return render_statements(statements, self.phrases)

    @cached_property
    def protected(self) -> list[Sentence]:
        return render_statements(build_protected_uses(self.explanation), self.phrases)

    @cached_property
    def changes(self) -> list[Sentence]:
        """The what-if and recourse sentences, without duplicates."""
        explanation = self.explanation
        statements: list[Statement] = []
        if explanation.what_if:
            statements.append(build_what_if(explanation, explanation.what_if))
        if explanation.recourse is not None:
            changes = explanation.recourse[: self.limits.max_changes]
            statements += build_recourse(explanation, changes)
        return list(dict.fromkeys(render_statements(statements, self.phrases)))

    def units_by_fact(self, facts: list[Fact], total: int) -> list[tuple[Fact, int]]:
        """Return `facts` with fixed-point effects that sum to `total`."""
        units = self.formatter.round_to_total([fact.direct for fact in facts], total)
        return list(zip(facts, units, strict=True))

    def list_sentences(self) -> list[Sentence]:
        """Return the statements of the standard style."""
        sentences = [self.headline, *self.summary_sentences, *self.cautions]
        for entry in self.entries:
            sentences += [entry.text, entry.effect, *entry.support_sentences, *entry.exceptions]
        return [*sentences, self.unit_sentence, *self.conclusion, *self.protected, *self.changes]

    @cached_property
    def _drafts(self) -> list[PointDraft]:
        """The displayed arguments in the order of their numbers. Supporting ones come first."""
        max_words = self.limits.max_words
        if max_words is not None:
            max_words -= self._count_fixed_words()
        drafts = draft_points(self.formatter, self.phrases, max_words)
        arguments = self.explanation.arguments
        return sorted(drafts, key=lambda draft: arguments[draft.index].side != "for")

    def _count_fixed_words(self) -> int:
        """Return the word count of all that is not an argument or a change."""
        # The conclusion refers only to leading arguments, and is as long with any numbers.
        provisional_numbers = dict.fromkeys(self.explanation.debate.leading, 1)
        statements = build_conclusion(self.formatter, provisional_numbers)
        # Any contradicted feature may end up in the remainder.
        statements += build_remainder_backing(self.formatter, self.explanation.facts)
        sentences = [self.headline, *self.summary_sentences, *self.cautions, self.unit_sentence]
        sentences += [*render_statements(statements, self.phrases), *self.protected]
        return count_words(sentences) + LAYOUT_WORDS

    def _render_remainder(self, facts: list[Fact], units: int) -> RenderedArgument:
        features = tuple(fact.column for fact in facts)
        unknown_count = sum(not fact.known for fact in facts)
        backing = build_remainder_backing(self.formatter, facts)
        return RenderedArgument(
            number=0,
            side="",
            text=self.render_sentence(
                Remainder(features, unknown_count, has_points=bool(self._drafts))
            ),
            backing="",
            support_sentences=render_statements(backing, self.phrases),
            exceptions=[],
            units=units,
            effect=self.render_sentence(Effect(features, units)),
            facts=facts,
        )
