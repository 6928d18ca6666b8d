"""Grouping, exceptions, backing and evidence, on simulated data with a known causal model."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import xai_causal as xc
from tests import zoo
from xai_causal.argumentation.clusters import FeatureClusters
from xai_causal.argumentation.grouping import build_grouping_rules, group_features

ROW = {"internet": "dsl", "tv": "yes", "backup": "yes", "tenure": 1.5, "total": 1.5, "age": 1}


def predict_retention(table):
    no_line = (table.internet == "none") * 1.0 + (table.tv == "no line")
    no_line += table.backup == "no line"
    add_ons = 0.3 * (table.tv == "yes") + 0.3 * (table.backup == "yes")
    return expit(table.tenure + table.total + table.age - no_line + add_ons)


@pytest.fixture(scope="module")
def telecom_data():
    """Having no internet determines two otherwise independent add-ons. Tenure causes the total."""
    rng = np.random.default_rng(0)
    row_count = 2000
    X = pd.DataFrame({"internet": rng.choice(["dsl", "fibre", "none"], row_count)})
    X["tenure"] = rng.normal(size=row_count)
    for name in ("tv", "backup"):
        X[name] = np.where(X.internet == "none", "no line", rng.choice(["yes", "no"], row_count))
    X["total"] = X.tenure + 0.5 * rng.normal(size=row_count)
    X["age"] = rng.normal(size=row_count)
    y = pd.Series(rng.random(row_count) < predict_retention(X), name="stays")
    return X, y


@pytest.fixture(scope="module")
def telecom_explainer(telecom_data):
    return xc.Explainer(predict_retention, discovery=zoo.FAST_DISCOVERY).fit(*telecom_data)


def get_feature_groups(explanation):
    return [set(argument.facts) for argument in explanation.arguments]


def build_rules(block_labels, cluster_labels=None):
    clusters = FeatureClusters(block_labels, cluster_labels or block_labels)
    return build_grouping_rules(clusters, [False] * len(block_labels), isolated=())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("second_effect", "expected"),
    [(1.0, [[0, 1]]), (-0.19, [[0, 1]]), (-0.21, [[0], [1]]), (-1.0, [[0], [1]])],
)
def test_feature_of_opposite_sign_joins_only_if_negligible(sign, second_effect, expected):
    neighbors = {0: [(1, 0.9)], 1: [(0, 0.9)]}
    effects = [sign * 2.0, sign * second_effect]
    assert group_features([0, 1], effects, neighbors, build_rules([0, 1])) == expected


def test_feature_of_opposite_sign_does_not_connect_its_neighbors():
    neighbors = {0: [(1, 0.9)], 1: [(0, 0.9), (2, 0.9)], 2: [(1, 0.9)]}
    groups = group_features([0, 1, 2], [3.0, -2.0, 1.0], neighbors, build_rules([0, 1, 2]))
    assert groups == [[0], [1], [2]]


def test_oversized_group_is_split_into_clusters_but_one_event_stays_whole():
    features = list(range(8))
    rules = build_rules(features, [0, 0, 0, 0, 4, 4, 4, 7])
    neighbors = {0: [(index, 0.6) for index in features[1:]]}
    groups = group_features(features, [1.0] * 8, neighbors, rules)
    assert groups == [[0, 1, 2, 3], [4, 5, 6], [7]]
    neighbors[7] = [(5, 1.0)]
    assert group_features(features, [1.0] * 8, neighbors, rules) == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_groups_depend_on_the_row_values(telecom_explainer):
    offline_row = ROW | {"internet": "none", "tv": "no line", "backup": "no line"}
    offline_groups = get_feature_groups(telecom_explainer.explain(offline_row))
    assert {"internet", "tv", "backup"} in offline_groups
    assert {"age"} in offline_groups
    online_groups = get_feature_groups(telecom_explainer.explain(ROW))
    assert {"tenure", "total"} in online_groups
    assert not any({"tv", "backup"} <= group for group in online_groups)


def test_numbers_in_middle_bins_are_grouped(telecom_explainer):
    explanation = telecom_explainer.explain(ROW | {"tenure": 0.4, "total": 0.4})
    assert {"tenure", "total"} in get_feature_groups(explanation)


def test_opposing_edge_creates_an_exception(telecom_explainer):
    explanation = telecom_explainer.explain(ROW | {"total": -1.5})
    (tenure,) = (argument for argument in explanation.arguments if argument.facts[0] == "tenure")
    attacks = [(item.kind, item.fact, item.against) for item in tenure.exceptions]
    assert ("at_odds", "total", "tenure") in attacks
    assert "Unusually for that" in explanation.to_text()


def test_graph_without_edges_groups_no_features(telecom_data, telecom_explainer):
    X, y = telecom_data
    empty_graph = replace(telecom_explainer.graph_, edges=())
    edgeless_explainer = xc.Explainer(predict_retention, graph=empty_graph).fit(X, y)
    grouped = telecom_explainer.explain_many(X[:40])
    ungrouped = edgeless_explainer.explain_many(X[:40])
    text_differs = []
    for with_edges, without_edges in zip(grouped, ungrouped, strict=True):
        assert all(len(argument.facts) == 1 for argument in without_edges.arguments)
        text_differs.append(with_edges.to_text() != without_edges.to_text())
    assert np.mean(text_differs) > 0.8


def test_evidence_counts_the_rows_with_the_same_values(telecom_data, telecom_explainer):
    X, y = telecom_data
    is_offline = X.internet == "none"
    arguments = telecom_explainer.explain(X[is_offline].iloc[0]).arguments
    (evidence,) = (argument.evidence for argument in arguments if "internet" in argument.facts)
    assert evidence.rows == is_offline.sum()
    assert evidence.outcome == pytest.approx(y[is_offline].mean())
    assert evidence.usual == pytest.approx(y.mean())
    assert all(argument.evidence.rows >= 25 for argument in arguments if argument.evidence)


def simulate_backings(row_count, seed):
    """Return whether each reason of a deliberately flawed model gets the expected backing."""
    rng = np.random.default_rng(seed)
    columns = ["cause", "noise", "reversed", "severity"]
    X = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=columns)
    X["kind"], X["noisy kind"] = rng.choice(list("abc"), (2, row_count))
    # Simpson's paradox: treated rows have worse outcomes, although the treatment helps.
    X["treated"] = (X.severity + 0.7 * rng.normal(size=row_count) > 0).astype(int)

    def compute_log_odds(table):
        numeric_terms = 0.6 * table.cause - 1.5 * table.severity + table.treated
        return numeric_terms + 0.8 * (table.kind == "a") - 0.8

    def predict(table):
        flawed_terms = table.noise - table.reversed + (table["noisy kind"] == "a")
        return expit(compute_log_odds(table) + 0.7 * flawed_terms)

    y = compute_log_odds(X) + 0.6 * X.reversed + rng.logistic(size=row_count) > 0
    explainer = xc.Explainer(predict, discovery={"bootstrap": 0}).fit(X, y.rename("y"))
    expected = dict.fromkeys(X, "confirmed")
    expected |= {"noise": "unconfirmed", "noisy kind": "unconfirmed", "reversed": "contradicted"}
    return pd.DataFrame(
        {"feature": reason.column, "is_correct": reason.backing == expected[reason.column]}
        for explanation in explainer.explain_many(X[:40])
        for reason in explanation.facts
        if reason.side
    )


def test_backing_separates_causes_from_noise_and_reversed_effects():
    results = pd.concat(simulate_backings(1000, seed) for seed in range(6))
    assert results.groupby("feature").is_correct.mean().min() >= 0.8
    assert results.is_correct.mean() >= 0.9


def test_dissent_requires_a_prediction_that_depends_on_unconfirmed_arguments():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["cause", "noise"])
    y = X.cause.to_numpy() + rng.normal(size=1000) > 0
    explainer = xc.Explainer(
        lambda table: expit(table.cause + 2 * table.noise), discovery=zoo.FAST_DISCOVERY
    ).fit(X, y)
    assert explainer.explain({"cause": -1, "noise": 2}).dissent == (False, "unconfirmed", "noise")
    assert explainer.explain({"cause": 1, "noise": 2}).dissent is None
    assert "confirm" not in explainer.fit(X).explain({"cause": -1, "noise": 2}).to_text()


@pytest.mark.filterwarnings("ignore:This letter")
@pytest.mark.parametrize("uses_race", [False, True])
def test_no_sentence_combines_a_protected_value_with_another_feature(uses_race):
    rng = np.random.default_rng(0)
    row_count = 1500
    race = rng.choice(["Elvish", "Dwarven"], row_count)
    is_elvish = race == "Elvish"
    X = pd.DataFrame({"race": race, "priors": rng.poisson(0.5 + 3 * is_elvish)})
    X["district"] = np.where(rng.random(row_count) < 0.1 + 0.8 * is_elvish, "north", "south")

    def predict(table):
        log_odds = 0.6 * table.priors + (table.district == "north") - 2
        if uses_race:
            log_odds += (table.race == "Elvish") * (2 - 0.3 * table.priors)
        return expit(log_odds)

    y = rng.random(row_count) < predict(X).to_numpy()
    knowledge = xc.Knowledge(tiers=[["race"], ["priors", "district"]])
    explainer = xc.Explainer(predict, protected="race", knowledge=knowledge).fit(X, y)
    for explanation in explainer.explain_many(X[:60], recourse=True):
        assert {"race"} in get_feature_groups(explanation)
        for style in ("brief", "standard", "full", "letter"):
            for sentence in re.split(r"\. |\n", explanation.to_markdown(style=style)):
                if re.search("Elvish|Dwarven", sentence):
                    assert not re.search("priors|district", sentence)
        text = " ".join(explanation.to_text(style="full").split())
        (protected,) = explanation.protected
        assert text.count("stand in for it") == 1
        assert " through " not in text
        assert ("may stand in" in text) == bool(protected.proxies)
        values = explanation.reasons.value
        if values["race"] == "Elvish" and values["priors"] == 0:
            assert "priors" not in [proxy.column for proxy in protected.proxies]


def test_sum_of_causes_is_confirmed_together_with_its_terms():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 50, (1500, 2)), columns=["rent", "food"])
    X["bill"] = X.rent + X.food
    y = (X.bill + rng.normal(0, 10, len(X))).rename("y")
    explainer = xc.Explainer(
        lambda table: (table.rent + table.food + table.bill) / 2, task="regression"
    ).fit(X, y)
    assert set(explainer.overview(X[:200]).importance.backing) == {"confirmed"}
