"""Comparison groups, reason codes and contrasts between classes."""

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo


def compute_baseline(reference=None, **options):
    case, explainer, rows, _ = zoo.explain_case("function")
    group_explainer = xc.Explainer(case.model, graph=explainer.graph_, **options)
    explanation = group_explainer.fit(case.X, case.y, reference=reference).explain(rows.iloc[0])
    assert explanation.baseline + explanation.reasons["direct"].sum() == pytest.approx(
        explanation.score
    )
    assert "the comparison group" in " ".join(explanation.to_text().split())
    return explanation.baseline


def test_the_baseline_is_the_comparison_groups_mean():
    X = zoo.explain_case("function")[0].X
    scores = zoo.predict_true_probability(X)
    clerk_mean = pytest.approx(scores[X.job == "clerk"].mean())
    assert compute_baseline(X.job == "clerk") == clerk_mean
    assert compute_baseline(X[X.job == "clerk"]) == clerk_mean
    assert compute_baseline(compare_with={"where": {"job": "Clerk"}}) == clerk_mean
    assert compute_baseline(compare_with={"where": {"job": ["clerk", "pilot"]}}) == clerk_mean
    assert compute_baseline(X[:1]) == pytest.approx(scores[0])
    approved_scores = np.sort(scores[scores >= 0.5])
    nearest_scores = approved_scores[: int(np.ceil(len(approved_scores) / 4))]
    assert compute_baseline(compare_with={"prediction": "yes", "nearest": 0.25}) == pytest.approx(
        nearest_scores.mean()
    )


def test_reason_codes_rank_the_reasons_and_state_ties():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 7)), columns=list("abcdefg"))
    X -= X.mean()
    weights = np.array([5, 3, 3, 2, 1, -4, 0])
    explainer = xc.Explainer(
        lambda rows: rows.to_numpy() @ weights, discovery=zoo.FAST_DISCOVERY
    ).fit(X)
    explanation = explainer.explain(dict.fromkeys(X, 1.0))
    first, second, third, fourth = explanation.reason_codes
    assert (first.column, {second.column, third.column}, fourth.column) == ("a", {"b", "c"}, "d")
    assert [code.tied_with for code in explanation.reason_codes] == [(), (third.column,), (), ()]
    assert f"{second.column} ties with {third.column}" in explanation.to_text(style="full")


def test_the_contrast_explains_the_difference_between_two_classes():
    case, explainer, rows, explanations = zoo.explain_case("three classes")
    classes = list(case.model.classes_)
    for row_index in range(3):
        probabilities = case.model.predict_proba(rows[row_index : row_index + 1])[0]
        assert explanations[row_index].contrast.rival == classes[np.argsort(probabilities)[-2]]
        predicted_index = probabilities.argmax()
        rival_index = probabilities.argmin()
        contrast = explainer.explain(
            rows.iloc[row_index], versus=classes[rival_index].upper()
        ).contrast

        def compute_score_difference(
            frame, predicted_index=predicted_index, rival_index=rival_index
        ):
            return case.model.predict_proba(frame) @ (
                np.eye(3)[predicted_index] - np.eye(3)[rival_index]
            )

        expected = zoo.compute_exact_shapley(
            compute_score_difference, case.X, rows[row_index : row_index + 1]
        )
        assert contrast.score == pytest.approx(probabilities[rival_index])
        assert contrast.differences == pytest.approx(
            expected[list(contrast.differences)].to_dict(), abs=0.03
        )
        assert next(iter(contrast.differences)) == expected.abs().idxmax()


def test_explanations_convert_to_a_frame():
    _, _, rows, explanations = zoo.explain_case("function")
    frame = explanations[5:9].to_frame()
    assert list(frame.index) == [5, 6, 7, 8]
    total = frame["baseline"] + frame.filter(like="direct_").sum(axis=1)
    assert total.to_numpy() == pytest.approx(zoo.predict_true_probability(rows[5:9]))
