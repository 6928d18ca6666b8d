"""The tables of a comparison of two models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.fitting.row_ids import RowIdResolver
from xai_causal.fitting.shapley_values import ShapleyChunk
from xai_causal.inspection.diff.change_data import have_comparable_decisions
from xai_causal.inspection.diff.model_pair import ROLES, ModelPair, Pair
from xai_causal.inspection.given_outcomes import BackingSource
from xai_causal.inspection.inputs import get_true_class_indices
from xai_causal.inspection.measured_rows import PredictedRows
from xai_causal.models.decision import DecisionRule
from xai_causal.models.scale import from_scale, to_scale


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparisonData:
    model_names: Pair[str]
    _pair: ModelPair
    _naming: RowIdResolver
    _tables: Pair[PredictedRows]
    _measured: Pair[ShapleyChunk]  # of one sample of the rows
    _backed_pipelines: Pair[ExplanationPipeline]  # backed by the rows of `_backing_sources`
    _backing_sources: Pair[BackingSource]

    @property
    def rows(self) -> int:
        return len(self._tables[0].rows)

    @property
    def measured_rows(self) -> int:
        """The size of the sample whose Shapley values were computed."""
        return len(self._measured[0].values)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each feature's mean absolute Shapley value in both models, largest difference first.

        A share is a fraction of the model's total. A backing is missing where the model does not
        read the feature, or where there are no outcomes to test it on.
        """
        table = pd.DataFrame(index=pd.Index(self._pair.readers, name="fact"))
        for role, measured in zip(ROLES, self._measured, strict=True):
            output_indices = measured.class_indices if self._decision.task == "multiclass" else 0
            effects = measured.values[np.arange(self.measured_rows), :, output_indices]
            table[role] = np.abs(effects).mean(axis=0)
        table["difference"] = table.challenger - table.champion
        for role in ROLES:
            table[f"{role}_share"] = table[role] / (table[role].sum() or 1)
        for role, pipeline, source in zip(
            ROLES, self._backed_pipelines, self._backing_sources, strict=True
        ):
            tested_names = pipeline.attributor.problem.features if source.on else ()
            verdicts = {name: pipeline.statistics.backing[name].verdict for name in tested_names}
            table[f"{role}_backing"] = pd.Series(verdicts, dtype="str")
        table["read_by"] = list(self._pair.readers.values())
        return table.sort_values("difference", key=abs, ascending=False, kind="stable")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Both predictions and scores of each row, indexed as X.

        With many classes, both scores refer to the challenger's prediction.
        """
        decision = self._decision
        output_indices = self._tables[1].class_indices if decision.task == "multiclass" else 0
        class_labels = pd.Index(decision.class_labels)
        columns: dict[str, object] = {}
        for role, table in zip(ROLES, self._tables, strict=True):
            scores = table.outputs[np.arange(self.rows), output_indices]
            if decision.task == "regression":
                columns[role] = from_scale(scores, decision.scale)
            else:
                columns[role] = class_labels[table.class_indices].array
            columns[f"{role}_score"] = scores
        return pd.DataFrame(columns, self._tables[0].input_rows.index)

    @cached_property
    def flips(self) -> pd.DataFrame:
        """The rows of `predictions` with different decisions, largest difference in score first.

        `right` is "champion", "challenger" or "neither", and missing without an outcome.
        """
        right = np.full(self.rows, None)
        right[self._true_class_indices >= 0] = "neither"
        for role, table in zip(ROLES, self._tables, strict=True):
            right[table.class_indices == self._true_class_indices] = role
        flips = self.predictions.assign(right=pd.array(right, dtype="str"))[self._is_flipped]
        gaps = (flips.challenger_score - flips.champion_score).abs().to_numpy()
        return flips.iloc[np.argsort(-gaps, kind="stable")]

    @property
    def _decision(self) -> DecisionRule:
        return self._pair.context.decision

    @property
    def _has_decisions(self) -> bool:
        champion, challenger = self._pair.pipelines
        return have_comparable_decisions(champion.predictor.decision, challenger.predictor.decision)

    @cached_property
    def _is_flipped(self) -> np.ndarray:
        champion, challenger = self._tables
        return (champion.class_indices != challenger.class_indices) & self._has_decisions

    @cached_property
    def _true_class_indices(self) -> np.ndarray:
        """The class index of each outcome, or -1 where it is unknown."""
        outcomes = self._tables[0].true_outcomes
        decision = self._decision
        if outcomes is None or not self._has_decisions:
            return np.full(self.rows, -1)
        if decision.task == "regression":
            # Comparing on the scale of the threshold keeps an outcome that equals it above it.
            floor = np.finfo(float).tiny if decision.scale == "log" else -np.inf
            scaled_outcomes = to_scale(np.fmax(outcomes, floor), decision.scale)
            class_indices = decision.select_class_index(scaled_outcomes)
        else:
            class_indices = get_true_class_indices(decision, outcomes)
        return np.where(np.isnan(outcomes[:, 0]), -1, class_indices)
