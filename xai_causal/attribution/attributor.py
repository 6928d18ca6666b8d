"""A Shapley engine, with its results mapped from the model's features to all features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xai_causal.attribution.engine import MainEffects, ShapleyEngine, ShapleyProblem


@dataclass(frozen=True, eq=False)
class Attributor:
    problem: ShapleyProblem
    engine: ShapleyEngine

    @cached_property
    def model_feature_indices(self) -> list[int]:
        """The index, among all features, of each feature that the model reads."""
        all_features = self.problem.feature_groups.columns_by_feature
        indices = {name: index for index, name in enumerate(all_features)}
        return [indices[name] for name in self.problem.features]

    @cached_property
    def main_effects(self) -> MainEffects:
        """The main effects of all features."""
        return MainEffects(*map(self.expand_to_features, self.engine.main_effects))

    def expand_to_features(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """Return `values` with zeros along `axis` for the features that the model does not read."""
        feature_count = len(self.problem.feature_groups.columns_by_feature)
        model_values = np.moveaxis(values, axis, 0)
        expanded = np.zeros((feature_count, *model_values.shape[1:]))
        expanded[self.model_feature_indices] = model_values
        return np.moveaxis(expanded, 0, axis)
