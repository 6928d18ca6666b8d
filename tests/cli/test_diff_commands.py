import json

import joblib
import pytest
from sklearn.linear_model import LogisticRegression

from tests.inspection.review_cases import simulate_rows

X, y = simulate_rows(0, 120)
X = X[["cause", "flipped", "drifting"]]
CHAMPION = LogisticRegression().fit(X[["cause", "flipped"]], y)
CHALLENGER = LogisticRegression().fit(X[["cause", "drifting"]], y)
INPUT_ARGUMENTS = ("rows.csv", "--target", "outcome", "--model", "a.joblib", "--bootstrap", 0)
COMPARE_ARGUMENTS = ("compare-models", *INPUT_ARGUMENTS, "--challenger", "b.joblib")


@pytest.fixture(autouse=True)
def write_inputs(tmp_path):
    X.assign(outcome=y).to_csv(tmp_path / "rows.csv", index=False)
    X.assign(cause=X.cause + 1, drifting=0.5).to_csv(tmp_path / "later.csv", index=False)
    joblib.dump(CHAMPION, tmp_path / "a.joblib")
    joblib.dump(CHALLENGER, tmp_path / "b.joblib")


def test_compare_models_lists_the_flips_and_explains_a_row(run_cli):
    document = json.loads(run_cli(*COMPARE_ARGUMENTS, "--format", "json"))
    champion, challenger = (
        model.predict_proba(X[model.feature_names_in_])[:, 1] for model in (CHAMPION, CHALLENGER)
    )
    flipped_ids = X.index[(champion > 0.5) != (challenger > 0.5)] + 1
    assert sorted(flip["id"] for flip in document["flips"]) == list(flipped_ids)
    change = json.loads(run_cli(*COMPARE_ARGUMENTS, "--row", 3, "--format", "json"))
    scores = change["score_before"], change["score_after"]
    assert scores == pytest.approx((champion[2], challenger[2]))


def test_explain_change_reads_the_later_row_from_another_file(run_cli):
    arguments = ("--before", 3, "--after-data", "later.csv", "--scale", "log-odds")
    text = run_cli("explain-change", *INPUT_ARGUMENTS, *arguments, "--format", "json")
    effects = {item["fact"]: item["effect"] for item in json.loads(text)["effects"]}
    assert effects == pytest.approx({"cause": CHAMPION.coef_[0, 0], "drifting": 0})


def test_an_output_never_replaces_an_input(run_cli):
    assert "would replace" in run_cli(*COMPARE_ARGUMENTS, "-o", "b.joblib", status=1)
    arguments = ("--before", 3, "--after-data", "later.csv", "-o", "later.csv")
    assert "would replace" in run_cli("explain-change", *INPUT_ARGUMENTS, *arguments, status=1)
