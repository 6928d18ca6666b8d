"""Find equivalent columns and functional dependencies."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from xai_causal.constraints.equivalence import (
    MAX_CODE_CARDINALITY,
    encode_partition,
    find_equivalent_columns,
)
from xai_causal.data.bins import compute_total_entropy
from xai_causal.discovery.sample import DiscoverySample, Variable, standardize_values
from xai_causal.effects.leakage import Leak, find_class_leaks, find_numeric_leaks
from xai_causal.graph.structure import Note

MIN_MISSING_AGREEMENT = 0.95  # The fraction of rows where equivalent columns are missing alike.
MIN_RANK_CORRELATION = 0.995
MIN_LINEAR_CORRELATION = 0.999_999  # Pearson's r between one quantity in two units.
_MIN_EVIDENCE_BITS = 30  # A dependency must be this much less likely than chance agreement.
_SCREENING_ROWS = 256  # This many rows rule out nearly every pair.


def find_redundancies(sample: DiscoverySample) -> list[Note]:
    """Return notes of kind "equal", "nested" and "leak".

    The first column of an "equal" note represents the others in the search.
    """
    features = sample.variables[:-1]
    partitions = [encode_partition(feature.unbinned_values) for feature in features]
    categorical = {
        index for index, feature in enumerate(features) if feature.numeric_values is None
    }
    dependencies = _find_functional_dependencies(partitions, categorical)

    # A categorical column represents its numeric code. Two numeric columns that only change on
    # the same rows, such as the area and the population of a county, are not equivalent.
    representatives = find_equivalent_columns(dict(enumerate(partitions)))
    equivalent_pairs = {
        (first, second)
        for first, second in dependencies
        if representatives[first] == representatives[second]
        and first in categorical
        and (first < second or second not in categorical)
    }
    equivalent_pairs |= _find_collinear_pairs(features)

    groups: dict[int, list[int]] = {}
    redundant: set[int] = set()
    for first, second in sorted(equivalent_pairs):
        if first not in redundant and second not in redundant:
            groups.setdefault(first, [first]).append(second)
            redundant.add(second)

    def build_note(kind: str, indices: Sequence[int]) -> Note:
        return Note(kind, tuple(features[index].name for index in indices))

    notes = [build_note("equal", group) for group in groups.values()]
    notes += [
        build_note("nested", pair) for pair in sorted(dependencies) if redundant.isdisjoint(pair)
    ]
    notes += [Note("leak", leak) for leak in _find_leaks(sample)]
    return notes


def _find_functional_dependencies(
    partitions: Sequence[np.ndarray], categorical: set[int]
) -> set[tuple[int, int]]:
    """Return the (determinant, dependent) index pairs that include a categorical column."""
    screening_codes = np.array([codes[:_SCREENING_ROWS] for codes in partitions])
    dependencies = set()
    for determinant, codes in enumerate(screening_codes):
        if partitions[determinant].max() >= MAX_CODE_CARDINALITY:
            continue
        # Each row is compared with the first row that has the same value of the determinant.
        first_rows = np.unique(codes, return_index=True)[1][codes]
        is_consistent = (screening_codes[:, first_rows] == screening_codes).all(1)
        for dependent in np.flatnonzero(is_consistent).tolist():
            if determinant == dependent or categorical.isdisjoint((determinant, dependent)):
                continue
            if _has_functional_dependency(partitions[determinant], partitions[dependent]):
                dependencies.add((determinant, dependent))
    return dependencies


def _has_functional_dependency(determinant: np.ndarray, dependent: np.ndarray) -> bool:
    """Return whether `determinant` determines `dependent` on more rows than chance explains."""
    mapping = np.zeros(determinant.max() + 1, dtype=dependent.dtype)
    mapping[determinant] = dependent
    if (mapping[determinant] != dependent).any():
        return False
    is_repeated = np.bincount(determinant)[determinant] > 1
    explained_bits = compute_total_entropy(np.bincount(dependent[is_repeated]))
    mapping_bits = compute_total_entropy(np.bincount(mapping))
    return explained_bits - mapping_bits > _MIN_EVIDENCE_BITS


def _find_collinear_pairs(features: Sequence[Variable]) -> set[tuple[int, int]]:
    columns = {
        index: feature.numeric_values
        for index, feature in enumerate(features)
        if feature.numeric_values is not None
    }
    if len(columns) < 2:
        return set()
    unit_vectors = np.zeros((len(columns), len(features[0].codes)))
    for vector, values in zip(unit_vectors, columns.values(), strict=True):
        is_present = ~np.isnan(values)
        if is_present.any():
            vector[is_present] = standardize_values(values[is_present]) / np.sqrt(is_present.sum())
    is_collinear = np.abs(unit_vectors @ unit_vectors.T) > MIN_LINEAR_CORRELATION
    return {
        (first, second)
        for (row, first), (column, second) in combinations(enumerate(columns), 2)
        if is_collinear[row, column] and _is_rank_equivalent(columns[first], columns[second])
    }


def _is_rank_equivalent(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two columns rank nearly all rows alike, which a shared outlier cannot fake."""
    pair = pd.DataFrame({"first": first, "second": second})
    rank_correlation = pair.corr("spearman").to_numpy()[0, 1]
    missing_agreement = (np.isnan(first) == np.isnan(second)).mean()
    return bool(
        abs(rank_correlation) > MIN_RANK_CORRELATION and missing_agreement > MIN_MISSING_AGREEMENT
    )


def _find_leaks(sample: DiscoverySample) -> list[Leak]:
    *features, outcome = sample.variables
    if outcome.numeric_values is None:
        columns = {feature.name: feature.unbinned_values for feature in features}
        return find_class_leaks(columns, sample.outcome_classes)
    columns = {
        feature.name: feature.numeric_values
        for feature in features
        if feature.numeric_values is not None
    }
    return find_numeric_leaks(columns, outcome.numeric_values)
