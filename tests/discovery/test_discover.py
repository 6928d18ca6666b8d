import networkx as nx
import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from tests.simulators import simulate_factor_table, simulate_mixed_table
from xai_causal.discovery import sample
from xai_causal.graph.structure import Note

PAPER_CUTS = {"Age": [6.5], "Fare": [7.133, 10.481, 74.375], "SibSp": [0], "Parch": [0]}


def get_skeleton(graph):
    return {frozenset((edge.source, edge.target)) for edge in graph.edges}


def get_outcome_parents(graph):
    return {edge.source for edge in graph.edges if edge.target == graph.target}


def get_edge(graph, *endpoints):
    return next(edge for edge in graph.edges if {edge.source, edge.target} == set(endpoints))


@pytest.fixture(scope="module")
def chain_table():
    """Sample the DAG a -> c <- b, c -> d -> y."""
    rng = np.random.default_rng(0)
    row_count = 3000
    a = rng.normal(size=row_count)
    b = rng.choice(["low", "mid", "high"], row_count)
    c = a + (b == "high") - (b == "low") + rng.normal(size=row_count)
    d = c + rng.normal(size=row_count)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": d + rng.logistic(size=row_count) > 0})


def test_the_paper_method_on_titanic(titanic):
    graph = xc.discover(titanic, "Survived", refine=False, bootstrap=0, cuts=PAPER_CUTS)
    assert get_outcome_parents(graph) >= {"Sex", "Pclass", "Age"}
    assert {"Pclass", "Fare"} in get_skeleton(graph)
    correlations = graph.value_edges().set_index(["source", "target"]).r.round(3)
    assert correlations["Sex=female", "Survived=1"] == 0.543
    assert correlations["Pclass=3", "Survived=1"] == -0.322
    assert correlations["Age<=6.5", "Age>6.5"] == -1
    assert not any(edge.trusted for edge in graph.edges)


def test_titanic_by_default(titanic):
    graph = xc.discover(titanic, "Survived")
    assert get_outcome_parents(graph) >= {"Sex", "Pclass", "Age"}
    assert Note("text", ("Name",)) in graph.notes and "Name" not in graph.bins
    assert get_edge(graph, "Fare", "Sex").mark == "o-o"  # the score's arrow fails in resamples
    edge = get_edge(graph, "Pclass", "Fare")
    correlations = np.array(edge.r) if edge.source == "Pclass" else np.array(edge.r).T
    fares = graph.bins["Fare"].encode_values(titanic.Fare[[0, 24]])
    assert correlations[2, fares].round(3).tolist() == [0.638, -0.392]


@pytest.mark.parametrize("target", ["Survived", "Embarked", "Age"])
def test_r_is_pearson_on_the_rows_with_an_outcome(titanic, target, monkeypatch):
    monkeypatch.setattr(sample, "MAX_SEARCH_ROWS", 800)
    graph = xc.discover(titanic, target, bootstrap=0)
    rows = titanic.dropna(subset=target)
    assert (Note("rows") in graph.notes) == (len(rows) > 800)

    def encode_dummies(name):
        bins = graph.bins[name]
        if name == target == "Age":
            return rows[[name]].to_numpy().T
        return bins.encode_values(rows[name]) == np.arange(len(bins.names))[:, None]

    for edge in graph.edges:
        source_dummies = encode_dummies(edge.source)
        correlations = np.corrcoef(source_dummies, encode_dummies(edge.target))
        expected = correlations[: len(source_dummies), len(source_dummies) :]
        np.testing.assert_allclose(edge.r, expected, atol=1e-6)


def test_a_collider_and_what_follows_it_are_trusted(chain_table):
    edges = {
        (edge.source, edge.mark, edge.target, edge.trusted)
        for edge in xc.discover(chain_table, "y").edges
    }
    arrows = [("a", "o->", "c"), ("b", "o->", "c"), ("c", "-->", "d"), ("d", "-->", "y")]
    assert edges == {(*arrow, True) for arrow in arrows}


def test_a_chain_has_no_trusted_direction(chain_table):
    edge = get_edge(xc.discover(chain_table[["a", "c", "d", "y"]], "y"), "a", "c")
    assert (edge.mark, edge.trusted, edge.stability) == ("o-o", False, 1)


def test_refining_halves_the_errors_and_trusts_true_arrows():
    errors = np.zeros(2)
    trusted = []
    for seed in range(200, 206):
        simulation = simulate_mixed_table(15, 3000, seed)
        graph = xc.discover(simulation.frame, simulation.target)
        unrefined = xc.discover(simulation.frame, simulation.target, refine=False, bootstrap=0)
        errors += [
            len(get_skeleton(result) ^ simulation.compute_skeleton())
            for result in (graph, unrefined)
        ]
        arrows = [(edge.source, edge.target) for edge in graph.edges if edge.trusted]
        assert nx.is_directed_acyclic_graph(nx.DiGraph(arrows))
        trusted += [simulation.dag.has_edge(*arrow) for arrow in arrows]
    assert errors[0] <= errors[1] / 2
    assert np.mean(trusted) >= 0.9


