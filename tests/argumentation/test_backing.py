"""Verdicts, leaks and evidence, on simulated data whose true effects are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xai_causal as xc
from tests import zoo
from xai_causal.argumentation.pipeline import compute_holdout_backing
from xai_causal.effects.leakage import find_class_leaks, find_numeric_leaks


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample_normal_table(rng, columns, row_count=1500):
    return pd.DataFrame(rng.normal(size=(row_count, len(columns))), columns=columns)


def fit_regression(predict, X, y, **options):
    explainer = xc.Explainer(predict, task="regression", discovery=zoo.FAST_DISCOVERY, **options)
    return explainer.fit(X, pd.Series(y, name="y"))


def get_verdicts(explainer, X):
    return explainer.explain(X.iloc[0]).reasons.backing.to_dict()


def test_proxy_is_redundant_and_screened_by_its_cause(rng):
    X = sample_normal_table(rng, ["cause", "other", "proxy", "noise"])
    X["proxy"] += X.cause
    y = X.cause + X.other + rng.normal(size=len(X))
    explainer = fit_regression(lambda rows: rows.sum(axis=1), X, y)
    explanation = explainer.explain({"cause": -1, "other": 1, "proxy": 2, "noise": 1})
    reasons = explanation.reasons
    assert reasons.backing.to_dict() == {
        "cause": "confirmed",
        "other": "confirmed",
        "proxy": "redundant",
        "noise": "unconfirmed",
    }
    assert reasons.screened_by[reasons.screened_by.map(bool)].to_dict() == {"proxy": ("cause",)}
    lead = explanation.arguments[0]
    assert (lead.facts, lead.backing, lead.screened_by) == (("proxy",), "redundant", ("cause",))


@pytest.mark.parametrize(("sign", "expected"), [(1, "confirmed"), (-1, "contradicted")])
def test_pure_interaction_is_judged_by_its_direction(rng, sign, expected):
    X = sample_normal_table(rng, ["first", "second", "third"])
    y = X["first"] * X.second + X.third + rng.normal(size=len(X))
    explainer = fit_regression(lambda rows: sign * rows["first"] * rows.second + rows.third, X, y)
    assert get_verdicts(explainer, X) == {
        "first": expected,
        "second": expected,
        "third": "confirmed",
    }


def test_correct_interaction_does_not_hide_a_reversed_main_effect(rng):
    X = sample_normal_table(rng, ["dose", "age"])
    y = X.dose * (2 * X.age + 1) + X.age + rng.normal(size=len(X))
    explainer = fit_regression(lambda rows: rows.dose * (2 * rows.age - 1) + rows.age, X, y)
    assert get_verdicts(explainer, X) == {"dose": "contradicted", "age": "confirmed"}


def test_effect_of_the_hour_within_a_timestamp_is_confirmed(rng):
    X = sample_normal_table(rng, ["amount"])
    minutes = pd.to_timedelta(rng.integers(200 * 1440, size=len(X)), unit="min")
    X["ordered"] = pd.Timestamp("2024-03-01") + minutes

    def predict(rows):
        return 2.0 * (rows.ordered.dt.hour < 6) + rows.amount

    explainer = fit_regression(predict, X, predict(X) + rng.normal(size=len(X)))
    assert get_verdicts(explainer, X)["ordered"] == "confirmed"


def test_overweighted_proxies_do_not_contradict_their_cause(rng):
    X = sample_normal_table(rng, ["year", "quality", "garage", "roof"], row_count=3000)
    X["quality"] += X.year
    X["garage"] = X.year + 0.7 * X.garage
    X["roof"] = X.year + 0.7 * X.roof
    y = 0.3 * X.year + 3 * X.quality + rng.normal(size=len(X))
    explainer = fit_regression(lambda rows: rows @ np.array([0.3, 1.5, 0.7, 0.7]), X, y)
    verdicts = get_verdicts(explainer, X)
    assert verdicts["year"] != "contradicted"
    assert (verdicts["garage"], verdicts["roof"]) == ("redundant", "redundant")


def test_contradicted_feature_is_never_grouped_with_a_confirmed_one(rng):
    X = sample_normal_table(rng, ["debt", "income"])
    X["income"] += X.debt
    y = 2 * X.debt - X.income + rng.normal(size=len(X))
    explainer = fit_regression(lambda rows: rows.debt + rows.income, X, y)
    arguments = explainer.explain({"debt": 2, "income": 2.5}).arguments
    assert {(argument.facts, argument.backing) for argument in arguments} == {
        (("debt",), "confirmed"),
        (("income",), "contradicted"),
    }


def test_near_duplicates_of_opposite_sign_share_an_argument_and_a_verdict(rng):
    X = sample_normal_table(rng, ["length", "width", "color"])
    X["width"] = X.length + 0.1 * X.width
    y = X.length + X.color + rng.normal(size=len(X))

    def predict(rows):
        return 3 * rows.length - 2 * rows.width + rows.color

    explanation = fit_regression(predict, X, y).explain({"length": 2, "width": 2, "color": 1})
    assert explanation.arguments[0].facts == ("length", "width")
    assert set(explanation.reasons.backing) == {"confirmed"}
    protected = fit_regression(predict, X, y, protected="width").explain(X.iloc[0])
    assert ("width",) in [argument.facts for argument in protected.arguments]


def test_sound_model_of_correlated_table_has_small_uncontradicted_arguments():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    explanations = xc.Explainer(model, discovery=zoo.FAST_DISCOVERY).fit(X, y).explain_many(X[:40])
    for explanation in explanations:
        assert max(len(argument.facts) for argument in explanation.arguments) <= X.shape[1] / 3
        assert all(argument.backing != "contradicted" for argument in explanation.arguments[:3])


def test_verdicts_are_pooled_over_many_classes(rng):
    X = sample_normal_table(rng, ["cause", "reversed", "noise"])
    slopes = rng.normal(size=(3, 20))
    logits = X.to_numpy() @ (slopes * [[1], [1], [0]])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    explainer = xc.Explainer(
        lambda rows: softmax(rows.to_numpy() @ (slopes * [[2], [-0.5], [0.5]]), axis=1),
        discovery=zoo.FAST_DISCOVERY,
    ).fit(X, y)
    expected = {"cause": "confirmed", "reversed": "contradicted", "noise": "unconfirmed"}
    assert get_verdicts(explainer, X) == expected


def test_edge_confirms_nothing_on_rows_where_the_effect_is_gone(rng):
    X = sample_normal_table(rng, ["usage", "promo"])
    y = X.usage + X.promo + rng.normal(size=len(X))
    pipeline = fit_regression(lambda rows: rows.usage + rows.promo, X, y).components.pipeline
    rows = sample_normal_table(rng, X.columns)
    outcomes = (rows.usage + rng.normal(size=len(rows))).to_numpy(copy=True)[:, None]
    outcomes[::3] = np.nan
    backing = compute_holdout_backing(pipeline, rows, outcomes)
    assert pipeline.statistics.backing["promo"].verdict == "confirmed"
    assert [item.verdict for item in backing.values()] == ["confirmed", "unconfirmed"]
    constant = compute_holdout_backing(pipeline, rows, np.ones((len(rows), 1)))
    assert {item.verdict for item in constant.values()} == {"unconfirmed"}


@pytest.mark.parametrize(
    ("slope_at_fit", "held_out_z_score", "expected"),
    [(-1, -2.3, "contradicted"), (-1, -1, "unconfirmed"), (1, -2.3, "unconfirmed")],
)
def test_contradiction_from_fit_needs_only_replication(
    rng, slope_at_fit, held_out_z_score, expected
):
    X = sample_normal_table(rng, ["usage", "promo"])
    y = X.usage + slope_at_fit * X.promo + rng.normal(size=len(X))
    pipeline = fit_regression(lambda rows: rows.usage + rows.promo / 2, X, y).components.pipeline
    rows = sample_normal_table(rng, X.columns)
    # Noise that is orthogonal to both features gives the slope exactly the intended z-score.
    design = rows.assign(intercept=1).to_numpy()
    noise = rng.normal(size=len(rows))
    noise -= design @ np.linalg.lstsq(design, noise)[0]
    slope = held_out_z_score * noise.std() / np.linalg.norm(rows.promo)
    outcomes = (rows.usage + slope * rows.promo + noise).to_numpy()[:, None]
    assert compute_holdout_backing(pipeline, rows, outcomes)["promo"].verdict == expected


@pytest.mark.parametrize(
    ("base_rate", "agreement", "is_leak"),
    [(0.3, 0.97, True), (0.05, 0.99, True), (0.3, 0.9, False), (0.02, 0.97, False)],
)
def test_near_copy_of_the_classes_is_a_leak(rng, base_rate, agreement, is_leak):
    classes = np.sort(rng.random(3000) < base_rate).astype(int)
    columns = {
        "survey": np.where(rng.random(3000) < agreement, classes, 1 - classes),
        "constant": np.zeros(3000),
        "serial": rng.permutation(3000),
    }
    assert find_class_leaks(columns, classes) == [("survey",)] * is_leak


@pytest.mark.parametrize("operation", [np.add, np.subtract, np.multiply, np.divide])
def test_pair_that_computes_the_outcome_is_a_leak(rng, operation):
    columns = dict(zip("abc", rng.uniform(50, 500, (3, 500)), strict=True))
    outcome = operation(columns["c"], columns["a"])
    assert find_numeric_leaks(columns, outcome) == [("a", "c")]
    assert find_numeric_leaks(columns, outcome * rng.normal(1, 0.05, 500)) == []


def test_column_that_shares_only_the_zeros_of_the_outcome_is_no_leak(rng):
    outcome, claims = (rng.random((2, 3000)) < 0.01) * rng.lognormal(size=(2, 3000))
    assert find_numeric_leaks({"claims": claims}, outcome) == []


def test_leaks_come_from_the_rows_and_not_only_from_the_graph(rng):
    X = sample_normal_table(rng, ["savings", "pension", "age"], row_count=300)
    y = (X.savings + X.pension).rename("y")
    graph = zoo.make_graph(X, y, [("savings", "y")])
    explainer = xc.Explainer(
        lambda rows: rows.savings + rows.pension, graph=graph, task="regression"
    )
    assert explainer.fit(X, y).explain(X.iloc[0]).context.leaks == (("pension", "savings"),)


def test_evidence_is_weighted_also_after_loading(rng, tmp_path):
    X = pd.DataFrame({"abroad": rng.integers(2, size=1000)})

    def predict(rows):
        return expit(rows.abroad - 1.0)

    y = rng.random(len(X)) < predict(X).to_numpy()
    weights = np.where(y, 1.0, 5.0) * (np.arange(len(X)) >= 100)
    explainer = xc.Explainer(predict, discovery=zoo.FAST_DISCOVERY, task="classification")
    explainer.fit(X, y, weights).save(tmp_path / "weighted.xai")
    is_similar = (X.abroad == 1) & (weights > 0)
    for fitted in (explainer, xc.Explainer.load(tmp_path / "weighted.xai", predict)):
        evidence = fitted.explain({"abroad": 1}).arguments[0].evidence
        assert evidence.rows == is_similar.sum()
        assert evidence.outcome == pytest.approx(np.average(y, weights=weights * is_similar))
        assert evidence.usual == pytest.approx(np.average(y, weights=weights))
