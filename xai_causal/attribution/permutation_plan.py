"""The random sample of the permutation engine, which is drawn once at fit.

A pilot run estimates each feature's main effect. The background sample is balanced on these
effects. On a wide table, their residuals allocate the pairs to the features (Neyman allocation).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from xai_causal._utils.types import JsonObject
from xai_causal.attribution.engine import MainEffects, ShapleyProblem, divide_or_zero
from xai_causal.attribution.masker import FrameMasker
from xai_causal.effects.least_squares import fit_least_squares
from xai_causal.effects.splines import evaluate_basis, evaluate_splines

DEFAULT_PAIR_COUNT = 80  # gives less error than shap's default, with a tenth of its model rows
LABEL_MODEL_PAIR_COUNT = 320  # a model that returns only labels has twice the standard error
TAIL_Z_SCORE = 2  # background rows with a more extreme output are oversampled
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
CANDIDATES_PER_STRATUM = 16  # more do not improve the balance
BALANCING_PASS_COUNT = 4
MAX_BALANCED_FEATURES = 30  # whose marginal distributions are balanced as well
FEATURE_BUDGET_RANGE = (30, 60)  # the budget of model rows, in features sampled in every pair
PILOT_ROWS = 120_000  # a random forest scores these in about a second
PILOT_RIDGE_PENALTY = 0.01
MAX_PILOT_CHUNK_ELEMENTS = 2_000_000

# The key of each field of `PermutationPlan` in saved explainers. The keys must not change.
_STATE_KEYS = {
    "background_indices": "starts",
    "weights": "weights",
    "ranks": "ranks",
    "sample_counts": "counts",
    "spline_coefficients": "curves",
    "residual_std": "spread",
}


@dataclass(frozen=True)
class CoalitionSchedule:
    """The coalitions that some permutation pairs visit, and the two that give each increment."""

    pair_indices: np.ndarray  # (coalitions,)
    masks: np.ndarray  # (coalitions, features)
    before_indices: np.ndarray  # (2 directions, pairs, features), indices of coalitions
    after_indices: np.ndarray

    @classmethod
    def from_ranks(cls, ranks: np.ndarray, sampled_mask: np.ndarray) -> Self:
        """Return the schedule of the sampled increments. Both arguments are (pairs, features)."""
        pair_count, feature_count = ranks.shape
        antithetic_ranks = np.stack([ranks, feature_count - 1 - ranks])
        # A coalition's id is `permutation index * id_stride + coalition size`.
        id_stride = feature_count + 1
        permutation_offsets = np.arange(2 * pair_count).reshape(2, pair_count, 1) * id_stride
        before_ids = permutation_offsets + antithetic_ranks
        # An increment that is not sampled has the full coalition at both ends, so it is 0.
        full_coalition_id = feature_count
        ids = np.where(sampled_mask, np.stack([before_ids, before_ids + 1]), full_coalition_id)
        unique_ids, inverse = np.unique(np.append(ids, full_coalition_id), return_inverse=True)
        permutation_indices, sizes = np.divmod(unique_ids, id_stride)
        masks = antithetic_ranks.reshape(-1, feature_count)[permutation_indices] < sizes[:, None]
        before_indices, after_indices = inverse[:-1].reshape(ids.shape)
        return cls(permutation_indices % pair_count, masks, before_indices, after_indices)

    @cached_property
    def full_coalition_index(self) -> int:
        return int(self.masks.all(axis=1).argmax())

    def compute_increments(self, outputs: np.ndarray) -> np.ndarray:
        """Return each pair's mean increments, (..., pairs, features, outputs).

        `outputs` is (..., coalitions, outputs).
        """
        increments = (
            outputs.take(self.after_indices, axis=-2) - outputs.take(self.before_indices, axis=-2)
        ).mean(axis=-4)
        # A model's rounding error may depend on the row's index in its batch.
        tolerance = 1e-12 * np.abs(outputs).max(axis=(-1, -2))[..., None, None, None]
        return np.where(np.abs(increments) <= tolerance, 0.0, increments)


@dataclass(frozen=True)
class PermutationPlan:
    """The sampled background rows and permutations, with the pilot run's main effects."""

    background_indices: np.ndarray  # (pairs,)
    weights: np.ndarray  # (pairs,), importance weights with mean 1
    ranks: np.ndarray  # (pairs, features), each feature's index in the permutation
    sample_counts: np.ndarray  # (features,); a feature is sampled in this many leading pairs
    spline_coefficients: np.ndarray  # (features, basis, outputs), zero-mean over the background
    residual_std: np.ndarray  # (features, outputs), of the pilot run's increments

    @classmethod
    def from_state(cls, state: JsonObject) -> Self:
        return cls(**{field: np.array(state[key]) for field, key in _STATE_KEYS.items()})

    def get_state(self) -> JsonObject:
        return {key: getattr(self, field).tolist() for field, key in _STATE_KEYS.items()}

    @property
    def pair_count(self) -> int:
        return len(self.background_indices)

    @cached_property
    def sampled_mask(self) -> np.ndarray:
        """Whether each pair samples each feature, (pairs, features)."""
        return np.arange(self.pair_count)[:, None] < self.sample_counts

    @cached_property
    def schedule(self) -> CoalitionSchedule:
        return CoalitionSchedule.from_ranks(self.ranks, self.sampled_mask)