def test_a_curved_effect_is_found(chain_table):
    data = chain_table.assign(
        u=chain_table.a**2 + np.random.default_rng(1).normal(size=len(chain_table))
    )
    assert {pair for pair in get_skeleton(xc.discover(data, "y")) if "u" in pair} == {
        frozenset("au")
    }


@pytest.mark.parametrize("refine", [True, False])
def test_column_order_changes_nothing(titanic, refine):
    options = {"refine": refine, "bootstrap": 3}
    reversed_graph = xc.discover(titanic.iloc[:, ::-1], "Survived", **options)
    assert reversed_graph.to_dict() == xc.discover(titanic, "Survived", **options).to_dict()


def test_an_outcome_keeps_25_parents_and_no_noise():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(6000, 30))).add_prefix("x")
    data["y"] = data.iloc[:, :25].sum(axis=1) + rng.logistic(size=len(data)) > 12.5
    assert get_outcome_parents(xc.discover(data, "y", bootstrap=2)) == set(data.columns[:25])
    assert "tests" in {
        note.kind for note in xc.discover(data, "y", refine=False, bootstrap=0).notes
    }


@pytest.mark.parametrize("refine", [True, False])
def test_equal_nested_and_leaking_columns_are_named(chain_table, refine):
    data = chain_table.assign(
        b_code=chain_table.b.map({"low": 7, "mid": 3, "high": 5}),
        b_high=chain_table.b == "high",
        d_cm=chain_table.d * 2.54,
        paid=chain_table.y.map({True: "yes", False: "no"}),
    )
    graph = xc.discover(data, "y", refine=refine, bootstrap=2)
    assert set(graph.notes) >= {
        Note("equal", ("b", "b_code")),
        Note("equal", ("d", "d_cm")),
        Note("nested", ("b", "b_high")),
        Note("leak", ("paid",)),
    }
    assert get_edge(graph, "d", "d_cm").origin == "equal"
    assert {"c", "d"} in get_skeleton(graph)


def test_numbers_that_describe_one_group_are_not_equal():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 2))[rng.integers(40, size=900)], columns=["a", "b"])
    graph = xc.discover(data.assign(y=data.b + rng.normal(size=900)), "y", bootstrap=0)
    assert (graph.notes, get_outcome_parents(graph)) == ((), {"b"})


def test_a_copy_of_many_classes_is_a_leak():
    grade = np.random.default_rng(0).integers(9, size=900)
    graph = xc.discover(pd.DataFrame({"points": grade * 1.5, "y": grade}), "y", bootstrap=0)
    assert graph.notes == (Note("leak", ("points",)),)


@pytest.mark.parametrize("refine", [True, False])
def test_noise_with_more_dummies_than_rows_gives_few_edges(refine):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("abcde"), (60, 30))).assign(y=rng.integers(2, size=60))
    assert len(xc.discover(data, "y", refine=refine, bootstrap=2).edges) < (15 if refine else 150)


@pytest.mark.parametrize("seed", range(12))
def test_small_and_degenerate_tables_give_a_graph(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.choice([20, 45, 300]))
    columns = {
        "huge": rng.normal(size=row_count) * 1e200,
        "mostly_missing": np.where(rng.random(row_count) < 0.8, np.nan, rng.normal(size=row_count)),
        "flag": np.where(np.arange(row_count) < 3, None, "x"),
        "spike": np.where(np.arange(row_count) < 7, rng.normal(size=row_count), 0),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=row_count), "D"),
        "constant": 1,
        "one": np.arange(row_count) == 0,
        "kind": rng.choice(list("abcdefgh"), row_count),
    }
    outcome = [
        np.arange(row_count) % 2,
        rng.normal(size=row_count),
        np.arange(row_count) % 7,
        np.arange(row_count) == 1,
    ][seed % 4]
    data = pd.DataFrame(columns).iloc[:, rng.permutation(8)[: seed % 9]].assign(y=outcome)
    graph = xc.discover(data, "y", refine=seed % 3 > 0, bootstrap=4)
    assert xc.CausalGraph.from_dict(graph.to_dict()) == graph
    assert graph.to_text().startswith("Causal graph for y")
    assert all(np.abs(edge.r).max() <= 1 for edge in graph.edges)


