"""Rows with unknown features, against the conditional mean of a simulated model."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import xai_causal as xc


def sample_rows(rng, age):
    """Sample rows in which income and plan depend on age, and the other columns are noise."""
    noise = rng.normal(size=(4, len(age)))
    income = 0.8 * age + 0.6 * noise[0]
    plan = np.where(income + 0.5 * noise[1] > 0, "gold", "basic")
    values = {"age": age, "income": income, "plan": plan, "luck": noise[2], "idle": noise[3]}
    return pd.DataFrame(values)


def model(rows):
    return expit(0.3 * rows.age + 1.5 * rows.income - 0.5 + (rows.plan == "gold") + rows.luck / 4)


@pytest.fixture(scope="module")
def explainer():
    rng = np.random.default_rng(0)
    X = sample_rows(rng, rng.normal(size=3000))
    return xc.Explainer(model, task="classification", discovery={"bootstrap": 0}).fit(X)


def test_score_is_the_conditional_mean_and_interval_is_calibrated(explainer):
    rng = np.random.default_rng(1)
    errors = []
    coverages = []
    for age in rng.normal(size=30):
        true_scores = model(sample_rows(rng, np.full(5000, age)))
        explanation = explainer.explain({"age": age}, unknown=["income", "plan", "luck", "idle"])
        errors.append(abs(explanation.score - true_scores.mean()))
        coverages.append(
            true_scores.between(explanation.unknown.low, explanation.unknown.high).mean()
        )
        assert explanation.baseline + sum(
            feature.direct for feature in explanation.facts
        ) == pytest.approx(explanation.score)
        assert explanation.unknown.ask_next in ("income", "plan")
        assert {code.column for code in explanation.reason_codes} <= {"age"}
    assert np.mean(errors) < 0.04
    assert 0.8 < np.mean(coverages) < 0.97


def test_value_of_an_unknown_feature_is_ignored(explainer):
    row = {"age": 1, "income": 0.5, "plan": "gold", "luck": 0, "idle": 0}
    first, second = (
        explainer.explain(row | {"income": income}, unknown="income") for income in (-3, 3)
    )
    assert first.to_dict() == second.to_dict()
    assert "income is unknown" in first.to_text()


def test_invalid_requests_are_named_in_the_error(explainer):
    with pytest.raises(xc.XaiCausalError, match="incme"):
        explainer.explain({"age": 1}, unknown="incme")
    with pytest.raises(xc.XaiCausalError, match="need every fact"):
        explainer.explain(explainer.components.sample.data.iloc[0], unknown="age", recourse=True)
