"""Compare total effects with true interventions in simulated additive causal models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import xai_causal as xc
from benchmarks.ground_truth import compute_relative_error
from benchmarks.measurement import format_table
from xai_causal.comparison.shap_runner import build_shap_runner

ROW_COUNT = 5000
EXPLAINED_ROW_COUNT = 20
SEED_COUNT = 5
TRANSFORMS = (lambda x: x, lambda x: 1.5 * np.tanh(x), lambda x: x + 0.3 * np.abs(x))


class Term(NamedTuple):
    source: str
    weight: float
    transform: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class AdditiveCausalModel:
    """Each column is a sum of functions of its parents plus noise. Every fourth is binarized."""

    equations: dict[str, list[Term]]  # in topological order
    output_terms: list[Term]
    noise: np.ndarray  # (columns + 1, rows); the last row is the noise of the target

    def sample_rows(self, interventions: Mapping[str, float]) -> pd.DataFrame:
        columns: dict[str, np.ndarray] = {}
        for index, (name, terms) in enumerate(self.equations.items()):
            values = _sum_terms(terms, columns) + self.noise[index]
            if index % 4 == 3:
                values = 2.0 * (values > 0) - 1
            if name in interventions:
                values = np.full(ROW_COUNT, interventions[name])
            columns[name] = values
        return pd.DataFrame(columns)

    def predict_scores(self, frame: pd.DataFrame) -> np.ndarray:
        return _sum_terms(self.output_terms, frame)


def build_causal_model(column_count: int, seed: int) -> AdditiveCausalModel:
    rng = np.random.default_rng([column_count, seed])

    def sample_terms(candidates: list[str], count: int) -> list[Term]:
        sources = rng.choice(candidates, count, replace=False).tolist()
        weights = rng.choice([-1, 1], count) * rng.uniform(0.4, 0.9, count)
        transforms = rng.choice(np.array(TRANSFORMS), count)
        return list(map(Term, sources, weights, transforms, strict=True))

    names = [f"c{index}" for index in range(column_count)]
    equations = {
        name: sample_terms(names[:index], min(index, int(rng.integers(3))))
        for index, name in enumerate(names)
    }
    output_terms = sample_terms(names, 2 * column_count // 3)
    noise = rng.normal(size=(column_count + 1, ROW_COUNT))
    return AdditiveCausalModel(equations, output_terms, noise)


def _sum_terms(terms: list[Term], columns: Mapping[str, np.ndarray] | pd.DataFrame) -> np.ndarray:
    return np.asarray(sum(term.weight * term.transform(columns[term.source]) for term in terms))


def run_benchmark(data_directory: Path) -> str:
    results = []
    for column_count in (6, 12, 24):
        errors = np.array(  # (seeds, methods)
            [_compute_errors(build_causal_model(column_count, seed)) for seed in range(SEED_COUNT)]
        )
        true_graph_error, learned_graph_error, shap_error = errors.mean(axis=0)
        max_error = errors[:, 0].max()
        results.append([column_count, true_graph_error, max_error, learned_graph_error, shap_error])
    return format_table(["columns", "graph given", "its worst", "graph learnt", "SHAP"], results)


def _compute_errors(causal_model: AdditiveCausalModel) -> list[float]:
    """Return the relative errors with the true graph, with a learned graph, and of SHAP."""
    model = causal_model.predict_scores
    X = causal_model.sample_rows({})
    y = pd.Series(model(X) + causal_model.noise[-1], name="y")
    rows = X[:EXPLAINED_ROW_COUNT]
    baseline = model(X).mean()

    def compute_true_effects(column: pd.Series) -> list[float]:
        samples = (causal_model.sample_rows({column.name: value}) for value in column)
        return [model(sample).mean() - baseline for sample in samples]

    true_effects = rows.apply(compute_true_effects)
    learned_explainer = xc.Explainer(model, arrows="learnt").fit(X, y)
    true_edges = [
        {"source": term.source, "target": name, "mark": "-->"}
        for name, terms in causal_model.equations.items()
        for term in terms
    ]
    true_graph = xc.CausalGraph.from_dict(
        learned_explainer.graph_.to_dict() | {"edges": true_edges}
    )
    true_graph_explainer = xc.Explainer(model, graph=true_graph).fit(X, y)
    estimates = []
    for explainer in (true_graph_explainer, learned_explainer):
        explanations = explainer.explain_many(rows)
        totals = [explanation.reasons["total"][X.columns] for explanation in explanations]
        estimates.append(np.array(totals))
    estimates.append(build_shap_runner(learned_explainer).explain_rows(rows).values[..., 0])
    return [compute_relative_error(estimate, true_effects) for estimate in estimates]
