"""The text and Markdown of each style, template overrides and number formatting."""

import re

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo
from xai_causal._utils.templating.filters import escape_markdown, format_number
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.layouts import STYLES


def count_words_before_changes(text):
    return len(text.partition("What would change it")[0].split())


def test_passenger_25_reads_as_an_argument(titanic, titanic_explainer):
    explanation = titanic_explainer.explain(titanic.iloc[24])
    text = " ".join(explanation.to_text().split())
    assert text.startswith("Passenger 25: the model predicts “does not survive”.")
    women = titanic[titanic.Sex == "female"].Survived
    assert f"In {len(women)} similar cases, the real rate was {women.mean():.0%}." in text
    assert text.index("third class") < text.index("Against") < text.index("is female")


@pytest.mark.parametrize("name", zoo.CASE_NAMES)
def test_styles_respect_word_limits_and_have_valid_punctuation(name):
    _, explainer, rows, _ = zoo.explain_case(name)
    for explanation in explainer.explain_many(rows[:15], recourse=True):
        texts = {style: " ".join(explanation.to_text(style=style).split()) for style in STYLES}
        assert len(texts["brief"].split()) <= 50
        assert count_words_before_changes(texts["standard"]) <= 200
        assert not re.search(
            r"%|[+-]\d+ |similar cases",
            texts["letter"]
            .replace("above -", "")
            .replace("is -", "")
            .replace("were -", "")
            .replace("of -", ""),
        )
        for text in texts.values():
            assert not re.search(r" [,.;:)]|\(\)|\( |,,|\.\.|\bnan\b|[{}]|one other fact", text)
        table = [
            line.split(" | ")
            for line in explanation.to_markdown(style="full").splitlines()
            if " | " in line
        ][1:]
        assert {line[0][2:] for line in table} >= {
            reason.column for reason in explanation.facts if reason.read
        }
        if "log" in name:  # with a link function, the score is not the sum of the printed effects
            continue
        *steps, end = (float(re.sub(r"[\\<>%,]", "", line[2])) for line in table)
        assert sum(steps) == pytest.approx(end, abs=0.11 if re.search("[<>]", str(table)) else 1e-6)


def test_word_limits_hold_with_long_names_and_missing_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 8)).repeat(5, axis=1) + rng.normal(size=(400, 40)) / 2)
    X = X.add_prefix("the rather long name of column number ")
    explainer = xc.Explainer(lambda table: table.sum(axis=1), discovery=zoo.FAST_DISCOVERY).fit(
        X, X.sum(axis=1)
    )
    for explanation in explainer.explain_many(
        X[:10].mask(rng.random((10, 40)) < 0.2), recourse=True
    ):
        assert count_words_before_changes(explanation.to_text()) <= 200
        assert len(explanation.to_text(style="brief").split()) <= 50


def test_letter_uses_custom_wording_and_warns_of_a_protected_reason(titanic):
    X = titanic[["Sex", "Pclass", "Age"]]
    y = titanic.Survived
    labels = {"columns": {"Pclass": {"reason": {3: "Your cabin was far from the boats."}}}}
    explanation = xc.Explainer(protected="Sex", labels=labels).fit(X, y).explain(X.iloc[0])
    with pytest.warns(UserWarning, match="protected column among its reasons: Sex"):
        letter = explanation.to_text(style="letter")
    assert "Your cabin was far from the boats." in letter
    assert "Sex is male." in letter
    assert explanation.notice == explanation.to_dict()["notice"]
    assert explanation.notice not in letter


def test_user_macros_and_layouts_override_the_defaults(titanic, titanic_explainer, tmp_path):
    explanation = titanic_explainer.explain(titanic.iloc[24])
    (tmp_path / "words").mkdir()
    (tmp_path / "words/explanation.jinja").write_text(
        "{% macro heading_for() %}Dafür{% endmacro %}", "utf-8"
    )
    (tmp_path / "explanation.md").write_text("{{ why.id }}: {{ story.reasons[0].effect }}")
    assert re.fullmatch(r"25: -\d+\n", explanation.to_markdown(templates=tmp_path))
    assert "Dafür" in explanation.to_text(templates=tmp_path)
    assert "Against" in explanation.to_html(templates=tmp_path)


