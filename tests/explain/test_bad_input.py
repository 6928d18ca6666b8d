import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import xai_causal as xc
from tests import zoo

X, latent_score = zoo.make_table()
y = latent_score > 0


def fit_explainer(model=zoo.predict_true_probability, X=X, y=y, **options):
    return xc.Explainer(model, discovery=zoo.FAST_DISCOVERY, **options).fit(X, y)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: fit_explainer(y=y | True), "only one class"),
        (lambda: fit_explainer(X=X[:5], y=y[:5]), "Too few rows: 5"),
        (lambda: fit_explainer(y=y[:50]), "one value for each of 300 rows"),
        (lambda: fit_explainer(y=y[::-1]), "same index in different orders"),
        (lambda: fit_explainer(X=X.assign(y=y)), "X holds the target 'y'"),
        (lambda: fit_explainer(X=np.zeros((300, 501))), "Too many columns"),
        (lambda: fit_explainer(X=X.assign(income=np.inf * X.noise)), "'income' holds -?inf"),
        (
            lambda: fit_explainer(X=X.set_axis(list("aabcde"), axis=1)),
            "More than one column is named 'a'",
        ),
        (lambda: fit_explainer(None, y=None), "needs y"),
        (lambda: fit_explainer(LogisticRegression()), "not fitted"),
        (lambda: fit_explainer(zoo.make_model_pipeline(LogisticRegression())), "not fitted"),
        (lambda: fit_explainer("forest"), "fitted estimator or a function, not str"),
        (lambda: fit_explainer(lambda rows: 1 / 0), "raised ZeroDivisionError"),
        (lambda: fit_explainer(lambda rows: rows.age / 100), "returned NaN"),
        (lambda: fit_explainer(lambda rows: [0.5]), r"shape \(1,\) for 300 rows"),
        (lambda: fit_explainer(lambda rows: None), r"shape \(\) for 300 rows"),
        (
            lambda: fit_explainer(lambda rows: np.ones((len(rows), 3)) / 3),
            "for 3 classes, and y has 2",
        ),
        (lambda: fit_explainer(lambda rows: np.ones((len(rows), 2))), "Choose one with output="),
        (
            lambda: fit_explainer(lambda rows: rows.income),
            'task="classification" if it decides by their sign',
        ),
        (
            lambda: fit_explainer(lambda rows: np.random.default_rng().random(len(rows))),
            "The model is random",
        ),
        (
            lambda: fit_explainer(lambda rows: rows.income.rank(pct=True)),
            "depends on the other rows",
        ),
        (
            lambda: fit_explainer(
                lambda rows: rows.age.fillna(rows.age.mean()) * 0 + rows.income / rows.income.max()
            ),
            "other rows",
        ),
        (
            lambda: fit_explainer(lambda rows: pd.get_dummies(rows.job).iloc[:, 0] / 2 + 0.2),
            "other rows",
        ),
        (
            lambda: fit_explainer(y=np.zeros(300, [("event", bool), ("time", float)])),
            "as for survival",
        ),
        (lambda: fit_explainer(y=pd.DataFrame({"a": y, "b": y})), "output=, from 'a', 'b'"),
        (lambda: fit_explainer(y=[[1], [1, 2]] * 150), "different lengths"),
        (lambda: fit_explainer(output=1), "only one output"),
        (lambda: fit_explainer(scale="log"), "no 'log' scale. Choose 'probability' or 'log-odds'"),
        (
            lambda: fit_explainer(lambda rows: rows.noise, y=None, scale="log"),
            "needs values above zero",
        ),
        (lambda: fit_explainer(title="nme"), "Unknown title column"),
        (
            lambda: xc.Explainer(zoo.predict_true_probability).fit(X, y, -X.income),
            "sample_weight needs",
        ),
        (
            lambda: fit_explainer(zoo.explain_case("xgboost")[0].model, X.drop(columns="job")),
            "lacks a column",
        ),
        (lambda: fit_explainer(zoo.explain_case("array")[0].model), "array of 3 columns"),
        (lambda: fit_explainer(zoo.explain_case("ties")[0].model), "classes are 'no', 'yes'"),
        (lambda: fit_explainer(threshold=50), "between 0 and 1"),
        (lambda: fit_explainer(positive="maybe"), "Unknown class 'maybe'"),
        (lambda: fit_explainer(treshold=0.3), "Did you mean 'threshold'"),
        (lambda: fit_explainer(protected=["Age"]), "Did you mean 'age'"),
        (lambda: fit_explainer(kinds={"age": "float"}), "Setting kinds.age"),
        (
            lambda: fit_explainer(kinds={"job": "number"}),
            "'job' holds '.*', which is not a finite number",
        ),
        (
            lambda: fit_explainer(compare_with={"where": {"job": "pilot"}}),
            "No row is in the comparison",
        ),
        (lambda: xc.Explainer().explain(X.iloc[0]), "explainer is not fitted"),
    ],
)
def test_a_bad_fit_names_its_cause(action, message):
    with pytest.raises(xc.XaiCausalError, match=message):
        action()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (X.iloc[0].drop("job"), "lacks 'job'"),
        (X.iloc[0].rename({"income": "incme"}), "lacks 'income'. It has 'incme'"),
        ({**X.iloc[0], "age": "old"}, "'age' needs a number, not 'old'"),
        ({**X.iloc[0], "age": np.inf}, "'age' needs a number within"),
        ({**X.iloc[0], "age": 10**400}, "'age' needs a number"),
        ({**X.iloc[0], "job": ["clerk"]}, "'job' needs a single value"),
        ({**X.iloc[0], "owner": "perhaps"}, "'owner' needs true or false"),
        (X[:2], "use explain_many"),
        (3, "got int"),
    ],
)
def test_a_bad_row_names_its_field(row, message):
    with pytest.raises(xc.XaiCausalError, match=message):
        zoo.explain_case("function")[1].explain(row)


