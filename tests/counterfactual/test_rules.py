"""Guarantee 8: counterfactuals satisfy the table's rules, and only confirmed edges propagate."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import xai_causal as xc
from tests import zoo
from xai_causal.counterfactual.recourse import find_recourse


def make_customers(seed, rows=1500):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"internet": rng.choice(["dsl", "fibre", "none"], rows)})
    X["tv"] = np.where(X.internet == "none", "no line", rng.choice(["yes", "no"], rows))
    X["months"] = rng.integers(1, 73, rows)
    X["on plan"] = ((X.months + 1) * rng.random(rows)).astype(int)
    X["calls"], X["texts"] = rng.poisson(30, rows), rng.poisson(60, rows)
    X["contacts"] = X.calls + X.texts
    prices = X.internet.map({"dsl": 45, "fibre": 70, "none": 20}) + 10 * (X.tv == "yes")
    X["bill"] = (prices + rng.normal(0, 0.5, rows)).round(2)
    X["total"] = (X.months * X.bill * rng.normal(1, 0.02, rows)).round(2)
    return X


def predict_churn(frame):
    logit = (
        frame.bill / 25
        - frame.total / 1500
        - frame["on plan"] / 20
        + (frame.contacts - 90) / 8
        - (frame.tv == "yes")
    )
    return 1 / (1 + np.exp(-logit))


def satisfies_rules(row):
    price = {"dsl": 45, "fibre": 70, "none": 20}[row.internet] + 10 * (row.tv == "yes")
    return (
        (row.internet == "none") == (row.tv == "no line")
        and row["on plan"] <= row.months
        and row.contacts == row.calls + row.texts
        and abs(row.bill - price) < 3
        and abs(row.total / (row.months * row.bill) - 1) < 0.12
    )


def fit_explainer(seed=0, **options):
    X = make_customers(seed)
    return X, xc.Explainer(
        predict_churn, task="classification", discovery=zoo.FAST_DISCOVERY, **options
    ).fit(X)


@pytest.fixture(scope="module")
def fitted_customers():
    return fit_explainer()


def test_true_rules_are_learned_and_confirm_edges(fitted_customers):
    assert {rule.name for rule in fitted_customers[1].rules_} >= {
        "internet is none <=> tv is no line",
        "on plan <= months",
        "contacts = calls + texts",
        "bill = amount(internet) + amount(tv)",
        "total = months * bill",
    }
    confirmed = {
        (edge.source, edge.target) for edge in fitted_customers[1].graph_.edges if edge.confirmed
    }
    assert {("calls", "contacts"), ("months", "total"), ("tv", "bill")} <= confirmed


@pytest.mark.parametrize("seed", range(5))
def test_independent_columns_yield_no_rule(seed):
    rng = np.random.default_rng(seed)
    rows = [40, 200, 1000, 3000, 6000][seed]
    X = pd.DataFrame(rng.normal(np.arange(6) * 2, 1, (rows, 6))).add_prefix("n")
    for index in range(8):
        X[f"c{index}"] = rng.choice(list("abcde"), rows, p=rng.dirichlet(np.ones(5) / 2))
        X[f"k{index}"] = rng.poisson(rng.random() * 3, rows)
    assert (
        xc.Explainer(lambda frame: frame.n0, discovery={"refine": False, "bootstrap": 0})
        .fit(X)
        .rules_
        == ()
    )


@pytest.mark.parametrize("seed", range(2))
def test_counterfactuals_satisfy_rules_and_round_trip_as_text(seed):
    X, explainer = fit_explainer(seed, protected="texts")
    changes_by_row = find_recourse(
        explainer.components.recourse_tables, explainer.components.settings, X[:40]
    )
    assert sum(map(bool, changes_by_row)) >= 36
    for (_, row), changes in zip(X.iterrows(), changes_by_row, strict=False):
        for change in changes:
            assert satisfies_rules(change.row) and change.row.texts == row.texts
            text_values = {
                edit.column: str(edit.after) for edit in change.edits if not edit.follows
            }
            assert explainer.what_if(row, text_values).edits == change.edits


def test_what_if_propagates_rules_in_both_directions(fitted_customers, tmp_path):
    X, explainer = fitted_customers
    explainer.save(tmp_path / "saved.xai")
    explainer = xc.Explainer.load(tmp_path / "saved.xai", predict_churn)
    online, offline = X[X.tv == "yes"].iloc[0], X[X.internet == "none"].iloc[0]
    for row, changes in (
        (online, {"internet": "none"}),
        (offline, {"tv": "yes"}),
        (offline, {"months": 72}),
    ):
        assert satisfies_rules(explainer.what_if(row, changes).row)
    modified_row = explainer.what_if(online, {"months": 72}).row
    assert modified_row.total == pytest.approx(online.total * 72 / online.months, abs=0.01)
    assert [
        edit.column for edit in explainer.what_if(X[X["on plan"] > 0].iloc[0], {"on plan": 0}).edits
    ] == ["on plan"]


@pytest.mark.parametrize(
    ("changes", "propagate", "rule"),
    [
        ({"months": 60, "total": 300}, True, r"total = months \* bill"),
        ({"months": 1, "on plan": 5}, True, "on plan <= months"),
        ({"internet": "none", "tv": "yes"}, True, "internet is none <=> tv is no line"),
        ({"calls": 0}, False, r"contacts = calls \+ texts"),
    ],
)
def test_violated_rule_is_named_in_the_error(fitted_customers, changes, propagate, rule):
    with pytest.raises(xc.XaiCausalError, match=rule):
        fitted_customers[1].what_if(fitted_customers[0].iloc[0], changes, propagate=propagate)


def test_explanation_reports_violated_rules(fitted_customers):
    X, explainer = fitted_customers
    assert not any(
        explanation.broken_rules for explanation in explainer.explain_many(make_customers(9)[:100])
    )
    explanation = explainer.explain({**X.iloc[0], "contacts": 70})
    assert "break the table's rule “contacts = calls + texts”" in explanation.to_text()


def test_the_config_adds_and_drops_rules():
    rules = {
        "drop": ["on plan <= months"],
        "add": [
            {"order": ["calls", "months"]},
            {"when": {"tv": "YES"}, "then": {"internet": "fibre"}},
        ],
    }
    names = {rule.name for rule in fit_explainer(rules=rules)[1].rules_}
    assert {
        "calls <= months",
        "tv is yes => internet is fibre",
    } <= names and "on plan <= months" not in names
    for rules, message in (
        ({"drop": ["a <= b"]}, "Unknown rule"),
        ({"add": [{"sum": ["calls"]}]}, "A rule has"),
    ):
        with pytest.raises(xc.XaiCausalError, match=message):
            fit_explainer(rules=rules)


def test_only_confirmed_edges_propagate_and_never_to_fixed_features():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    X["c"] = X.a + X.b + rng.normal(size=3000)

    def get_side_effects(**options):
        change = xc.Explainer(lambda frame: frame.c, **options).fit(X).what_if(X.iloc[0], {"a": 2})
        return [edit.column for edit in change.edits if edit.follows], change.doubtful

    tiers = xc.Knowledge(tiers=[["a"], ["c"]])
    assert (
        get_side_effects()
        == get_side_effects(knowledge=tiers, fixed="c")
        == get_side_effects(knowledge=tiers, protected="c")
        == ([], ())
    )
    assert get_side_effects(knowledge=tiers) == (["c"], ())
    assert get_side_effects(arrows="learnt") == (["c"], ("c",))


def test_default_margin_is_robust_to_retraining():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 5)).round(2), columns=list("abcde"))
    y = (X.a + X.b - X.c + rng.logistic(size=800) > 0).rename("y")
    models = [
        HistGradientBoostingClassifier(max_iter=40).fit(rows, y[rows.index])
        for rows in (X, X[:600], X[200:])
    ]
    explainer = xc.Explainer(models[0], discovery=zoo.FAST_DISCOVERY).fit(X, y)

    def compute_validity(**options):
        best = [
            changes[0]
            for changes in find_recourse(
                explainer.components.recourse_tables,
                explainer.components.settings,
                X[:60],
                **options,
            )
        ]
        rows = pd.DataFrame([change.row for change in best]).astype(float)
        return np.mean(
            [model.predict(rows) == [change.prediction for change in best] for model in models[1:]]
        )

    assert compute_validity() >= 0.9 > compute_validity(margin=0)


def test_costs_allowed_levels_intervals_and_improvements():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(10, size=(600, 2)), columns=["a", "b"]).assign(
        k=rng.choice(list("xyz"), 600)
    )
    explainer = xc.Explainer(
        lambda frame: 3.0 * frame.a + frame.b + 9 * (frame.k == "y") + 12 * (frame.k == "z"),
        discovery=zoo.FAST_DISCOVERY,
    ).fit(X)
    row = {"a": 7, "b": 1, "k": "x"}  # 22, above the average

    def get_best_edit(**options):
        return explainer.recourse(row, **options)[0].edits[0][::2]

    assert get_best_edit(to=26)[0] == "a" and get_best_edit(to=26, costs={"a": 5, "k": 5})[0] == "b"
    assert get_best_edit(to=30, fixed=["a", "b"], allowed={"k": ["Z"]}) == ("k", "z")
    assert all(10 <= change.score <= 13 for change in explainer.recourse(row, to=(10, 13)))
    assert [change.edits[0].column for change in explainer.recourse(row)] == ["k", "a", "b"]
    assert all(change.score < 22 for change in explainer.recourse(row, to="down"))


def test_order_constraint_keeps_its_learned_offset():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 65, 1000)
    X = pd.DataFrame({"age": age, "worked": (age - 18 - rng.poisson(2, 1000)).clip(0)})
    explainer = xc.Explainer(lambda rows: rows.worked - rows.age / 2, task="regression").fit(X)
    assert [rule.name for rule in explainer.rules_] == ["worked + 18 <= age"]
    assert explainer.what_if({"age": 30, "worked": 5}, {"worked": 12}).row.worked == 12
    with pytest.raises(xc.XaiCausalError, match="18"):
        explainer.what_if({"age": 30, "worked": 5}, {"worked": 13})
