"""Plots, and the display of results in a notebook."""

import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import xai_causal as xc

MARKUP_NAME = r"<img src=x> $\oops$"  # neither HTML nor valid mathtext


def predict_price(rows):
    return 3 * rows[MARKUP_NAME] - 2 * rows.noise + (rows.sex == "m")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=[MARKUP_NAME, "noise"])
    X["sex"] = rng.choice(["f", "m"], 400)
    return X, (predict_price(X) + 2 * X.noise + rng.normal(size=400)).rename("price")


@pytest.fixture(scope="module")
def explainer(data):
    return xc.Explainer(predict_price, task="regression", protected="sex").fit(*data)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def read_bars(ax):
    """Return each bar's label, length and annotation."""
    ax.figure.canvas.draw()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    annotations = [label.get_text() for label in ax.child_axes[0].get_yticklabels()]
    return list(zip(labels, [bar.get_width() for bar in ax.patches], annotations, strict=True))


def test_explanation_plot_adds_up_and_names_the_backing(explainer, data):
    X, _ = data
    row = {MARKUP_NAME: 1.5, "noise": 1.0, "sex": "m"}
    bars = read_bars(explainer.explain(row).plot())
    assert sum(length for _, length, _ in bars) == pytest.approx(
        3.5 - predict_price(X).mean(), abs=0.02
    )
    ((_, length, annotation),) = [bar for bar in bars if "noise" in bar[0]]
    assert length == pytest.approx(-2 * (1 - X.noise.mean()), abs=0.02)
    assert annotation == f"{length:.2f}  not confirmed"


def test_overview_plot_draws_on_the_given_axes(explainer, data):
    X, _ = data
    _, ax = plt.subplots()
    assert explainer.overview(*data).plot(ax=ax, max_display=2) is ax
    labels, lengths, _ = zip(*read_bars(ax), strict=True)
    assert labels == (MARKUP_NAME, "noise")
    assert lengths[1] == pytest.approx(2 * (X.noise - X.noise.mean()).abs().mean(), abs=0.02)
    assert [bar.get_facecolor()[3] for bar in ax.patches] == [1, 0]  # unconfirmed is hollow


@pytest.mark.parametrize(
    "compute_result",
    [
        lambda explainer, X, y: explainer.overview(X, y),
        lambda explainer, X, y: explainer.audit(X, y, data_name=MARKUP_NAME),
        lambda explainer, X, y: explainer.explain_many(X[:25]),
        lambda explainer, X, y: explainer.what_if(X[:1], {MARKUP_NAME: 0.5}),
    ],
)
def test_result_has_every_output_format(explainer, data, compute_result):
    result = compute_result(explainer, *data)
    assert MARKUP_NAME in " ".join(result.to_text().split())
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
    page = result.to_html()
    fragment = result._repr_html_()
    assert page.startswith("<!doctype html>")
    assert not re.search(r"<(html|body|script)", fragment)
    for html in (page, fragment):
        assert "&lt;img src=x&gt;" in html
        assert "<img" not in html


def test_notebook_shows_the_first_explanations_and_the_page_all(explainer, data):
    explanations = explainer.explain_many(data[0][:25])
    assert explanations._repr_html_().count('class="argument"') == 20
    assert explanations.to_html().count('class="argument"') == 25
    assert "0 explanations" in explanations[:0]._repr_html_()


def test_change_states_the_models_prediction(explainer):
    row = {MARKUP_NAME: 1.0, "noise": 1.0, "sex": "m"}
    text = explainer.what_if(row, {"noise": -0.25}).to_text()
    assert text == "If noise were -0.25 instead of 1, the model would predict 4.500.\n"
    change = explainer.explain(row, recourse=True).recourse[0]
    assert change.to_text().startswith("If ")
