"""The steps of the graph search: dual encoding, refinement and bootstrap stability."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from xai_causal._utils.deferred import Deferred
from xai_causal._utils.progress import create_progress_bar
from xai_causal.discovery.assumptions import forbid_edges_into_factors, require_formula_edges
from xai_causal.discovery.design_factors import find_design_factors
from xai_causal.discovery.encoding import DualEncodingResult, search_dual_encoding
from xai_causal.discovery.problem import DiscoveryProblem
from xai_causal.discovery.redundancy import find_redundancies
from xai_causal.discovery.sample import DiscoverySample, Variable
from xai_causal.discovery.stability import assess_edge_stability, unorient_unstable_edges
from xai_causal.graph.causal_graph import CausalGraph
from xai_causal.graph.correlations import LevelCorrelations
from xai_causal.graph.knowledge import EdgeConstraints, Knowledge
from xai_causal.graph.marks import EdgeMarks
from xai_causal.graph.staged_graph import StagedGraph
from xai_causal.graph.structure import Edge, Note

if TYPE_CHECKING:
    from xai_causal.discovery.refinement import RefinedGraph


@dataclass(frozen=True, eq=False)
class _SearchResult:
    """The result on the full sample, with what the bootstrap needs to repeat the search."""

    variables: Sequence[Variable]
    representatives: Mapping[str, str]
    notes: tuple[Note, ...]
    constraints: EdgeConstraints
    user_constraints: EdgeConstraints
    search_encodings: Callable[[Sequence[Variable]], DualEncodingResult]
    merged: DualEncodingResult
    refined: RefinedGraph | None
    rng: np.random.Generator


def search_graph(problem: DiscoveryProblem, *, progress: bool = False) -> StagedGraph:
    """Search the full sample, and defer the bootstrap until the final graph is read."""
    with create_progress_bar("Finding the graph", 3, show=progress, unit="step") as bar:
        result = _search_full_sample(problem, bar.update)
    edges = _build_edges(result, resamples=[])
    preliminary = CausalGraph(
        target=result.variables[-1].name,
        bins=problem.sample.bins,
        edges=_add_correlations(edges, problem.frame, problem.sample),
        notes=result.notes,
        encodings=result.merged.encodings,
        refined=bool(problem.options.refine),
    )
    resample_count = problem.options.bootstrap
    if not resample_count:
        return StagedGraph.from_final(preliminary)
    run_bootstrap = partial(_run_bootstrap, result, preliminary, resample_count, progress=progress)
    return StagedGraph(preliminary, Deferred(run_bootstrap))


def _search_full_sample(
    problem: DiscoveryProblem, report_step: Callable[[], object]
) -> _SearchResult:
    sample = problem.sample
    knowledge = problem.knowledge
    options = problem.options
    rng = deepcopy(problem.rng)  # An interrupted search gives the same graph when it is repeated.
    notes = [*sample.notes, *find_redundancies(sample)]
    representatives = _get_representatives(notes, knowledge)
    variables = [variable for variable in sample.variables if variable.name not in representatives]
    names = [variable.name for variable in variables]
    assumptions = knowledge
    if options.refine:
        assumptions = require_formula_edges(assumptions, problem.rules, names)
        if factors := find_design_factors(variables[:-1]):
            notes.append(Note("laid out", tuple(factors)))
            assumptions = forbid_edges_into_factors(assumptions, factors, names[:-1])
    constraints = assumptions.to_edge_constraints(names)
    report_step()

    search_encodings = partial(
        search_dual_encoding,
        forbidden=constraints.forbidden,
        alpha=options.alpha,
        algorithm=options.algorithm,
        seed=int(rng.integers(2**31)),
    )
    merged = search_encodings(variables)
    report_step()

    refined = None
    truncated_nodes = merged.truncated_nodes
    if options.refine:
        from xai_causal.discovery.refinement import refine_graph  # This imports scipy.

        refined = refine_graph(
            variables, merged.edge_marks, constraints, alpha=options.alpha, rng=rng
        )
        truncated_nodes = refined.truncated_nodes
        if refined.is_dense:
            notes.append(Note("tangled"))
    report_step()

    if truncated_nodes:
        truncated_names = tuple(names[node] for node in sorted(truncated_nodes))
        notes.append(Note("parents" if options.refine else "tests", truncated_names))
    return _SearchResult(
        variables=variables,
        representatives=representatives,
        notes=tuple(notes),
        constraints=constraints,
        user_constraints=knowledge.to_edge_constraints(names),
        search_encodings=search_encodings,
        merged=merged,
        refined=refined,
        rng=rng,
    )


def _run_bootstrap(
    result: _SearchResult,
    preliminary: CausalGraph,
    resample_count: int,
    *,
    progress: bool,
) -> CausalGraph:
    rng = deepcopy(result.rng)
    if result.refined:
        bootstrap_graphs = result.refined.iter_bootstrap_graphs(resample_count, rng)
    else:
        bootstrap_graphs = (
            result.search_encodings(_resample_rows(result.variables, rng)).edge_marks
            for _ in range(resample_count)
        )
    resamples = []
    with create_progress_bar("Bootstrap", resample_count, show=progress, unit="resample") as bar:
        for bootstrap_graph in bootstrap_graphs:
            resamples.append(bootstrap_graph)
            bar.update()
    edges = _build_edges(result, resamples)
    return replace(preliminary, edges=_copy_correlations(edges, preliminary.edges))


def _build_edges(result: _SearchResult, resamples: Sequence[EdgeMarks]) -> list[Edge]:
    edge_marks = result.merged.edge_marks
    if refined := result.refined:
        edge_marks = unorient_unstable_edges(
            refined.edge_marks, resamples, result.constraints.forbidden, refined.uncertain_edges
        )
    edges = assess_edge_stability(
        [variable.name for variable in result.variables],
        edge_marks,
        resamples,
        encoding_edges=result.merged.edge_marks,
        user_constraints=result.user_constraints,
        required=result.constraints.required,
    )
    for name, representative in result.representatives.items():
        edges.append(Edge(representative, name, "---", origin="equal"))
    return edges


def _get_representatives(notes: Sequence[Note], knowledge: Knowledge) -> dict[str, str]:
    """Map each redundant column to the equivalent column that replaces it in the search."""
    return {
        name: note.columns[0]
        for note in notes
        if note.kind == "equal"
        for name in note.columns[1:]
        if name not in knowledge.required_columns
    }


def _resample_rows(variables: Sequence[Variable], rng: np.random.Generator) -> list[Variable]:
    row_count = len(variables[0].codes)
    row_indices = rng.integers(row_count, size=row_count)
    return [variable.take_rows(row_indices) for variable in variables]


def _add_correlations(
    edges: Sequence[Edge], frame: pd.DataFrame, sample: DiscoverySample
) -> tuple[Edge, ...]:
    """Return `edges` with `r` computed on all labeled rows, including those not sampled."""
    codes = None
    if sample.is_complete:
        codes = {variable.name: variable.codes for variable in sample.variables}
    correlations = LevelCorrelations(frame, sample.bins, sample.variables[-1].name, codes)
    return tuple(
        replace(edge, r=correlations.compute_table(edge.source, edge.target)) for edge in edges
    )


def _copy_correlations(edges: Sequence[Edge], weighted_edges: Sequence[Edge]) -> tuple[Edge, ...]:
    """Return `edges` with the `r` of `weighted_edges`, which may have the opposite direction."""
    tables = {}
    for edge in weighted_edges:
        tables[edge.source, edge.target] = edge.r
        tables[edge.target, edge.source] = tuple(zip(*edge.r, strict=True))
    return tuple(replace(edge, r=tables[edge.source, edge.target]) for edge in edges)
