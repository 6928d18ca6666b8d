import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import xai_causal as xc
from xai_causal.errors import RowError

ROW_COUNT = 3000


def sum_numeric_columns(frame):
    return frame.select_dtypes("number").sum(axis=1).astype(float)


def compute_counterfactuals(explainer, X, column, values, rows=60):
    changed = [
        explainer.what_if(X.iloc[row_index], {column: values[row_index]}).row
        for row_index in range(rows)
    ]
    return pd.DataFrame(changed).infer_objects()


def compute_relative_error(actual, expected, original):
    rows = len(actual)
    return np.linalg.norm(actual - expected[:rows]) / np.linalg.norm(
        expected[:rows] - original[:rows]
    )


@pytest.mark.parametrize(
    "mechanism",
    [
        lambda a, noise: 2 * a + noise,
        lambda a, noise: a**2 + noise / 2,
        lambda a, noise: np.exp(a + noise / 2),
        lambda a, noise: 3 * a + noise * (a + 2.5) / 2,
    ],
    ids=["linear", "quadratic", "multiplicative", "heteroscedastic"],
)
def test_a_chain_matches_the_true_counterfactual(fit_with_graph, mechanism):
    rng = np.random.default_rng(0)
    a, new_a = rng.uniform(-2, 2, size=(2, ROW_COUNT))
    noise = rng.normal(size=(2, ROW_COUNT))

    def simulate_rows(a):
        b = mechanism(a, noise[0])
        return pd.DataFrame({"a": a, "b": b, "c": noise[1] - b})

    X = simulate_rows(a)
    actual = compute_counterfactuals(
        fit_with_graph(sum_numeric_columns, X, [("a", "b"), ("b", "c")]), X, "a", new_a
    )
    for name in "bc":
        assert compute_relative_error(actual[name], simulate_rows(new_a)[name], X[name]) < 0.2
        changed_values = actual[name][actual[name] != X[name][: len(actual)]]
        assert changed_values.between(X[name].min(), X[name].max()).all()
        assert not changed_values.isin(X[name]).any()


def test_untrusted_edge_confounds_but_does_not_propagate(fit_with_graph):
    rng = np.random.default_rng(1)
    z = rng.normal(size=ROW_COUNT)
    a = z + rng.normal(size=ROW_COUNT)
    X = pd.DataFrame({"z": z, "a": a, "b": a + 2 * z + rng.normal(size=ROW_COUNT)})
    explainer = fit_with_graph(
        sum_numeric_columns, X, [("a", "b")], untrusted=[("z", "a"), ("z", "b")]
    )
    assert [edit.column for edit in explainer.what_if(X.iloc[0], {"z": 2}).edits] == ["z"]
    actual = compute_counterfactuals(explainer, X, "a", -a)
    assert compute_relative_error(actual["b"], X["b"] - 2 * a, X["b"]) < 0.25


def test_changes_propagate_to_counts_and_categories(fit_with_graph):
    rng = np.random.default_rng(2)
    group, noise = rng.integers(2, size=ROW_COUNT), rng.uniform(size=(2, ROW_COUNT))

    def simulate_rows(group):
        default_travel = np.where(group, "bus", "car")
        return pd.DataFrame(
            {
                "group": np.where(group, "town", "country"),
                "count": (noise[0] * 4).astype(int) + 2 * group,
                "travel": np.where(noise[1] < 0.3, "bike", default_travel),
            }
        )

    X, expected = simulate_rows(group), simulate_rows(1 - group)
    explainer = fit_with_graph(sum_numeric_columns, X, [("group", "count"), ("group", "travel")])
    actual = compute_counterfactuals(explainer, X, "group", expected["group"])
    assert actual.to_dict("list") == expected.head(len(actual)).to_dict("list")


def test_equivalent_columns_change_together():
    rng = np.random.default_rng(3)
    years = rng.choice([9, 12, 16], 400)
    names = pd.Series(years).map({9: "basic", 12: "school", 16: "degree"})
    X = pd.DataFrame({"level": names, "years": years, "x": rng.normal(size=400)})
    explainer = xc.Explainer(sum_numeric_columns, threshold=14).fit(X)
    row = {"level": "basic", "years": 9, "x": 0.0}
    assert explainer.what_if(row, {"level": "degree"}).row["years"] == 16
    assert explainer.what_if(row, {"years": 12}).row["level"] == "school"
    (only,) = explainer.recourse(row)
    assert (only.row["level"], only.row["years"]) == ("degree", 16)
    assert explainer.recourse(row, fixed="level") == []


