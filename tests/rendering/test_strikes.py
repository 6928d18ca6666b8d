"""Striking points on a row's page, and when its extra figures are computed."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import xai_causal as xc
from tests.oracle.cases import BinaryClassifier, Regressor, compute_flawed_log_odds, make_applicants
from xai_causal.rendering.layouts import build_view_model

FAST_DISCOVERY = {"bootstrap": 0}


@pytest.fixture(scope="module")
def applicants():
    X, log_odds = make_applicants()
    noise = np.random.default_rng(1).logistic(size=len(X))
    return X, pd.Series(np.where(log_odds + noise > 0, "yes", "no"), name="approved")


@pytest.fixture(scope="module")
def flawed_explainer(applicants):
    model = BinaryClassifier(compute_flawed_log_odds)
    return xc.Explainer(model, discovery=FAST_DISCOVERY).fit(*applicants)


def open_html(browser, html, tmp_path, **options):
    path = tmp_path / "row.html"
    path.write_text(html, encoding="utf-8-sig")
    page = browser.new_page(viewport={"width": 360, "height": 700}, **options)
    page.goto(path.as_uri())
    return page


def list_statuses(page):
    return page.locator(".status").all_inner_texts()


def test_each_strike_shows_the_figures_of_evaluate_without(
    browser, titanic, titanic_explainer, tmp_path
):
    row = titanic.iloc[[24]]
    explanation = titanic_explainer.explain(row)
    story = build_view_model(explanation, "standard", None)
    page = open_html(browser, explanation.to_html(), tmp_path)
    original_statuses = list_statuses(page)
    assert set(original_statuses) == {"Stands", "Defeated"}

    # In a Gray code, each mask differs from the previous one by one click.
    masks = [index ^ index >> 1 for index in range(16)]
    verdicts = set()
    for previous, mask in pairwise(masks):
        page.get_by_label(f"Strike point {(previous ^ mask).bit_length()}").click()
        struck = [point for point in story.points if mask >> (point.number - 1) & 1]
        facts = [fact.column for point in struck for fact in point.facts]
        ablation = titanic_explainer.evaluate_without(row, facts)
        verdicts.add(ablation.verdict)
        sentence = page.get_by_role("status").inner_text()
        assert f"{story.p.claim(ablation.verdict)} (" in sentence
        assert sentence.endswith(f" {story.formatter.score(ablation.score)}).")
        standing_side = "for" if ablation.verdict == explanation.verdict else "against"
        assert list_statuses(page) == [
            "Struck" if point in struck else "Stands" if point.side == standing_side else "Defeated"
            for point in story.points
        ]
    assert verdicts == {0, 1}
    assert page.get_by_role("status").bounding_box()["y"] >= 0  # it stays in view

    page.get_by_role("button", name="Restore all").click()
    assert list_statuses(page) == original_statuses
    assert page.locator("h1").is_visible()


def test_one_click_strikes_the_unbacked_points(chromium, applicants, flawed_explainer, tmp_path):
    row = applicants[0][:1].assign(noise=2.0, savings=-2.0)
    page = open_html(chromium, flawed_explainer.explain(row)._repr_html_(), tmp_path)
    page.get_by_role("button", name="Strike what the data does not back").click()
    struck_texts = page.locator("[data-status=struck] .text").all_inner_texts()
    assert sorted(text.split()[0] for text in struck_texts) == ["noise", "savings"]


def test_a_page_without_javascript_has_statuses_and_no_controls(
    chromium, titanic, titanic_explainer, tmp_path
):
    html = titanic_explainer.explain(titanic.iloc[24]).to_html()
    page = open_html(chromium, html, tmp_path, java_script_enabled=False)
    assert page.locator(":is(input, button, .revised):visible").count() == 0
    assert list_statuses(page)[0] == "Stands"


def test_a_page_with_many_points_disables_the_strikes_that_it_lacks(chromium, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).choice([-1, 1], size=(200, 30))).add_prefix("x")
    model = Regressor(lambda rows: rows.sum(axis=1))
    explainer = xc.Explainer(model, discovery=FAST_DISCOVERY).fit(X)
    html = explainer.explain(X[:1].abs()).to_html(style="full")
    assert len(html.encode()) < 100_000
    page = open_html(chromium, html, tmp_path)
    for number in (12, 11):
        page.get_by_label(f"Strike point {number}").check()
    assert page.locator("input:enabled").count() == 2
    assert page.locator(".limit").is_visible()


def test_only_a_page_or_the_full_style_calls_the_model(applicants):
    X, y = applicants
    call_sizes = []

    def compute_log_odds(rows):
        call_sizes.append(len(rows))
        return compute_flawed_log_odds(rows)

    explainer = xc.Explainer(BinaryClassifier(compute_log_odds), discovery=FAST_DISCOVERY)
    first, second = explainer.fit(X, y).explain_many(X[:2])
    call_sizes.clear()
    first.to_text()
    assert call_sizes == []
    first.to_html()
    assert call_sizes
    call_sizes.clear()
    assert "data-strikes='" in second.to_html()
    assert call_sizes == []  # the rows share their model calls
    # A local function cannot be pickled, so this also shows that the pickle has no model.
    assert pickle.loads(pickle.dumps(second)).to_html() == second.to_html()


def test_a_later_edit_of_the_table_does_not_reach_the_page(applicants, flawed_explainer):
    rows = applicants[0][:2].copy()
    expected = flawed_explainer.explain_many(rows)[0].to_html()
    explanation = flawed_explainer.explain_many(rows)[0]
    rows.loc[0, "debt"] = 9.0
    assert explanation.to_html() == expected


def test_a_refitted_model_leaves_the_page_without_strikes(applicants):
    X, y = applicants
    X = X[["income", "debt"]]
    model = LogisticRegression().fit(X, y)
    explanation = xc.Explainer(model, discovery=FAST_DISCOVERY).fit(X, y).explain(X[:1])
    model.fit(-X, y)
    html = explanation.to_html()
    assert "data-strikes='" not in html
    assert "The decision holds" not in html
