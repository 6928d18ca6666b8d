"""Metrics for the agreement of two attribution methods, and for their stability across seeds."""

from itertools import combinations

import numpy as np
import pandas as pd

from xai_causal.comparison.records import Agreement

# Sign agreement ignores attributions below this fraction of their row's L1 norm.
MIN_SIGNED_FRACTION = 0.01


def compute_agreement(attributions: np.ndarray, shap_values: np.ndarray, top_k: int) -> Agreement:
    """Return the agreement metrics of two arrays of shape (rows, features)."""
    normalized = normalize_attributions(attributions)
    normalized_shap = normalize_attributions(shap_values)
    magnitudes = np.abs(normalized)
    shap_magnitudes = np.abs(normalized_shap)

    is_large = np.maximum(magnitudes, shap_magnitudes) >= MIN_SIGNED_FRACTION
    has_same_sign = np.sign(normalized) == np.sign(normalized_shap)
    l1_distance = np.abs(attributions - shap_values).sum()
    shap_norm = np.abs(shap_values).sum()
    return Agreement(
        rank=_compute_mean_or_none(_compute_rank_correlations(magnitudes, shap_magnitudes)),
        sign=_compute_mean_or_none(has_same_sign[is_large]),
        top=_compute_mean_or_none(_compute_top_k_overlap(normalized, normalized_shap, top_k)),
        gap=float(l1_distance / shap_norm) if shap_norm else None,
    )


def compute_relative_std(runs: np.ndarray) -> float:
    """Return the standard deviation across seeds, relative to the mean absolute attribution.

    `runs` has shape (seeds, rows, features).
    """
    total_magnitude = np.abs(runs).mean(axis=0).sum()
    if not total_magnitude:
        return 0.0
    return float(runs.std(axis=0, ddof=1).sum() / total_magnitude)


def compute_top_k_stability(runs: np.ndarray, top_k: int) -> float:
    """Return the mean top-k overlap of all seed pairs. `runs` has shape (seeds, rows, features)."""
    overlaps = [
        _compute_top_k_overlap(first, second, top_k)
        for first, second in combinations(normalize_attributions(runs), 2)
    ]
    return float(np.mean(overlaps))


def normalize_attributions(attributions: np.ndarray) -> np.ndarray:
    """Scale each row to unit L1 norm, and round so that floating-point error breaks no tie."""
    norms = np.abs(attributions).sum(axis=-1, keepdims=True)
    return (attributions / np.where(norms > 0, norms, 1)).round(9)


def _compute_rank_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation for each row in which neither array is constant."""
    first_ranks = _compute_centered_ranks(first)
    second_ranks = _compute_centered_ranks(second)
    covariances = (first_ranks * second_ranks).sum(axis=1)
    norms = np.sqrt((first_ranks**2).sum(axis=1) * (second_ranks**2).sum(axis=1))
    is_defined = norms > 0
    return covariances[is_defined] / norms[is_defined]


def _compute_centered_ranks(values: np.ndarray) -> np.ndarray:
    mean_rank = (values.shape[1] + 1) / 2
    return pd.DataFrame(values).rank(axis=1).to_numpy() - mean_rank


def _compute_top_k_overlap(first: np.ndarray, second: np.ndarray, top_k: int) -> np.ndarray:
    """Return, for each row, the fraction of the `top_k` largest features that both arrays share."""
    first_indices = np.argsort(-np.abs(first), kind="stable")[:, :top_k]
    second_indices = np.argsort(-np.abs(second), kind="stable")[:, :top_k]
    is_match = first_indices[:, :, None] == second_indices[:, None, :]
    return is_match.sum(axis=(1, 2)) / top_k


def _compute_mean_or_none(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None
