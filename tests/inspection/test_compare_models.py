"""`compare_models` against the closed form of linear models."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import xai_causal as xc
from tests.inspection.diff_cases import (
    CHALLENGER_SLOPES,
    CHAMPION_SLOPES,
    X_FIT,
    fit_linear_explainer,
)
from tests.inspection.review_cases import create_model, fit_explainer, simulate_rows, sum_terms

X, y = simulate_rows(1, 150)
LOG_ODDS = {"task": "classification", "scale": "log-odds"}


def compute_effects(slopes, reference):
    return ((X[list(slopes)] - reference[list(slopes)].mean()) * pd.Series(slopes)).T


@pytest.fixture(scope="module")
def comparison():
    return xc.compare_models(
        fit_linear_explainer("champion"), fit_linear_explainer("challenger"), X, y
    )


@pytest.mark.parametrize("source", ["both", "champion", "challenger", "given"])
def test_both_models_use_the_same_reference_rows(source):
    explainers = {"champion": fit_linear_explainer("champion")}
    explainers["challenger"] = fit_linear_explainer(
        "challenger", start=0 if source == "both" else 300
    )
    reference = X if source == "given" else X_FIT
    if source in explainers:
        reference = X_FIT.loc[X_FIT.cause > 0, [*CHAMPION_SLOPES, "drifting"]]
        explainers[source] = fit_explainer(explainers[source].model_, reference, None, **LOG_ODDS)
    comparison = xc.compare_models(**explainers, X=X)
    assert comparison.to_dict()["reference"] == source

    champion = compute_effects(CHAMPION_SLOPES, reference)
    challenger = compute_effects(CHALLENGER_SLOPES, reference)
    expected = challenger.abs().sub(champion.abs(), fill_value=0).mean(axis=1)
    assert comparison.importance.difference.to_dict() == pytest.approx(expected.to_dict(), abs=0.01)

    change = comparison.explain(X.iloc[7])
    expected = challenger[7].sub(champion[7], fill_value=0)
    assert change.effects[:-1].to_dict() == pytest.approx(expected.to_dict(), abs=0.01)
    assert change.score_before == pytest.approx(sum_terms(X, CHAMPION_SLOPES)[7])
    assert change.effects.sum() == pytest.approx(change.score_after - change.score_before)


def test_flips_say_which_model_is_right(comparison):
    champion = sum_terms(X, CHAMPION_SLOPES) >= 0
    challenger = sum_terms(X, CHALLENGER_SLOPES) >= 0
    expected = (challenger == y).map({True: "challenger", False: "champion"})[
        champion != challenger
    ]
    assert comparison.flips.right.to_dict() == expected.to_dict()
    document = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert {flip["id"]: flip["right"] for flip in document["flips"]} == expected.to_dict()
    test = binomtest((expected == "champion").sum(), len(expected))
    assert document["performance"]["p_value"] == pytest.approx(test.pvalue)


def test_a_model_does_not_differ_from_itself():
    explainer = fit_linear_explainer("champion")
    comparison = xc.compare_models(explainer, explainer, X, y)
    assert comparison.flips.empty
    assert not comparison.importance.difference.any()
    assert "the same backing" in comparison.to_html()
    assert "Both models predict" in comparison.explain(X.iloc[0]).to_text()


def test_a_shifted_intercept_is_attributed_to_the_baseline():
    champion = fit_linear_explainer("champion")
    model = create_model(CHAMPION_SLOPES)
    challenger = fit_explainer(
        lambda rows: model(rows.assign(cause=rows.cause + 1)),
        X_FIT[list(CHAMPION_SLOPES)],
        None,
        **LOG_ODDS,
    )
    comparison = xc.compare_models(champion, challenger, X)
    assert "comes from the baseline." in " ".join(comparison.to_text().split())
    assert comparison.explain(X.iloc[0]).effects["(baseline)"] == pytest.approx(1)


def test_multiclass_flips_may_have_no_right_model():
    columns = ["cause", "noise", "flipped"]
    explainers = [
        fit_explainer(
            lambda rows, sign=sign: np.eye(3)[(sign * rows.to_numpy()).argmax(axis=1)] * 0.7 + 0.1,
            X_FIT[columns],
            None,
            classes=columns,
        )
        for sign in (1, -1)
    ]
    rows = X[columns][:12]
    outcomes = pd.Series(["cause"] * 11 + [None])
    comparison = xc.compare_models(*explainers, rows, outcomes)
    expected = pd.Series("neither", rows.index[:11])
    expected[rows.idxmax(axis=1) == "cause"] = "champion"
    expected[rows.idxmin(axis=1) == "cause"] = "challenger"
    assert comparison.flips.right.dropna().to_dict() == expected.to_dict()
    assert comparison.explain(rows.iloc[0]).scored == rows.iloc[0].idxmin()


def test_regressions_flip_only_at_one_threshold_from_the_user():
    _, outcomes = simulate_rows(1, 150, is_regression=True)
    for threshold in (None, 1.0):
        champion, challenger = (
            fit_linear_explainer(role, is_regression=True, threshold=threshold)
            for role in ("champion", "challenger")
        )
        flips = xc.compare_models(champion, challenger, X, outcomes).flips
        is_above = sum_terms(X, CHALLENGER_SLOPES) >= 1
        is_flipped = (is_above != (sum_terms(X, CHAMPION_SLOPES) >= 1)) & bool(threshold)
        expected = (is_above == (outcomes >= 1))[is_flipped]
        assert (flips.right == "challenger").to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "regression"}, "same task, got binary and regression"),
        ({"task": "classification"}, "same scale, got log-odds and probability"),
        (LOG_ODDS | {"classes": ["no", "yes"]}, "same classes"),
        (LOG_ODDS | {"groups": {"pair": ["cause", "noise"]}}, "column 'cause' in the"),
    ],
)
def test_models_that_cannot_be_compared_are_rejected(options, message):
    champion = fit_linear_explainer("champion")
    challenger = fit_explainer(champion.model_, X_FIT[list(CHAMPION_SLOPES)], None, **options)
    with pytest.raises(xc.XaiCausalError, match=message):
        xc.compare_models(champion, challenger, X)


def test_invalid_arguments_are_rejected():
    champion = fit_linear_explainer("champion")
    with pytest.raises(xc.XaiCausalError, match="challenger must be a fitted Explainer"):
        xc.compare_models(champion, champion.model_, X)
    with pytest.raises(xc.XaiCausalError, match="at least 1 row"):
        xc.compare_models(champion, fit_linear_explainer("challenger", start=300), X[:0])
