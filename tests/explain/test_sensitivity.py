"""`evaluate_without` and `find_stable_ranges`, against models whose answers are known."""

import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.linear_model import LinearRegression

import xai_causal as xc
from tests.oracle.cases import BinaryClassifier
from xai_causal.cli import main
from xai_causal.serve import create_app

ROW = {"age": 30, "income": 41.37, "region": "north"}


def compute_log_odds(rows):
    """Approve ages from 25 to 60, except 47, outside the east and above an income of 20."""
    is_approved = rows.age.between(25, 60) & (rows.age != 47) & (rows.region != "east")
    return np.where(is_approved & (rows.income > 20), 3.0, -3.0)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 600),
            "income": rng.uniform(0, 100, 600).round(2),
            "region": rng.choice(["north", "south", "east"], 600),
        }
    )
    X.loc[0, "region"] = "island"
    return X


@pytest.fixture(scope="module")
def explainer(table):
    return xc.Explainer(BinaryClassifier(compute_log_odds), discovery={"bootstrap": 0}).fit(table)


def test_ranges_stop_before_the_first_change_and_show_no_rare_value(explainer, table):
    ranges = explainer.find_stable_ranges(ROW)
    assert tuple(ranges.loc["age", ["low", "high"]]) == (25, 46)
    assert ranges.levels["region"] == ("north", "south")
    low, high = ranges.loc["income", ["low", "high"]]
    assert 20 < low < 23
    assert 97 < high < 100
    assert not table.income.isin([low, high]).any()


def test_a_missing_number_has_no_range_and_an_outlier_is_in_its_own(explainer):
    assert explainer.find_stable_ranges(ROW | {"age": None}).trials["age"] == 0
    assert explainer.find_stable_ranges(ROW | {"income": 900.5}).high["income"] == 900.5


def test_ablation_of_a_linear_model_substitutes_the_means(table):
    X = table[["age", "income"]]
    explainer = xc.Explainer(LinearRegression().fit(X, 2 * X.age - X.income)).fit(X)
    ablation = explainer.evaluate_without(ROW, "age")
    assert ablation.prediction == pytest.approx(2 * X.age.mean() - ROW["income"])
    assert (ablation.error, ablation.verdict, ablation.original_verdict) == (0, "above", "below")
    assert explainer.evaluate_without(ROW, list(X)).verdict is None


def test_no_facts_give_the_score_and_all_facts_the_baseline(explainer):
    explanation = explainer.explain(ROW)
    assert explainer.evaluate_without(ROW, []).score == explanation.score
    ablation = explainer.evaluate_without(ROW, list(ROW))
    assert (ablation.score, ablation.error, ablation.prediction) == (explanation.baseline, 0, "no")
    assert "would predict “no”" in ablation.to_text()
    assert "would predict “no”" in ablation.to_html()
    with pytest.raises(xc.XaiCausalError, match="incme"):
        explainer.evaluate_without(ROW, ["incme"])


def test_http_gives_the_answers_of_python(explainer):
    with TestClient(create_app(explainer), base_url="http://localhost") as client:
        ablation = client.post("/without", json={"row": ROW, "facts": ["age"]}).json()
        ranges = client.post("/stable-ranges", json={"row": ROW}).json()
    assert ablation == explainer.evaluate_without(ROW, ["age"]).to_dict()
    assert [item["high"] for item in ranges] == explainer.find_stable_ranges(ROW).high.tolist()


def test_the_command_appends_both_answers(table, tmp_path, capsys):
    path = tmp_path / "data.csv"
    table[:150].assign(approved=table.age[:150] > 40).to_csv(path, index=False)
    command = ["explain", str(path), "--target", "approved", "--row", "2"]
    main([*command, "--without", "age", "--stable-ranges", "--format", "json"])
    result = json.loads(capsys.readouterr().out)
    assert result["without"]["score"] == pytest.approx(result["baseline"], abs=0.1)
    assert [item["fact"] for item in result["stable_ranges"]] == list(table)


def test_numeric_levels_are_printed_in_ascending_order():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rating": rng.integers(1, 5, 200), "income": rng.normal(size=200)})
    explainer = xc.Explainer(lambda rows: rows.rating + rows.income, threshold=1.5).fit(X)
    text = explainer.explain({"rating": 3, "income": 0.1}).to_text(style="full")
    assert "if rating is 2, 3 or 4." in text
