"""`fit` leaves the graph search to the first read of the graph."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import xai_causal as xc
from tests.simulators import simulate_mixed_table
from xai_causal.discovery import search
from xai_causal.fitting import fit


@pytest.fixture
def dataset(titanic):
    X = titanic[["Pclass", "SibSp", "Parch", "Fare"]].copy()
    y = titanic["Survived"].copy()
    return LogisticRegression().fit(X, y), X, y


@pytest.fixture
def searches(monkeypatch):
    """Return a list that receives the problem of each search."""
    problems = []

    def record_search(problem, **options):
        problems.append(problem)
        return search.search_graph(problem, **options)

    monkeypatch.setattr(fit, "search_graph", record_search)
    return problems


def test_the_search_runs_once_and_not_for_shapley_values(dataset, searches):
    model, X, y = dataset
    explainer = xc.Explainer(model).fit(X, y)
    explainer.shapley_values(X[:3])
    assert not searches
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: explainer.graph_, range(4)))
    assert len(searches) == 1


@pytest.mark.parametrize(
    ("options", "is_deferred"),
    [
        ({}, True),
        ({"arrows": "learnt"}, False),
        ({"knowledge": xc.Knowledge(require=[("first", "effect")])}, False),
    ],
)
def test_the_bootstrap_runs_only_if_its_result_is_read(options, is_deferred, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 3)), columns=["first", "second", "effect"])
    X["effect"] += X["first"] + X["second"]
    y = X["effect"].to_numpy() + rng.normal(size=len(X)) > 0
    model = LogisticRegression().fit(X, y)
    graph = xc.Explainer(model, **options).fit(X, y).graph_
    expected = xc.Explainer(model, graph=graph, arrows=options.get("arrows", "confirmed"))
    expected = expected.fit(X, y).explain(X[:1])
    run_bootstrap = Mock(wraps=search._run_bootstrap)
    monkeypatch.setattr(search, "_run_bootstrap", run_bootstrap)

    explanation = xc.Explainer(model, **options).fit(X, y, progress=True).explain(X[:1])
    assert explanation.to_text() == expected.to_text()
    assert run_bootstrap.called != is_deferred
    assert explanation.framework.relation_records == expected.framework.relation_records
    assert any(relation.trusted for relation in explanation.framework.relation_records)
    assert run_bootstrap.call_count == 1


def test_the_final_graph_has_the_correlations_of_its_own_directions():
    case = simulate_mixed_table(12, 300, 0)
    graph = xc.discover(case.frame, case.target)
    unweighted = replace(graph, edges=tuple(replace(edge, r=()) for edge in graph.edges))
    assert graph.edges == unweighted.weighted(case.frame).edges


def test_the_graph_ignores_later_changes_of_the_data(dataset):
    model, X, y = dataset
    expected = xc.discover(X.assign(Survived=y), "Survived")
    explainer = xc.Explainer(model).fit(X, y)
    X.loc[:400, "Fare"] = 0.0
    y[:400] = 0
    assert explainer.graph_.to_dict() == expected.to_dict()


def test_a_pickle_holds_the_graph_instead_of_the_search(dataset, searches):
    model, X, y = dataset
    restored = pickle.loads(pickle.dumps(xc.Explainer(model).fit(X, y)))
    assert len(searches) == 1
    assert restored.graph_.edges
    assert len(searches) == 1


def test_an_interrupted_search_gives_the_same_graph_when_repeated(dataset, monkeypatch):
    model, X, y = dataset
    expected = xc.Explainer(model).fit(X, y).graph_
    explainer = xc.Explainer(model).fit(X, y)

    def interrupt_search(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(search, "assess_edge_stability", interrupt_search)
        with pytest.raises(KeyboardInterrupt):
            explainer.explain(X[:1])
    assert explainer.graph_.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discovery": {"alpha": 2}}, "alpha"),
        ({"discovery": {"cuts": {"Fair": [1]}}}, "Fair"),
        ({"knowledge": xc.Knowledge(require=[("Survived", "Fare")])}, "causes no column"),
    ],
)
def test_invalid_options_raise_in_fit(dataset, options, message):
    model, X, y = dataset
    with pytest.raises(xc.XaiCausalError, match=message):
        xc.Explainer(model, **options).fit(X, y)
