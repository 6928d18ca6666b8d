"""Sample tables from published Bayesian networks, whose causal graphs are known."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from tests.simulators import SimulatedTable, sample_categories

NETWORKS = ("asia", "sachs", "child", "insurance", "alarm")


def sample_network(path: Path, row_count: int, seed: int) -> SimulatedTable:
    """Sample a Bayesian network from a BIF file. The target is the sink with the most ancestors."""
    text = path.read_text()
    declarations = re.findall(r"variable (\S+) \{\s*type discrete \[ \d+ \] \{ (.*?) \}", text)
    states = {name: state_list.split(", ") for name, state_list in declarations}
    parents = {}
    probability_tables = {}
    blocks = re.findall(r"probability \( (\S+) \|? ?(.*?) ?\) \{(.*?)\}", text, re.S)
    for name, parent_list, body in blocks:
        parents[name] = parent_list.split(", ") if parent_list else []
        probability_tables[name] = np.zeros([len(states[node]) for node in (*parents[name], name)])
        for values, probabilities in re.findall(r"(?:table|\((.*)\)) (.*);", body):
            assignments = zip(parents[name], values.split(", "), strict=False)
            index = tuple(states[parent].index(value) for parent, value in assignments)
            probability_tables[name][index] = list(map(float, probabilities.split(",")))

    rng = np.random.default_rng(seed)
    codes: dict[str, np.ndarray] = {}
    for name in TopologicalSorter(parents).static_order():
        parent_codes = tuple(codes[parent] for parent in parents[name])
        codes[name] = sample_categories(probability_tables[name][parent_codes], row_count, rng)
    frame = pd.DataFrame({name: np.array(states[name])[codes[name]] for name in states})
    dag = nx.DiGraph([(parent, name) for name in parents for parent in parents[name]])
    sinks = sorted(node for node in dag if not dag.out_degree(node))
    target = max(sinks, key=lambda node: len(nx.ancestors(dag, node)))
    return SimulatedTable(frame, target, dag)