def test_class_change_propagates_to_fare(titanic_config_explainer, passengers):
    row = passengers.iloc[24]
    change = titanic_config_explainer.what_if(row, {"Pclass": "2"})
    intervention, fare = change.edits
    assert intervention == ("Pclass", 3, 2, False)
    assert fare.column == "Fare" and fare.follows and fare.after > fare.before == 21.075
    changed = pd.DataFrame([change.row]).infer_objects()
    assert change.score == pytest.approx(
        titanic_config_explainer.model_.predict_proba(changed)[0, 1]
    )
    assert change.prediction == change.scored == 1
    assert json.loads(json.dumps(change.to_dict()))["edits"][0]["after"] == 2
    assert titanic_config_explainer.what_if(row, {"Pclass": 2}).to_dict() == change.to_dict()
    assert titanic_config_explainer.what_if(row, {"Pclass": 2}, propagate=False).edits == (
        intervention,
    )


def test_a_column_that_was_set_is_not_overwritten(titanic_config_explainer, passengers):
    for fare in (21.075, 9.5):
        assert (
            titanic_config_explainer.what_if(passengers.iloc[24], {"Pclass": 1, "Fare": fare}).row[
                "Fare"
            ]
            == fare
        )


def test_no_change_returns_the_row(titanic_config_explainer, passengers):
    for index in range(0, 40, 5):  # the second has no age
        row = passengers.iloc[index][list(titanic_config_explainer.schema_)]
        for changes in ({}, row.to_dict(), {"Sex": row["Sex"].upper()}):
            change = titanic_config_explainer.what_if(row, changes)
            assert change.edits == ()
            assert change.row.equals(row.rename(None))


def test_missing_value_has_no_side_effects(titanic_config_explainer, passengers):
    assert titanic_config_explainer.what_if(passengers.iloc[24], {"Age": None}).edits == (
        ("Age", 8, None, False),
    )
    assert titanic_config_explainer.what_if(passengers.iloc[5], {"Age": 4}).edits == (
        ("Age", None, 4, False),
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("Pclas", 1, "Did you mean 'Pclass'"),
        ("Survived", 1, "is the outcome"),
        ("Name", "Ann", "neither the model nor the graph"),
        ("Fare", -5, "never negative"),
        ("Fare", "cheap", "needs a number"),
        ("Fare", "inf", "needs a number"),
        ("Fare", [1, 2], "single value"),
        ("SibSp", 0.5, "whole number"),
        ("Pclass", 4, "Choose from 1, 2, 3"),
        ("Embarked", "Z", "never holds 'Z'"),
    ],
)
def test_an_impossible_change_names_its_column(
    titanic_config_explainer, passengers, column, value, message
):
    with pytest.raises(RowError, match=message) as error_info:
        titanic_config_explainer.what_if(passengers.iloc[24], {column: value})
    assert error_info.value.column == column


def test_unsupported_missing_value_raises_row_error():
    X = pd.DataFrame(np.random.default_rng(4).normal(size=(100, 2)), columns=["a", "b"])
    explainer = xc.Explainer(LinearRegression().fit(X, sum_numeric_columns(X))).fit(X)
    with pytest.raises(RowError, match="cannot do without a value of 'a'"):
        explainer.what_if(X.iloc[0], {"a": None})
    with pytest.raises(RowError, match="cannot do without values of 'a', 'b'"):
        explainer.explain({"a": None, "b": None})


def test_categorical_dtype_rejects_a_new_level(fit_with_graph):
    X = pd.DataFrame({"kind": pd.Categorical(["a", "b"] * 50), "x": np.linspace(0, 1, 100)})
    with pytest.raises(RowError, match="never holds 'c'"):
        fit_with_graph(sum_numeric_columns, X).what_if(X.iloc[0], {"kind": "c"})
