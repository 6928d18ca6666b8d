"""Tests of saving, editing and exporting a graph, from Python and from the command line."""

import json
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import xai_causal as xc
from xai_causal.cli import main

TITANIC = Path(__file__).parents[2] / "examples" / "titanic.csv"
COMMAND = ["graph", str(TITANIC), "--target", "Survived", "--bootstrap", "2"]


@pytest.fixture(scope="module", params=[True, False])
def graph(titanic, request):
    return xc.discover(titanic, "Survived", refine=request.param, bootstrap=2)


def find_edge(saved, *endpoints):
    return next(
        edge for edge in saved["edges"] if {edge["source"], edge["target"]} == set(endpoints)
    )


def test_a_saved_graph_is_the_same_and_holds_no_names(graph, tmp_path):
    graph.save(tmp_path / "graph.json")
    loaded = xc.CausalGraph.load(tmp_path / "graph.json")
    assert loaded == graph
    pd.testing.assert_frame_equal(loaded.value_edges(), graph.value_edges())
    assert "Braund" not in (tmp_path / "graph.json").read_text()


def test_edits_are_applied(graph, titanic):
    saved = graph.to_dict()
    reversed_edge = find_edge(saved, "Pclass", "Fare")
    saved["edges"] = [find_edge(saved, "Sex", "Survived"), reversed_edge]
    reversed_edge.update(source=reversed_edge["target"], target=reversed_edge["source"], mark="-->")
    saved["edges"][0]["r"]["Sex=female"]["Survived=1"] = -0.5
    saved["edges"].append({"source": "Pclass", "target": "Survived", "mark": "-->"})

    edited = xc.CausalGraph.from_dict(saved).weighted(titanic)
    assert [(edge.trusted, edge.origin) for edge in edited.edges[1:]] == [(True, "user")] * 2
    original_edge = next(
        edge for edge in graph.edges if {edge.source, edge.target} == {"Pclass", "Fare"}
    )
    assert np.array_equal(edited.edges[1].r, np.transpose(original_edge.r))
    values = edited.value_edges().set_index(["source", "target"])
    assert values.polarity["Sex=female", "Survived=1"] == "opposing"
    assert round(values.r["Pclass=3", "Survived=1"], 3) == -0.322
    assert set(values[values.source_column == "Age"].target_column) == {"Age"}


def test_a_direction_assigned_to_a_learned_edge_is_trusted(graph):
    saved = graph.to_dict()
    find_edge(saved, "Pclass", "Fare")["mark"] = "-->"
    edited = find_edge(xc.CausalGraph.from_dict(saved).to_dict(), "Pclass", "Fare")
    assert (edited["trusted"], edited["origin"]) == (True, "user")


def build_edges(*pairs):
    return {
        "edges": [{"source": source, "target": target, "mark": "-->"} for source, target in pairs]
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99"),
        ({"format": None}, "not a saved graph"),
        ({"edges": [{"source": "Age", "target": "Sex", "mark": "->"}]}, r"edges\.0\.mark"),
        ({"edges": [{"source": "Age", "target": "Sex", "mark": "o-o", "r": {"a": {}}}]}, "levels"),
        (build_edges(("Age", "sex")), "Did you mean 'Sex'"),
        (build_edges(("Survived", "Age")), "leaves the outcome"),
        (build_edges(("Age", "Sex"), ("Sex", "Age")), "second one"),
        (build_edges(("Age", "Sex"), ("Sex", "Fare"), ("Fare", "Age")), "cycle"),
    ],
)
def test_bad_edits_are_named(graph, change, message):
    with pytest.raises(xc.XaiCausalError, match=message):
        xc.CausalGraph.from_dict(graph.to_dict() | change)


@pytest.mark.parametrize("view", [{}, {"by": "value"}, {"encoding": "drop-last"}])
def test_names_stay_text_in_every_format(titanic, view):
    name = '<b>"&lt;\\N\x1b</b>'
    graph = xc.discover(titanic.rename(columns={"Sex": name}), "Survived", bootstrap=0)
    sanitized_name = name.replace("\x1b", " ")
    svg = ElementTree.fromstring(graph.to_svg(**view))
    assert "viewBox" in svg.attrib
    assert any(text.startswith(sanitized_name) for text in svg.itertext())
    network = nx.parse_graphml(graph.to_graphml(**view))
    assert any(node.startswith(sanitized_name) for node in network)
    assert len(network.edges) == len(graph.to_networkx(**view).edges)
    assert sanitized_name in graph.to_text(**view)


def test_an_encoding_lacks_its_reference_level(graph):
    for encoding, dropped in (("drop-first", "Sex=female"), ("drop-last", "Sex=male")):
        assert dropped not in set(graph.value_edges(encoding).source)
    assert {"Sex=female", "Sex=male"} <= set(graph.value_edges().source)


