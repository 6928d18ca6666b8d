import threading

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import xai_causal as xc
from xai_causal.attribution.specialized import SpecializedEvaluation


def predict_outputs(rows):
    return 3 * rows.big + (rows.kind == "late") - 0.6 * rows.noise


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["noise", "big", "unread"])
    X["kind"] = np.repeat(["early", "middle", "late"], 400)
    return X, (3 * X.big + (X.kind == "late") + rng.normal(size=1200)).rename("y")


@pytest.fixture(scope="module")
def explainer(data):
    return xc.Explainer(predict_outputs, task="regression", discovery={"bootstrap": 0}).fit(*data)


@pytest.fixture(scope="module")
def overview(explainer, data):
    return explainer.overview(*data)


def test_features_are_ranked_by_importance_with_backing(overview, data):
    X, y = data
    table = overview.importance
    assert table.index[0] == "big"
    assert table.importance["big"] == pytest.approx(3 * (X.big - X.big.mean()).abs().mean(), 0.02)
    assert table.backing[["big", "kind", "noise"]].tolist() == [*["confirmed"] * 2, "unconfirmed"]
    assert overview.accuracy.value == pytest.approx(
        1 - ((y - predict_outputs(X)) ** 2).mean() / y.var(ddof=0)
    )


def test_dependence_follows_the_model(overview):
    effects = overview.dependence("kind").effect
    assert effects[["early", "late"]].tolist() == pytest.approx([-1 / 3, 2 / 3], abs=0.02)
    assert overview.dependence("big").effect.is_monotonic_increasing


def test_the_gaps_of_two_cohorts_add_up(overview, data):
    X, _ = data
    is_late, scores = X.kind == "late", predict_outputs(X)
    gaps = overview.compare(is_late).gap
    assert gaps.sum() == pytest.approx(scores[is_late].mean() - scores[~is_late].mean(), abs=1e-4)
    assert gaps["kind"] == pytest.approx(1, abs=0.02)


def test_gap_interval_is_welchs(overview, data):
    X, _ = data
    is_selected = X.index < 30
    expected = ttest_ind(3 * X.big[is_selected], 3 * X.big[~is_selected], equal_var=False)
    interval = overview.compare(is_selected).loc["big", ["low", "high"]]
    assert interval.tolist() == pytest.approx(list(expected.confidence_interval()), abs=0.01)
    assert overview.compare(X.index == 0).low.isna().all()


def test_gap_interval_covers_zero_for_random_overlapping_cohorts(overview):
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(300):
        quantiles = rng.random(overview.rows)
        gap = overview.compare(quantiles < 0.3, quantiles < 0.4).loc["big"]
        is_covered.append(gap.low <= 0 <= gap.high)
    assert 0.91 < np.mean(is_covered) < 0.99


def test_underrepresented_level_is_reported(explainer, overview, data):
    partial_overview = explainer.overview(data[0][:800])
    assert overview.left_out == []
    assert [("late" in label) for label in partial_overview.left_out] == [True]
    assert partial_overview.left_out[0] in partial_overview.to_html()


def test_frequent_arguments_cover_most_rows(titanic, titanic_explainer):
    overview = titanic_explainer.overview(titanic)
    covered = overview.arguments.groupby("outcome").rows.sum()
    for outcome, count in overview.predictions.items():
        assert 0.7 * count <= covered[outcome] <= count


def test_page_uses_overridden_words(overview, tmp_path):
    (tmp_path / "words").mkdir()
    macro = "{% macro cohort(name, value) %}{{ name }} equals {{ value }}{% endmacro %}"
    (tmp_path / "words" / "explanation.jinja").write_text(macro)
    assert "equals late" in overview.to_html(templates=tmp_path)
    assert "equals late" not in overview.to_html()


def test_overview_on_threads_equals_the_explanations_of_its_rows(data, monkeypatch):
    X, y = (table[::4] for table in data)
    explainer = xc.Explainer(discovery={"bootstrap": 0}).fit(X, y)
    thread_names = set()
    compute_shapley_values = SpecializedEvaluation.compute_shapley_values

    def record_thread(evaluation):
        thread_names.add(threading.current_thread().name)
        return compute_shapley_values(evaluation)

    effects = pd.DataFrame([item.reasons.direct for item in explainer.explain_many(X)], X.index)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr(SpecializedEvaluation, "compute_shapley_values", record_thread)
    overview = explainer.overview(X)
    assert threading.current_thread().name not in thread_names
    is_late = X.kind == "late"
    expected_gaps = effects[is_late].mean() - effects[~is_late].mean()
    assert dict(overview.compare(is_late).gap) == pytest.approx(dict(expected_gaps), abs=1e-5)