@pytest.mark.parametrize("refine", [True, False])
def test_knowledge_is_enforced(titanic, refine):
    knowledge = xc.Knowledge(
        tiers=[["Sex", "Age"], ["Name"], ["Pclass"]],
        require=[("Pclass", "Fare"), ("Embarked", "Survived")],
        forbid=[("Parch", "SibSp"), ("SibSp", "Parch"), ("Sex", "Survived")],
    )
    graph = xc.discover(titanic, "Survived", knowledge=knowledge, refine=refine, bootstrap=2)
    trusted = {
        (edge.source, edge.target) for edge in graph.edges if edge.trusted and edge.origin == "user"
    }
    assert trusted == set(knowledge.require)
    assert not get_skeleton(graph) & set(map(frozenset, knowledge.forbid))
    backwards = [
        edge for edge in graph.edges if edge.source == "Pclass" and edge.target in ("Sex", "Age")
    ]
    assert not backwards


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"require": [("Age", "Sex"), ("Sex", "Age")]}, "cycle"),
        ({"require": [("Age", "Sex")], "forbid": [("Age", "Sex")]}, "both required and forbidden"),
        ({"tiers": [["Sex"], ["Age"]], "require": [("Age", "Fare"), ("Fare", "Sex")]}, "tiers"),
        ({"tiers": [["Sex"], ["Sex"]]}, "more than one tier"),
        ({"tiers": ["Sex", "Age"]}, "list of lists"),
        ({"tiers": [["Survived"], ["Age"]]}, "causes no column"),
        ({"forbid": [("Sex", "age")]}, "Did you mean 'Age'"),
        ({"require": [("Name", "Age")]}, "left out of the graph"),
    ],
)
def test_bad_knowledge_raises_an_error(titanic, knowledge, message):
    with pytest.raises(xc.XaiCausalError, match=message):
        xc.discover(titanic, "Survived", knowledge=xc.Knowledge(**knowledge))


@pytest.mark.parametrize("option", [{"alpha": 0}, {"bootstrap": -1}, {"algorithm": "magic"}])
def test_bad_options_are_named(chain_table, option):
    with pytest.raises(xc.XaiCausalError, match=next(iter(option))):
        xc.discover(chain_table, "y", **option)


@pytest.mark.parametrize("algorithm", ["pc", "ges", "boss"])
def test_other_algorithms_find_the_same_chain(chain_table, algorithm, capsys):
    data = chain_table[["c", "d", "y"]].gt(0).assign(e=chain_table.b == "high", e2=chain_table.b)
    graph = xc.discover(data, "y", algorithm=algorithm, refine=False, bootstrap=0)
    assert get_skeleton(graph) >= {frozenset("cd"), frozenset("dy")}
    assert capsys.readouterr().out == ""


def test_sensitivity_finds_a_weak_edge_only_at_high_alpha(chain_table):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=300)
    data = chain_table.head(300)[["a", "d", "y"]].assign(y=lambda frame: frame.d + noise)
    residual = rng.normal(size=300)
    residual -= noise * (residual @ noise) / (noise @ noise)
    result = xc.sensitivity(data.assign(weak=residual + 0.18 * noise), "y")
    table = result.table.set_index(["source", "target"])
    assert table.share["d", "y"] == 1
    assert not table["0.0001"]["weak", "y"] and table["0.1"]["weak", "y"]
    assert "weak" in result.to_text()
    assert "weak, y" in [tick.get_text() for tick in result.plot().axes[0].get_yticklabels()]


def test_nothing_causes_the_columns_of_a_balanced_design():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"hour": np.tile(np.arange(24), 120), "site": np.repeat(list("abcd"), 720)})
    log["heat"] = np.sin(log.hour / 4) + (log.site == "a") + rng.normal(size=len(log))
    log["y"] = log.heat + rng.normal(size=len(log))
    graph = xc.discover(log, "y")
    assert Note("laid out", ("hour", "site")) in graph.notes
    assert {edge.source for edge in graph.edges if edge.trusted and edge.target == "heat"} == {
        "hour",
        "site",
    }

    shuffled = log.assign(site=rng.permutation(log.site))
    assert not any(note.kind == "laid out" for note in xc.discover(shuffled, "y").notes)


def test_no_arrow_is_trusted_among_the_effects_of_a_few_latent_factors():
    graph = xc.discover(simulate_factor_table(40, row_count=2000), "y")
    assert Note("tangled") in graph.notes
    assert not any(edge.trusted for edge in graph.edges if edge.target != "y")


def test_a_slight_misfit_in_a_large_table_is_no_edge():
    """The DAG is a <- hub -> b, and both effects have a step that no smooth regression fits."""
    rng = np.random.default_rng(0)
    row_count = 20_000
    hub = rng.normal(size=row_count)
    a, b = (hub + 0.6 * (hub > 0.3) + rng.normal(size=row_count) * 0.5 for _ in range(2))
    graph = xc.discover(
        pd.DataFrame({"hub": hub, "a": a, "b": b, "y": rng.normal(size=row_count)}), "y"
    )
    assert get_skeleton(graph) == {frozenset(("hub", "a")), frozenset(("hub", "b"))}


def test_numeric_text_target_is_converted_unless_kinds_names_it():
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    price = pd.Series(np.digitize(size + rng.normal(size=300), np.linspace(-2, 2, 30)) + 0.5)
    price[:6] = np.nan
    numeric_table = pd.DataFrame({"size": size, "price": price})
    text_table = numeric_table.assign(price=price.map(str).replace("nan", "unknown"))

    expected = xc.discover(numeric_table, "price", bootstrap=0)
    assert xc.discover(text_table, "price", bootstrap=0) == expected
    categorical = xc.discover(text_table, "price", bootstrap=0, kinds={"price": "category"})
    assert "unknown" in categorical.bins["price"].values
