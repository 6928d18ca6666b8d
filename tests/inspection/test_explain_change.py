"""`explain_change` against enumeration of the orders in which the facts can change."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import xai_causal as xc
from tests.inspection.review_cases import fit_explainer
from xai_causal.attribution import baseline_shapley

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(120, 4)).round(2), columns=list("abcd"))
X["color"] = rng.choice(["red", "<b>blue</b>"], len(X))
X.loc[::5, "d"] = np.nan
CLASSIFIER = {"task": "classification"}
BEFORE = {"a": -1.0, "b": 0.5, "c": 1.0, "d": None, "color": "red"}
AFTER = {"a": 1.2, "b": -0.7, "c": 1.0, "d": 0.4, "color": "<b>blue</b>"}


def compute_margin(rows):
    return rows.a * rows.b * rows.d.fillna(2) + rows.a + rows.c * (rows.color == "red")


def predict_classes(rows):
    return softmax(np.column_stack([compute_margin(rows), rows.b, 0 * rows.b]), axis=1)


def enumerate_orders(score_rows):
    """Return each fact's mean marginal contribution over all orders."""
    orders = list(permutations(BEFORE))
    rows = [
        BEFORE | {name: AFTER[name] for name in order[:size]}
        for order in orders
        for size in range(6)
    ]
    scores = np.asarray(score_rows(pd.DataFrame(rows))).reshape(len(orders), -1)
    return pd.Series(np.diff(scores).ravel()).groupby(np.ravel(orders)).mean()


def predict_probability(rows):
    return expit(compute_margin(rows))


@pytest.fixture(scope="module")
def explainer():
    return fit_explainer(predict_probability, X, None, **CLASSIFIER)


@pytest.mark.parametrize(
    ("model", "options", "score_rows"),
    [
        (predict_probability, CLASSIFIER, predict_probability),
        (
            predict_probability,
            CLASSIFIER | {"scale": "log-odds"},
            lambda rows: logit(predict_probability(rows)),
        ),
        (lambda rows: np.exp(compute_margin(rows)), {"scale": "log"}, compute_margin),
        (predict_classes, {"classes": list("xyz")}, lambda rows: predict_classes(rows)[:, 0]),
    ],
    ids=["probability", "log-odds", "log", "multiclass"],
)
def test_effects_equal_enumeration(model, options, score_rows):
    change = fit_explainer(model, X, None, **options).explain_change(BEFORE, AFTER)
    expected = enumerate_orders(score_rows)
    assert change.effects.to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)
    assert change.effects.sum() == pytest.approx(change.score_after - change.score_before)
    assert change.effects["c"] == 0
    assert not change.errors.any()
    assert len(json.loads(json.dumps(change.to_dict(), allow_nan=False))["effects"]) == 4


def test_both_scores_refer_to_one_class_when_the_prediction_changes():
    explainer = fit_explainer(predict_classes, X, None, classes=list("xyz"))
    change = explainer.explain_change(BEFORE, AFTER)
    assert (change.prediction_before, change.prediction_after, change.scored) == ("y", "x", "x")
    other = explainer.explain_change(BEFORE, AFTER, of="y")
    expected = predict_classes(pd.DataFrame([BEFORE, AFTER]))[:, 1]
    assert [other.score_before, other.score_after] == pytest.approx(expected)


def test_sampled_effects_add_up_and_lie_within_their_errors(explainer, monkeypatch):
    monkeypatch.setattr(baseline_shapley, "MAX_EXACT_PLAYERS", 2)
    monkeypatch.setattr(baseline_shapley, "ROWS_PER_CALL", 300)
    change = explainer.explain_change(BEFORE, AFTER)
    deviations = (change.effects - enumerate_orders(predict_probability)).abs()
    assert (deviations <= 4 * change.errors[deviations.index] + 1e-12).all()
    assert 0 < change.errors.max() < 0.02
    assert change.effects.sum() == pytest.approx(change.score_after - change.score_before)
    assert "standard error" in " ".join(change.to_text().split())


def test_missing_values_of_any_type_are_no_change(explainer):
    change = explainer.explain_change(BEFORE, pd.Series(BEFORE | {"d": np.nan}))
    assert change.to_dict()["effects"] == []
    assert not change.effects.any()
    assert "None of 5 facts changed" in " ".join(change.to_text().split())


def test_one_hot_columns_change_as_one_fact():
    table = pd.get_dummies(X[["a", "color"]], dtype=int)
    explainer = fit_explainer(lambda rows: rows.a + 3 * rows.color_red, table, None)
    before = table[table.color_red == 0].iloc[0]
    after = table[table.color_red == 1].iloc[0]
    effects = explainer.explain_change(before, after).effects
    assert effects.to_dict() == pytest.approx({"color": 3, "a": after.a - before.a})


def test_pages_escape_values(explainer):
    change = explainer.explain_change(BEFORE, AFTER)
    for page in (change.to_html(), change._repr_html_()):
        assert "&lt;b&gt;blue" in page
        assert "<b>blue" not in page


def test_an_error_names_the_invalid_row(explainer):
    with pytest.raises(xc.XaiCausalError, match=r"after: The row lacks 'b'"):
        explainer.explain_change(BEFORE, {"a": 1})
