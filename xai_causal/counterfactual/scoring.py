"""Scores counterfactuals, without building a frame if an engine has parsed the model.

A Pipeline's preprocessing costs milliseconds per call, even for few rows. The preprocessed columns
of each training value are therefore cached, and affine preprocessing is extended to other values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xai_causal.attribution.attributor import Attributor
from xai_causal.attribution.engine import ParsedModel
from xai_causal.constraints.kinds import is_equal_or_both_nan
from xai_causal.counterfactual.domains import FeatureDomain
from xai_causal.counterfactual.lookup import Cells, ValueIndex, select_cells
from xai_causal.counterfactual.rows import CounterfactualRows
from xai_causal.data.feature_groups import JointGroup
from xai_causal.models.predictor import Predictor

MIN_AFFINE_FIT_VALUES = 20  # fewer distinct values could be collinear by chance


class _FeatureEncoding(NamedTuple):
    """One feature's preprocessing. Training values are exact, since trees may split on them."""

    column_indices: np.ndarray  # in the preprocessed matrix
    encoded_values: np.ndarray  # ascending, without NaN
    matrix_values: np.ndarray  # (entries, columns), for the entries of a `ValueIndex`
    is_known: np.ndarray  # (entries,)
    affine_coefficients: np.ndarray | None  # (2, columns): slopes, then intercepts


@dataclass(frozen=True, eq=False)
class FeatureEncodings:
    """The lookup tables from encoded feature values to the parsed model's input matrix.

    A feature has any number of preprocessed columns, so the tables are flat arrays with offsets.
    """

    parsed_model: ParsedModel
    dtype: np.dtype
    value_index: ValueIndex
    is_known: np.ndarray  # (entries,)
    entry_offsets: np.ndarray  # (entries,), into `matrix_values`
    matrix_values: np.ndarray
    is_affine: np.ndarray  # (features,)
    column_counts: np.ndarray  # (features,)
    column_offsets: np.ndarray  # (features,), into the next two
    column_indices: np.ndarray
    affine_coefficients: np.ndarray  # (2, columns)

    def fill_matrix(self, matrix: np.ndarray, cells: Cells) -> np.ndarray:
        """Write `cells` to `matrix`, and return a mask of the rows that it cannot fill."""
        entries, is_known = self.value_index.find_entries(cells)
        is_known &= self.is_known[entries]
        column_counts = self.column_counts[cells.feature_indices]
        cell_indices = np.repeat(np.arange(len(entries)), column_counts)
        positions = (
            np.arange(len(cell_indices)) - (column_counts.cumsum() - column_counts)[cell_indices]
        )
        columns = self.column_offsets[cells.feature_indices][cell_indices] + positions
        values = self.matrix_values[self.entry_offsets[entries][cell_indices] + positions]
        slopes, intercepts = self.affine_coefficients[:, columns]
        affine_values = cells.values[cell_indices] * slopes + intercepts
        matrix_cells = (cells.row_indices[cell_indices], self.column_indices[columns])
        matrix[matrix_cells] = np.where(is_known[cell_indices], values, affine_values)

        is_extended = self.is_affine[cells.feature_indices] & ~np.isnan(cells.values)
        is_incomplete = np.zeros(len(matrix), dtype=bool)
        is_incomplete[cells.row_indices[~is_known & ~is_extended & (column_counts > 0)]] = True
        return is_incomplete


@dataclass(frozen=True, eq=False)
class CounterfactualScorer:
    rows: CounterfactualRows
    predictor: Predictor
    original_outputs: np.ndarray
    encodings: FeatureEncodings | None = None  # None to call the real model
    original_matrix: np.ndarray | None = None  # the preprocessed rows, if there are `encodings`

    def predict_outputs(
        self, row_indices: np.ndarray, modified: np.ndarray, changed_cells: Cells | None = None
    ) -> np.ndarray:
        """Return the outputs for `modified`, the counterfactuals of the rows at `row_indices`."""
        if self.encodings is None or self.original_matrix is None:
            return self.predictor.model(self.rows.build_frame(row_indices, modified))
        if changed_cells is None:
            original = self.rows.original_values[row_indices]
            changed_cells = select_cells(modified, ~is_equal_or_both_nan(modified, original))
        parsed_model = self.encodings.parsed_model
        matrix = self.original_matrix[row_indices]
        is_incomplete = self.encodings.fill_matrix(matrix, changed_cells)
        if is_incomplete.any():
            frame = self.rows.build_frame(row_indices[is_incomplete], modified[is_incomplete])
            matrix[is_incomplete] = parsed_model.encode_rows(frame)
        return parsed_model(matrix)

    def find_mismatched_rows(
        self, row_indices: np.ndarray, modified: np.ndarray, model_outputs: np.ndarray
    ) -> list[int]:
        """Return the row indices where `predict_outputs` differs from `model_outputs`."""
        if self.encodings is None:
            return []
        parsed_outputs = self.predict_outputs(row_indices, modified)
        is_mismatched = self.encodings.parsed_model.find_mismatches(parsed_outputs, model_outputs)
        return sorted(set(row_indices[is_mismatched].tolist()))


