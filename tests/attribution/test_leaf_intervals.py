"""The tree kernels' margins along permutations equal predictions on explicitly masked rows."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from xai_causal.attribution.encoding import EncodedBatch
from xai_causal.attribution.permutation_plan import stack_antithetic_ranks
from xai_causal.attribution.trees import paths
from xai_causal.attribution.trees.ensemble import TreeEnsemble
from xai_causal.attribution.trees.leaf_intervals import TreeMarginEvaluator
from xai_causal.models.libraries import get_adapter


# Neither pair count fills its vectors, and the ranks of 300 features need 16 bits.
@pytest.mark.parametrize(("feature_count", "pair_count"), [(5, 70), (300, 3)])
def test_margins_equal_predictions_on_masked_rows(monkeypatch, feature_count, pair_count):
    monkeypatch.setattr(paths, "PATTERNS_PER_BLOCK", 50)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, feature_count)).astype("f4").astype(float)
    forest = ExtraTreesRegressor(3, max_depth=6, random_state=0).fit(X, rng.normal(size=(100, 2)))
    structure = get_adapter(forest).extract_structure()
    trees = TreeEnsemble.from_trees(structure.trees, np.arange(feature_count))
    rows = X[-2:]
    background = X[:pair_count]
    ranks = rng.random((pair_count, feature_count)).argsort(axis=1)
    evaluator = TreeMarginEvaluator(paths.build_leaf_paths(trees, feature_count), background, ranks)

    def predict_sums(masked_rows):
        predictions = forest.predict(masked_rows.reshape(-1, feature_count))
        return len(forest) * predictions.reshape(*masked_rows.shape[:-1], -1)

    masks = np.arange(feature_count + 1)[:, None, None] > stack_antithetic_ranks(ranks).T
    margins = predict_sums(np.where(masks, rows[:, None, None], np.tile(background, (2, 1))))
    increments = evaluator.compute_increments(EncodedBatch(None, None, rows, None)).by_rank
    np.testing.assert_allclose(np.moveaxis(increments, 1, -1), np.diff(margins, axis=1), atol=1e-5)

    row_indices = np.repeat([0, 1], 20)
    masks = rng.random((40, feature_count)) < 0.5
    margins = predict_sums(np.where(masks[:, None], rows[row_indices, None], background))
    gains = evaluator.compute_coalition_gains(rows, row_indices, masks)
    np.testing.assert_allclose(gains, margins - predict_sums(background), atol=1e-5)
