"""Refine the merged graph of dummy variables by a score-based search over whole columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from xai_causal.discovery.bitmask import iter_set_bits, to_bitmask
from xai_causal.discovery.candidates import CandidatePool, build_neighbor_sets
from xai_causal.discovery.ordering import (
    MAX_PARENTS,
    OrderSearch,
    enforce_precedence,
    shuffle_subset,
)
from xai_causal.discovery.orientation import orient_colliders
from xai_causal.discovery.outcome import OutcomeParents, find_outcome_parents
from xai_causal.discovery.sample import Variable
from xai_causal.discovery.score import LocalScore, build_local_score
from xai_causal.discovery.terms import RegressionTerms, Resamples, build_terms
from xai_causal.graph.knowledge import EdgeConstraints
from xai_causal.graph.marks import EdgeMarks

MAX_ROUNDS = 4
HIGH_IN_DEGREE = 4
DENSE_GRAPH_FRACTION = 0.5  # A graph is dense if this fraction of features has a high in-degree.
DENSE_GRAPH_MIN_COLUMNS = 20  # For that fraction, a narrower table counts as this wide.
MAX_TRIANGLES = 3  # Small score differences decide the direction of an edge in this many triangles.
MIN_GAIN_PER_TRIANGLE = 0.01  # In nats per row, for a regression edge, up to MAX_TRIANGLES.
_RESAMPLE_BATCH_SIZE = 20  # Each resample of a batch holds a covariance matrix in memory.


@dataclass(frozen=True)
class FeatureDag:
    """The best DAG over the features, with the causal order and candidates that produced it."""

    order: list[int]
    parent_masks: list[int]
    candidate_masks: list[int]
    is_dense: bool


@dataclass(frozen=True)
class RefinedGraph:
    """The result of `refine_graph`, with what its bootstrap needs to repeat the search."""

    edge_marks: EdgeMarks
    uncertain_edges: set[tuple[int, int]]
    dag: FeatureDag
    outcome_parents: OutcomeParents
    constraints: EdgeConstraints
    terms: Sequence[RegressionTerms]
    row_count: int
    alpha: float

    @property
    def is_dense(self) -> bool:
        return self.dag.is_dense

    @property
    def truncated_nodes(self) -> set[int]:
        """The variables that reached the maximum number of parents."""
        parent_masks = self.dag.parent_masks
        nodes = {node for node, mask in enumerate(parent_masks) if mask.bit_count() >= MAX_PARENTS}
        if self.outcome_parents.is_truncated:
            nodes.add(len(parent_masks))
        return nodes

    def iter_bootstrap_graphs(self, count: int, rng: np.random.Generator) -> Iterator[EdgeMarks]:
        """Yield the graph of each of `count` bootstrap resamples, or none if the graph is dense."""
        if self.is_dense:
            return
        # Around a node with many parents, many orders score about equally and hill climbing stays
        # where it starts. Those nodes therefore start each resample at random positions.
        shuffled_nodes = 0
        for node, parents in enumerate(self.dag.parent_masks):
            if parents.bit_count() >= HIGH_IN_DEGREE:
                shuffled_nodes |= parents | 1 << node
        required = _to_column_bitmasks(self.constraints.required)
        predecessors = _to_column_bitmasks(self.constraints.precedes)
        for batch_start in range(0, count, _RESAMPLE_BATCH_SIZE):
            batch_size = min(_RESAMPLE_BATCH_SIZE, count - batch_start)
            resamples = Resamples.draw_bootstrap(self.row_count, batch_size, rng)
            score = build_local_score(self.terms, resamples, self.alpha)
            for resample_index in range(batch_size):
                order = shuffle_subset(self.dag.order, shuffled_nodes, rng)
                search = OrderSearch(
                    score.get_gain,
                    resample_index,
                    enforce_precedence(order, predecessors),
                    candidates=self.dag.candidate_masks,
                    required=required,
                    predecessors=predecessors,
                )
                search.run_hill_climbing()
                outcome_mask = self.outcome_parents.find_resample_parents(score, resample_index)
                parent_masks = [*search.get_parent_masks(), outcome_mask]
                yield _orient_edges(
                    parent_masks, search.order, self.constraints, score, resample_index
                )
            score.release_memory()


def refine_graph(
    variables: Sequence[Variable],
    initial_edges: EdgeMarks,
    constraints: EdgeConstraints,
    *,
    alpha: float,
    rng: np.random.Generator,
) -> RefinedGraph:
    """Search for the best-scoring graph from `initial_edges`. The last variable is the outcome."""
    row_count = len(variables[0].codes)
    outcome = len(variables) - 1
    terms = [build_terms(variable) for variable in variables]
    score = build_local_score(terms, Resamples.from_full_sample(row_count), alpha)
    allowed = _to_column_bitmasks(~constraints.forbidden & ~np.eye(len(variables), dtype=bool))
    required = _to_column_bitmasks(constraints.required)

    pool = CandidatePool(score, allowed, required, proposed=required[:-1])
    pool.add_pairs([*initial_edges, *np.argwhere(constraints.required).tolist()])
    pool.add_pairs(pool.iter_top_associations())
    dag = _search_feature_dag(pool, _to_column_bitmasks(constraints.precedes), rng)
    outcome_parents = find_outcome_parents(
        score, allowed=allowed[outcome], required=required[outcome], alpha=alpha
    )
    parent_masks = [*dag.parent_masks, outcome_parents.parent_mask]
    edge_marks = _orient_edges(parent_masks, dag.order, constraints, score, resample_index=0)

    neighbors = build_neighbor_sets(dag.parent_masks)
    uncertain_edges = {
        (source, target)
        for source, target in edge_marks
        if outcome not in (source, target)
        and (dag.is_dense or len(neighbors[source] & neighbors[target]) >= MAX_TRIANGLES)
    }
    for parent, child in _iter_weak_triangle_edges(score, parent_masks, required):
        del edge_marks[(parent, child) if (parent, child) in edge_marks else (child, parent)]
    score.release_memory()
    return RefinedGraph(
        edge_marks=edge_marks,
        uncertain_edges=uncertain_edges,
        dag=dag,
        outcome_parents=outcome_parents,
        constraints=constraints,
        terms=terms,
        row_count=row_count,
        alpha=alpha,
    )


def _search_feature_dag(
    pool: CandidatePool, predecessors: Sequence[int], rng: np.random.Generator
) -> FeatureDag:
    """Alternate between the order search and updates of `pool`, until the pool stops changing."""
    feature_count = len(pool.proposed)
    dense_threshold = DENSE_GRAPH_FRACTION * max(feature_count, DENSE_GRAPH_MIN_COLUMNS)
    order = list(range(feature_count))
    parent_masks = [0] * feature_count
    missed_edges: set[tuple[int, int]] = set()
    for _ in range(MAX_ROUNDS):
        candidate_masks = pool.select_candidates(parent_masks, missed_edges)
        search = OrderSearch(
            pool.score.get_gain,
            resample_index=0,
            order=enforce_precedence(order, predecessors),
            candidates=candidate_masks,
            required=pool.required,
            predecessors=predecessors,
        )
        search.run_hill_climbing()
        # A few latent factors behind many columns connect all of them, and no order is correct.
        climbed_masks = search.get_parent_masks()
        high_degree_count = sum(mask.bit_count() >= HIGH_IN_DEGREE for mask in climbed_masks)
        if not any(parent_masks) and high_degree_count >= dense_threshold:
            return FeatureDag(search.order, climbed_masks, candidate_masks, is_dense=True)

        search.run_iterated_local_search(rng)
        order = search.order
        parent_masks = search.get_parent_masks()
        has_pruned = pool.prune_separable_edges(parent_masks, candidate_masks)
        missed_edges = pool.find_missed_edges(parent_masks, candidate_masks, order)
        co_parents = [
            pair for parents in parent_masks for pair in combinations(iter_set_bits(parents), 2)
        ]
        has_new_pairs = pool.add_pairs([*missed_edges, *co_parents])
        if not (has_new_pairs or missed_edges or has_pruned):
            break
    return FeatureDag(order, parent_masks, candidate_masks, is_dense=False)


def _iter_weak_triangle_edges(
    score: LocalScore, parent_masks: Sequence[int], required: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Yield the (parent, child) regression edges to remove from triangles, weakest first.

    No regression fits real data exactly, so each common neighbor of two columns leaves a slight
    residual dependence between them, which is significant in a large table.
    """
    parent_masks = list(parent_masks)
    neighbors = build_neighbor_sets(parent_masks)
    outcome = len(parent_masks) - 1

    def compute_gain_per_row(parent: int, child: int) -> float:
        gain_with_edge = score.get_gain(child, parent_masks[child])[0]
        gain_without_edge = score.get_gain(child, parent_masks[child] ^ 1 << parent)[0]
        return (gain_with_edge - gain_without_edge) / score.row_count

    def is_regression_edge(parent: int, child: int) -> bool:
        if not score.terms[child].is_categorical:
            return True
        return child != outcome and not score.terms[parent].is_categorical

    edges = [
        (parent, child)
        for child, parents in enumerate(parent_masks)
        for parent in iter_set_bits(parents & ~required[child])
        if is_regression_edge(parent, child)
    ]
    for parent, child in sorted(edges, key=lambda edge: compute_gain_per_row(*edge)):
        triangle_count = len(neighbors[parent] & neighbors[child])
        min_gain = MIN_GAIN_PER_TRIANGLE * min(triangle_count, MAX_TRIANGLES)
        if triangle_count and compute_gain_per_row(parent, child) < min_gain:
            parent_masks[child] ^= 1 << parent
            neighbors[parent].discard(child)
            neighbors[child].discard(parent)
            yield parent, child


