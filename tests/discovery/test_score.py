"""The regression scores, compiled and uncompiled, against least squares on the resampled rows."""

import numpy as np
import pytest

from xai_causal.discovery import score as score_module
from xai_causal.discovery.bitmask import to_bitmask
from xai_causal.discovery.regression_kernel import NONLINEAR_SCORE
from xai_causal.discovery.score import build_local_score
from xai_causal.discovery.terms import RegressionTerms, Resamples, build_categorical_terms

ROW_COUNT = 400
ALPHA = 0.01


@pytest.fixture(scope="module")
def terms():
    """Return 11 correlated columns, of which every third is categorical."""
    rng = np.random.default_rng(0)
    columns = []
    for index, values in enumerate(rng.normal(size=(11, ROW_COUNT)).cumsum(0)):
        if index % 3:
            columns.append(RegressionTerms(np.array([values, np.sin(values)]), linear_term_count=1))
        else:
            columns.append(build_categorical_terms(np.digitize(values, [-1, 0, 1])))
    return columns


@pytest.fixture(params=[0, np.inf], ids=["compiled", "uncompiled"])
def _kernel(request, monkeypatch):
    monkeypatch.setattr(score_module, "MIN_COMPILED_PAIRS", request.param)


def regress_child(terms, child, parents, row_indices):
    responses = terms[child].get_design_rows(row_indices)[: terms[child].linear_term_count].T
    designs = [terms[parent].get_design_rows(row_indices) for parent in parents]
    design = np.concatenate([np.ones((1, len(row_indices))), *designs]).T
    residuals = responses - design @ np.linalg.lstsq(design, responses.astype(float))[0]
    log_determinant = np.linalg.slogdet(residuals.T @ residuals / len(row_indices)).logabsdet
    return log_determinant, design.shape[1] - 1, responses.shape[1]


@pytest.mark.usefixtures("_kernel")
@pytest.mark.parametrize("resample_count", [1, 5])
@pytest.mark.parametrize("child", [6, 7])
def test_scores_match_least_squares(terms, child, resample_count):
    resamples = Resamples.draw_bootstrap(ROW_COUNT, resample_count, np.random.default_rng(1))
    score = build_local_score(terms, resamples, ALPHA)
    parents = [0, 2, 9, 10]
    with_parents = score._get_regression_scores(child, to_bitmask(parents))[NONLINEAR_SCORE]
    without_parents = score._get_regression_scores(child, 0)[NONLINEAR_SCORE]
    for resample, weights in enumerate(resamples.weights):
        row_indices = np.arange(ROW_COUNT).repeat(weights[resamples.block_indices].astype(int))
        full, predictor_count, response_count = regress_child(terms, child, parents, row_indices)
        null, _, _ = regress_child(terms, child, [], row_indices)
        penalty = (np.log(ROW_COUNT) / 2 - 1) * predictor_count * response_count
        full_size = ROW_COUNT - (predictor_count + response_count) / 2
        null_size = ROW_COUNT - response_count / 2
        actual = (with_parents[resample] + penalty) / full_size
        actual -= without_parents[resample] / null_size
        assert actual == pytest.approx((null - full) / 2, abs=1e-3)


@pytest.mark.usefixtures("_kernel")
@pytest.mark.parametrize("child", [6, 7])
def test_the_best_additions_are_those_of_an_exhaustive_search(terms, child):
    score = build_local_score(terms, Resamples.from_full_sample(ROW_COUNT), ALPHA)
    parents = to_bitmask([0, 1])
    options = [2, 3, 4, 5, 8, 9, 10]
    gains = [(score.get_gain(child, parents | 1 << node)[0], node) for node in options]
    assert (
        score.find_best_additions(child, parents, to_bitmask(options), 3)
        == sorted(gains, reverse=True)[:3]
    )
