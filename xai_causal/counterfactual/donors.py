"""Predictive mean matching (Little, 1988): finds the training rows that donate unknown values.

Two rows are similar if their known features predict the same effects of the unknown features.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_causal.attribution.engine import MainEffects
from xai_causal.effects.least_squares import solve_normal_equations
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import (
    build_centered_terms,
    compute_coordinate_matrix,
    evaluate_basis,
    evaluate_splines,
)

MIN_DONOR_COUNT = 30
MAX_DONOR_COUNT = 200
TRAINING_ROWS_PER_DONOR = 25
RIDGE_PENALTY = 0.5


@dataclass(frozen=True, eq=False)
class DonorMatcher:
    """The statistics for a ridge regression from any set of features to the effects of the rest."""

    sample: TrainingSample
    basis_transforms: list[np.ndarray]  # per feature, from its spline basis to centered terms
    term_features: np.ndarray  # (terms,), the feature name of each term
    term_weights: np.ndarray  # (terms,), the residual standard deviation of that feature's effect
    design_matrix: np.ndarray  # (training rows, terms)
    gram_matrix: np.ndarray  # (terms, terms)
    main_effects: np.ndarray  # (training rows, features, outputs)

    def find_nearest_donors(self, row: pd.DataFrame, unknown_features: Sequence[str]) -> np.ndarray:
        """Return the indices of the donors in the training sample, nearest first."""
        space = self.sample.space
        row_count = len(self.design_matrix)
        is_known = ~np.isin(self.term_features, unknown_features)
        effects = self.main_effects[:, np.isin(list(space.schema), unknown_features)]
        # A feature may act only through interactions, so its own terms are targets as well.
        unknown_terms = self.design_matrix[:, ~is_known] * self.term_weights[~is_known]
        targets = np.hstack(
            [2 * effects.sum(axis=1), effects.reshape(row_count, -1), unknown_terms]
        )
        design = self.design_matrix[:, is_known]
        coefficients = solve_normal_equations(
            self.gram_matrix[np.ix_(is_known, is_known)],
            design.T @ targets,
            ridge_penalty=RIDGE_PENALTY,
        )

        feature_frame = space.groups.to_feature_frame(row)
        coordinates = compute_coordinate_matrix(self.sample.spline_bases, feature_frame)
        row_terms = _build_design_matrix(coordinates.T, self.basis_transforms)[:, is_known]
        distances = (((design - row_terms) @ coefficients) ** 2).sum(axis=1)
        donor_count = MAX_DONOR_COUNT
        if is_known.any():
            donor_count = min(
                max(row_count // TRAINING_ROWS_PER_DONOR, MIN_DONOR_COUNT), donor_count
            )
        # Ties are broken at random, because the training rows may be sorted.
        shuffled = np.random.default_rng(0).permutation(row_count)
        return shuffled[np.argsort(distances[shuffled].astype("f4"), kind="stable")[:donor_count]]


def build_donor_matcher(sample: TrainingSample, main_effects: MainEffects) -> DonorMatcher:
    names = list(sample.space.schema)
    coordinates = [sample.knot_coordinates[name] for name in names]
    basis_transforms = [
        build_centered_terms(sample.spline_bases[name], sample.knot_coordinates[name])
        for name in names
    ]
    term_counts = [transform.shape[1] for transform in basis_transforms]
    design_matrix = _build_design_matrix(coordinates, basis_transforms)
    return DonorMatcher(
        sample=sample,
        basis_transforms=basis_transforms,
        term_features=np.repeat(names, term_counts),
        term_weights=np.repeat(np.linalg.norm(main_effects.residual_std, axis=1), term_counts),
        design_matrix=design_matrix,
        gram_matrix=design_matrix.T @ design_matrix,
        main_effects=evaluate_splines(
            main_effects.spline_coefficients, np.column_stack(coordinates)
        ),
    )


def _build_design_matrix(
    coordinates_by_feature: Iterable[np.ndarray], basis_transforms: list[np.ndarray]
) -> np.ndarray:
    pairs = zip(coordinates_by_feature, basis_transforms, strict=True)
    return np.hstack([evaluate_basis(coordinates) @ transform for coordinates, transform in pairs])
