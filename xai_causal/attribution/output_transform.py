"""The map from an additive model's raw margins to its outputs, inferred from those outputs."""

from typing import NamedTuple

import numpy as np

from xai_causal.attribution.tolerance import Tolerance
from xai_causal.effects.least_squares import fit_least_squares
from xai_causal.models.scale import (
    PRECISE_LOG_ODDS,
    PROBABILITY_EPSILON,
    Link,
    Scale,
    apply_inverse_link,
    from_scale,
    to_scale,
)

LINKS: tuple[Link | None, ...] = (None, "sigmoid", "softmax", "exp")


class OutputTransform(NamedTuple):
    """The outputs are `margins @ factors + intercepts`, through the inverse link, on the scale."""

    factors: np.ndarray  # one column for one output, otherwise a multiple of the identity
    intercepts: np.ndarray
    link: Link | None
    scale: Scale | None

    @property
    def is_identity(self) -> bool:
        return self.link is None and self.scale is None

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        """Return the outputs for `margins` that already include `factors` and `intercepts`."""
        return to_scale(apply_inverse_link(margins, self.link), self.scale)


def fit_output_transform(
    margins: np.ndarray, outputs: np.ndarray, scale: Scale | None, tolerance: Tolerance
) -> tuple[OutputTransform, Tolerance] | None:
    """Return the simplest transform that reproduces `outputs`, and the tolerance that it meets."""
    scale = scale if scale in ("log-odds", "log") else None
    candidates: list[tuple[Link | None, Scale | None]] = [(None, None)]
    candidates += [(link, scale) for link in LINKS if link or scale]
    for link, output_scale in candidates:
        if link == "softmax" and outputs.shape[1] == 1:
            continue
        with np.errstate(all="ignore"):
            predictions = from_scale(outputs, output_scale)
            clip_value = PROBABILITY_EPSILON if output_scale else 0
            affine_map = _fit_affine_map(margins, predictions, link, clip_value)
            if affine_map is None:
                continue
            factors, intercepts = affine_map
            transform = OutputTransform(factors, intercepts, link, output_scale)
            required_tolerance = tolerance
            if transform.is_identity and scale == "log-odds":
                # Exact values must not absorb the clipping or rounding of a probability.
                required_tolerance = tolerance._replace(log_odds_limit=PRECISE_LOG_ODDS)
            parsed_outputs = transform(margins @ factors + intercepts)
            if not required_tolerance.find_mismatches(parsed_outputs, outputs).any():
                return transform, required_tolerance
    return None


def _fit_affine_map(
    margins: np.ndarray, predictions: np.ndarray, link: Link | None, clip_value: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the factors and intercepts of `link(predictions)` by weighted least squares."""
    targets = predictions
    weights = np.ones(len(predictions))
    if link == "sigmoid":
        targets = np.log(predictions / (1 - predictions))
        # A float32 probability near 1 determines few digits of the log-odds.
        weights = (1 - predictions).min(axis=1) ** 2
    elif link:
        targets = np.log(predictions)
    if link == "softmax":
        targets = targets - targets.mean(axis=1, keepdims=True)
        margins = margins - margins.mean(axis=1, keepdims=True)

    is_usable = np.isfinite(targets).all(axis=1)
    if link is not None:
        is_usable &= (predictions > 2 * clip_value).all(axis=1)
    output_count = targets.shape[1]
    if is_usable.sum() < 2 or output_count not in (1, margins.shape[1]):
        return None

    weights = weights[is_usable, None] / weights[is_usable].sum()
    target_means = (weights * targets[is_usable]).sum(axis=0)
    margin_means = (weights * margins[is_usable]).sum(axis=0)
    targets = (targets[is_usable] - target_means) * np.sqrt(weights)
    design = (margins[is_usable] - margin_means) * np.sqrt(weights)
    if output_count == 1:
        factors = fit_least_squares(design, targets)
    else:
        factors = np.eye(output_count) * (design * targets).sum() / (design**2).sum()
    return factors, target_means - margin_means @ factors
