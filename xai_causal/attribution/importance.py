"""Global feature importance, computed from the main effects without calling the model."""

from collections.abc import Mapping

import numpy as np

from xai_causal.attribution.engine import MainEffects
from xai_causal.effects.splines import evaluate_splines


def compute_feature_importance(
    main_effects: MainEffects, knot_coordinates: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Return each feature's mean absolute main effect over the rows of `knot_coordinates`.

    `knot_coordinates` must have the same feature order as `main_effects`.
    """
    coordinates = np.column_stack(list(knot_coordinates.values()))
    effects = evaluate_splines(main_effects.spline_coefficients, coordinates)
    importances = np.abs(effects).sum(axis=2).mean(axis=0)
    return dict(zip(knot_coordinates, importances.tolist(), strict=True))
