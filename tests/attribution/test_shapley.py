"""Direct effects and coalition values match exact enumeration."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests import zoo


def compute_expected_values(name, row_count):
    """Return the exact Shapley values of the first `row_count` rows of the case `name`."""
    case, explainer, _, explanations = zoo.explain_case(name)
    model_inputs = case.X[[column for column in case.X if column not in case.unused_columns]]

    def score_rows(scored_class, frame):
        frame = frame.assign(**dict.fromkeys(case.unused_columns, 0.0))[list(case.X)]
        class_index = zoo.get_class_labels(name).index(scored_class)
        return zoo.compute_expected_scores(case, explainer.model_, frame)[:, class_index]

    return [
        zoo.compute_exact_shapley(
            partial(score_rows, explanation.scored),
            model_inputs,
            model_inputs[index : index + 1],
            case.sample_weights,
        )
        for index, explanation in enumerate(explanations[:row_count])
    ]


@pytest.mark.parametrize("name", [name for name in zoo.CASE_NAMES if name != "array"])
def test_direct_is_the_shapley_value(name):
    *_, explanations = zoo.explain_case(name)
    for explanation, expected in zip(explanations, compute_expected_values(name, 3), strict=False):
        reasons = explanation.reasons.loc[expected.index]
        assert (abs(reasons.direct - expected) <= 4 * reasons.error + 1e-5).all()


def test_two_standard_errors_cover_about_95_percent_of_exact_values():
    names = ["three classes", "xgboost", "lightgbm", "ties", "labels only"]
    z_scores = []
    for name in names:
        case, explainer, rows, _ = zoo.explain_case(name)
        expected_values = compute_expected_values(name, 12)
        for seed in range(4):
            reseeded_explainer = xc.Explainer(case.model, graph=explainer.graph_, random_state=seed)
            explanations = reseeded_explainer.fit(case.X, case.y).explain_many(rows[:12])
            for explanation, expected in zip(explanations, expected_values, strict=True):
                reasons = explanation.reasons.loc[expected.index]
                z_scores += list(((reasons.direct - expected) / reasons.error)[reasons.error > 0])
    assert 0.92 <= np.mean(np.abs(z_scores) <= 2) <= 0.99
    assert np.mean(np.abs(z_scores) <= 4) > 0.995


def test_values_of_a_wide_table_are_within_their_standard_errors():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 60))).add_prefix("x")
    weights = np.r_[1 / np.arange(1, 51), np.zeros(10)]

    def predict_scores(frame):
        return frame.to_numpy() @ weights + frame.x0.to_numpy() * frame.x30.to_numpy()

    explanations = (
        xc.Explainer(predict_scores, discovery=zoo.FAST_DISCOVERY).fit(X).explain_many(X[:20])
    )
    expected = (X - X.mean()) * weights
    shared_term = (X.x0 * X.x30 - (X.x0 * X.x30).mean()) / 2
    asymmetric_term = (X.x0 * X.x30.mean() - X.x0.mean() * X.x30) / 2
    expected["x0"] += shared_term + asymmetric_term
    expected["x30"] += shared_term - asymmetric_term
    actual = pd.DataFrame([explanation.reasons["direct"] for explanation in explanations])[
        X.columns
    ].to_numpy()
    errors = pd.DataFrame([explanation.reasons["error"] for explanation in explanations])[
        X.columns
    ].to_numpy()
    assert np.linalg.norm(actual - expected[:20]) < 0.1 * np.linalg.norm(expected[:20])
    assert np.mean(np.abs(actual - expected[:20]) <= 2 * errors) > 0.92
    assert (actual[:, 50:] == 0).all()


def test_each_move_reports_its_coalition_value():
    case, _, rows, explanations = zoo.explain_case("function")
    deviations = [
        move.score
        - zoo.predict_true_probability(case.X.assign(**rows.iloc[index][list(move.facts)])).mean()
        for index, explanation in enumerate(explanations)
        for move in explanation.debate.moves
    ]
    assert len(deviations) > len(explanations)
    assert np.abs(deviations).max() < 0.03


def test_both_inputs_of_an_xor_are_reasons():
    X = pd.DataFrame(np.random.default_rng(0).random((400, 4)) < 0.5, columns=list("abcd"))
    explainer = xc.Explainer(
        lambda rows: 0.1 + 0.8 * (rows.a ^ rows.b), discovery=zoo.FAST_DISCOVERY
    )
    for explanation in explainer.fit(X, X.a ^ X.b).explain_many(X[:8]):
        assert {code.column for code in explanation.reason_codes} == {"a", "b"}
        assert explanation.interactions[0].effect == pytest.approx(
            explanation.score - 0.5, abs=0.08
        )


def test_the_order_of_the_columns_does_not_matter():
    case, _, rows, explanations = zoo.explain_case("function")
    reversed_explainer = xc.Explainer(case.model, discovery=zoo.FAST_DISCOVERY).fit(
        case.X.iloc[:, ::-1], case.y
    )
    for explanation, reversed_explanation in zip(
        explanations, reversed_explainer.explain_many(rows), strict=True
    ):
        assert reversed_explanation.reasons["direct"].to_dict() == pytest.approx(
            explanation.reasons["direct"].to_dict()
        )
