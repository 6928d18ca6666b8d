import numpy as np
import pytest
from sklearn.linear_model import Ridge

from xai_causal.effects.least_squares import fit_least_squares, solve_normal_equations


def test_ridge_matches_scikit_learn_for_each_problem_of_a_batch():
    rng = np.random.default_rng(0)
    designs = rng.normal(size=(3, 20, 4))
    targets = rng.normal(size=(3, 20, 2))
    coefficients = fit_least_squares(designs, targets, ridge_penalty=0.5)
    for design, target, actual in zip(designs, targets, coefficients, strict=True):
        expected = Ridge(alpha=0.5, fit_intercept=False).fit(design, target).coef_.T
        assert actual == pytest.approx(expected)


def test_duplicate_columns_get_the_minimum_norm_solution():
    column = np.arange(5.0)
    design = np.column_stack([column, column])
    target = 2 * column
    assert fit_least_squares(design, target) == pytest.approx([1, 1])
    assert solve_normal_equations(design.T @ design, design.T @ target) == pytest.approx([1, 1])