def build_scorer(
    rows: CounterfactualRows, predictor: Predictor, encodings: FeatureEncodings | None
) -> CounterfactualScorer:
    if encodings is None:
        return CounterfactualScorer(rows, predictor, predictor.model(rows.frame))
    parsed_model = encodings.parsed_model
    values = rows.original_values
    matrix = np.zeros((len(values), len(parsed_model.feature_indices)), encodings.dtype)
    is_incomplete = encodings.fill_matrix(matrix, select_cells(values))
    if is_incomplete.any():
        matrix[is_incomplete] = parsed_model.encode_rows(rows.frame[is_incomplete])
    return CounterfactualScorer(rows, predictor, parsed_model(matrix), encodings, matrix)


def build_feature_encodings(
    domains: Mapping[str, FeatureDomain], attributor: Attributor
) -> FeatureEncodings | None:
    """Return the lookup tables, or None if no engine has parsed the model."""
    parsed_model = attributor.engine.parsed_model
    if parsed_model is None:
        return None
    problem = attributor.problem
    matrix = parsed_model.encode_rows(problem.training_sample)
    feature_by_column = np.asarray(attributor.model_feature_indices)[parsed_model.feature_indices]
    encodings = []
    for feature_index, (name, domain) in enumerate(domains.items()):
        column_indices = np.flatnonzero(feature_by_column == feature_index)
        is_joint = isinstance(problem.feature_groups.groups.get(name), JointGroup)
        encodings.append(_fit_feature_encoding(domain, matrix, column_indices, is_joint=is_joint))

    column_counts = np.array([len(encoding.column_indices) for encoding in encodings])
    entry_widths = np.repeat(column_counts, [len(encoding.is_known) for encoding in encodings])
    affine_coefficients = [
        np.zeros((2, count))
        if encoding.affine_coefficients is None
        else encoding.affine_coefficients
        for encoding, count in zip(encodings, column_counts, strict=True)
    ]
    return FeatureEncodings(
        parsed_model=parsed_model,
        dtype=matrix.dtype,
        value_index=ValueIndex.from_values([encoding.encoded_values for encoding in encodings]),
        is_known=np.concatenate([encoding.is_known for encoding in encodings]),
        entry_offsets=entry_widths.cumsum() - entry_widths,
        matrix_values=np.concatenate([encoding.matrix_values.ravel() for encoding in encodings]),
        is_affine=np.array([encoding.affine_coefficients is not None for encoding in encodings]),
        column_counts=column_counts,
        column_offsets=column_counts.cumsum() - column_counts,
        column_indices=np.concatenate([encoding.column_indices for encoding in encodings]),
        affine_coefficients=np.hstack(affine_coefficients),
    )


def _fit_feature_encoding(
    domain: FeatureDomain, matrix: np.ndarray, column_indices: np.ndarray, *, is_joint: bool
) -> _FeatureEncoding:
    column = domain.column
    values, first_rows = np.unique(domain.encoded_data, return_index=True)
    # The code of an unknown level, an id or a joint group does not determine the columns.
    is_identified = (column.is_ordered | ~(values < 0)) & (column.is_usable and not is_joint)
    values = values[is_identified]
    known_values = matrix[np.ix_(first_rows[is_identified], column_indices)]
    affine = _fit_affine_encoding(values, known_values) if column.is_ordered else None

    is_missing = np.isnan(values)
    entry_count = (~is_missing).sum() + 2
    entries = np.where(is_missing, entry_count - 1, np.arange(len(values)))
    matrix_values = np.zeros((entry_count, len(column_indices)), matrix.dtype)
    matrix_values[entries] = known_values
    is_known = np.isin(range(entry_count), entries)
    return _FeatureEncoding(column_indices, values[~is_missing], matrix_values, is_known, affine)


def _fit_affine_encoding(values: np.ndarray, matrix_values: np.ndarray) -> np.ndarray | None:
    """Return the slopes and intercepts, or None unless `matrix_values` is affine in `values`."""
    is_present = ~np.isnan(values)
    inputs = values[is_present]
    targets = matrix_values[is_present].astype(float)
    if len(inputs) < MIN_AFFINE_FIT_VALUES or not np.isfinite(targets).all():
        return None
    slopes = (targets[-1] - targets[0]) / (inputs[-1] - inputs[0])
    intercepts = targets[0] - slopes * inputs[0]
    errors = np.abs(np.outer(inputs, slopes) + intercepts - targets)
    is_affine = (errors <= 1e-6 * np.abs(targets).max(axis=0)).all()
    return np.array([slopes, intercepts]) if is_affine else None
