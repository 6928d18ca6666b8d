"""Infer the numeric features that are sums or products of other features."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from xai_causal.constraints.kinds import (
    Coefficient,
    Constraint,
    EncodedColumns,
    EquivalenceConstraint,
    FormulaConstraint,
)
from xai_causal.data.schema import Schema
from xai_causal.effects.least_squares import solve_normal_equations

MAX_RESIDUAL_VARIANCE = 0.003  # This fraction of the variance may be rounding or a changed price.
EXACT_RESIDUAL_VARIANCE = 1e-6  # Below this fraction, coefficients need not be integers.
INTEGER_TOLERANCE = 0.03  # A coefficient or exponent this close to an integer is rounded.
MAX_FORMULA_INPUTS = 12
MAX_MISSING_FRACTION = 0.02  # Of a feature's values. In a product, non-positive values count too.
MAX_LEVELS = 24
MIN_ROWS_PER_TERM = 3  # With fewer rows, a regression would fit any column.
RESIDUAL_MARGIN_FACTOR = 1.5  # New rows may exceed the largest observed residual by this factor.
# Noisy measurements of one quantity fit each other, and each further one helps only a little.
MIN_VARIANCE_REDUCTION = 10  # An approximate formula divides its best input's residuals by this.
MAX_INPUT_CORRELATION = 0.3  # Above this, an input may as well be the result minus the others.
_RIDGE = 1e-10


@dataclass(frozen=True)
class _TermCorrelations:
    """The correlations of the regression terms: numeric features, and dummies of categories."""

    matrix: np.ndarray  # (terms, terms)
    stds: np.ndarray  # (terms,)
    indices: dict[str, list[int]]  # The term indices of each feature.
    names: list[str]  # The feature of each term.

    def fit_regression(self, result: str, inputs: Sequence[str]) -> tuple[float, dict[int, float]]:
        """Return the unexplained fraction of variance, and each term's standardized slope."""
        (response,) = self.indices[result]
        predictors = [index for name in inputs for index in self.indices[name]]
        gram = self.matrix[np.ix_(predictors, predictors)]
        cross_products = self.matrix[predictors, response]
        slopes = solve_normal_equations(gram, cross_products, ridge_penalty=_RIDGE)
        residual_variance = self.matrix[response, response] + _RIDGE - slopes @ cross_products
        return residual_variance, dict(zip(predictors, slopes, strict=True))


def find_formula_constraints(columns: EncodedColumns, schema: Schema) -> list[Constraint]:
    """Return an acyclic set of formulas, with each formula after those of its inputs.

    Among rearrangements of one formula, the one with unit coefficients is preferred, and then the
    one whose result is the last column.
    """
    candidates = [
        *_iter_formulas(columns, schema, is_product=False),
        *_iter_formulas(columns, schema, is_product=True),
    ]
    column_indices = {name: index for index, name in enumerate(columns)}

    def get_sort_key(formula: FormulaConstraint) -> tuple[bool, bool, int, int]:
        has_unit_coefficients = all(
            isinstance(coefficient, tuple) or coefficient == 1
            for coefficient in formula.terms.values()
        )
        term_count = len(formula.terms)
        result_index = column_indices[formula.result]
        return term_count > 1, not has_unit_coefficients, term_count, -result_index

    constraints: list[Constraint] = []
    inputs_by_result: dict[str, Collection[str]] = {}
    for formula in sorted(candidates, key=get_sort_key):
        is_redundant = any(set(other.facts) <= set(formula.facts) for other in constraints)
        if is_redundant or formula.result in inputs_by_result:
            continue
        try:
            TopologicalSorter(inputs_by_result | {formula.result: formula.terms}).prepare()
        except CycleError:
            continue
        inputs_by_result[formula.result] = formula.terms
        constraints.append(_simplify_formula(formula, columns))
    order = list(TopologicalSorter(inputs_by_result).static_order())
    return sorted(constraints, key=lambda constraint: max(map(order.index, constraint.facts)))


