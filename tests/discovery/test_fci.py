"""Tests of FCI against a d-separation oracle, and against causal-learn on samples."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from xai_causal.discovery.fci import run_fci
from xai_causal.discovery.independence import FisherZTest
from xai_causal.discovery.orientation import orient_colliders
from xai_causal.discovery.skeleton import build_skeleton
from xai_causal.graph.marks import merge_edges


def build_oracle(dag):
    """With generic weights, a linear model's zero partial correlations are its d-separations."""
    rng = np.random.default_rng(0)
    nodes = sorted(dag, key=lambda node: (node < 0, abs(node)))
    weights = nx.to_numpy_array(dag, nodes) * rng.uniform(0.4, 0.9, (len(nodes),) * 2)
    mixing = np.linalg.inv(np.eye(len(nodes)) - weights)
    covariance = mixing.T @ mixing
    std = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(std, std)
    observed_count = sum(node >= 0 for node in nodes)
    return FisherZTest(correlation[:observed_count, :observed_count], 1e20, 0.01)


def run_oracle_fci(dag, *, sink=True):
    """Run FCI on the non-negative nodes of `dag`. Negative nodes are latent."""
    forbidden = np.zeros((max(dag) + 1,) * 2, dtype=bool)
    forbidden[-1, :-1] = sink
    return run_fci(build_oracle(dag), forbidden)[0]


def sample_dag(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(5, 10))
    order = [*rng.permutation(count - 1).tolist(), count - 1]
    dag = nx.DiGraph(pair for pair in combinations(order, 2) if rng.random() < 0.28)
    dag.add_nodes_from(order)
    for latent in range(-int(rng.integers(4)), 0):
        dag.add_edges_from((latent, int(child)) for child in rng.choice(count, 2, replace=False))
    return dag


def test_an_oracle_gives_no_false_edge_or_mark():
    marks = set()
    for seed in range(400):
        dag = sample_dag(seed)
        edges = run_oracle_fci(dag, sink=seed % 2)
        observed = {node for node in dag if node >= 0}
        ancestors = {node: nx.ancestors(dag, node) & observed for node in observed}
        inseparable = set()
        for first, second in combinations(observed, 2):
            conditioning_set = (ancestors[first] | ancestors[second]) - {first, second}
            if not nx.is_d_separator(dag, first, second, conditioning_set):
                inseparable.add(frozenset((first, second)))
        assert set(map(frozenset, edges)) == inseparable, seed
        for (source, target), mark in edges.items():
            assert mark[2] != ">" or target not in ancestors[source], seed
            assert mark[0] != "<" or source not in ancestors[target], seed
            assert mark[0] != "-" or source in ancestors[target], seed
        marks.update(edges.values())
    assert marks == {"-->", "o->", "<->", "o-o"}


@pytest.mark.parametrize(("known_parents", "expected"), [([1, 2], "-->"), ([1], "o->")])
def test_rule_10_gives_a_tail_only_with_paths_to_two_parents(known_parents, expected):
    """Node 0 is a noncollider between 1 and 2, so it causes one of them. All three adjoin 3."""
    neighbors = [[1, 2, 3], [0, 3], [0, 3], [0, 1, 2]]
    required = np.zeros((4, 4), dtype=bool)
    required[known_parents, 3] = True
    graph = orient_colliders(neighbors, lambda first, second: {0})
    assert graph.orient_edges(required.T, required)[0, 3] == expected


def test_without_latent_confounders_the_arrowheads_are_those_of_the_equivalence_class():
    from causallearn.graph.Dag import Dag
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.DAG2CPDAG import dag2cpdag

    for seed in range(60):
        dag = sample_dag(seed)
        dag.remove_nodes_from([node for node in dag if node < 0])
        nodes = [GraphNode(f"X{node}") for node in sorted(dag)]
        reference = Dag(nodes)
        for source, target in dag.edges:
            reference.add_directed_edge(nodes[source], nodes[target])
        arrowheads = np.argwhere(dag2cpdag(reference).graph == 1).tolist()
        compelled = {(source, target) for target, source in arrowheads}
        assert {
            pair for pair, mark in run_oracle_fci(dag, sink=False).items() if ">" in mark
        } == compelled


def test_possible_d_sep_removes_an_edge_that_no_neighbors_can():
    a, b, c, d, e, f, h = range(7)
    latent_edges = [(-1, a), (-1, b), (-2, d), (-2, e)]
    edges = run_oracle_fci(
        nx.DiGraph([*latent_edges, (c, b), (c, d), (b, f), (f, e), (d, h), (h, a)]), sink=False
    )
    assert (a, e) not in edges and (e, a) not in edges


def test_a_sink_gets_an_arrowhead_and_no_more():
    assert run_oracle_fci(nx.DiGraph([(-1, 0), (-1, 1)])) == {(0, 1): "o->"}


def test_a_discriminating_path_distinguishes_a_cause_from_a_confounder():
    shared_edges = [(0, 1), (-1, 1), (-1, 2), (1, 3)]
    assert run_oracle_fci(nx.DiGraph([*shared_edges, (2, 3)]), sink=False)[2, 3] == "-->"
    assert run_oracle_fci(nx.DiGraph([*shared_edges, (-2, 2), (-2, 3)]), sink=False)[2, 3] == "<->"


@pytest.mark.parametrize("seed", range(4))
def test_the_adjacency_phase_equals_causal_learn(seed):
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.cit import CIT
    from causallearn.utils.FAS import fas

    rng = np.random.default_rng(seed)
    count = 14
    weights = np.triu(rng.normal(0, 0.6, (count, count)) * (rng.random((count, count)) < 0.3), 1)
    data = rng.normal(size=(600, count)) @ np.linalg.inv(np.eye(count) - weights)
    data = (data > 0).astype(float) if seed % 2 else data
    nodes = [GraphNode(f"X{index}") for index in range(count)]
    expected = fas(data, nodes, CIT(data, "fisherz"), 0.01, show_progress=False)[0].graph

    skeleton = build_skeleton(
        np.ones((count, count), bool), FisherZTest(np.corrcoef(data.T), 600, 0.01)
    )
    skeleton.prune_by_neighbors(10_000)
    assert skeleton.get_neighbors() == [row.nonzero()[0].tolist() for row in expected]


def test_the_merge_is_a_union_that_leaves_conflicts_undirected():
    first = {(0, 1): "-->", (1, 2): "-->", (2, 3): "-->", (0, 4): "<->"}
    second = {(0, 1): "-->", (2, 1): "-->", (3, 0): "o->", (0, 4): "-->"}
    merged = merge_edges([*first.items(), *second.items()], sinks=[4])
    assert merged == {(0, 1): "-->", (1, 2): "---", (2, 3): "-->", (3, 0): "o->", (0, 4): "o->"}
