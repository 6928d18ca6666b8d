"""Small simulated cases that together print every kind of statement."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from tests.oracle.model_truth import Case
from tests.oracle.reading import TARGET_NAME

ROW_COUNT = 400


class Scenario(NamedTuple):
    case: Case
    requests: list[tuple[dict, dict]]  # values that override the first row's, and `explain` options
    table_row_count: int = 4  # the rows of the table that are explained as they are


class Regressor:
    def __init__(self, function):
        self.function = function

    def predict(self, rows):
        return np.asarray(self.function(rows), dtype=float)


class LabelClassifier:
    classes_ = np.array(["no", "yes"])

    def __init__(self, function):
        self.function = function

    def predict(self, rows):
        return self.classes_[(np.asarray(self.function(rows)) > 0).astype(int)]


class BinaryClassifier(LabelClassifier):
    def predict_proba(self, rows):
        probabilities = expit(np.asarray(self.function(rows), dtype=float))
        return np.column_stack([1 - probabilities, probabilities])


class OverridingClassifier(BinaryClassifier):
    """Its label ignores the probability for the oldest applicants."""

    def predict(self, rows):
        return np.where(rows.age > 100, "yes", super().predict(rows))


class SpeciesClassifier:
    classes_ = np.array(["Adelie", "Chinstrap", "Gentoo"])

    def predict_proba(self, rows):
        return softmax(np.column_stack([rows.income + 0.5, rows.debt, rows.noise - rows.income]), 1)

    def predict(self, rows):
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


def make_applicants():
    """Return a table in which `income` causes `spending` and `tenant`, and its true log-odds."""
    rng = np.random.default_rng(0)
    income, debt, noise, savings, residual = rng.normal(size=(5, ROW_COUNT))
    X = pd.DataFrame(
        {
            "income": income.round(2),
            "spending": (0.7 * income + 0.7 * residual).round(2),
            "debt": debt.round(2),
            "savings": savings.round(2),
            "tenant": np.where(income + 0.6 * rng.normal(size=ROW_COUNT) < 0, "rents", "owns"),
            "age": rng.integers(20, 70, ROW_COUNT),
            "noise": noise.round(2),
        }
    )
    log_odds = 2.5 * X.income - 1.5 * X.debt + 1.2 * X.savings + 1.5 * (X.tenant == "rents") - 2
    return X, log_odds


def compute_flawed_log_odds(rows):
    """Use `savings` in the wrong direction, and rely on `noise` and the redundant `spending`."""
    sound_terms = 1.5 * rows.income - 1.2 * rows.debt + 1.2 * (rows.tenant == "rents")
    return sound_terms - 0.6 * rows.savings + 0.8 * rows.noise + 0.6 * rows.spending - 1.5


def build_scenarios():
    X, log_odds = make_applicants()
    rng = np.random.default_rng(1)
    noisy_log_odds = (log_odds + rng.logistic(size=ROW_COUNT)).rename(TARGET_NAME)
    labels = pd.Series(np.where(noisy_log_odds > 0, "yes", "no"), name=TARGET_NAME)
    amounts = np.exp(noisy_log_odds / 4 + 5)
    species = pd.Series(SpeciesClassifier().predict(X), name=TARGET_NAME)
    weights = np.where(labels == "yes", 1.0, 3.0)
    flawed = BinaryClassifier(compute_flawed_log_odds)
    ordered = X[["income", "debt"]].assign(low=X.age, high=X.age + rng.poisson(4, ROW_COUNT), one=1)
    parts = pd.DataFrame(rng.exponential(size=(ROW_COUNT, 3)).round(2), columns=["a", "b", "c"])
    total = (parts.a + parts.b).rename(TARGET_NAME)
    wide = pd.DataFrame(rng.choice([-1, 1], size=(150, 10))).add_prefix("x")
    interacting = Regressor(
        lambda rows: 150 + 30 * rows.income + 30 * rows.debt - 25 * rows.income * rows.debt
    )
    multiplicative = Regressor(lambda rows: np.exp(compute_flawed_log_odds(rows) / 4 + 5))
    tenancy = X[["income", "tenant"]]
    tenancy_model = Regressor(lambda rows: 4 * rows.income + 3 * (rows.tenant == "rents"))
    tenancy_outcomes = tenancy_model.predict(tenancy) + rng.normal(size=ROW_COUNT)
    tenancy_outcomes = pd.Series(tenancy_outcomes, name=TARGET_NAME)
    # The name `rate` is a suffix of `base_rate`, and `region` has more levels than a text lists.
    regions = rng.choice([*"abcdefgh", "unknown"], ROW_COUNT)
    rates = pd.DataFrame({"rate": X.income, "base_rate": X.spending, "region": regions})
    rates_model = Regressor(lambda rows: rows.rate + rows.base_rate - 3 * (rows.region == "a"))
    rates_outcomes = rates_model.predict(rates) + rng.normal(size=ROW_COUNT) / 2
    rates_outcomes = pd.Series(rates_outcomes, name=TARGET_NAME)
    lending_settings = {
        "actionable": ["debt", "savings"],
        "protected": ["age"],
        "favorable": "yes",
    }
    return {
        "probability": Scenario(
            Case(X, labels, flawed, arrows=[("income", "spending")], settings=lending_settings),
            [
                ({"income": 0.5, "debt": 0.3}, {"recourse": True, "what_if": {"debt": 9.0}}),
                (
                    {"income": -2.5, "spending": -2.5, "debt": -2.0, "noise": -3.0},
                    {"recourse": True},
                ),
                ({"income": 3.0, "debt": -2.0}, {"recourse": {"to": "yes"}}),
                ({"tenant": "squats", "age": 300}, {}),
                ({"income": 1.5, "spending": 1.5, "tenant": "rents", "savings": 0.05}, {}),
                ({}, {"unknown": ["debt", "noise"]}),
            ],
            table_row_count=10,
        ),
        "log-odds with weights": Scenario(
            Case(X, labels, flawed, "log-odds", threshold=0.3, sample_weight=weights),
            [({}, {"recourse": True})],
        ),
        "protected with proxies": Scenario(
            Case(X, labels, flawed, reference=X[:200], settings={"protected": ["tenant"]}), []
        ),
        "label overrides probability": Scenario(
            Case(X, labels, OverridingClassifier(compute_flawed_log_odds)),
            [({"age": 120, "income": -2.0, "debt": 2.0}, {})],
            table_row_count=0,
        ),
        "opposing effects of correlated features": Scenario(
            Case(tenancy, tenancy_outcomes, tenancy_model),
            [({"income": 1.0, "tenant": "rents"}, {})],
            table_row_count=2,
        ),
        "many levels and nested names": Scenario(
            Case(rates, rates_outcomes, rates_model),
            [
                ({"rate": 0.8, "base_rate": 0.8, "region": "b"}, {}),
                ({"rate": 2.0, "base_rate": 2.0, "region": "unknown"}, {}),
                ({"rate": 0.8, "base_rate": 0.8, "region": "a"}, {}),
            ],
            table_row_count=0,
        ),
        "values that rarely co-occur": Scenario(
            Case(tenancy, None, Regressor(lambda rows: rows.income - (rows.tenant == "rents"))),
            [({"income": 1.0, "tenant": "rents"}, {})],
            table_row_count=0,
        ),
        "labels only": Scenario(
            Case(X, labels, LabelClassifier(compute_flawed_log_odds), outputs_labels_only=True),
            [],
            table_row_count=2,
        ),
        "three classes": Scenario(
            Case(X, species, SpeciesClassifier()), [({}, {"what_if": {"income": -2.0}})]
        ),
        "interaction": Scenario(
            Case(X, amounts, interacting), [({"income": 1.2, "debt": 1.2}, {"recourse": True})]
        ),
        "log with a threshold": Scenario(Case(X, amounts, multiplicative, "log", 150.0), []),
        "built-in model with a leak": Scenario(
            Case(ordered.assign(decided=labels), labels, None), [({"low": 60, "high": 30}, {})], 1
        ),
        "sum leak": Scenario(Case(parts, total, Regressor(lambda rows: rows.a + rows.b)), [], 1),
        "many equal effects": Scenario(
            Case(wide, None, Regressor(lambda rows: rows.sum(axis=1))), []
        ),
        "constant model": Scenario(
            Case(X, labels, BinaryClassifier(lambda rows: np.full(len(rows), -1.0))), [], 1
        ),
    }
