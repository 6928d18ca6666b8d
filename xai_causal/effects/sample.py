"""The rows that an explainer keeps from its training data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from xai_causal.data.feature_space import FeatureSpace
from xai_causal.effects.splines import SplineBasis, compute_coordinate_matrix


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """A sample of the rows given to `fit`, with their outcomes and each feature's spline basis."""

    space: FeatureSpace
    data: pd.DataFrame
    spline_bases: Mapping[str, SplineBasis]
    outcomes: np.ndarray | None  # (rows, outputs), encoded as model outputs; NaN where unknown
    weights: np.ndarray | None = None  # (rows,): `sample_weight`; all NaN if it was not saved

    @cached_property
    def labeled_weights(self) -> np.ndarray:
        """The weight of each row, which is 0 if its outcome or its weight is unknown."""
        if self.outcomes is None:
            return np.zeros(len(self.data))
        weights = 1.0 if self.weights is None else np.nan_to_num(self.weights)
        return np.where(np.isnan(self.outcomes[:, 0]), 0.0, weights)

    @cached_property
    def feature_table(self) -> pd.DataFrame:
        """`data` with one column per feature."""
        return self.space.groups.to_feature_frame(self.data)

    @cached_property
    def knot_coordinates(self) -> dict[str, np.ndarray]:
        """The knot coordinate of each row, by feature."""
        coordinates = compute_coordinate_matrix(self.spline_bases, self.feature_table)
        return dict(zip(self.space.schema, coordinates.T, strict=True))