def test_unknown_message_file_is_rejected(tmp_path):
    (tmp_path / "words").mkdir()
    (tmp_path / "words/debate.jinja").write_text("")
    with pytest.raises(xc.XaiCausalError, match="No text uses"):
        zoo.explain_case("function")[3][0].to_text(templates=tmp_path)


@pytest.mark.parametrize(
    ("source", "message"), [("{% if %}", "explanation.txt, line 1"), ("{{ why.colour }}", "colour")]
)
def test_template_error_names_its_cause(tmp_path, source, message):
    (tmp_path / "explanation.txt").write_text(source)
    with pytest.raises(xc.XaiCausalError, match=message):
        zoo.explain_case("function")[3][0].to_text(templates=tmp_path)


def test_a_score_near_its_threshold_or_bounds_is_not_rounded_onto_them():
    X = pd.DataFrame({"a": [0.2, 0.4997, 0.9996, 0.7] * 10})
    explainer = xc.Explainer(
        lambda table: table.a, task="classification", discovery=zoo.FAST_DISCOVERY
    ).fit(X)
    assert "at 49.97%" in explainer.explain({"a": 0.4997}).to_text()
    assert "at >99.9%" in explainer.explain({"a": 0.9996}).to_text()
    X = pd.DataFrame({"a": [0.0133, 0.0143] * 20})
    rare_class_explainer = xc.Explainer(
        lambda table: table.a, task="classification", discovery=zoo.FAST_DISCOVERY
    ).fit(X)
    assert "at 1.43%, against 1.38%" in rare_class_explainer.explain({"a": 0.0143}).to_text()


def test_canceling_arguments_add_no_decimals():
    X = pd.DataFrame({"a": [0.1, 0.3] * 20, "b": [0, 0, 0.2, 0.2] * 10})
    explainer = xc.Explainer(
        lambda table: table.a + table.b, task="classification", discovery=zoo.FAST_DISCOVERY
    ).fit(X)
    text = explainer.explain({"a": 0.3003, "b": 0}).to_text()
    assert "at 30%, which is about the average" in text


@pytest.mark.parametrize(
    "text",
    [
        "*a* _b_ `c`",
        "<b>x</b> &amp;",
        "[a](http://b.example) www.c.example",
        "1. a",
        "# a | b",
        "a\\",
    ],
)
def test_escaped_markdown_parses_to_the_original_text(text):
    from markdown_it import MarkdownIt

    _, paragraph, _ = MarkdownIt().parse(escape_markdown(text))
    assert [(token.type, token.content) for token in paragraph.children] == [("text", text)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.0, "0"), (2024, "2024"), (12345.6, "12,346"), (0.012344, "0.01234"), (-1.5, "-1.5")],
)
def test_format_number(value, expected):
    assert format_number(value) == expected


def test_strong_reason_code_is_not_in_the_remainder(titanic, titanic_explainer):
    for explanation in titanic_explainer.explain_many(titanic[:60]):
        rest = "".join(re.findall(r"The rest: .*", explanation.to_text()))
        labels = explanation.context.labels.columns
        strong_codes = (code for code in explanation.reason_codes if abs(code.direct) > 0.03)
        assert not any(labels[code.column].label in rest for code in strong_codes)


def test_asking_for_recourse_removes_no_other_sentence(titanic, titanic_explainer):
    rows = titanic[:30]
    with_recourse = titanic_explainer.explain_many(rows, recourse=True)
    for plain, extended in zip(titanic_explainer.explain_many(rows), with_recourse, strict=True):
        assert extended.to_text().startswith(plain.to_text())


def test_rounding_to_a_total_moves_no_effect_by_a_whole_unit():
    formatter = ValueFormatter(zoo.explain_case("linear regression")[3][0].context, 100)
    assert formatter.round_to_total([5.4, 0.6], 5) == [5, 0]


def test_exact_values_of_a_million_or_more_are_grouped_and_can_be_typed_in():
    X = pd.DataFrame({"population": np.arange(1, 201) * 900_000.5})
    explainer = xc.Explainer(lambda rows: rows.population / 1e6).fit(X)
    change = explainer.what_if(X.iloc[0], {"population": "150,000,000.25"})
    assert change.score == pytest.approx(150.00000025, abs=1e-9)
    assert "150,000,000.25 instead of 900000.5," in " ".join(change.to_text().split())
    with pytest.raises(xc.XaiCausalError, match="needs a number"):  # it may be a decimal comma
        explainer.what_if(X.iloc[0], {"population": "900,000"})
