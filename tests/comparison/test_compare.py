import json
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

import xai_causal as xc
from xai_causal.comparison.agreement import (
    compute_agreement,
    compute_relative_std,
    compute_top_k_stability,
)
from xai_causal.comparison.differences import compare_row


def compute_exact_shapley_values(score, row, reference):
    def evaluate_coalition(columns):
        return score(reference.assign(**{name: row[name] for name in columns})).mean()

    names = list(reference)
    feature_count = len(names)
    return {
        name: sum(
            (evaluate_coalition((*coalition, name)) - evaluate_coalition(coalition))
            / (feature_count * comb(feature_count - 1, size))
            for size in range(feature_count)
            for coalition in combinations([other for other in names if other != name], size)
        )
        for name in names
    }


@pytest.mark.parametrize(("class_count", "positive"), [(2, None), (2, "a"), (3, None)])
def test_both_methods_explain_the_same_score(class_count, positive):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(90, 3)), columns=["x", "y", "z"])
    labels = pd.qcut(
        2 * X["x"] + X["y"] + rng.normal(size=90), class_count, list("abc")[:class_count]
    )
    model = LogisticRegression().fit(X, labels.astype(str))
    explainer = xc.Explainer(model, positive=positive, discovery={"bootstrap": 0}).fit(X)
    rows = X.loc[[X["x"].idxmin(), X["x"].idxmax()]]
    comparison = xc.compare(explainer, rows, seeds=2)

    assert [row.id for row in comparison.rows] == list(rows.index)
    for row in comparison.rows:
        label = model.predict(rows.loc[[row.id]])[0] if class_count == 3 else positive or "b"
        class_index = list(model.classes_).index(label)
        expected = compute_exact_shapley_values(
            lambda frame, index=class_index: model.predict_proba(frame)[:, index],
            rows.loc[row.id],
            X,
        )
        values = row.values.loc[list(expected)]
        # With fewer than 100 reference rows, shap's background is all of them.
        np.testing.assert_allclose(values["shap"], list(expected.values()), atol=1e-9)
        np.testing.assert_allclose(values["direct"], list(expected.values()), atol=0.03)
        assert row.shap_baseline == pytest.approx(row.explanation.baseline)
    assert comparison.measures.loc["spread", "better"] == "shap"
    assert "spread across seeds, 0.0% against" in " ".join(comparison.to_text().split())
    curves = comparison.curves
    assert curves.loc[("insertion", 1), "direct"] > 0.1  # the margin is positive for every class


def test_reported_values_equal_the_explainer_output(chain_case, chain_comparison):
    for row in chain_comparison.rows:
        explanation = chain_case[0].explain(
            {pair.column: pair.value for pair in row.attribution_pairs}
        )
        reported = chain_comparison.values.loc[row.id].loc[explanation.reasons.index]
        np.testing.assert_allclose(
            reported[["direct", "total"]], explanation.reasons[["direct", "total"]]
        )
        assert row.shap_baseline + reported["shap"].sum() == pytest.approx(explanation.score)
    assert any(low < high for low, high in chain_comparison.values["direct_range"])


def test_differences_name_the_cause_and_the_interaction(chain_comparison):
    high, low = (
        {difference.kind: difference for difference in row.differences}
        for row in chain_comparison.rows
    )
    assert high["upstream"].column == "cause"
    assert high["upstream"].paths[0].through == ("effect",)
    assert high["upstream"].amount == pytest.approx(2, abs=0.25)
    assert low["upstream"].amount == pytest.approx(-2, abs=0.25)
    assert {high["interaction"].column, high["interaction"].partner} == {"a", "b"}
    assert high["interaction"].amount == pytest.approx(2 * 1.0 * 1.2, abs=0.8)
    assert "interaction" not in low
    assert chain_comparison.differences.iloc[0, :4].tolist() == [
        "high",
        "upstream",
        "cause",
        "effect",
    ]
    assert "unexplained" not in set(chain_comparison.differences["kind"])