def fit_residual_bounds(formula: FormulaConstraint, columns: EncodedColumns) -> FormulaConstraint:
    """Return `formula` with bounds that cover its residuals on `columns`, plus a margin."""
    residuals = formula.compute_residual(columns)
    residuals = residuals[np.isfinite(residuals)]
    median = float(np.median(residuals)) if len(residuals) else 0.0
    scale = 1 if formula.is_product else np.nanmax(np.abs(columns[formula.result]))
    max_deviation = np.abs(residuals - median).max(initial=0)
    radius = float(RESIDUAL_MARGIN_FACTOR * max_deviation + 1e-6 * scale)
    return replace(formula, low=median - radius, high=median + radius)


def _simplify_formula(formula: FormulaConstraint, columns: EncodedColumns) -> Constraint:
    """Convert a formula that only changes units to an equivalence, which has no direction."""
    name, coefficient = next(iter(formula.terms.items()))
    if len(formula.terms) > 1 or formula.is_product or isinstance(coefficient, tuple):
        return formula
    extreme_rows = [np.nanargmin(columns[name]), np.nanargmax(columns[name])]
    points = np.column_stack([columns[name], columns[formula.result]])[extreme_rows]
    pairs = tuple(map(tuple, points.tolist()))
    return EquivalenceConstraint((name, formula.result), pairs, is_linear=True)


def _iter_formulas(
    columns: EncodedColumns, schema: Schema, *, is_product: bool
) -> Iterator[FormulaConstraint]:
    """Yield each feature that a sparse linear regression fits, on a log scale for products."""
    numeric_columns = {}
    for name, values in columns.items():
        if schema[name].kind == "number":
            with np.errstate(all="ignore"):
                transformed = np.log(values) if is_product else values
            if np.mean(~np.isfinite(transformed)) <= MAX_MISSING_FRACTION:
                numeric_columns[name] = transformed
    if not numeric_columns:
        return
    terms = _build_terms(numeric_columns, {} if is_product else columns, schema)
    if not terms:
        return
    correlations = _compute_term_correlations(terms)
    regularized_matrix = correlations.matrix + _RIDGE * np.eye(len(correlations.matrix))
    min_residual_variances = 1 / np.linalg.inv(regularized_matrix).diagonal()

    for result, values in numeric_columns.items():
        (response,) = correlations.indices[result]
        if min_residual_variances[response] > MAX_RESIDUAL_VARIANCE:
            continue
        if len(np.unique(values)) <= MAX_LEVELS // 2:
            continue
        coefficients = _fit_coefficients(correlations, result, numeric_columns)
        if coefficients:
            is_directed = _is_direction_identified(correlations, result, coefficients)
            formula = FormulaConstraint(result, coefficients, is_product, is_directed=is_directed)
            yield fit_residual_bounds(formula, columns)


def _is_direction_identified(
    correlations: _TermCorrelations, result: str, coefficients: dict[str, Coefficient]
) -> bool:
    """Return whether the formula is exact, or `result` is a collider of its numeric inputs.

    The inputs of a collider are weakly correlated, and each varies less than the result. Any
    rearrangement then has more strongly correlated inputs.
    """
    residual_variance, slopes = correlations.fit_regression(result, list(coefficients))
    if residual_variance < EXACT_RESIDUAL_VARIANCE:
        return True
    indices = [
        correlations.indices[name][0]
        for name, coefficient in coefficients.items()
        if not isinstance(coefficient, tuple)
    ]
    input_correlations = np.triu(correlations.matrix[np.ix_(indices, indices)], k=1)
    are_weakly_correlated = (np.abs(input_correlations) <= MAX_INPUT_CORRELATION).all()
    return bool(are_weakly_correlated and all(abs(slopes[index]) < 1 for index in indices))


def _build_terms(
    numeric_columns: EncodedColumns, other_columns: EncodedColumns, schema: Schema
) -> dict[str, np.ndarray]:
    """Return each feature's (terms, complete rows) array, or none if there are too few rows."""
    is_complete = np.isfinite(list(numeric_columns.values())).all(axis=0)
    max_terms = is_complete.sum() // MIN_ROWS_PER_TERM
    numeric_terms = {name: values[None, is_complete] for name, values in numeric_columns.items()}
    terms = dict(numeric_terms)
    for name, column in schema.items():
        if name in other_columns and not column.is_ordered and len(column.levels) <= MAX_LEVELS:
            codes = np.arange(1, len(column.levels))
            terms[name] = other_columns[name][is_complete] == codes[:, None]
    if sum(map(len, terms.values())) > max_terms:
        terms = numeric_terms
    return terms if len(terms) <= max_terms else {}


