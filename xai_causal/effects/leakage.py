"""Detection of target leakage: a column, or a pair of columns, that gives the outcome away."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

MIN_RANK_CORRELATION = 0.995
MIN_MATCH_FRACTION = 0.95  # of the rows whose outcome is not its most frequent value
MATCH_TOLERANCE = 1e-3  # of the outcome's median absolute deviation; allows for rounding
# The limits on a column's classification errors, as fractions of those of the majority class.
MAX_ERROR_RATIO = 0.05
MAX_COPY_ERROR_RATIO = 1 / 3  # for a column with no more values than the outcome, plus missing
MAX_COPY_ERROR_RATE = 0.04  # of all rows, for such a column
MIN_INFORMATIVE_ROWS = 10  # fewer rows outside the most frequent outcome may match by chance
SCREENING_ROW_COUNT = 12  # this many rows rule out nearly every pair
OPERATIONS: tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], ...] = (
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
)

type Leak = tuple[str, ...]


def find_class_leaks(columns: Mapping[str, np.ndarray], classes: np.ndarray) -> list[Leak]:
    """Return the columns that predict the class indices. A column holds numbers or level codes."""
    class_counts = np.bincount(classes)
    majority_error_count = len(classes) - class_counts.max()
    if majority_error_count < MIN_INFORMATIVE_ROWS:
        return []
    max_error_count = MAX_ERROR_RATIO * majority_error_count
    max_copy_error_count = max(
        max_error_count,
        min(MAX_COPY_ERROR_RATIO * majority_error_count, MAX_COPY_ERROR_RATE * len(classes)),
    )
    # Tied rows are compared in a random order, since the rows may be sorted by class.
    row_order = np.random.default_rng(0).random(len(classes)).argsort()
    shuffled_classes = classes[row_order]
    leaks: list[Leak] = []
    for name, values in columns.items():
        codes, levels = pd.factorize(values[row_order], sort=True, use_na_sentinel=False)
        is_copy = len(levels) <= np.count_nonzero(class_counts) + 1
        error_count = _count_classification_errors(codes, shuffled_classes)
        if error_count <= (max_copy_error_count if is_copy else max_error_count):
            leaks.append((name,))
    return leaks


def find_numeric_leaks(columns: Mapping[str, np.ndarray], outcome: np.ndarray) -> list[Leak]:
    """Return the numeric columns, or else the pairs of them, that reproduce `outcome`."""
    values, counts = np.unique(outcome, return_counts=True)
    informative_rows = np.flatnonzero(outcome != values[counts.argmax()])
    if len(informative_rows) < MIN_INFORMATIVE_ROWS or not columns:
        return []
    expected = outcome[informative_rows]
    tolerance = MATCH_TOLERANCE * np.median(np.abs(expected - np.median(expected)))
    outcome_ranks = pd.Series(outcome).rank().to_numpy()
    leaks: list[Leak] = [
        (name,)
        for name, column in columns.items()
        if _is_match(column[informative_rows], expected, tolerance)
        or _has_same_ranks(column, outcome_ranks)
    ]
    names = [name for name in columns if (name,) not in leaks]
    if len(names) > 1:
        matrix = np.array([columns[name][informative_rows] for name in names])
        pairs = sorted(set(_iter_matching_pairs(matrix, expected, tolerance)))
        leaks += [(names[first], names[second]) for first, second in pairs]
    return leaks


def _count_classification_errors(codes: np.ndarray, classes: np.ndarray) -> int:
    """Return the errors of the better of two rules: by equal value, or by adjacent value."""
    class_count = classes.max() + 1
    cells, cell_counts = np.unique(codes * class_count + classes, return_counts=True)
    majority_counts = np.zeros(codes.max() + 1, dtype=int)
    np.maximum.at(majority_counts, cells // class_count, cell_counts)
    # A value that one row holds predicts nothing, or else an identifier would be a leak.
    lookup_error_count = len(codes) - majority_counts[majority_counts > 1].sum()
    narrow_codes = codes.astype(np.min_scalar_type(codes.max()))  # up to 16 bits are radix sorted
    sorted_classes = classes[narrow_codes.argsort(stable=True)]
    return int(min(lookup_error_count, np.count_nonzero(np.diff(sorted_classes))))


def _is_match(values: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    return bool(np.mean(np.abs(values - expected) <= tolerance) >= MIN_MATCH_FRACTION)


def _has_same_ranks(column: np.ndarray, outcome_ranks: np.ndarray) -> bool:
    is_present = ~np.isnan(column)
    if is_present.mean() < MIN_MATCH_FRACTION:
        return False
    ranks = pd.Series(column[is_present]).rank()
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column gives NaN
        correlation = np.corrcoef(ranks, outcome_ranks[is_present])[0, 1]
    return bool(abs(correlation) > MIN_RANK_CORRELATION)


def _iter_matching_pairs(
    matrix: np.ndarray, expected: np.ndarray, tolerance: float
) -> Iterator[tuple[int, int]]:
    """Yield the ascending index pairs of `matrix` (columns, rows) that combine to `expected`."""
    screening_rows = np.linspace(0, len(expected) - 1, SCREENING_ROW_COUNT).astype(int)
    screened = matrix[:, screening_rows]
    for operation in OPERATIONS:
        for first in range(len(matrix)):
            with np.errstate(all="ignore"):  # an undefined result matches nothing
                errors = np.abs(operation(screened[first], screened) - expected[screening_rows])
                candidates = np.flatnonzero((errors <= tolerance).mean(axis=1) > 0.6)
                matches = [
                    second
                    for second in candidates.tolist()
                    if second != first
                    and _is_match(operation(matrix[first], matrix[second]), expected, tolerance)
                ]
            yield from ((min(first, second), max(first, second)) for second in matches)