@pytest.mark.parametrize(
    ("offsets", "expected_kinds"),
    [([0, 0], []), ([1, -1], ["sampling"]), ([5, 5], ["unexplained"])],
)
def test_a_difference_is_sampling_error_only_within_the_standard_error(
    chain_comparison, offsets, expected_kinds
):
    explanation = chain_comparison.rows[0].explanation
    features = ["effect", "a", "b"]
    direct_effects = np.tile(explanation.reasons.loc[features, "direct"], (2, 1))
    shap_values = direct_effects + np.outer(offsets, [1, 0, 0])
    row = compare_row(explanation, features, direct_effects, shap_values, explanation.baseline)
    assert [
        difference.kind for difference in row.differences if difference.column == "effect"
    ] == expected_kinds


def test_curves_and_costs_of_a_linear_model(fit_without_discovery):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=list("abcd"))
    X -= X.mean()
    batch_sizes = []

    def predict_scores(rows):
        batch_sizes.append(len(rows))
        return rows.sum(axis=1)

    explainer = fit_without_discovery(predict_scores, X)
    row = {"a": -1.0, "b": -4.0, "c": 2.0, "d": -3.0}
    comparison = xc.compare(explainer, row)
    for order in ("direct", "shap"):
        np.testing.assert_allclose(
            comparison.curves[order]["deletion"], [6, 2, -1, -2, 0], atol=1e-9
        )
        np.testing.assert_allclose(
            comparison.curves[order]["insertion"], [0, 4, 7, 8, 6], atol=1e-9
        )
    measures = comparison.measures
    assert measures.loc["deletion", "ours"] == pytest.approx((3 + 2 - 1 - 2) / 4)
    assert set(measures.loc[["deletion", "insertion"], "better"]) == {"level"}
    assert comparison.agreement.loc["direct"].tolist() == pytest.approx([1, 1, 1, 0], abs=1e-3)

    batch_sizes.clear()
    explainer.explain(row)
    del batch_sizes[0]  # the check for a refitted model is excluded from the compared cost
    assert measures.loc[["model_rows", "model_calls"], "ours"].tolist() == [
        sum(batch_sizes),
        len(batch_sizes),
    ]
    assert measures.loc["model_rows", "shap"] == 2**4 * 80
    assert measures.loc["model_rows_with_setup", "better"] == "shap"


def test_agreement_metrics_match_known_values():
    attributions = np.array([[4.0, -3, 2, 1], [1, 1, 5, 0]])
    shap_values = np.array([[4.0, 2, 3, 1], [1, 2, 5, 0]])
    agreement = compute_agreement(attributions, shap_values, 2)
    correlations = [
        spearmanr(abs(first), abs(second)).statistic
        for first, second in zip(attributions, shap_values, strict=True)
    ]
    assert agreement == pytest.approx((np.mean(correlations), 6 / 7, 0.5, 7 / 18))
    assert compute_relative_std(np.array([[[1.0, -2]], [[3, -2]]])) == pytest.approx(2**0.5 / 4)
    runs = np.array([[[1.0, 2]], [[1, 2]], [[2, 1]]])
    assert compute_top_k_stability(runs, 1) == pytest.approx(1 / 3)


@pytest.mark.parametrize("feature_count", [1, 12])
def test_a_constant_model_produces_no_nan(fit_without_discovery, feature_count):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, feature_count))).add_prefix("x")
    explainer = fit_without_discovery(lambda rows: 0.0 * rows["x0"] + 7.5, X, task="regression")
    comparison = xc.compare(explainer, X.iloc[:2], seeds=2)
    data = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert data["agreement"]["direct"] == {"rank": None, "sign": None, "top": 1, "gap": None}
    assert "same story" in comparison.to_html()


@pytest.mark.parametrize(
    ("row_count", "options", "message"),
    [
        (0, {}, "rows must have 1 to 2,000 rows, got 0"),
        (2001, {}, "1 to 2,000 rows"),
        (2, {"seeds": 1}, "seeds must be"),
        (2, {"top": 0}, "top must be"),
        (2, {"ids": [1]}, "1 ids for 2 rows"),
    ],
)
def test_bad_input_names_its_cause(chain_case, row_count, options, message):
    explainer, X = chain_case
    with pytest.raises(xc.XaiCausalError, match=message):
        xc.compare(explainer, X.iloc[[0] * row_count], **options)


def test_compare_requires_a_fitted_explainer(chain_case):
    explainer, X = chain_case
    with pytest.raises(xc.XaiCausalError, match="must be a fitted Explainer"):
        xc.compare(explainer.model, X)
    with pytest.raises(xc.XaiCausalError, match="not fitted"):
        xc.compare(xc.Explainer(), X)
