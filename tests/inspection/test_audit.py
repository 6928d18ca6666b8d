"""Audits of a simulated lender, where the postcode is a proxy for the group."""

import datetime
import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import xai_causal as xc
from xai_causal.inspection.group_statistics import compute_welch_interval

TRUE_GAP = -0.2 * 0.6  # the postcode's effect, times the difference in its frequency


def make_applicants(count, seed):
    rng = np.random.default_rng(seed)
    is_group_b = rng.random(count) < 0.3
    return pd.DataFrame(
        {
            "group": np.where(is_group_b, "b", "a"),
            "postcode": np.where(rng.random(count) < 0.2 + 0.6 * is_group_b, "east", "west"),
            "income": rng.uniform(-1, 1, count),
            "pets": rng.integers(0, 4, count),
        }
    )


def predict_without_group(rows):
    return 0.6 - 0.2 * (rows.postcode == "east") + 0.3 * rows.income


def fit_explainer(model, X):
    options = {"task": "classification", "protected": "group", "discovery": {"bootstrap": 0}}
    return xc.Explainer(model, **options).fit(X)


@pytest.fixture(scope="module")
def explainer():
    return fit_explainer(predict_without_group, make_applicants(2000, 0))


@pytest.mark.parametrize(("direct_effect", "count"), [(0, 1500), (-0.08, 1500), (-0.08, 30_000)])
def test_contributions_identify_the_proxy_and_sum_to_the_gap(direct_effect, count):
    def predict_outputs(rows):
        return predict_without_group(rows) + direct_effect * (rows.group == "b")

    X = make_applicants(count, 1)
    audit = fit_explainer(predict_outputs, X[:1500]).audit(X)
    means, gaps = predict_outputs(X).groupby(X.group).mean(), audit.gaps.set_index("group")
    parts = audit.parts.query("group == 'b'").set_index("fact")
    assert gaps.gap["b"] == pytest.approx(means["b"] - means["a"])
    assert gaps.rate["b"] == pytest.approx((predict_outputs(X)[X.group == "b"] > 0.5).mean())
    assert parts.part.sum() == pytest.approx(gaps.gap["b"])
    assert parts.part["postcode"] == pytest.approx(TRUE_GAP, abs=0.015)
    assert parts.part[parts.own].to_dict() == {"group": pytest.approx(direct_effect, abs=0.005)}
    assert "postcode" in audit.to_text()


def test_the_intervals_cover_the_true_gap(explainer):
    gaps = pd.concat(explainer.audit(make_applicants(150, seed)).gaps for seed in range(200))
    gaps = gaps.query("group == 'b'")
    assert 0.91 <= ((gaps.low < TRUE_GAP) & (gaps.high > TRUE_GAP)).mean() <= 0.985


def test_error_rates_match_direct_counts(explainer):
    X = make_applicants(1000, 2)
    labels = X.income > 0
    predictions = predict_without_group(X) > 0.5
    errors = explainer.audit(X, labels.astype(int)).errors.set_index("group")
    for group, group_index in X.groupby("group").groups.items():
        is_positive, is_predicted = labels[group_index], predictions[group_index]
        assert errors.false_positive[group] == pytest.approx(is_predicted[~is_positive].mean())
        assert errors.false_negative[group] == pytest.approx((~is_predicted)[is_positive].mean())


def test_undersized_group_is_withheld_everywhere(explainer):
    X = make_applicants(600, 3)
    small_group = make_applicants(6, 4).assign(group="a rare faith")
    audit = explainer.audit(pd.concat([X, small_group], ignore_index=True))
    assert audit.withheld == {"group": 6}
    assert "faith" not in audit.to_text() + audit.to_html() + str(audit.to_dict())
    pd.testing.assert_frame_equal(audit.gaps, explainer.audit(X).gaps)


def test_column_unseen_at_fit_can_be_audited():
    X = make_applicants(800, 5)
    explainer = xc.Explainer(predict_without_group, task="classification").fit(
        X.drop(columns="group")
    )
    parts = explainer.audit(X, columns="group").parts.query("group == 'b'").set_index("fact")
    assert (parts.part["group"], parts.part.abs().idxmax()) == (0, "postcode")
    with pytest.raises(xc.XaiCausalError, match="protected"):
        explainer.audit(X)


@pytest.mark.parametrize("method", ["to_text", "to_html"])
def test_templates_argument_overrides_words(explainer, tmp_path, method):
    (tmp_path / "words").mkdir()
    (tmp_path / "words" / "audit.jinja").write_text("{% macro gap() %}Disparity{% endmacro %}")
    span_macro = "{% macro span(low, high) %}{{ low }} through {{ high }}{% endmacro %}"
    (tmp_path / "words" / "explanation.jinja").write_text(span_macro)
    render = getattr(explainer.audit(make_applicants(200, 6)), method)
    assert "Disparity" in render(templates=tmp_path)
    assert re.search(r"\d through ", render(templates=tmp_path))
    assert "Disparity" not in render()


@pytest.mark.filterwarnings("error")
def test_welch_interval_of_constant_scores():
    constant = np.full(25, 0.1)
    assert compute_welch_interval(constant + 0.2, constant) == pytest.approx((0.2, 0.2))
    # Against a constant, the interval is that of one sample: t(0.975, 2) = 4.3027.
    half_width = 4.3027 / np.sqrt(3)
    interval = compute_welch_interval(np.array([1.1, 2.1, 3.1]), constant)
    assert interval == pytest.approx((2 - half_width, 2 + half_width), abs=1e-3)


def test_audit_names_its_data_model_and_date(explainer):
    start_date = datetime.date.today()
    audit = explainer.audit(make_applicants(200, 6), data_name="<march>.csv")
    assert start_date <= audit.date <= datetime.date.today()
    expected = f"Audited on {audit.date}: 200 rows of <march>.csv. The model is {audit.model_name}"
    assert expected in " ".join(audit.to_text().split())
    assert html.escape(expected) in audit.to_html()
    assert audit.model_name == explainer.model_.__name__


@pytest.mark.parametrize("scale", ["log", "log-odds"])
def test_mean_on_a_link_scale_is_not_called_the_mean(scale):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=400), "group": rng.choice(["a", "b"], 400)})
    inverse_link = np.exp if scale == "log" else expit

    def compute_margins(rows):
        return 1.5 * rows.debt + (rows.group == "b") - 2

    explainer = xc.Explainer(
        lambda rows: inverse_link(compute_margins(rows)),
        task="regression" if scale == "log" else "classification",
        scale=scale,
    ).fit(X)
    text = explainer.audit(X, columns="group").to_text()
    figure, percent_sign = re.search(r"^  b +\d+ +([\d.]+)(%?)", text, re.MULTILINE).groups()
    expected = inverse_link(compute_margins(X)[X.group == "b"].mean())
    assert float(figure) / (100 if percent_sign else 1) == pytest.approx(expected, abs=0.005)
    assert "Typical score" in text
    assert "Mean score" not in text
    assert 'data-score="typical ' in explainer.overview(X).to_html()