def _orient_edges(
    parent_masks: Sequence[int],
    order: Sequence[int],
    constraints: EdgeConstraints,
    score: LocalScore,
    resample_index: int,
) -> EdgeMarks:
    """Convert a DAG to FCI's edge marks, with circles where a latent confounder is possible."""
    outcome = len(parent_masks) - 1
    neighbors = build_neighbor_sets(parent_masks)
    positions = {node: position for position, node in enumerate([*order, outcome])}

    def is_supported_collider(first: int, second: int, child: int) -> bool:
        # Conditioning on a common effect makes its causes dependent. If it does not, the score
        # chose the collider only because it has fewer parameters.
        return any(
            score.is_informative(other, node, parent_masks[node] | 1 << child, resample_index)
            for other, node in ((first, second), (second, first))
        )

    @cache
    def get_separating_set(first: int, second: int) -> set[int] | None:
        earlier, later = sorted((first, second), key=positions.__getitem__)
        if constraints.forbidden[earlier, later]:
            return None
        for child in neighbors[first] & neighbors[second] - {outcome}:
            is_common_effect = positions[child] > positions[later]
            if is_common_effect and not is_supported_collider(first, second, child):
                return None
        return set(iter_set_bits(parent_masks[later]))

    graph = orient_colliders([sorted(adjacent) for adjacent in neighbors], get_separating_set)
    return graph.orient_edges(constraints.forbidden, constraints.required)


def _to_column_bitmasks(matrix: np.ndarray) -> list[int]:
    """For each column of a boolean matrix, return the mask of the rows that are true."""
    return [to_bitmask(np.flatnonzero(column).tolist()) for column in matrix.T]
