"""Conversions between model outputs and the scale on which attributions are additive."""

from typing import Any, Literal

import numpy as np

from xai_causal.errors import ModelError

Scale = Literal["probability", "log-odds", "value", "log"]
Link = Literal["sigmoid", "softmax", "exp"]
PROBABILITY_EPSILON = 1e-7  # float32 cannot distinguish a probability closer to 1 from 1
_MIN_LOG_ODDS = -80.0  # keeps a float32 probability above zero
PRECISE_LOG_ODDS = 7.0  # up to this magnitude, a float32 probability gives its log-odds within 1e-4


def to_scale(outputs: Any, scale: Scale | None) -> Any:
    """Return probabilities or values, as a float or an array, converted to `scale`."""
    if scale == "log-odds":
        probabilities = np.clip(outputs, PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
        return np.log(probabilities / (1 - probabilities))
    if scale != "log":
        return outputs
    if np.min(outputs) <= 0:
        raise ModelError('scale="log" needs values above zero. Set scale="value".')
    return np.log(outputs)


def from_scale(scores: Any, scale: Scale | None) -> Any:
    """Return `scores` converted from `scale` back to probabilities or values."""
    if scale == "log-odds":
        return apply_inverse_link(scores, "sigmoid")
    return np.exp(scores) if scale == "log" else scores


def apply_inverse_link(margins: Any, link: Link | None) -> Any:
    """Return the probabilities or values of raw `margins`, with classes on the last axis."""
    if link is None:
        return margins
    if link == "exp":
        return np.exp(margins)
    # Unlike scipy's `expit` and `softmax`, these are vectorized and need no slow import.
    if link == "sigmoid":
        return 1 / (1 + np.exp(-np.maximum(margins, _MIN_LOG_ODDS)))
    odds = margins - np.max(margins, axis=-1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds
