"""Ordinary and ridge least squares, from a design matrix or from a Gram matrix.

No intercept is added: center the inputs, or include a constant column.
"""

import numpy as np


def fit_least_squares(
    design: np.ndarray, targets: np.ndarray, *, ridge_penalty: float = 0.0, rcond: float = 1e-9
) -> np.ndarray:
    """Return the `b` that minimizes `|targets - design @ b|^2 + ridge_penalty * |b|^2`.

    `design` is (rows, terms) and `targets` is (rows,) or (rows, outputs). With a positive
    `ridge_penalty`, both may have leading batch axes. Without one, singular values below `rcond`
    times the largest count as zero, and the minimum-norm solution is returned.
    """
    if ridge_penalty > 0:
        gram = design.mT @ design
        return solve_normal_equations(gram, design.mT @ targets, ridge_penalty=ridge_penalty)
    return np.linalg.lstsq(design, targets, rcond=rcond)[0]


def solve_normal_equations(
    gram: np.ndarray, cross_products: np.ndarray, *, ridge_penalty: float = 0.0
) -> np.ndarray:
    """Return the `b` that solves `(gram + ridge_penalty * I) @ b = cross_products`.

    `gram` is `X.T @ X`, (terms, terms), and `cross_products` is `X.T @ y`, (terms,) or
    (terms, outputs). With a positive `ridge_penalty`, both may have leading batch axes. Without
    one, a singular `gram` gives the minimum-norm solution.
    """
    if ridge_penalty > 0:
        return np.linalg.solve(gram + ridge_penalty * np.eye(gram.shape[-1]), cross_products)
    return np.linalg.lstsq(gram, cross_products)[0]