def build_permutation_plan(problem: ShapleyProblem, rng: np.random.Generator) -> PermutationPlan:
    returns_labels = problem.model.output_spec.output_kind == "labels"
    default_pair_count = LABEL_MODEL_PAIR_COUNT if returns_labels else DEFAULT_PAIR_COUNT
    pair_count = problem.permutation_pair_count or default_pair_count
    main_effects = _fit_pilot_main_effects(problem, rng)
    indices, weights = sample_background_indices(problem, main_effects, pair_count, rng)
    feature_stds = np.linalg.norm(main_effects.residual_std, axis=1)
    return PermutationPlan(
        background_indices=indices,
        weights=weights,
        ranks=sample_permutation_ranks(problem, pair_count, rng),
        sample_counts=_allocate_pairs(feature_stds, pair_count),
        spline_coefficients=main_effects.spline_coefficients,
        residual_std=main_effects.residual_std,
    )


def sample_permutation_ranks(
    problem: ShapleyProblem, pair_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each feature's index in random permutations, (pairs, features)."""
    # Keys are assigned by feature name, so that the column order does not change the result.
    name_ranks = np.argsort(np.argsort(problem.features))
    sort_keys = rng.random((pair_count, len(name_ranks)))[:, name_ranks]
    return sort_keys.argsort(axis=1).argsort(axis=1)


def stack_antithetic_ranks(ranks: np.ndarray) -> np.ndarray:
    """Return `ranks` and then those of the reversed permutations, (features, 2 * pairs)."""
    return np.hstack([ranks.T, ranks.shape[1] - 1 - ranks.T])


def _fit_pilot_main_effects(problem: ShapleyProblem, rng: np.random.Generator) -> MainEffects:
    """Regress each feature's increments between random rows on the difference of one spline."""
    data = problem.training_sample
    feature_count = len(problem.features)
    pair_count = int(np.clip(PILOT_ROWS // (2 * feature_count), 200, 1000))
    # The foreground rows are evenly spaced in output rank, so they include the extreme outputs.
    outputs = problem.background_outputs if problem.background is data else problem.model(data)
    output_order = np.argsort(outputs[:, -1].round(10), kind="stable")
    foreground_indices = output_order[np.linspace(0, len(data) - 1, pair_count).round().astype(int)]
    background_indices = rng.integers(len(data), size=pair_count)
    ranks = sample_permutation_ranks(problem, pair_count, rng)
    masker = FrameMasker(problem, data.iloc[foreground_indices], data.iloc[background_indices])
    increments = _compute_pilot_increments(masker, ranks)

    coordinates = problem.compute_knot_coordinates(data)
    design = evaluate_basis(coordinates[foreground_indices].T)
    design = design - evaluate_basis(coordinates[background_indices].T)
    coefficients = fit_least_squares(design, increments, ridge_penalty=PILOT_RIDGE_PENALTY)
    residual_std = np.sqrt(((increments - design @ coefficients) ** 2).mean(axis=1))

    coefficients -= problem.background_basis_means[:, None] @ coefficients
    return MainEffects(coefficients, residual_std)


def _compute_pilot_increments(masker: FrameMasker, ranks: np.ndarray) -> np.ndarray:
    """Return the increments from background to foreground row i, (features, pairs, outputs)."""
    pair_count, feature_count = ranks.shape
    chunk_count = 1 + pair_count * feature_count**2 // MAX_PILOT_CHUNK_ELEMENTS
    increments = []
    for chunk in np.array_split(np.arange(pair_count), chunk_count):
        sampled_mask = np.ones((len(chunk), feature_count), dtype=bool)
        schedule = CoalitionSchedule.from_ranks(ranks[chunk], sampled_mask)
        pair_indices = chunk[schedule.pair_indices]
        outputs = masker.compute_outputs(pair_indices, pair_indices, schedule.masks)
        increments.append(schedule.compute_increments(outputs))
    return np.concatenate(increments).transpose(1, 0, 2)


def sample_background_indices(
    problem: ShapleyProblem, main_effects: MainEffects, pair_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a balanced sample of one background row per output stratum, and its weights.

    Rows in the tails of the output are oversampled, and their importance weights are smaller.
    """
    squared_deviations = (problem.background_outputs - problem.baseline) ** 2
    variances = problem.background_weights @ squared_deviations
    squared_z_scores = divide_or_zero(squared_deviations, variances).max(axis=1)
    oversampling = np.maximum(1, squared_z_scores / TAIL_Z_SCORE**2)

    order = problem.output_order
    cumulative_weights = np.cumsum((problem.background_weights * oversampling)[order])
    jitter = rng.random((pair_count, CANDIDATES_PER_STRATUM))
    quantiles = (np.arange(pair_count)[:, None] + jitter) / pair_count
    candidate_ranks = np.searchsorted(
        cumulative_weights[:-1], quantiles * cumulative_weights[-1], side="right"
    )
    candidates = order[candidate_ranks]  # (strata, candidates)

    covariates = _build_balance_covariates(problem, main_effects, candidates.ravel())
    covariates = covariates / oversampling[candidates.ravel(), None]
    selections = _select_balanced_candidates(covariates.reshape(*candidates.shape, -1))

    # Some features are sampled only in the leading pairs, so every prefix must span the strata.
    low_discrepancy_keys = (rng.random() + INVERSE_GOLDEN_RATIO * np.arange(pair_count)) % 1
    strata = np.argsort(np.argsort(low_discrepancy_keys))
    indices = candidates[strata, selections[strata]]
    weights = 1 / oversampling[indices]
    return indices, weights / weights.mean()


def _build_balance_covariates(
    problem: ShapleyProblem, main_effects: MainEffects, row_indices: np.ndarray
) -> np.ndarray:
    """Return covariates that have mean zero over the background, (rows, covariates)."""
    coordinates = problem.background_coordinates
    effects = evaluate_splines(main_effects.spline_coefficients, coordinates[row_indices])
    importances = np.linalg.norm(main_effects.residual_std, axis=1)
    importances += 0.3 * np.linalg.norm(effects.std(axis=0), axis=1)
    covariates = [
        problem.background_outputs[row_indices] - problem.baseline,
        effects.reshape(len(row_indices), -1),
    ]
    for feature_index in np.argsort(-importances)[:MAX_BALANCED_FEATURES]:
        design = evaluate_basis(coordinates[row_indices, feature_index])
        centered = design - problem.background_basis_means[feature_index]
        covariates.append(centered * importances[feature_index])
    return np.hstack(covariates)


def _select_balanced_candidates(covariates: np.ndarray) -> np.ndarray:
    """Return one candidate per stratum, chosen by coordinate descent on the covariates' sum.

    `covariates` is (strata, candidates, covariates).
    """
    selections = np.zeros(len(covariates), dtype=int)
    imbalance = covariates[:, 0].sum(axis=0)
    squared_norms = np.vecdot(covariates, covariates)
    for _ in range(BALANCING_PASS_COUNT):
        for stratum, candidates in enumerate(covariates):
            imbalance -= candidates[selections[stratum]]
            costs = squared_norms[stratum] + 2 * np.vecdot(candidates, imbalance)
            selections[stratum] = costs.argmin()
            imbalance += candidates[selections[stratum]]
    return selections


def _allocate_pairs(feature_stds: np.ndarray, pair_count: int) -> np.ndarray:
    """Return each feature's number of pairs, proportional to `feature_stds` within the budget."""
    feature_count = len(feature_stds)
    min_count = max(4, pair_count // 20)
    budget = pair_count * np.clip(0.7 * feature_count, *FEATURE_BUDGET_RANGE)
    if feature_count * pair_count <= budget:
        return np.full(feature_count, pair_count)
    relative_stds = feature_stds / (feature_stds.max() or 1)
    for multiplier in np.geomspace(100 * pair_count, min_count, 200):
        counts = np.clip(np.round(multiplier * relative_stds), min_count, pair_count).astype(int)
        features_per_pair = (np.arange(pair_count)[:, None] < counts).sum(axis=1)
        # An increment needs a second model row unless the preceding one is sampled too.
        cost = (features_per_pair * (2 - features_per_pair / feature_count)).sum()
        if cost <= budget:
            break
    return counts
