"""Check that a model's outputs, as interpreted, agree with the observed target.

Each check fails only if a specific alternative fits far better, so a poor model passes.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.errors import XaiCausalError

MIN_Z_SCORE = 3.0
MIN_AUC_GAIN = 0.1  # for two classes, an AUC of 0.45 against 0.55
MIN_AUC_GAIN_FOR_INDICES = 0.4  # labels 0, 1, ... or booleans have a conventional order
MAX_ERROR_RATIO = 0.65  # of an alternative's error to that of the current interpretation
MAX_RANK_BIAS = 0.1
MIN_RELATIVE_BIAS = 0.25  # of the mean output below the mean target
DISJOINT_RANK_ERROR = 0.45  # outputs outside the target's range have 0.5, a constant median 0.25
MIN_CORRELATION = 0.5

LOG = "log(y)"
_INVERSE_TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    LOG: np.exp,
    "log1p(y)": np.expm1,
    "log10(y)": partial(np.power, 10.0),
    "log2(y)": np.exp2,
    "sqrt(y)": np.square,
}


def check_class_order(scores: np.ndarray, codes: np.ndarray, classes: Sequence[Any]) -> None:
    """Raise if a permutation of `classes` matches the columns of `scores` far better.

    `scores` is (rows, classes), or (rows, 1) for the last of two classes. `codes` has the index in
    `classes` of each row's target.
    """
    from scipy.optimize import linear_sum_assignment

    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    auc, z_scores = _compute_auc(scores, codes)
    _, best_order = linear_sum_assignment(z_scores, maximize=True)
    order = np.arange(len(classes))
    are_indices = list(classes) == order.tolist()
    min_auc_gain = MIN_AUC_GAIN_FOR_INDICES if are_indices else MIN_AUC_GAIN
    for cycle in _find_cycles(best_order):
        auc_gain = np.mean(auc[cycle, best_order[cycle]] - auc[cycle, cycle])
        z_gain = np.mean(z_scores[cycle, best_order[cycle]] - z_scores[cycle, cycle])
        # Swapping two classes turns -z into z, a gain of 2z.
        if auc_gain > min_auc_gain and z_gain > 2 * MIN_Z_SCORE:
            order[cycle] = best_order[cycle]
    columns = np.arange(len(classes))
    if (order != columns).any():
        reordered = [classes[index] for index in order.tolist()]
        raise XaiCausalError(
            f"The model does not declare its class order. The order {list(classes)} has an AUC of "
            f"{auc[columns, columns].mean():.2f} against y, and {reordered} has "
            f"{auc[columns, order].mean():.2f}. Set classes={reordered}, or the order used in "
            "training. A single score refers to the last class."
        )


def _compute_auc(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the one-vs-rest AUC and its Mann-Whitney z-score, both (score columns, classes)."""
    row_count = len(codes)
    is_member = codes[:, None] == np.arange(scores.shape[1])
    member_counts = is_member.sum(axis=0)
    pair_counts = np.maximum(member_counts * (row_count - member_counts), 1)
    centered_ranks = pd.DataFrame(scores).rank().to_numpy() - (row_count + 1) / 2
    excess = centered_ranks.T @ is_member / pair_counts
    return 0.5 + excess, excess / np.sqrt((row_count + 1) / (12 * pair_counts))


def _find_cycles(permutation: np.ndarray) -> Iterator[list[int]]:
    remaining = set(range(len(permutation)))
    while remaining:
        cycle = [min(remaining)]
        while (next_index := int(permutation[cycle[-1]])) != cycle[0]:
            cycle.append(next_index)
        remaining -= set(cycle)
        yield cycle


def check_margin_threshold(margins: np.ndarray, codes: np.ndarray) -> None:
    """Raise if the `margins` of the last of two classes are a regression on 0 and 1."""
    errors_at_zero = (margins > 0) != codes
    errors_at_half = (margins > 0.5) != codes
    if is_near_unit_interval(margins) and _is_far_lower(errors_at_half, errors_at_zero):
        raise XaiCausalError(
            'With task="classification" the sign of the output decides, which misclassifies '
            f"{errors_at_zero.mean():.0%} of y. A threshold of 0.5 misclassifies "
            f'{errors_at_half.mean():.0%}. Set threshold=0.5, or task="regression".'
        )


def is_near_unit_interval(values: np.ndarray) -> bool:
    """Return whether `values` could come from a least-squares regression on 0 and 1."""
    return bool(np.mean(np.abs(values - 0.5) > 1) < 0.01)


def find_target_transform(outputs: np.ndarray, target: np.ndarray) -> str | None:
    """Return the transform of `target` that `outputs` predict, or None for `target` itself."""
    # Each transform lowers the mean. This also excludes sound models of a zero-inflated target.
    if outputs.mean() > target.mean() - MIN_RELATIVE_BIAS * abs(target.mean()):
        return None
    with np.errstate(over="ignore"):
        residuals = {
            name: _compute_rank_residuals(invert(outputs), target)
            for name, invert in _INVERSE_TRANSFORMS.items()
        }
    errors = {name: np.abs(values) for name, values in residuals.items()}
    best_transform = min(errors, key=lambda name: errors[name].mean())
    # For a large target, log and log1p are indistinguishable.
    if not _is_far_lower(errors[best_transform], errors[LOG], max_ratio=0.95):
        best_transform = LOG
    identity_errors = np.abs(_compute_rank_residuals(outputs, target))
    is_calibrated = abs(residuals[best_transform].mean()) < MAX_RANK_BIAS
    return (
        best_transform
        if is_calibrated and _is_far_lower(errors[best_transform], identity_errors)
        else None
    )


def check_target_units(outputs: np.ndarray, target: np.ndarray) -> None:
    """Raise if `outputs` correlate with `target` but lie outside its range."""
    if np.abs(_compute_rank_residuals(outputs, target)).mean() < DISJOINT_RANK_ERROR:
        return
    if np.ptp(outputs) and np.corrcoef(outputs, target)[0, 1] > MIN_CORRELATION:
        raise XaiCausalError(
            f"The model's outputs (mean {outputs.mean():.4g}) correlate with y (mean "
            f"{target.mean():.4g}) but are in other units, as with a transformed target or an "
            "omitted offset. Pass a function that returns predictions in the units of y, or set "
            'task="regression" to explain the outputs unchanged.'
        )


def _compute_rank_residuals(predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return residuals in quantiles of `target`, which heavy tails cannot dominate."""
    values, counts = np.unique(target, return_counts=True)
    midranks = (np.cumsum(counts) - counts / 2) / len(target)
    return np.interp(predictions, values, midranks) - np.interp(target, values, midranks)


def _is_far_lower(
    errors: np.ndarray, baseline_errors: np.ndarray, max_ratio: float = MAX_ERROR_RATIO
) -> bool:
    gains = baseline_errors.astype(float) - errors
    is_significant = gains.mean() > MIN_Z_SCORE * gains.std() / np.sqrt(len(gains))
    return bool(is_significant and errors.mean() < max_ratio * baseline_errors.mean())
