"""Run causal-learn's PC, GES or BOSS instead of FCI on one encoding."""

import contextlib
import io
import random
import warnings

import numpy as np

from xai_causal.errors import XaiCausalError
from xai_causal.graph.marks import EdgeMarks

# These algorithms do not bound their work, and take minutes at these numbers of dummy variables.
MAX_DUMMIES = {"pc": 100, "ges": 60, "boss": 100}
ALGORITHMS = ("fci", *MAX_DUMMIES)


def run_alternative_algorithm(
    algorithm: str, data: np.ndarray, forbidden: np.ndarray, *, alpha: float, seed: int
) -> EdgeMarks:
    """Return the edges among the columns of `data`, with forbidden arrows reversed or removed."""
    row_count, dummy_count = data.shape
    max_dummies = min(MAX_DUMMIES[algorithm], row_count - 4)
    if dummy_count > max_dummies:
        raise XaiCausalError(
            f"algorithm={algorithm!r} takes at most {max_dummies} dummies on {row_count:,} rows, "
            f"got {dummy_count}. Use algorithm='fci', or fewer columns."
        )
    # The algorithms fail on a singular matrix, so linearly dependent columns get a little noise.
    data = data.astype(float) - data.mean(0, dtype=float)
    is_dependent = np.abs(np.linalg.qr(data).R.diagonal()) < 1e-6
    rng = np.random.default_rng(seed)
    data[:, is_dependent] += rng.normal(0, 0.01, (row_count, is_dependent.sum()))

    endpoints = _run_causal_learn(algorithm, data, alpha, seed)
    edge_marks: EdgeMarks = {}
    for first, second in np.argwhere(np.triu(endpoints)).tolist():
        allows_forward = not forbidden[first, second]
        allows_backward = not forbidden[second, first]
        is_forward = allows_forward and (not allows_backward or endpoints[first, second] != 1)
        is_backward = allows_backward and (not allows_forward or endpoints[second, first] != 1)
        if is_forward != is_backward:
            edge_marks[(first, second) if is_forward else (second, first)] = "-->"
        elif allows_forward:
            edge_marks[first, second] = "---"
    return edge_marks


def _run_causal_learn(algorithm: str, data: np.ndarray, alpha: float, seed: int) -> np.ndarray:
    """Return the endpoint matrix, in which entry [i, j] is 1 for an arrowhead at node i."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        if algorithm == "pc":
            from causallearn.search.ConstraintBased.PC import pc

            return pc(data, alpha, "fisherz", show_progress=False).G.graph
        if algorithm == "ges":
            from causallearn.search.ScoreBased.GES import ges

            return ges(data)["G"].graph
        from causallearn.search.PermutationBased.BOSS import boss

        random_state = random.getstate()  # BOSS draws from the global generator.
        random.seed(seed)
        try:
            return boss(data, verbose=False).graph
        finally:
            random.setstate(random_state)
