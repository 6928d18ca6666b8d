"""Renders one counterfactual on its own, apart from any explanation."""

from dataclasses import dataclass

from xai_causal._utils.templating.environment import render_template
from xai_causal.argumentation.explanation_data import ExplanationContext
from xai_causal.counterfactual.result import Change
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.phrases import PhraseFormatter
from xai_causal.rendering.statements.changes import Advice, WhatIf


def build_score_phrases(context: ExplanationContext, score: float) -> PhraseFormatter:
    """Return phrases that give a probability one decimal, and a value four significant digits."""
    largest_effect = 0.005 if context.decision.has_probability_scores else score / 10
    formatter = ValueFormatter(context, abs(largest_effect))
    return PhraseFormatter(formatter, context.template_directory)


@dataclass(frozen=True, eq=False)
class TemplateChangeRenderer:
    context: ExplanationContext

    def render_change(self, change: Change, template_name: str) -> str:
        context = self.context
        phrases = build_score_phrases(context, change.score)
        is_advice = change.advice and change.edits
        statement = Advice(change) if is_advice else WhatIf(change, is_unchanged=False)
        return render_template(
            template_name,
            context.template_directory,
            change=change,
            sentence=statement.render_text(phrases),
            p=phrases,
            view=phrases.formatter,
        )