def test_the_command_writes_each_format(tmp_path, capsys):
    paths = [
        tmp_path / f"g.{extension}" for extension in ("json", "graphml", "dot", "svg", "png", "txt")
    ]
    main([*COMMAND, *(f"--output={path}" for path in paths)])
    assert capsys.readouterr().out == paths[5].read_text()
    assert len(json.loads(paths[0].read_text())["edges"]) == len(
        nx.Graph(nx.read_graphml(paths[1])).edges
    )
    assert paths[2].read_text().startswith("digraph")
    assert paths[3].read_text().startswith("<svg")
    assert paths[4].read_bytes().startswith(b"\x89PNG")


def test_the_command_writes_the_sensitivity(tmp_path):
    main([*COMMAND, "--sensitivity", f"-o{tmp_path / 's.csv'}", f"-o{tmp_path / 's.svg'}"])
    table = pd.read_csv(tmp_path / "s.csv").set_index(["source", "target"])
    assert table.share["Sex", "Survived"] == 1
    assert table["0.01"]["Sex", "Survived"] in ("'-->", "o->")
    assert "<svg" in (tmp_path / "s.svg").read_text()


def test_an_edge_without_direction_is_exported_both_ways(titanic):
    graph = xc.discover(titanic, "Survived")
    for network in graph.to_networkx(), nx.parse_graphml(graph.to_graphml()):
        has_reverse_edge = {
            edge.mark: network.has_edge(edge.target, edge.source) for edge in graph.edges
        }
        assert has_reverse_edge["o-o"] and not has_reverse_edge["-->"]


def test_a_graph_of_version_1_loads_without_loss():
    path = Path(__file__).parent.parent / "fixtures" / "graph-1.json"
    stored = json.loads(path.read_text())
    reloaded = xc.CausalGraph.load(path).to_dict()
    assert reloaded == stored | {"version": reloaded["version"]}
    stored["bins"]["town"] |= {"values": ["Ely", "Hay", "Rye"], "pooled": ["Ayr"]}
    town = xc.CausalGraph.from_dict(stored).bins["town"]
    assert town.names[town.encode_values(pd.Series(["Ayr"]))[0]] == "town is rare"


def test_version_2_keeps_every_stored_key():
    edge = {"source": "day", "target": "y", "mark": "o->", "trusted": False, "stability": 0.9}
    edge |= {"arrow_stability": 0.6, "origin": "encoding", "r": None}
    stored = {
        "format": "xai-causal-graph",
        "version": 2,
        "target": "y",
        "refined": False,
        "edges": [edge],
        "bins": {
            "day": {"kind": "date", "cuts": [19000.0], "missing": True, "date_format": "%d/%m/%Y"},
            "town": {"kind": "category", "values": ["Ely", "Hay"], "pooled": True},
            "y": {"kind": "category", "values": [0, 1]},
        },
        "notes": [{"kind": "leak", "columns": ["day"]}],
        "encodings": {"drop-first": [["day", 1, "o->", "y", 1, 0.25]]},
    }
    assert xc.CausalGraph.from_dict(stored).to_dict() == stored


def test_only_confirmed_arrows_are_emphasized(titanic):
    graph = xc.discover(titanic, "Survived", knowledge=xc.Knowledge(require=[("Pclass", "Fare")]))
    assert any(edge.trusted and not edge.confirmed for edge in graph.edges)
    assert graph.to_dot().count("arrowhead=normal") == 1
    assert graph.to_dot().count("penwidth=1]") == len(graph.edges) - 1
    marked_lines = [line for line in graph.to_text().splitlines() if "  confirmed" in line]
    assert [line.split()[:3] for line in marked_lines] == [["Pclass", "-->", "Fare"]]
    assert "trusted" not in graph.to_text()


def test_the_picture_of_a_wide_graph_is_compact_and_has_a_legend():
    network = nx.gnm_random_graph(80, 240, seed=0)
    edges = [
        {"source": f"column {min(pair)}", "target": f"column {max(pair)}", "mark": "o-o"}
        for pair in network.edges
    ]
    bins = {f"column {node}": {"kind": "number"} for node in network}
    document = {"format": "xai-causal-graph", "version": 2, "target": "column 79"}
    graph = xc.CausalGraph.from_dict(document | {"edges": edges, "bins": bins})
    svg = ElementTree.fromstring(graph.to_svg())
    _, _, width, height = map(float, svg.attrib["viewBox"].split())
    assert max(width, height) < 1_800
    assert "Thin line: linked in the data" in svg.itertext()
    assert "Thick arrow: a confirmed cause" not in svg.itertext()
