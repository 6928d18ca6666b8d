"""Run an explainer and the shap library on the same rows, and evaluate both."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral

import numpy as np
import pandas as pd

from xai_causal._utils.progress import create_progress_bar
from xai_causal._utils.types import RowLike, TableLike
from xai_causal.comparison.agreement import compute_agreement
from xai_causal.comparison.cost import RunCost
from xai_causal.comparison.differences import compare_row
from xai_causal.comparison.faithfulness import compute_faithfulness_curves
from xai_causal.comparison.metrics import compare_costs, compare_stability
from xai_causal.comparison.reruns import RerunResult, rebuild_engine, rerun_explainer
from xai_causal.comparison.result import Comparison
from xai_causal.comparison.shap_runner import ShapValues, build_shap_runner
from xai_causal.data.validation import coerce_rows, coerce_single_row
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.shap_export import collect_attribution_field

MAX_ROWS = 2_000
MAX_SEEDS = 50


@dataclass(frozen=True)
class _SeededRuns:
    """The results of both methods, with one element for each seed."""

    explainer_runs: list[RerunResult]
    shap_runs: list[ShapValues]
    setup_costs: list[RunCost]  # has no element for seed 0, which reuses the fitted engine
    background_row_count: int


def compare(
    explainer: Explainer,
    rows: TableLike | RowLike,
    *,
    ids: Sequence[Hashable] | None = None,
    seeds: int = 3,
    top: int = 3,
    progress: bool = False,
) -> Comparison:
    """Compare the explanations of `rows` with the SHAP values of `shap.Explainer`.

    The reported values come from the fitted explainer, and from shap on its default background.

    Args:
        explainer: A fitted explainer.
        rows: A table, or a single row.
        ids: An identifier for each row. The default is the id column, or else the index.
        seeds: The number of runs of each method, from which their variance is estimated.
        top: The k of top-k agreement.
        progress: Whether to show a progress bar on standard error.
    """
    if not isinstance(explainer, Explainer):
        raise XaiCausalError(
            f"explainer must be a fitted Explainer, got {type(explainer).__name__}."
        )
    components = explainer.components
    problem = components.attributor.problem
    decision = components.predictor.decision
    if isinstance(rows, Mapping | pd.Series):
        rows = coerce_single_row(rows, ()).set_axis([getattr(rows, "name", None)])
    frame = coerce_rows(rows, components.space.all_columns)
    _check_arguments(len(frame), seeds, top)
    seed_count = int(seeds)
    top_k = min(int(top), max(1, len(problem.features) - 1))
    if ids is None and components.naming.column not in frame:
        ids = frame.index

    explanations = list(explainer.explain_many(frame, ids=ids))
    runs = _run_both_methods(explainer, frame, seed_count, progress)
    class_indices = [
        decision.class_labels.index(explanation.verdict) for explanation in explanations
    ]
    output_indices = [decision.get_output_index(class_index) for class_index in class_indices]
    row_indices = np.arange(len(frame))
    # Both arrays have shape (seeds, rows, features).
    direct_effects = np.stack([run.direct_effects for run in runs.explainer_runs])
    shap_values = np.stack([run.values[row_indices, :, output_indices] for run in runs.shap_runs])

    curves, faithfulness_metrics = compute_faithfulness_curves(
        problem=problem,
        decision=decision,
        rows=components.predictor.conform_rows(frame),
        class_indices=np.array(class_indices),
        attributions={"direct": direct_effects[0], "shap": shap_values[0]},
        # No engine uses MAX_SEEDS as its seed, so this random stream is independent of theirs.
        rng=np.random.default_rng([components.settings.random_state, MAX_SEEDS]),
    )
    stability_metrics = compare_stability(direct_effects, shap_values, top_k)
    cost_metrics = compare_costs(
        explainer_costs=[run.cost for run in runs.explainer_runs],
        setup_costs=runs.setup_costs,
        shap_costs=[run.cost for run in runs.shap_runs],
    )
    shap_baselines = runs.shap_runs[0].baseline[output_indices].tolist()
    row_comparisons = tuple(
        compare_row(
            explanation=explanation,
            features=problem.features,
            direct_effects=direct_effects[:, row_index],
            shap_values=shap_values[:, row_index],
            shap_baseline=shap_baselines[row_index],
        )
        for row_index, explanation in enumerate(explanations)
    )
    agreements = {}
    for effect_kind in ("direct", "total"):
        effects = np.array(collect_attribution_field(explanations, problem.features, effect_kind))
        agreements[effect_kind] = compute_agreement(effects, shap_values[0], top_k)
    return Comparison(
        rows=row_comparisons,
        agreements=agreements,
        metrics=(*faithfulness_metrics, *stability_metrics, *cost_metrics),
        lines=tuple(curves),
        seeds=seed_count,
        top=top_k,
        shap_version=version("shap"),
        shap_algorithm=runs.shap_runs[0].algorithm,
        background_rows=runs.background_row_count,
    )


def _check_arguments(row_count: int, seeds: object, top: object) -> None:
    if not 1 <= row_count <= MAX_ROWS:
        raise XaiCausalError(f"rows must have 1 to {MAX_ROWS:,} rows, got {row_count:,}.")
    if not isinstance(seeds, Integral) or not 2 <= int(seeds) <= MAX_SEEDS:
        raise XaiCausalError(f"seeds must be an integer from 2 to {MAX_SEEDS}, got {seeds!r}.")
    if not isinstance(top, Integral) or int(top) < 1:
        raise XaiCausalError(f"top must be an integer of at least 1, got {top!r}.")


def _run_both_methods(
    explainer: Explainer, rows: pd.DataFrame, seed_count: int, show_progress: bool
) -> _SeededRuns:
    components = explainer.components
    problem = components.attributor.problem
    explainer_runs = []
    shap_runs = []
    setup_costs = []
    with create_progress_bar("Comparing", seed_count, show=show_progress, unit="seed") as bar:
        for seed in range(seed_count):
            engine = components.attributor.engine
            if seed > 0:
                engine, setup_cost = rebuild_engine(problem, components.settings.random_state, seed)
                setup_costs.append(setup_cost)
            explainer_runs.append(rerun_explainer(components.pipeline, engine, rows))
            shap_runner = build_shap_runner(explainer, seed=seed)
            shap_runs.append(shap_runner.explain_rows(rows))
            bar.update()
    return _SeededRuns(explainer_runs, shap_runs, setup_costs, len(shap_runner.background))
