"""Guarantee 11: every printed statement is true, and the oracle notices when one is not."""

import dataclasses
import pkgutil
from functools import cache
from importlib import import_module
from typing import NamedTuple

import pytest

import xai_causal
from tests.oracle import adapter, documents
from tests.oracle.cases import build_scenarios
from tests.oracle.checks import CHECKS, check_sentence
from tests.oracle.reading import FalseStatementError, Sentence
from xai_causal.rendering.layouts import build_view_model
from xai_causal.rendering.statements.base import Statement

# The scenarios are explained once for all tests, which therefore share a process.
pytestmark = pytest.mark.xdist_group("oracle")
MAX_MUTATED_SENTENCES = 12  # per kind
# Changing these says less, and nothing false.
DETAIL_FIELDS = ("has_score", "is_confirmed", "is_named")
SCENARIOS = build_scenarios()


class Occurrence(NamedTuple):
    explanation: object
    style: str
    story: object


def list_statement_kinds():
    for module in pkgutil.walk_packages(xai_causal.rendering.__path__, "xai_causal.rendering."):
        import_module(module.name)
    classes = [Statement]
    for statement_type in classes:
        classes.extend(statement_type.__subclasses__())
    return sorted(statement_type.__name__ for statement_type in classes[1:])


@cache
def run_scenario(name):
    case, requests, table_row_count = SCENARIOS[name]
    explainer = adapter.fit_explainer(case)
    rows = [(case.X.iloc[[index]], {}) for index in range(table_row_count)]
    rows += [(case.X.iloc[[0]].assign(**values), request) for values, request in requests]
    findings = adapter.Findings()
    occurrences = []
    for row, request in rows:
        row = row.reset_index(drop=True)
        explanation, stories = adapter.check_row(case, explainer, row, findings, **request)
        occurrences += [Occurrence(explanation, style, story) for style, story in stories.items()]
    return findings, occurrences


def list_occurrences():
    return [occurrence for name in SCENARIOS for occurrence in run_scenario(name)[1]]


def is_rejected(story, index, sentence):
    """Return whether the oracle rejects `sentence` in place of the one at `index`."""
    sentences = [*story.sentences[:index], sentence, *story.sentences[index + 1 :]]
    try:
        check_sentence(dataclasses.replace(story, sentences=sentences), sentence)
    except FalseStatementError:
        return True
    return False


def iter_mutations(value, explanation):
    """Yield wrong versions of a field: another figure, class or feature, or one wrong member."""
    classes = explanation.context.decision.class_labels
    facts = {fact.column: fact for fact in explanation.facts}
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, str):
        alternatives = classes if value in classes else facts if value in facts else ()
        yield from (other for other in alternatives if other != value)
    elif isinstance(value, int):
        yield from (value + 1, value - 1, 2 * value + 30)
    elif isinstance(value, float):
        yield from (value / 2, -value)
    elif dataclasses.is_dataclass(value):
        for _, mutant in iter_field_mutations(value, explanation):
            yield mutant
    elif isinstance(value, tuple):
        if value in explanation.facts:
            yield value._replace(value=-7.77)
            yield from (other for other in explanation.facts if other != value)
            return
        create = getattr(value, "_make", tuple)
        for index, item in enumerate(value):
            for mutant in iter_mutations(item, explanation):
                yield create([*value[:index], mutant, *value[index + 1 :]])


def iter_field_mutations(statement, explanation):
    for name, value in vars(statement).items():
        for mutant in iter_mutations(value, explanation):
            yield name, dataclasses.replace(statement, **{name: mutant})


@cache
def find_sentences_by_kind():
    sentences_by_kind = {}
    for occurrence in list_occurrences():
        checkable = adapter.list_checkable_sentences(occurrence.story)
        rendered = adapter.list_rendered_sentences(occurrence.explanation, occurrence.style)
        for index, sentence in enumerate(occurrence.story.sentences):
            if sentence in checkable:
                entry = (occurrence, index, rendered[index].statement)
                sentences_by_kind.setdefault(sentence.kind, []).append(entry)
    return sentences_by_kind


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_statement_is_true(name):
    findings, _ = run_scenario(name)
    assert findings.counts.total() > 10
    assert findings.failures == []


def test_the_oracle_knows_exactly_the_kinds_of_the_product():
    assert sorted(CHECKS) == list_statement_kinds()
    story = run_scenario("sum leak")[1][0].story
    assert is_rejected(story, 0, Sentence("NewKind", "A new sentence.", None))


@pytest.mark.parametrize("kind", list_statement_kinds())
def test_a_broken_statement_is_rejected(kind):
    """Each field that shows in the text has a wrong value that the oracle rejects.

    A kind whose text has no such field is instead put into the stories of other rows.
    """
    entries = find_sentences_by_kind().get(kind)
    assert entries, f"no scenario prints the kind {kind}"
    is_caught_by_field = {}
    stride = 1 + len(entries) // MAX_MUTATED_SENTENCES
    for (explanation, style, story), index, statement in entries[::stride]:
        phrases = build_view_model(explanation, style, None).phrases
        for name, mutant in iter_field_mutations(statement, explanation):
            if name in DETAIL_FIELDS or is_caught_by_field.get(name):
                continue
            sentence = adapter.convert_statement(mutant, mutant.render_text(phrases))
            if sentence.text != story.sentences[index].text:
                is_caught_by_field[name] = is_rejected(story, index, sentence)
    assert [name for name, is_caught in is_caught_by_field.items() if not is_caught] == []
    if is_caught_by_field:
        return

    (_, _, source), index, _ = entries[0]
    targets = [item.story for item in run_scenario("probability")[1] if item.style == "full"]
    assert any(
        is_rejected(story, story.sentences.index(entry) + 1, source.sentences[index])
        for story in targets
        for entry in story.entries
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("For", "Against"),
        ("Figures are", "It is 37% sure. Figures are"),
        ("The data does not confirm this.", ""),
    ],
)
def test_a_broken_layout_is_rejected(old, new):
    explanation, _, story = next(
        occurrence
        for occurrence in run_scenario("probability")[1]
        if occurrence.style == "standard" and old in occurrence.explanation.to_text()
    )
    with pytest.raises(FalseStatementError):
        documents.check_text(story, explanation.to_text().replace(old, new), "standard")
    with pytest.raises(FalseStatementError):
        documents.check_page(story, explanation.to_html().replace(old, new))
