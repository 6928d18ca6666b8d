import json

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from sklearn.linear_model import LogisticRegression

import xai_causal as xc
from tests.inspection.review_cases import (
    FAULTY_SLOPES,
    TRUE_SLOPES,
    fit_explainer,
    simulate_rows,
)
from xai_causal.cli import main
from xai_causal.cli.options.review import FINDING_KINDS
from xai_causal.data.schema import infer_schema
from xai_causal.inspection.review.conditions import build_condition_index
from xai_causal.inspection.review.finding import FindingKind
from xai_causal.inspection.review.segment_search import _compute_fisher_p_value, find_weak_segments

NUMERIC_COLUMNS = list(FAULTY_SLOPES)


def fit_logistic_model(X, y, slopes):
    model = LogisticRegression().fit(X[list(slopes)], y)
    model.coef_ = np.array([list(slopes.values())])
    model.intercept_ = np.zeros(1)
    return model


def list_findings(review):
    return [(row.kind, sorted(row.facts)) for row in review.findings.itertuples()]


@pytest.fixture(scope="module")
def faulty_explainer():
    X, y = simulate_rows(0)
    return fit_explainer(fit_logistic_model(X, y, FAULTY_SLOPES), X, y, scale="log-odds")


@pytest.fixture(scope="module")
def sound_explainer():
    X, y = simulate_rows(0)
    return fit_explainer(fit_logistic_model(X, y, TRUE_SLOPES), X, y, scale="log-odds")


def test_each_planted_fault_is_found_once_under_its_kind(faulty_explainer):
    review = faulty_explainer.review_model(*simulate_rows(1, 3000, is_later=True))
    # The rows near the decision boundary are a weak segment of any model.
    findings = [item for item in list_findings(review) if "cause" not in item[1]]
    assert sorted(findings) == [
        ("contradicted", ["flipped"]),
        ("drift", ["drifting"]),
        ("unconfirmed", ["noise"]),
        ("unstable", ["shortcut"]),
        ("weak_segment", ["floor", "region"]),
    ]
    assert [findings[index][0] for index in (0, 3, 4)] == ["contradicted", "weak_segment", "drift"]
    assert review.untested == {}
    assert json.loads(json.dumps(review.to_dict(), allow_nan=False))["rows"] == 3000


def test_a_sound_model_has_no_finding_on_its_facts_and_no_drift(sound_explainer):
    for seed in range(1, 6):
        review = sound_explainer.review_model(*simulate_rows(seed, 600))
        assert set(review.findings.kind) <= {"weak_segment"}
    assert "hidden confounder" in review.to_text()


def test_an_overweighted_feature_that_costs_little_is_no_finding():
    X, y = simulate_rows(0, 300)
    model = fit_logistic_model(X, y, TRUE_SLOPES | {"noise": 0.25})
    review = fit_explainer(model, X, y).review_model(*simulate_rows(1, 6000))
    assert "noise" not in [*review.findings.fact, *review.undecided]


def test_drift_needs_no_outcomes_and_its_parts_are_exact(sound_explainer):
    X, _ = simulate_rows(0)
    X_later, _ = simulate_rows(1, is_later=True)
    review = sound_explainer.review_model(X_later)
    assert list_findings(review) == [("drift", ["drifting"])]
    assert review.untested["weak_segment"] == "no_outcomes"
    for name, slope in TRUE_SLOPES.items():
        shift, low, high = review.drift.loc[name]
        assert shift == pytest.approx(slope * (X_later[name].mean() - X[name].mean()), abs=1e-5)
        assert high - low == pytest.approx(2 * 1.96 * slope * np.sqrt(2 / len(X)), rel=0.06)


def test_multiclass_drift_adds_up_for_each_class():
    X, y = simulate_rows(0, 400, is_regression=True)
    X, y = X[NUMERIC_COLUMNS], pd.qcut(y, 3, labels=["low", "mid", "top"]).astype(str)
    model = LogisticRegression().fit(X, y)
    X_later = X[::-1].assign(cause=X.cause + 1)
    review = fit_explainer(model, X, y).review_model(X_later, y[::-1])
    expected = model.predict_proba(X_later).mean(axis=0) - model.predict_proba(X).mean(axis=0)
    assert review.drift.groupby("of")["shift"].sum().tolist() == pytest.approx(expected, abs=1e-5)
    assert ("drift", ["cause"]) in list_findings(review)
    assert "Total" in review.to_html()


def test_few_rows_are_untested_and_not_passed(faulty_explainer):
    X, y = simulate_rows(1, 120, is_later=True)
    review = faulty_explainer.review_model(X[:1], y[:1])
    assert review.untested.keys() == set(FINDING_KINDS) == set(FindingKind.__value__.__args__)
    assert list_findings(review) == [("contradicted", ["flipped"])]  # known from the fit
    assert review.drift is None
    assert "noise" in faulty_explainer.review_model(X, y).undecided


