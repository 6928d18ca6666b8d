"""The tables of an overview: feature importance, dependence and cohort comparison."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from xai_causal._utils.types import Scalar, VectorLike
from xai_causal.argumentation.backing import BACKING_LABELS
from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.inspection.attribution_table import AttributionTable
from xai_causal.inspection.cohorts import (
    compare_cohorts,
    validate_cohort_mask,
)
from xai_causal.inspection.coverage import (
    ModelPerformance,
)
from xai_causal.inspection.frequent_arguments import FrequentArgument, iter_frequent_arguments
from xai_causal.inspection.given_outcomes import BackingSource
from xai_causal.inspection.groups import partition_by_feature
from xai_causal.inspection.measured_rows import MeasuredRows
from xai_causal.rendering.phrases import PhraseFormatter

DEPENDENCE_BIN_COUNT = 8


@dataclass(frozen=True, eq=False, repr=False)
class OverviewData:
    """Mean attributions over many rows, in units of the score.

    For a multiclass model, `of` names the class to score and defaults to the most frequent
    prediction. `importance` and `arguments` use each row's predicted class.
    """

    model_name: str
    rows: int
    measured_rows: int  # the size of the sample whose attributions were computed
    accuracy: ModelPerformance | None
    backed_by: BackingSource
    left_out: list[str]  # predictions and levels that are frequent in training and rare here
    predictions: dict[Scalar, int]  # row counts by predicted class
    _measured: MeasuredRows
    _phrases: PhraseFormatter

    @property
    def _pipeline(self) -> ExplanationPipeline:
        return self._measured.pipeline

    @property
    def _attributions(self) -> AttributionTable:
        return self._measured.attributions

    @cached_property
    def importance(self) -> pd.DataFrame:
        """The mean absolute Shapley value of each feature, in descending order.

        `share` is its fraction of the total. The column of each backing label is 1 where `backing`
        is that label, so that its product with `share` sums to the label's part of all effects.
        """
        statistics = self._pipeline.statistics
        importance = np.abs(self._attributions.direct_effects).mean(axis=0)
        table = pd.DataFrame(index=pd.Index(statistics.feature_names, name="fact"))
        table["importance"] = importance
        table["share"] = importance / (importance.sum() or 1)
        table["backing"] = [backing.verdict for backing in statistics.backing.values()]
        for label in BACKING_LABELS:
            table[label] = (table.backing == label).astype(float)
        table["screened_by"] = [backing.screened_by for backing in statistics.backing.values()]
        table["leak"] = table.index.isin(statistics.context.leaking_features)
        table = table.loc[list(self._pipeline.attributor.problem.features)]
        return table.sort_values("importance", ascending=False, kind="stable")

    @cached_property
    def arguments(self) -> pd.DataFrame:
        """Each outcome's most frequent top arguments, until they cover most of its rows."""
        records = list(iter_frequent_arguments(self._measured, self._phrases))
        return pd.DataFrame(records, columns=FrequentArgument._fields)

    def dependence(self, fact: str, *, of: Scalar = None) -> pd.DataFrame:
        """Return a feature's mean Shapley value (`effect`) for each of its levels or bins.

        `low` and `high` are the 10th and 90th percentiles.
        """
        space = self._pipeline.space
        (name,) = space.groups.resolve_features([fact])
        check_choices("fact", [name], space.schema)
        feature_index = list(space.schema).index(name)
        effects = self._attributions.effects[:, feature_index, self._get_output_index(of)]
        records = []
        for group in partition_by_feature(
            self._measured, name, self._phrases, DEPENDENCE_BIN_COUNT
        ):
            group_effects = effects[group.row_mask]
            low, high = np.quantile(group_effects, [0.1, 0.9])
            row_count = group.row_mask.sum()
            records.append((group.label, group.value, row_count, group_effects.mean(), low, high))
        table = pd.DataFrame(records, columns=["label", "value", "rows", "effect", "low", "high"])
        table.attrs["fact"] = name
        return table.set_index("label").astype(dict.fromkeys(["effect", "low", "high"], float))

    def compare(
        self, one: VectorLike, other: VectorLike | None = None, *, of: Scalar = None
    ) -> pd.DataFrame:
        """Return each feature's mean Shapley value in two cohorts, and the difference (`gap`).

        A cohort is a boolean mask over the rows, and `other` defaults to the complement of `one`.
        The gaps sum to the difference in mean score. `low` and `high` bound each gap's 95%
        confidence interval, and are NaN if a cohort has one row.
        """
        first_mask = validate_cohort_mask(self._measured, "one", one)
        second_mask = ~first_mask
        if other is not None:
            second_mask = validate_cohort_mask(self._measured, "other", other)
        if not (first_mask.any() and second_mask.any()):
            raise XaiCausalError(
                "Each cohort must have at least one of the measured rows, "
                f"got {first_mask.sum()} in one and {second_mask.sum()} in other."
            )
        table = compare_cohorts(self._measured, first_mask, second_mask, self._get_output_index(of))
        return table.sort_values("gap", key=np.abs, ascending=False, kind="stable")

    def _get_output_index(self, class_label: Scalar) -> int:
        majority_index = int(np.bincount(self._measured.table.class_indices).argmax())
        decision = self._pipeline.predictor.decision
        return decision.resolve_output_index(class_label, default=majority_index)