@pytest.mark.parametrize("name", ["forest pipeline", "xgboost", "lightgbm", "built in"])
def test_unusual_values_are_explained_and_named(name):
    _, explainer, rows, _ = zoo.explain_case(name)
    explanation = explainer.explain(
        {**rows.iloc[0], "job": "pilot", "income": 900, "children": None}
    )
    text = " ".join(explanation.to_text().split())
    assert "job (pilot) is an unseen value" in text
    assert "income (900) lies far outside" in text
    assert "children is missing, which it never is" in text
    assert explanation.baseline + explanation.reasons["direct"].sum() == pytest.approx(
        explanation.score
    )


def test_a_huge_value_is_explained():
    explanation = zoo.explain_case("linear regression")[1].explain({**X.iloc[0], "income": 1e29})
    assert explanation.facts[0].column == "income"
    assert "far outside" in " ".join(explanation.to_text().split())


@pytest.mark.parametrize(
    ("name", "raw_value"), [("day", "9999-01-01"), ("moment", "2021-03-28T01:30"), ("wait", True)]
)
def test_a_time_that_its_column_cannot_hold_is_refused(name, raw_value):
    days = pd.date_range("2020-01-01", periods=300, unit="ns")
    time_table = X.assign(day=days, moment=days.tz_localize("Europe/London"), wait=days - days[0])
    with pytest.raises(xc.XaiCausalError, match=f"Column '{name}'"):
        fit_explainer(X=time_table).explain({**time_table.iloc[0], name: raw_value})


def test_a_missing_boolean_stays_missing():
    explanation = zoo.explain_case("built in")[1].explain({**X.iloc[0], "owner": None})
    assert explanation.reasons.loc["owner", "value"] is None


def test_letter_case_and_whitespace_in_a_row_are_ignored():
    _, explainer, rows, explanations = zoo.explain_case("forest pipeline")
    typed = {name: f" {raw_value} ".upper() for name, raw_value in rows.iloc[1].items()}
    assert explainer.explain(typed).to_text() == explanations[1].to_text()


def test_degenerate_tables_and_models_are_explained():
    assert len(fit_explainer().explain_many(X[:0])) == 0
    constant = fit_explainer(lambda rows: np.full(len(rows), 0.3)).explain(X.iloc[0])
    assert (constant.reasons["direct"] == 0).all()
    assert "30%" in constant.to_text()
    single = fit_explainer(None, X[["income"]]).explain(X.iloc[0])
    assert single.reasons.loc["income", "direct"] == pytest.approx(single.score - single.baseline)
    numbered = fit_explainer(
        lambda rows: rows[2].to_numpy(),
        pd.DataFrame(X.to_numpy()).infer_objects(),
        25 + latent_score,
    )
    assert numbered.explain(X.iloc[0].to_numpy()).facts[0].column == "2"
    assert fit_explainer(X=X.assign(y=X.noise), y=y.to_numpy()).graph_.target == "y_"
    array = np.c_[np.ones(300), X.income]  # its constant column is left out, yet keeps its index
    assert fit_explainer(None, array).explain(array[0]).reasons["value"].to_dict() == {
        "x1": array[0, 1]
    }
    assert fit_explainer(None, y=y.astype(object).mask(y.index < 20)).validation_.value > 0.7
