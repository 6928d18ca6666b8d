"""The arrays that the tests of a review share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xai_causal.argumentation.pipeline import ExplanationPipeline
from xai_causal.data.row_batch import RowBatch
from xai_causal.inspection.measured_rows import MeasuredRows
from xai_causal.models.decision import DecisionRule
from xai_causal.models.scale import apply_inverse_link, from_scale


@dataclass(frozen=True, eq=False)
class ReviewInputs:
    fit_pipeline: ExplanationPipeline  # backed by the rows kept from fit
    measured: MeasuredRows

    @property
    def decision(self) -> DecisionRule:
        return self.fit_pipeline.predictor.decision

    @property
    def has_tested_outcomes(self) -> bool:
        """Whether the reviewed rows have enough outcomes for the backing tests."""
        return self.measured.backing_source.on == "given"

    @cached_property
    def feature_indices(self) -> Mapping[str, int]:
        return {name: index for index, name in enumerate(self.fit_pipeline.space.schema)}

    @cached_property
    def shares(self) -> Mapping[str, float]:
        """Each feature's share of the mean absolute Shapley values, as in an overview."""
        importance = np.abs(self.measured.attributions.direct_effects).mean(axis=0)
        shares = importance / (importance.sum() or 1)
        return dict(zip(self.feature_indices, shares.tolist(), strict=True))

    @cached_property
    def matrix(self) -> np.ndarray:
        """The encoded values of all reviewed rows, (rows, features)."""
        return RowBatch.from_frame(self.fit_pipeline.space, self.measured.table.rows).matrix

    @cached_property
    def fit_matrix(self) -> np.ndarray:
        """The encoded values of the rows kept from fit, (rows, features)."""
        return RowBatch.from_frame(self.fit_pipeline.space, self.fit_pipeline.sample.data).matrix

    def sum_shares(self, features: Sequence[str]) -> float:
        return sum(self.shares[name] for name in features)

    def sum_effects(self, features: Sequence[str]) -> np.ndarray:
        """Return the total Shapley value of `features`, (measured rows, outputs)."""
        indices = [self.feature_indices[name] for name in features]
        return self.measured.attributions.effects[:, indices].sum(axis=1, dtype=float)

    def to_outcome_scale(self, scores: np.ndarray) -> np.ndarray:
        """Return `scores` as probabilities or values. Margins are read as log-odds."""
        if self.decision.has_margin_scores:
            return apply_inverse_link(scores, "sigmoid")
        return from_scale(scores, self.decision.scale)
