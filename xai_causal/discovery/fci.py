"""Fast Causal Inference (Spirtes, Glymour and Scheines, 2000), with a bounded number of tests."""

import numpy as np

from xai_causal.discovery.independence import IndependenceTest
from xai_causal.discovery.orientation import orient_colliders
from xai_causal.discovery.skeleton import build_skeleton
from xai_causal.graph.marks import EdgeMarks

MAX_NEIGHBOR_SETS = 200_000  # Conditioning sets of each size, shared among all nodes.
MAX_EXHAUSTIVE_NODES = 14  # Up to this graph size, every subset of Possible-D-Sep is tested.
MAX_POSSIBLE_D_SEP_SETS = 256  # Conditioning sets per node in a larger graph.


def run_fci(test: IndependenceTest, forbidden: np.ndarray) -> tuple[EdgeMarks, set[int]]:
    """Return the partial ancestral graph, and the nodes whose search hit a limit.

    `forbidden[i, j]` means that node i does not cause node j. A pair that is forbidden in both
    directions gets no edge.
    """
    node_count = len(forbidden)
    skeleton = build_skeleton(~(forbidden & forbidden.T), test)
    skeleton.prune_by_neighbors(max(100, MAX_NEIGHBOR_SETS // node_count))

    graph = orient_colliders(skeleton.get_neighbors(), skeleton.get_separating_set)
    candidates = {
        node: possible_d_sep
        for node, possible_d_sep in enumerate(graph.find_possible_d_sep())
        if len(possible_d_sep) > len(graph.endpoint_marks[node])
    }
    is_exhaustive = node_count <= MAX_EXHAUSTIVE_NODES
    budget = 2**MAX_EXHAUSTIVE_NODES if is_exhaustive else MAX_POSSIBLE_D_SEP_SETS
    skeleton.prune_by_candidates(candidates, budget)

    graph = orient_colliders(skeleton.get_neighbors(), skeleton.get_separating_set)
    return graph.orient_edges(forbidden), skeleton.truncated_nodes
