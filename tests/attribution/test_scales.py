"""Attribution with `scale`, `sample_weight`, and models whose output type is undeclared."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LinearRegression

import xai_causal as xc
from tests import zoo

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
PRICES = np.exp(10 + 0.3 * X.a - 0.1 * X.b).rename("price")


def fit_explainer(model, y, weights=None, frame=X, **options):
    return xc.Explainer(model, discovery=zoo.FAST_DISCOVERY, **options).fit(frame, y, weights)


@pytest.mark.parametrize("predicts_logs", [False, True])
def test_on_the_log_scale_effects_are_percentages(predicts_logs):
    log_model = LinearRegression().fit(X, np.log(PRICES))
    model = log_model if predicts_logs else lambda rows: np.exp(log_model.predict(rows))
    explainer = fit_explainer(model, PRICES, scale="log")
    explanation = explainer.explain(X.mean() + np.array([1, 0, 0]))
    assert explanation.prediction == pytest.approx(np.exp(np.log(PRICES).mean() + 0.3))
    assert explanation.reasons.direct["a"] == pytest.approx(0.3, abs=1e-3)
    assert "+35%" in explanation.to_text()
    for change in explainer.recourse(X.iloc[0], to=30_000):
        assert 30_000 <= change.prediction == pytest.approx(np.exp(change.score))


def test_recourse_and_the_comparison_follow_the_log_odds():
    case, explainer, rows, explanations = zoo.explain_case("log-odds")
    (change, *_) = explainer.recourse(rows.iloc[0])
    modified_row = rows[:1].assign(**{edit.column: edit.after for edit in change.edits})
    assert change.score == pytest.approx(logit(case.model.predict_proba(modified_row)[0, 1]))
    assert change.prediction != explanations[0].prediction
    for row in xc.compare(explainer, rows[:2], seeds=2).rows:
        assert row.shap_baseline + row.values.shap.sum() == pytest.approx(row.explanation.score)


def test_a_threshold_is_a_probability_on_any_scale():
    case = zoo.explain_case("log-odds")[0]
    explainer = fit_explainer(case.model, case.y, frame=case.X, scale="log-odds", threshold=0.2)
    verdicts = [explanation.verdict == "yes" for explanation in explainer.explain_many(case.X[:40])]
    assert verdicts == list(case.model.predict_proba(case.X[:40])[:, 1] >= 0.2)


def test_the_weights_of_a_large_table_determine_the_background_sample():
    frame = pd.DataFrame(rng.normal(size=(30_000, 2)), columns=["a", "b"])
    weights = np.exp(2 * frame.a)
    explanation = fit_explainer(lambda rows: 5 + rows.a + rows.b, None, weights, frame).explain(
        {"a": 0, "b": 0}
    )
    assert explanation.baseline == pytest.approx(
        np.average(5 + frame.a + frame.b, weights=weights), abs=0.05
    )
    assert explanation.reasons.direct["a"] == pytest.approx(
        -np.average(frame.a, weights=weights), abs=0.05
    )
    assert "comparison group" not in explanation.to_text()


def test_outputs_of_unknown_type_warn_unless_the_task_is_set():
    with pytest.warns(UserWarning, match="count as a regression"):
        fit_explainer(lambda rows: 1 / (1 + np.exp(-rows.a)), None)
    labels = X.a.gt(1).rename(None)
    explainer = fit_explainer(lambda rows: 3 * rows.a - 2, labels, task="classification")
    explanations = explainer.explain_many(X[:50])
    assert [explanation.verdict for explanation in explanations] == list(3 * X.a[:50] >= 2)
