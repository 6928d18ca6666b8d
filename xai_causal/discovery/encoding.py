"""Dual encoding: search the drop-first and drop-last one-hot encodings, and merge the graphs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xai_causal.discovery.alternatives import run_alternative_algorithm
from xai_causal.discovery.fci import run_fci
from xai_causal.discovery.independence import FisherZTest
from xai_causal.discovery.sample import Variable, standardize_values
from xai_causal.graph.marks import EdgeMarks, merge_edges
from xai_causal.graph.structure import ValueEdge

ENCODINGS = {"drop-first": slice(1, None), "drop-last": slice(None, -1)}
MIN_DUMMY_ROWS = 5  # For rarer dummies, Fisher's z finds an edge from a single coincidence.
_CHUNK_ROWS = 4_096


@dataclass(frozen=True)
class DualEncodingResult:
    """The edges of each encoding, the merged edges, and the columns whose search hit a limit."""

    encodings: dict[str, tuple[ValueEdge, ...]]
    edge_marks: EdgeMarks
    truncated_nodes: set[int]


@dataclass(frozen=True)
class DualEncoding:
    """One dummy variable per level, with their statistics. A numeric outcome is not encoded."""

    variables: Sequence[Variable]
    standardized_outcome: np.ndarray | None
    dummy_counts: np.ndarray  # (dummies,)
    correlation: np.ndarray  # (dummies, dummies)

    @property
    def row_count(self) -> int:
        return len(self.variables[0].codes)

    def build_matrix(self) -> np.ndarray:
        """Return the dummy variables, with shape (dummies, rows)."""
        return _encode_rows(self.variables, self.standardized_outcome, slice(None))

    def select_dummies(self, encoding: str) -> np.ndarray:
        """Return the dummy indices of `encoding`. A binary outcome always keeps its last class."""
        min_count = min(MIN_DUMMY_ROWS, self.row_count // 10)
        selected: list[int] = []
        offset = 0
        for variable in self.variables:
            indices = range(offset, offset + variable.level_count)
            offset += variable.level_count
            if variable is self.variables[-1] and variable.level_count <= 2:
                selected += indices[-1:]
            else:
                frequent = [index for index in indices if self.dummy_counts[index] >= min_count]
                selected += frequent[ENCODINGS[encoding]]
        return np.array(selected, dtype=int)


def build_dual_encoding(variables: Sequence[Variable]) -> DualEncoding:
    """Compute the counts and correlations of all dummy variables, in chunks of rows."""
    row_count = len(variables[0].codes)
    dummy_count = sum(variable.level_count for variable in variables)
    outcome = variables[-1].numeric_values
    if outcome is not None:
        outcome = standardize_values(outcome)

    gram = np.zeros((dummy_count, dummy_count))
    counts = np.zeros(dummy_count)
    for start in range(0, row_count, _CHUNK_ROWS):
        chunk = _encode_rows(variables, outcome, slice(start, start + _CHUNK_ROWS))
        gram += chunk @ chunk.T
        counts += chunk.sum(1)
    covariance = gram - np.outer(counts, counts) / row_count
    std = np.sqrt(covariance.diagonal().clip(1e-12))
    correlation = (covariance / np.outer(std, std)).clip(-1, 1)
    return DualEncoding(variables, outcome, counts, correlation)


def search_dual_encoding(
    variables: Sequence[Variable], *, forbidden: np.ndarray, alpha: float, algorithm: str, seed: int
) -> DualEncodingResult:
    """Run `algorithm` on both encodings. `forbidden` is indexed by [cause, effect] variable."""
    dummies = build_dual_encoding(variables)
    level_counts = [variable.level_count for variable in variables]
    variable_indices = np.repeat(np.arange(len(variables)), level_counts)
    edges_by_encoding: dict[str, EdgeMarks] = {}
    truncated_nodes: set[int] = set()
    for encoding in ENCODINGS:
        selected = dummies.select_dummies(encoding)
        selected_variables = variable_indices[selected]
        forbidden_dummies = forbidden[np.ix_(selected_variables, selected_variables)]
        if len(selected) < 2:
            edge_marks: EdgeMarks = {}
        elif algorithm == "fci":
            correlation = dummies.correlation[np.ix_(selected, selected)]
            test = FisherZTest(correlation, dummies.row_count, alpha)
            edge_marks, truncated_dummies = run_fci(test, forbidden_dummies)
            truncated_nodes.update(selected_variables.item(node) for node in truncated_dummies)
        else:
            data = dummies.build_matrix()[selected].T
            edge_marks = run_alternative_algorithm(
                algorithm, data, forbidden_dummies, alpha=alpha, seed=seed
            )
        edges_by_encoding[encoding] = {
            (selected.item(source), selected.item(target)): mark
            for (source, target), mark in edge_marks.items()
        }
    return DualEncodingResult(
        encodings=_build_level_edges(edges_by_encoding, dummies, variable_indices),
        edge_marks=_merge_into_variable_edges(edges_by_encoding, variable_indices.tolist()),
        truncated_nodes=truncated_nodes,
    )


def _encode_rows(
    variables: Sequence[Variable], numeric_outcome: np.ndarray | None, rows: slice
) -> np.ndarray:
    blocks = [
        variable.codes[rows] == np.arange(variable.level_count)[:, None] for variable in variables
    ]
    if numeric_outcome is not None:
        blocks[-1] = numeric_outcome[None, rows]
    return np.concatenate(blocks, dtype=np.float32)


def _merge_into_variable_edges(
    edges_by_encoding: dict[str, EdgeMarks], variable_indices: list[int]
) -> EdgeMarks:
    outcome_index = variable_indices[-1]
    outcome_dummies = range(variable_indices.index(outcome_index), len(variable_indices))
    dummy_edges = (edge for edges in edges_by_encoding.values() for edge in edges.items())
    variable_edges = (
        ((variable_indices[source], variable_indices[target]), mark)
        for (source, target), mark in merge_edges(dummy_edges, outcome_dummies).items()
        if variable_indices[source] != variable_indices[target]
    )
    return merge_edges(variable_edges, [outcome_index])


def _build_level_edges(
    edges_by_encoding: dict[str, EdgeMarks], dummies: DualEncoding, variable_indices: np.ndarray
) -> dict[str, tuple[ValueEdge, ...]]:
    levels = [
        (variable.name, level_index)
        for variable in dummies.variables
        for level_index in range(variable.level_count)
    ]
    is_same_variable = variable_indices[:, None] == variable_indices
    correlation = np.where(is_same_variable, -1.0, dummies.correlation.round(6))
    return {
        encoding: tuple(
            ValueEdge(levels[source], levels[target], mark, correlation.item(source, target))
            for (source, target), mark in edges.items()
        )
        for encoding, edges in edges_by_encoding.items()
    }