def _compute_term_correlations(terms: dict[str, np.ndarray]) -> _TermCorrelations:
    indices = {}
    offset = 0
    for name, block in terms.items():
        indices[name] = list(range(offset, offset + len(block)))
        offset += len(block)
    design = np.vstack(list(terms.values())).astype(float)
    # Scaling first prevents overflow in squares.
    magnitudes = np.abs(design).max(axis=1, keepdims=True).clip(1e-300)
    design /= magnitudes
    design -= design.mean(axis=1, keepdims=True)
    stds = design.std(axis=1, keepdims=True).clip(1e-12)
    design /= stds
    matrix = design @ design.T / design.shape[1]
    names = [name for name, block in terms.items() for _ in block]
    return _TermCorrelations(matrix, (magnitudes * stds)[:, 0], indices, names)


def _fit_coefficients(
    correlations: _TermCorrelations, result: str, numeric_names: Collection[str]
) -> dict[str, Coefficient]:
    """Return the terms of a formula for `result`, or none if no formula fits closely enough."""
    inputs = _select_inputs(correlations, result)
    residual_variance, slopes = correlations.fit_regression(result, inputs)
    if not inputs or residual_variance > MAX_RESIDUAL_VARIANCE:
        return {}
    is_exact = residual_variance < EXACT_RESIDUAL_VARIANCE
    null_variance = min(correlations.fit_regression(result, [name])[0] for name in inputs)
    if not is_exact and null_variance < MIN_VARIANCE_REDUCTION * residual_variance:
        return {}
    (response,) = correlations.indices[result]
    coefficients: dict[str, Coefficient] = {}
    rounded: dict[str, Coefficient] = {}
    are_integers = True
    for name in inputs:
        amounts = [
            float(slopes[index] * correlations.stds[response] / correlations.stds[index])
            for index in correlations.indices[name]
        ]
        if name in numeric_names:
            (amount,) = amounts
            coefficients[name] = amount
            rounded[name] = float(round(amount))
            are_integers &= round(amount) != 0 and abs(amount - round(amount)) < INTEGER_TOLERANCE
        else:
            coefficients[name] = (0.0, *amounts)
    if are_integers:
        return coefficients | rounded
    return coefficients if is_exact else {}


def _select_inputs(correlations: _TermCorrelations, result: str) -> list[str]:
    """Select the inputs of `result` by forward selection and then backward elimination."""

    def compute_residual_variance(inputs: list[str]) -> float:
        return correlations.fit_regression(result, inputs)[0]

    indices = correlations.indices
    (response,) = indices[result]
    matrix = correlations.matrix
    selected: list[str] = []
    is_candidate = np.arange(len(matrix)) != response
    # The covariance given the selected features is `matrix - factors.T @ factors`.
    factors = np.empty((0, len(matrix)))
    while len(selected) < MAX_FORMULA_INPUTS and is_candidate.any():
        covariances = matrix[response] - factors[:, response] @ factors
        if covariances[response] <= EXACT_RESIDUAL_VARIANCE / 100:
            break
        variances = matrix.diagonal() - (factors**2).sum(axis=0)
        term_gains = covariances**2 / (np.abs(variances) + 1e-8)
        best = correlations.names[np.where(is_candidate, term_gains, -1).argmax()]
        if compute_residual_variance([*selected, best]) > 0.96 * covariances[response]:
            break
        selected.append(best)
        is_candidate[indices[best]] = False
        for index in indices[best]:
            cross = matrix[index] - factors[:, index] @ factors
            factors = np.vstack([factors, cross / np.sqrt(abs(cross[index]) + _RIDGE)])
    for name in list(selected):
        reduced = [other for other in selected if other != name]
        if compute_residual_variance(reduced) < 1.1 * compute_residual_variance(selected) + 1e-8:
            selected = reduced
    return [name for name in indices if name in selected]
