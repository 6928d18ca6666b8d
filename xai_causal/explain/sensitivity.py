"""Attaches ablations and stable ranges to explanations, to be computed when a page reads them.

Consecutive rows form a chunk, which shares its model calls. Each explanation has a `Deferred` of
its own, so its pickle holds its own figures, and neither the model nor another row.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xai_causal._utils.deferred import Deferred
from xai_causal.argumentation.ablation import AblationTable, build_ablation_mask, evaluate_ablations
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.attribution.engine import BatchEvaluation, ShapleyProblem
from xai_causal.counterfactual.rows import encode_rows
from xai_causal.counterfactual.stable_ranges import StableRange
from xai_causal.data.row_batch import RowBatch
from xai_causal.errors import XaiCausalError
from xai_causal.explain.components import Components
from xai_causal.rendering.strike_plan import MAX_STRIKE_SETS, plan_strike_sets

MAX_CHUNK_ROWS = 16  # amortizes the model's overhead, and keeps one row's page quick

logger = logging.getLogger("xai_causal")


def attach_sensitivity[ExplanationT: ExplanationData](
    components: Components,
    explanations: Sequence[ExplanationT],
    rows: RowBatch,
    *,
    max_strike_sets: int = MAX_STRIKE_SETS,
    evaluation: BatchEvaluation | None = None,
) -> list[ExplanationT]:
    """Return copies of the `explanations` of `rows`.

    With an `evaluation` of `rows`, which is then reused, they all form one chunk.
    """
    # The arrays may be views of the caller's table, which can change before a page is rendered.
    rows = RowBatch(rows.space, {name: array.copy() for name, array in rows.arrays.items()})
    chunk_size = min(MAX_CHUNK_ROWS, components.attributor.engine.max_batch_rows)
    if evaluation is not None:
        chunk_size = len(explanations)
    attached = []
    for start in range(0, len(explanations), chunk_size):
        row_slice = slice(start, start + chunk_size)
        chunk = _Chunk(components, explanations[row_slice], rows, row_slice)
        compute_ablations = partial(chunk.compute_ablations, max_strike_sets, evaluation)
        ablations = Deferred(partial(chunk.compute_or_skip, compute_ablations))
        ranges = Deferred(partial(chunk.compute_or_skip, chunk.compute_ranges))
        for index, explanation in enumerate(explanations[row_slice]):
            copy = replace(
                explanation,
                deferred_ablations=Deferred(partial(_get_item, ablations, index)),
                deferred_ranges=Deferred(partial(_get_item, ranges, index)),
            )
            attached.append(copy)
    return attached


def _get_item[T](results: Deferred[list[T] | None], index: int) -> T | None:
    items = results.get_value()
    return None if items is None else items[index]


@dataclass(frozen=True, eq=False)
class _Chunk:
    components: Components
    explanations: Sequence[ExplanationData]
    all_rows: RowBatch
    row_slice: slice

    def compute_or_skip[T](self, compute: Callable[[], list[T]]) -> list[T] | None:
        """Return None if the model fails or was refitted, since the explanations remain valid."""
        try:
            self.components.predictor.model.check_unchanged()
            return compute()
        except XaiCausalError:
            logger.warning(
                "The model was refitted, or failed on a modified row, so an explanation is shown "
                "without its stable ranges or strikes."
            )
            return None

    def compute_ablations(
        self, max_strike_sets: int, evaluation: BatchEvaluation | None
    ) -> list[AblationTable]:
        attributor = self.components.attributor
        plans = [plan_strike_sets(item, max_strike_sets) for item in self.explanations]
        masks_by_row = [
            _build_strike_masks(attributor.problem, explanation, plan)
            for explanation, plan in zip(self.explanations, plans, strict=True)
        ]
        if evaluation is None:
            rows = self.all_rows.take_rows(self.row_slice)
            evaluation = attributor.engine.evaluate_batch(rows.frame)
        outcomes_by_row = evaluate_ablations(
            attributor.problem,
            self.components.predictor.decision,
            evaluation,
            self._list_class_indices(),
            masks_by_row,
        )
        return [
            dict(zip(plan, outcomes, strict=True))
            for plan, outcomes in zip(plans, outcomes_by_row, strict=True)
        ]

    def compute_ranges(self) -> list[list[StableRange]]:
        """Return the ranges of each leading argument's top feature. An incomplete row has none."""
        features_by_row = [
            []
            if item.unknown
            else [item.arguments[index].facts[0] for index in item.debate.leading]
            for item in self.explanations
        ]
        frame = self.all_rows.take_rows(self.row_slice).frame
        rows = encode_rows(self.components.counterfactual_model, frame)
        finder = self.components.stable_range_finder
        return finder.find_ranges(rows, self._list_class_indices(), features_by_row)

    def _list_class_indices(self) -> list[int]:
        return [item.framework.positions.accepted_claim_index for item in self.explanations]


def _build_strike_masks(
    problem: ShapleyProblem, explanation: ExplanationData, strike_sets: Sequence[tuple[int, ...]]
) -> np.ndarray:
    """Return the coalition that remains after each strike, (strike sets, model features)."""
    indices = sorted(set().union(*strike_sets))
    argument_masks = np.zeros((len(indices), len(problem.features)), dtype=bool)
    for position, index in enumerate(indices):
        argument_masks[position] = ~build_ablation_mask(problem, explanation.arguments[index].facts)
    is_struck = [[index in strike_set for index in indices] for strike_set in strike_sets]
    strike_matrix = np.array(is_struck, dtype=bool).reshape(len(strike_sets), len(indices))
    return ~(strike_matrix @ argument_masks)
