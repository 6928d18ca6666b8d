"""Correlation alone yields no rule and no confirmed edge, and no rule restricts a bias test."""

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo


def fit_explainer(X, model=None, **settings):
    model = model or (lambda frame: frame.iloc[:, 0])
    return xc.Explainer(model, task="regression", discovery=zoo.FAST_DISCOVERY, **settings).fit(X)


def get_rule_names(explainer):
    return [rule.name for rule in explainer.rules_]


@pytest.fixture(scope="module")
def diamonds():
    rng = np.random.default_rng(0)
    size = rng.uniform(4, 9, 1500)
    cut = rng.choice(["Ideal", "Premium", "Good"], 1500)
    X = pd.DataFrame(
        {
            "carat": 0.0037 * size**3 * rng.normal(1, 0.02, 1500),
            "length": size + rng.normal(0, 0.03, 1500),
            "width": size + np.where(cut == "Premium", -0.04, 0.03) + rng.normal(0, 0.03, 1500),
            "cut": cut,
        }
    ).round(2)
    return X, fit_explainer(X, lambda frame: 4000 * frame.carat - 100 * frame.width)


def test_noisy_measurements_of_one_size_yield_no_rule(diamonds):
    _, explainer = diamonds
    assert get_rule_names(explainer) == []
    assert not any(edge.confirmed for edge in explainer.graph_.edges)


def test_near_duplicates_change_together(diamonds):
    X, explainer = diamonds
    row = X[X.length.between(5.9, 6.1)].iloc[0]
    changes = [
        explainer.what_if(row, {"width": 7}),
        explainer.what_if(row, {"carat": 1.1}),
        *explainer.recourse(row, to=4000),
    ]
    assert len(changes) == 3
    for change in changes:
        assert change.row.length > 6.4
        assert change.row.width == pytest.approx(change.row.length, abs=0.2)
        assert change.row.carat == pytest.approx(0.0037 * change.row.length**3, rel=0.1)
    assert explainer.recourse(row, to=4000, fixed=["length"]) == []


def test_correlated_columns_in_different_units_yield_no_order():
    rng = np.random.default_rng(0)
    distance = rng.lognormal(0.6, 0.8, 2000)
    X = pd.DataFrame(
        {"distance": distance, "fare": 3 + 2.7 * distance * rng.lognormal(0, 0.2, 2000)}
    )
    assert (X.distance <= X.fare).all()
    assert get_rule_names(fit_explainer(X)) == []


def test_strong_association_yields_no_implication():
    rng = np.random.default_rng(0)
    finish = np.repeat(["finished", "bare"], [600, 1400])
    has_air = (finish == "finished") | (rng.random(2000) > 0.1)
    X = pd.DataFrame({"area": rng.normal(size=2000), "finish": finish, "has_air": has_air})
    assert get_rule_names(fit_explainer(X)) == []


def test_approximate_formula_of_unknown_direction_confirms_no_edge():
    rng = np.random.default_rng(0)
    gross = rng.normal(100, 20, 1500)
    tax = 0.3 * gross + rng.normal(0, 5, 1500)
    X = pd.DataFrame({"gross": gross, "tax": tax, "net": gross - tax + rng.normal(0, 0.2, 1500)})
    explainer = fit_explainer(X)
    assert [rule.kind for rule in explainer.rules_] == ["computed"]
    assert not any(edge.confirmed for edge in explainer.graph_.edges)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 800)
    is_married = rng.random(800) < 0.6
    X = pd.DataFrame(
        {
            "sex": sex,
            "role": np.where(is_married, np.where(sex == "F", "wife", "husband"), "single"),
            "age": rng.integers(18, 70, 800),
            "hours": rng.normal(39, 6, 800).round(),
        }
    )
    X["age_band"] = pd.cut(X.age, [0, 30, 50, 99], labels=["young", "mid", "old"]).astype(str)

    def predict_pay(frame):
        return frame.hours + 20 * (frame.age_band == "old")

    return X, fit_explainer(X, predict_pay, protected=["sex", "age"])


def test_no_rule_blocks_a_what_if_on_a_protected_feature(people):
    X, explainer = people
    assert "role is wife => sex is F" in get_rule_names(explainer)
    wife = X[X.role == "wife"].iloc[0]
    assert explainer.what_if(wife, {"sex": "M"}).edits == (("sex", "F", "M", False),)
    with pytest.raises(xc.XaiCausalError, match="husband"):
        explainer.what_if(wife, {"role": "husband"})


def test_band_of_a_protected_feature_changes_only_with_it(people):
    X, explainer = people
    row = {**X.iloc[0], "age": 48, "age_band": "mid", "hours": 35}
    changes = explainer.recourse(row, to=45)
    assert {edit.column for change in changes for edit in change.edits} == {"hours"}
    assert explainer.what_if(row, {"age": 60}).row.age_band == "old"