@pytest.mark.parametrize("row_count", [300, 6000])
def test_the_rows_of_the_fit_are_recognized(row_count):
    X, y = simulate_rows(0, row_count)
    review = fit_explainer(fit_logistic_model(X, y, TRUE_SLOPES), X, y).review_model(X, y)
    assert review.untested == {"unstable": "same_rows", "drift": "same_rows"}


def test_the_built_in_model_is_scored_on_the_reviewed_rows_and_new_levels_drift():
    X, y = simulate_rows(0, 300)
    X = X[["drifting"]].assign(tier=np.where(X.cause > 0, "gold", "basic"))
    explainer = fit_explainer(None, X, y)
    X_later = X.assign(drifting=X.drifting + 0.001, tier="renamed")
    review = explainer.review_model(X_later, y)
    assert review.accuracy.value == pytest.approx((explainer.model_.predict(X_later) == y).mean())
    conditions = review.findings.query("kind == 'drift'").conditions.tolist()
    assert conditions == [[{"fact": "tier", "operator": "unseen"}]]


def test_a_protected_feature_is_not_combined_with_another():
    X, y = simulate_rows(0)
    explainer = fit_explainer(fit_logistic_model(X, y, TRUE_SLOPES), X, y, protected=["region"])
    findings = list_findings(explainer.review_model(*simulate_rows(1, is_later=True)))
    assert [facts for _, facts in findings if "region" in facts] == [["region"]]


def build_index(table):
    columns = list(infer_schema(table).values())
    matrix = np.column_stack([column.encode_values(table[column.name]) for column in columns])
    return build_condition_index(columns, matrix), matrix


def test_histograms_agree_with_conditions_and_show_no_rare_value(titanic):
    table = titanic[["Age", "Fare", "SibSp", "Embarked", "Pclass"]].copy()
    table.loc[:2, "Embarked"] = "secret"
    index, matrix = build_index(table)
    counts = index.sum_by_condition(np.arange(len(table)), None)
    for position, condition in enumerate(index.conditions):
        row_mask = condition.select_rows(matrix[:, index.feature_indices[position]])
        assert counts[position] == row_mask.sum()
        record = condition.to_dict()
        for key in record.keys() & {"value", "above", "at_most"}:
            assert not 0 < (table[record["fact"]] == record[key]).sum() < 5


@pytest.mark.parametrize("is_regression", [False, True])
def test_evenly_spread_errors_give_no_segment(is_regression):
    X, _ = simulate_rows(0, 600)
    index, _ = build_index(X)
    rng = np.random.default_rng(0)
    segment_count = 0
    for _ in range(60):
        losses = np.abs(rng.standard_cauchy(600)) if is_regression else rng.random(600) < 0.05
        scores = X.cause.to_numpy()
        segment_count += len(
            find_weak_segments(index, losses, scores, is_isolated=np.zeros(7, bool))
        )
    assert segment_count <= 1


def test_the_exact_test_equals_scipy():
    is_inside = np.arange(100) < 20
    is_error = (np.arange(100) < 9) | (np.arange(100) >= 88)
    expected = fisher_exact([[9, 11], [12, 68]], alternative="greater").pvalue
    assert _compute_fisher_p_value(is_error, is_inside) == pytest.approx(expected)


def test_names_and_ids_stay_text_in_pages(tmp_path):
    X, y = simulate_rows(0, 150)
    X = X[["cause"]].assign(**{"<i>leak": y}).rename(index="<u>{}".format)
    explainer = fit_explainer(LogisticRegression().fit(X, y), X, y.to_numpy())
    review = explainer.review_model(X, y.to_numpy())
    assert list_findings(review) == [("leak", ["<i>leak"])]
    report = xc.write_report(explainer, X, tmp_path, y=y.to_numpy(), recourse=False, style="brief")
    for html in (review.to_html(), review._repr_html_(), report.read_text()):
        assert "Leak: <bdi>&lt;i&gt;leak" in html
        assert "<i>" not in html and "<u>" not in html


def test_fail_on_gates_on_found_and_untested_kinds(faulty_explainer, tmp_path, monkeypatch, capsys):

    monkeypatch.chdir(tmp_path)
    faulty_explainer.save("saved.xai")
    joblib.dump(faulty_explainer.model_, "model.joblib")
    X, y = simulate_rows(1, 600, is_later=True)
    X.assign(outcome=y).to_csv("labeled.csv", index=False)
    X.to_csv("unlabeled.csv", index=False)

    def run_review(data, kinds):
        options = ["--explainer", "saved.xai", "--model", "model.joblib", "-o", "review.json"]
        return main(["review", data, *options, "--fail-on", kinds]), capsys.readouterr().err

    status, message = run_review("labeled.csv", "leak,contradicted")
    assert (status, "contradicted was found" in message, "leak" in message) == (1, True, False)
    assert json.loads((tmp_path / "review.json").read_text())["findings"][0]["fact"] == "flipped"
    assert run_review("labeled.csv", "leak")[0] == 0
    status, message = run_review("unlabeled.csv", "leak")
    assert (status, "leak could not be tested" in message) == (1, True)
    with pytest.raises(SystemExit):
        run_review("labeled.csv", "leek")
