"""The penalized Gaussian regression scores of parent sets, in all resamples at once.

A search over a wide table scores 100,000 parent sets or more, which repays compilation. A narrow
table runs the same functions uncompiled, except that LAPACK replaces the elimination loops.
numba invalidates its cache by the file of the outermost function, so all of them are in this file.
"""

from collections.abc import Callable
from functools import cache
from math import log
from typing import Any

import numpy as np

NONLINEARITY_PENALTY = 0.3
_VARIANCE_JITTER = 1e-4  # This keeps the gain finite when the parents determine the child.
_RIDGE = 1e-9

# Each column's terms are consecutive. These are the fields of its row in `term_ranges`.
_START, _LINEAR_START, _NONLINEAR_START, _STOP = range(4)
# The nested models: no predictors, then dummies, linear terms and nonlinear terms are added.
_NULL, _CATEGORICAL, _LINEAR, _NONLINEAR = range(4)
_MODEL_COUNT = 4
# The scores of a parent set: its gain over no parents, its gain over its categorical members, and
# the score of the model with all nonlinear terms.
ADDITIVE_GAIN, NUMERIC_GAIN, NONLINEAR_SCORE = range(3)
SCORE_COUNT = 3


def score_parent_sets(
    covariances: np.ndarray,
    term_ranges: np.ndarray,
    resample_sizes: np.ndarray,
    coefficient_penalty: float,
    child: int,
    parent_sets: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `scores`, of shape (parent sets, SCORE_COUNT, resamples), with those of `child`.

    `covariances` is the result of `compute_covariances`. `parent_sets` is a concatenation of
    little-endian bitmasks, each of which has one bit per column, padded to whole bytes.
    """
    byte_count = (len(term_ranges) + 7) // 8
    resample_count = len(resample_sizes)
    model_scores = np.empty((_MODEL_COUNT, resample_count))
    terms = np.empty(term_ranges[-1, _STOP], np.int64)
    predictor_counts = np.empty(_MODEL_COUNT, np.int64)
    parents = np.empty(len(term_ranges), np.int64)
    response_count = term_ranges[child, _NONLINEAR_START] - term_ranges[child, _START]
    for set_index in range(len(scores)):
        parent_count = 0
        for byte_index in range(byte_count):
            byte = int(parent_sets[set_index * byte_count + byte_index])
            column = 8 * byte_index
            while byte:
                if byte & 1:
                    parents[parent_count] = column
                    parent_count += 1
                byte >>= 1
                column += 1

        term_count = 0
        for model in range(_MODEL_COUNT):
            for index in range(0 if model == _NULL else parent_count):
                parent = parents[index]
                for term in range(term_ranges[parent, model - 1], term_ranges[parent, model]):
                    terms[term_count] = term
                    term_count += 1
            predictor_counts[model] = term_count
        for index in range(response_count):
            terms[term_count + index] = term_ranges[child, _START] + index

        _compute_log_determinants(
            covariances, terms, predictor_counts, response_count, model_scores
        )
        for resample in _list_resample_indexers(resample_count):
            for model in range(_MODEL_COUNT):
                predictor_count = predictor_counts[model]
                # Bartlett's correction keeps many terms from overfitting few rows.
                effective_size = resample_sizes[resample] - (predictor_count + response_count) / 2
                penalty = coefficient_penalty * predictor_count * response_count
                log_likelihood = -0.5 * effective_size * model_scores[model, resample]
                model_scores[model, resample] = log_likelihood - penalty
            categorical_score = model_scores[_CATEGORICAL, resample]
            linear_score = model_scores[_LINEAR, resample]
            nonlinear_score = model_scores[_NONLINEAR, resample]
            # Non-Gaussian noise looks slightly nonlinear when the cause is regressed on the effect.
            # Nonlinear terms must therefore add a clear fraction of the numeric parents' gain.
            penalty = NONLINEARITY_PENALTY * np.maximum(linear_score - categorical_score, 0.0)
            best_score = np.maximum(linear_score, nonlinear_score - penalty)
            scores[set_index, ADDITIVE_GAIN, resample] = best_score - model_scores[_NULL, resample]
            scores[set_index, NUMERIC_GAIN, resample] = best_score - categorical_score
            scores[set_index, NONLINEAR_SCORE, resample] = nonlinear_score


@cache
def compile_score_parent_sets() -> Callable[..., None]:
    """Return `score_parent_sets` as a numba kernel."""
    from numba.extending import overload, register_jitable

    from xai_causal._utils.compiler import compile_kernel

    options: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}
    register_jitable(**options)(_eliminate_terms)
    overload(_compute_log_determinants, options, strict=False)(lambda *_: _eliminate_nested_models)
    overload(_list_resample_indexers, options, strict=False)(lambda _: lambda count: range(count))
    return compile_kernel(score_parent_sets, allocates=True)


def _list_resample_indexers(count: int) -> list[int | slice]:
    """Return indexers that cover all resamples. Compiled code takes one resample at a time."""
    return [slice(None) if count > 1 else 0]


def _compute_log_determinants(
    covariances: np.ndarray,
    terms: np.ndarray,
    predictor_counts: np.ndarray,
    response_count: int,
    result: np.ndarray,
) -> None:
    """Fill `result` with the log determinant of each model's residual covariance in each resample.

    `terms` lists the predictors, of which each model uses a prefix, and then the responses.
    """
    predictor_count = predictor_counts[-1]
    terms = terms[: predictor_count + response_count]
    rows = np.maximum.outer(terms, terms)
    matrices = covariances[rows * (rows + 1) // 2 + np.minimum.outer(terms, terms)].T
    matrices += np.diag([_RIDGE] * predictor_count + [_VARIANCE_JITTER] * response_count)
    factors = np.linalg.cholesky(matrices)[:, predictor_count:]  # (resamples, responses, terms)
    for model, count in enumerate(predictor_counts.tolist()):
        if model > 0 and count == predictor_counts[model - 1]:
            result[model] = result[model - 1]
            continue
        residual = factors[:, :, count:] @ factors[:, :, count:].mT
        is_scalar = response_count == 1
        result[model] = np.log(residual[:, 0, 0]) if is_scalar else np.linalg.slogdet(residual)[1]


def _eliminate_nested_models(
    covariances: np.ndarray,
    terms: np.ndarray,
    predictor_counts: np.ndarray,
    response_count: int,
    result: np.ndarray,
) -> None:
    """The compiled form of `_compute_log_determinants`: Gaussian elimination, model by model."""
    resample_count = covariances.shape[1]
    predictor_count = predictor_counts[-1]
    size = predictor_count + response_count
    matrix = np.empty((size, size, resample_count))
    residual = np.empty((response_count, response_count, resample_count))
    for row in range(size):
        for column in range(row, size):
            larger = max(terms[row], terms[column])
            packed_index = np.uint64(larger * (larger + 1) // 2 + min(terms[row], terms[column]))
            for resample in range(resample_count):
                matrix[row, column, resample] = covariances[packed_index, resample]
        for resample in range(resample_count):
            matrix[row, row, resample] += _RIDGE if row < predictor_count else _VARIANCE_JITTER

    for model in range(_MODEL_COUNT):
        eliminated_count = predictor_counts[max(model - 1, 0)]
        if model > 0 and eliminated_count == predictor_counts[model]:
            for resample in range(resample_count):
                result[model, resample] = result[model - 1, resample]
            continue
        _eliminate_terms(matrix, eliminated_count, predictor_counts[model])
        for row in range(response_count):
            for column in range(row, response_count):
                for resample in range(resample_count):
                    residual[row, column, resample] = matrix[
                        predictor_count + row, predictor_count + column, resample
                    ]
        _eliminate_terms(residual, predictor_counts[_NULL], response_count)
        for resample in range(resample_count):
            result[model, resample] = 0.0
            for row in range(response_count):
                result[model, resample] += log(max(residual[row, row, resample], _RIDGE))


def _eliminate_terms(matrix: np.ndarray, start: int, stop: int) -> None:
    """Regress the terms from `start` to `stop` out of all later ones, in the upper triangle.

    The innermost loop runs over the contiguous axis, and unsigned indices let it vectorize.
    """
    size, _, resample_count = matrix.shape
    for pivot in range(max(start, 0), stop):
        for row in range(pivot + 1, size):
            if resample_count == 1:
                slope = matrix[pivot, row, 0] / max(matrix[pivot, pivot, 0], _RIDGE)
                for column in range(np.uint64(row), np.uint64(size)):
                    matrix[row, column, 0] -= slope * matrix[pivot, column, 0]
                continue
            for resample in range(resample_count):  # The unused lower triangle holds the slopes.
                variance = max(matrix[pivot, pivot, resample], _RIDGE)
                matrix[row, pivot, resample] = matrix[pivot, row, resample] / variance
            for column in range(np.uint64(row), np.uint64(size)):
                for resample in range(resample_count):
                    update = matrix[row, pivot, resample] * matrix[pivot, column, resample]
                    matrix[row, column, resample] -= update
