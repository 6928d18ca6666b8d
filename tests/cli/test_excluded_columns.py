"""Mostly numeric columns stay features, and excluded columns are reported."""

import io
import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from xai_causal._utils.progress import create_progress_bar


@pytest.fixture
def survey(tmp_path):
    rng = np.random.default_rng(0)
    income = rng.integers(15_000, 90_000, 200)
    table = pd.DataFrame(
        {
            "income": [f"£{value:,}" for value in income],
            "age": rng.integers(18, 70, 200),
            "code": [f"A{number}" for number in range(200)],
            "approved": np.where(income > 50_000, "yes", "no"),
        }
    )
    table.loc[9::10, "income"] = "refused"
    table.to_csv(tmp_path / "survey.csv", index=False)
    table[:10].to_csv(tmp_path / "batch.csv", index=False)
    return table


def test_missing_marker_in_a_feature(run_cli, survey, caplog):
    run_cli("fit", "survey.csv", "--target", "approved", "--bootstrap", 0, "-o", "saved.xai")
    assert "Left out of the graph and the model: 'code' (id)." in caplog.text
    assert "In 'income', read 'refused' as missing." in caplog.text
    saved_options = ["--explainer", "saved.xai", "--model", "saved.model.joblib"]
    run_cli("explain", "batch.csv", *saved_options, "-o", "output.csv")
    output = pd.read_csv("output.csv")
    assert output.error.isna().all()
    assert output.prediction[:9].tolist() == survey.approved[:9].tolist()


def test_missing_marker_is_nan_for_a_numeric_model(run_cli, survey, caplog):
    income = pd.to_numeric(survey.income.str.replace("[£,]", "", regex=True), errors="coerce")
    X = survey[["age"]].assign(income=income)
    model = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, survey.approved)
    joblib.dump(model, "model.joblib")
    options = ["--model", "model.joblib", "--bootstrap", 0, "--row", 10, "--format", "json"]
    explanation = json.loads(run_cli("explain", "survey.csv", "--target", "approved", *options))
    assert explanation["score"] == pytest.approx(model.predict_proba(X[9:10])[0, 1])
    assert "In 'income', read 'refused' as missing." in caplog.text


def test_missing_marker_in_the_target(run_cli, survey):
    options = ["--target", "income", "--bootstrap", 0, "--row", 1, "--format", "json"]
    explanation = json.loads(run_cli("explain", "survey.csv", *options))
    assert 45_000 < explanation["baseline"] < 60_000


def test_progress_bar_is_disabled_without_a_terminal(monkeypatch):
    monkeypatch.setattr("sys.stderr", io.StringIO())
    with create_progress_bar("Testing", 1, show=True) as progress_bar:
        assert progress_bar.disable
