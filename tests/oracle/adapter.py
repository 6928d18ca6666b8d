"""Runs the product on a case, and hands what it prints to the oracle."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

import xai_causal as xc
from tests.oracle import documents
from tests.oracle.checks import check_sentence
from tests.oracle.model_truth import RowTruth
from tests.oracle.reading import FalseStatementError, Sentence, Story
from xai_causal.rendering.layouts import STYLES, build_view_model, list_sentences

STRIKES = "strikes"  # in place of a style: the sentences that a page shows after a click
MAX_LISTED_STRIKES = 4  # `check_page` checks all of them
# With unknown facts, all other figures are means over imputations that the oracle cannot repeat.
UNKNOWN_FACT_KINDS = ("ImputedRange", "HasUnknownFacts", "LetterUnknownFacts")


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)  # the checked statements by kind
    failures: list[tuple[str, str]] = field(default_factory=list)  # (kind, description)

    def run_check(self, kind, text, check, *arguments):
        try:
            check(*arguments)
        except FalseStatementError as error:
            self.failures.append((kind, f"{text} -> {error}"))


def fit_explainer(case, **options):
    """Fit an explainer. A case without a model gets the built-in one."""
    explainer = xc.Explainer(
        case.model,
        scale=case.scale,
        threshold=case.threshold,
        knowledge=xc.Knowledge(require=case.arrows) if case.arrows else None,
        **{"discovery": {"bootstrap": 0}, **case.settings, **options},
    )
    explainer.fit(case.X, case.y, case.sample_weight, reference=case.reference)
    case.model = explainer.model_
    return explainer


def convert_statement(statement, text):
    return Sentence(statement.kind, str(text), SimpleNamespace(**vars(statement)))


def list_rendered_sentences(explanation, style):
    if style != STRIKES:
        return list_sentences(explanation, style)
    diagram = build_view_model(explanation, "full", None).diagram
    return diagram.list_strike_sentences()[:MAX_LISTED_STRIKES]


def build_story(explainer, explanation, truth, style, request):
    sentences = list_rendered_sentences(explanation, style)
    return Story(
        truth=truth,
        sentences=[convert_statement(sentence.statement, sentence) for sentence in sentences],
        stated_errors=dict.fromkeys(truth.features, 0.0) | dict(explanation.reasons.error),
        arguments=[argument.facts for argument in explanation.arguments],
        bins={name: bins.encode_values for name, bins in explainer.graph_.bins.items()},
        request=request,
    )


def list_checkable_sentences(story):
    if story.request.get("unknown"):
        return [sentence for sentence in story.sentences if sentence.kind in UNKNOWN_FACT_KINDS]
    return story.sentences


def check_row(case, explainer, row, findings, **request):
    """Check `row` in every style and format. Return its explanation and stories."""
    explanation = explainer.explain(row, **request)
    truth = RowTruth(case, row)
    stories = {}
    for style in (*STYLES, STRIKES):
        story = stories[style] = build_story(explainer, explanation, truth, style, request)
        for sentence in list_checkable_sentences(story):
            findings.counts[sentence.kind] += 1
            findings.run_check(sentence.kind, sentence.text, check_sentence, story, sentence)
        if request.get("unknown") or style == STRIKES:
            continue
        with warnings.catch_warnings(action="ignore"):  # a letter may have a protected reason
            text = explanation.to_text(style=style)
            markdown = explanation.to_markdown(style=style)
            html = explanation.to_html(style=style)
        findings.run_check("text", style, documents.check_text, story, text, style)
        findings.run_check("Markdown", style, documents.check_markdown, story, markdown)
        findings.run_check("page", style, documents.check_page, story, html)
    return explanation, stories
