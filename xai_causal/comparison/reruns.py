"""Rerun a fitted explainer with other seeds, and measure the cost of each run."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from xai_causal.argumentation.builder import iter_explanations
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.engine import ShapleyEngine, ShapleyProblem
from xai_causal.attribution.engine_selection import restore_engine, select_engine
from xai_causal.comparison.cost import CostMeter, RunCost
from xai_causal.explain.shap_export import collect_attribution_field
from xai_causal.fitting.row_ids import RowIdentifier


@dataclass(frozen=True, eq=False)
class RerunResult:
    direct_effects: np.ndarray  # (rows, features)
    cost: RunCost  # covers complete explanations, including the debate and the interactions


def rebuild_engine(
    problem: ShapleyProblem, random_state: int, seed: int
) -> tuple[ShapleyEngine, RunCost]:
    """Return a new engine for `problem` with a different seed, and the cost of building it."""
    meter = CostMeter()
    metered_problem = replace(problem, model=meter.wrap_model(problem.model))
    with meter.measure_time():
        engine = select_engine(metered_problem, np.random.default_rng([random_state, seed]))
    return engine, meter.cost


def rerun_explainer(
    pipeline: ExplanationPipeline, engine: ShapleyEngine, rows: pd.DataFrame
) -> RerunResult:
    """Explain `rows` with `engine` instead of the pipeline's engine, and measure the cost."""
    meter = CostMeter()
    metered_model = meter.wrap_model(pipeline.predictor.model)
    problem = replace(pipeline.attributor.problem, model=metered_model)
    metered_engine = restore_engine(problem, engine.name, engine.get_state())
    metered_pipeline = replace(
        pipeline,
        predictor=replace(pipeline.predictor, model=metered_model),
        attributor=Attributor(problem, metered_engine),
    )
    # Model calls that restore the engine are not part of the cost of explaining.
    meter.row_count = 0
    meter.call_count = 0
    with meter.measure_time():
        conformed_rows = pipeline.predictor.conform_batch(rows)
        row_ids = [RowIdentifier()] * len(rows)
        explanations = list(
            iter_explanations(ExplanationData, metered_pipeline, conformed_rows, row_ids, None)
        )
    direct_effects = collect_attribution_field(explanations, problem.features, "direct")
    return RerunResult(np.array(direct_effects), meter.cost)
