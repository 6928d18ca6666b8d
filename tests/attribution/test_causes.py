"""Indirect effects, interactions and proxies match simulated structural causal models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import xai_causal as xc
from tests import zoo

EDGES = [("school", "job"), ("region", "job"), ("job", "wage"), ("school", "wage"), ("wage", "y")]


def simulate_data(row_count=3000, **interventions):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(4, row_count))
    region = interventions.get("region", rng.choice(["north", "south"], row_count))
    school = interventions.get("school", noise[0])
    is_north = np.asarray(region) == "north"
    job = interventions.get("job", np.tanh(school) + 1.5 * is_north + 0.5 * noise[1])
    wage = interventions.get("wage", 2 * job - 0.5 * school + noise[2])
    columns = {"region": region, "school": school, "job": job, "wage": wage}
    return pd.DataFrame(columns, index=range(row_count))


@pytest.fixture(scope="module")
def wage_dataset():
    X = simulate_data()
    y = (X.wage + 0.5 * X.job).rename("y")
    return X, y, LinearRegression().fit(X[["job", "wage"]], y)


def explain_rows(dataset, edges, **options):
    X, y, model = dataset
    graph = zoo.make_graph(X, y, edges)
    return xc.Explainer(model, graph=graph, **options).fit(X, y).explain_many(X[:15])


def test_total_estimates_an_intervention(wage_dataset):
    X, y, model = wage_dataset
    actual = []
    expected = []
    for index, explanation in enumerate(explain_rows(wage_dataset, EDGES)):
        for name in X:
            intervened = simulate_data(**{name: X.loc[index, name]})
            expected.append(model.predict(intervened[["job", "wage"]]).mean() - y.mean())
            actual.append(explanation.reasons.loc[name, "total"])
    assert np.linalg.norm(np.subtract(actual, expected)) < 0.06 * np.linalg.norm(expected)


def test_untrusted_edges_have_no_indirect_effects_and_the_same_direct_effects(wage_dataset):
    X, y, model = wage_dataset
    document = zoo.make_graph(X, y, EDGES).to_dict()
    for edge in document["edges"]:
        edge["trusted"] = False
    untrusted_explainer = xc.Explainer(model, graph=xc.CausalGraph.from_dict(document)).fit(X, y)
    for explanation, untrusted_explanation in zip(
        explain_rows(wage_dataset, EDGES), untrusted_explainer.explain_many(X[:15]), strict=True
    ):
        assert explanation.reasons["direct"].equals(untrusted_explanation.reasons["direct"])
        assert untrusted_explanation.reasons["total"].equals(
            untrusted_explanation.reasons["direct"].rename("total")
        )
        assert untrusted_explanation.paths == ()
        assert "cause" not in untrusted_explanation.to_text().replace("causal", "")


@pytest.mark.parametrize(("origin", "verb"), [("user", "also acts"), ("encoding", "may also act")])
def test_a_cause_that_the_model_does_not_read_has_indirect_effects(wage_dataset, origin, verb):
    X, y, model = wage_dataset
    graph = zoo.make_graph(X, y, EDGES)
    graph = replace(graph, edges=tuple(replace(edge, origin=origin) for edge in graph.edges))
    default_explanation = xc.Explainer(model, graph=graph).fit(X, y).explain(X.iloc[0])
    assert bool(default_explanation.paths) == (origin == "user")
    explanation = xc.Explainer(model, graph=graph, arrows="learnt").fit(X, y).explain(X.iloc[0])
    paths = {path.through: path for path in explanation.paths if path.source == "region"}
    assert paths["job", "wage"].share == pytest.approx(0.8, abs=0.03)
    assert paths["job",].share == pytest.approx(0.2, abs=0.03)
    assert f"region {verb} through job" in explanation.to_text(style="full")
    assert "region" not in [code.column for code in explanation.reason_codes]


def test_a_protected_feature_has_an_effect_directly_or_through_a_proxy(wage_dataset):
    X, y, model = wage_dataset
    X = X.assign(hand=np.random.default_rng(0).choice(["left", "right"], len(X)))
    explanations = explain_rows((X, y, model), [], protected=["region", "job", "hand"])
    proxy_mention_count = 0
    for explanation in explanations:
        region, job, hand = explanation.protected
        assert region.direct is None
        assert job.direct in (None, explanation.reasons.loc["job", "direct"])
        assert hand == ("hand", None, ())
        for proxy in region.proxies:
            assert (proxy.effect > 0) == (explanation.reasons.value["region"] == "north")
            proxy_mention_count += "may stand in for it" in " ".join(explanation.to_text().split())
    assert proxy_mention_count >= 10


def get_modifier_relations(explanation):
    relations = explanation.framework.relations()
    selected = relations[relations["kind"].isin(["undercuts", "reinforces"])]
    return set(selected[["source", "kind", "target"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize(
    ("interaction_coefficient", "kind"), [(-1.2, "undercuts"), (1.5, "reinforces")]
)
def test_a_simulated_interaction_is_detected_with_its_sign(link, interaction_coefficient, kind):
    X = pd.DataFrame(np.random.default_rng(0).random((800, 4)) < 0.4, columns=list("abcd"))

    def predict_scores(rows):
        main_effects = 1.5 * rows.a + 1.5 * rows.b + 0.6 * rows.c
        margins = (main_effects + interaction_coefficient * (rows.a & rows.b) - 2).to_numpy(
            dtype=float
        )
        return margins if link == "identity" else expit(margins)

    task = "regression" if link == "identity" else "classification"
    explainer = xc.Explainer(predict_scores, task=task, discovery=zoo.FAST_DISCOVERY).fit(X)
    explanation = explainer.explain(dict.fromkeys("abcd", True))
    assert get_modifier_relations(explanation) == {("a", kind, "b"), ("b", kind, "a")}
    assert ("counts for less because" in explanation.to_text()) == (kind == "undercuts")


@pytest.mark.parametrize(
    "name", ["linear regression", "user threshold", "three classes", "labels only"]
)
def test_a_linear_model_shows_no_interaction(name):
    assert not any(explanation.interactions for explanation in zoo.explain_case(name)[3])


def test_a_saturated_logistic_model_shows_no_interaction():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 5)), columns=list("abcde"))
    y = X.sum(axis=1) > 0
    model = LogisticRegression(alpha=1e-4).fit(X, y)
    explanations = xc.Explainer(model, discovery=zoo.FAST_DISCOVERY).fit(X, y).explain_many(X[:100])
    assert not any(explanation.interactions for explanation in explanations)


def test_a_log_linear_model_shows_no_interaction():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 5)), columns=list("abcde"))
    explainer = xc.Explainer(
        lambda rows: np.exp(12 + 0.4 * rows.sum(axis=1)), discovery=zoo.FAST_DISCOVERY
    )
    assert not any(
        explanation.interactions for explanation in explainer.fit(X).explain_many(X[:100])
    )


def test_third_class_undercuts_being_female(titanic, titanic_explainer):
    assert ("Pclass", "undercuts", "Sex") in get_modifier_relations(
        titanic_explainer.explain(titanic.iloc[24])
    )
