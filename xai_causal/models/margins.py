"""Log-odds from a classifier's raw margins, where its probabilities have lost precision."""

from typing import Any

import numpy as np

from xai_causal.models.adapter import get_estimator
from xai_causal.models.scale import PRECISE_LOG_ODDS, Link, apply_inverse_link


def refine_log_odds(
    scores: np.ndarray, source: Any, model_input: Any, predictions: Any, link: Link | None
) -> np.ndarray:
    """Return binary log-odds `scores` with extreme values replaced by consistent raw margins.

    `source` returned `predictions` for `model_input`. With a `link`, those are the margins.
    """
    extreme_indices = np.flatnonzero(np.abs(scores[:, 0]) > PRECISE_LOG_ODDS)
    if scores.shape[1] > 1 or not len(extreme_indices):
        return scores
    predictions = np.asarray(predictions).reshape(len(scores), -1)[extreme_indices]
    margins = predictions if link else _try_margins(source, model_input, extreme_indices)
    if margins is None or margins.shape[1] > 2:
        return scores
    margins = margins.astype(float)
    magnitudes = np.abs(np.diff(margins) if margins.shape[1] == 2 else margins)[:, 0]

    # A margin is not always the log-odds: a model may rescale or calibrate it.
    probabilities = apply_inverse_link(predictions.astype(float), link)[:, -1]
    tail_probabilities = np.minimum(probabilities, 1 - probabilities)
    epsilon = np.finfo(np.float32 if predictions.dtype == np.float32 else float).eps
    is_consistent = np.isclose(
        apply_inverse_link(-magnitudes, "sigmoid"), tail_probabilities, rtol=1e-4, atol=2 * epsilon
    )
    is_consistent &= np.isfinite(magnitudes)
    refined = scores.copy()
    indices = extreme_indices[is_consistent]
    refined[indices, 0] = np.copysign(magnitudes[is_consistent], scores[indices, 0])
    return refined


def _try_margins(source: Any, model_input: Any, indices: np.ndarray) -> np.ndarray | None:
    """Return the margins of the rows at `indices`, or None if the model exposes none."""
    from sklearn.utils import _safe_indexing  # documented, despite the underscore

    try:
        margins = _predict_margins(get_estimator(source), _safe_indexing(model_input, indices))
        return np.asarray(margins, dtype=float).reshape(len(indices), -1)
    except Exception:  # any model may lack the method or reject the argument
        return None


def _predict_margins(model: Any, model_input: Any) -> Any:
    if isinstance(getattr(model, "steps", None), list):
        *steps, final_step = (step for _, step in model.steps)
        for step in steps:
            model_input = step.transform(model_input) if hasattr(step, "transform") else model_input
        return _predict_margins(final_step, model_input)
    libraries = {base_class.__module__.partition(".")[0] for base_class in type(model).__mro__}
    if "xgboost" in libraries:
        import xgboost

        if isinstance(model, xgboost.Booster):
            model_input = xgboost.DMatrix(model_input, enable_categorical=True)
        return model.predict(model_input, output_margin=True)
    if "lightgbm" in libraries:
        return model.predict(model_input, raw_score=True)
    if "catboost" in libraries:
        return model.predict(model_input, prediction_type="RawFormulaVal")
    if hasattr(model, "decision_function"):
        return model.decision_function(model_input)
    inner_estimator = (
        model.best_estimator_ if hasattr(model, "best_estimator_") else model.estimator_
    )
    return _predict_margins(inner_estimator, model_input)
