"""Tables sampled from known causal graphs, shared by the tests and the benchmarks."""

from dataclasses import dataclass
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd


@dataclass(frozen=True)
class SimulatedTable:
    """A table and the DAG that generated it. Nodes of `dag` that are not columns are latent."""

    frame: pd.DataFrame
    target: str
    dag: nx.DiGraph

    @property
    def latent_nodes(self) -> set[str]:
        return set(self.dag) - set(self.frame)

    def compute_skeleton(self) -> set[frozenset[str]]:
        """Return the pairs of columns that no set of other columns d-separates."""
        if not self.latent_nodes:
            return set(map(frozenset, self.dag.edges))
        observed = set(self.frame)
        ancestors = {node: nx.ancestors(self.dag, node) & observed for node in observed}
        skeleton = set()
        for first, second in combinations(observed, 2):
            conditioning_set = (ancestors[first] | ancestors[second]) - {first, second}
            if not nx.is_d_separator(self.dag, first, second, conditioning_set):
                skeleton.add(frozenset((first, second)))
        return skeleton


def simulate_mixed_table(
    column_count: int, row_count: int, seed: int, *, latent_count: int = 0
) -> SimulatedTable:
    """Sample a random DAG with 1.5 edges per column and a binary outcome.

    Half of the columns are categorical with 2 to 4 levels, drawn from a logit model. The rest are
    numeric with normal, uniform or Laplace noise, and a quarter of those are exponentiated. A
    third of the effects of numeric columns are nonlinear. Each latent node causes two columns.
    """
    rng = np.random.default_rng(seed)
    names = [f"v{index:03}" for index in rng.permutation(column_count)]
    target = names[-1]
    dag = _sample_dag(names, latent_count, rng)

    values = {}
    columns = {}
    for name in dag:
        level_count = 2 if name == target else rng.choice([1, 1, 1, 2, 3, 4])
        signal = np.zeros((row_count, level_count))
        for parent in dag.predecessors(name):
            signal += _sample_effect(values[parent], level_count, rng)
        if level_count > 1:
            odds = np.exp(1.3 * signal + rng.normal(0, 0.4, level_count))
            values[name] = sample_categories(odds, row_count, rng).astype(np.int8)
            columns[name] = pd.Categorical.from_codes(values[name], list("abcd"[:level_count]))
        else:
            noisy = signal[:, 0] + _sample_noise(row_count, rng)
            values[name] = (noisy - noisy.mean()) / noisy.std()
            columns[name] = np.exp(values[name]) if rng.random() < 0.25 else values[name]
    frame = pd.DataFrame({name: columns[name] for name in sorted(names)})
    return SimulatedTable(frame, target, dag)


def simulate_factor_table(column_count: int, row_count: int = 5000) -> pd.DataFrame:
    """Sample columns that four latent factors cause, with an outcome "y" caused by the first."""
    rng = np.random.default_rng(column_count)
    factors = rng.normal(size=(row_count, 4))
    loadings = rng.normal(size=(4, column_count))
    values = factors @ loadings + rng.normal(size=(row_count, column_count))
    outcome = factors[:, 0] + rng.normal(size=row_count) > 0
    return pd.DataFrame(values).add_prefix("x").assign(y=outcome)


def sample_categories(odds: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw one category code per row, with probabilities proportional to `odds`."""
    cumulative = odds.cumsum(-1) / odds.sum(-1, keepdims=True)
    return (rng.random((row_count, 1)) > cumulative[..., :-1]).sum(-1)


def _sample_dag(names: list[str], latent_count: int, rng: np.random.Generator) -> nx.DiGraph:
    column_count = len(names)
    latent_names = [f"hidden{index}" for index in range(latent_count)]
    dag = nx.DiGraph()
    dag.add_nodes_from([*latent_names, *names])
    pairs = list(combinations(names[:-1], 2))
    for index in rng.choice(len(pairs), column_count * 3 // 2 - 3, replace=False):
        dag.add_edge(*pairs[index])
    for index in rng.choice(column_count - 1, 3, replace=False):
        dag.add_edge(names[index], names[-1])
    for latent_name in latent_names:
        for index in rng.choice(column_count, 2, replace=False):
            dag.add_edge(latent_name, names[index])
    return dag


def _sample_noise(row_count: int, rng: np.random.Generator) -> np.ndarray:
    match rng.integers(3):
        case 0:
            return rng.standard_normal(row_count)
        case 1:
            return rng.uniform(-1.7, 1.7, row_count)
        case _:
            return rng.laplace(0, 0.7, row_count)


def _sample_effect(parent: np.ndarray, level_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return one parent's term in each level's score, with a standard deviation of 0.4 to 0.9."""
    if parent.dtype.kind == "i":
        effect = rng.normal(size=(4, level_count))[parent]
    else:
        transform = rng.choice([np.tanh, np.abs, np.sin]) if rng.random() < 1 / 3 else np.positive
        effect = transform(parent)[:, None] * rng.normal(size=level_count)
    effect -= effect.mean(0)
    if level_count > 1:
        effect -= effect.mean(1, keepdims=True)
    return effect * rng.uniform(0.4, 0.9) / (effect.std() or 1) / (1.4 if level_count > 1 else 1)
