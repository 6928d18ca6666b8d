"""Property: a saved explainer loads with the same state and gives the same explanations."""

import numpy as np
import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

import xai_causal as xc
from tests import zoo

ROW_COUNT = 150


def make_constrained_table(seed, dtype_backend):
    """Return a table with missing values, one-hot columns and exact relations between columns."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(1, 90, (ROW_COUNT, 3)), columns=["rent", "food", "age"])
    X["total"] = X.rent + X.food
    X["months"] = 12 * X.age
    X["score"] = np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(size=ROW_COUNT))
    X["region"] = rng.choice(["north", "süd", "west"], ROW_COUNT)
    X["plan"] = rng.choice(["a", "b", "c"], ROW_COUNT)
    X = pd.get_dummies(X, columns=["plan"], dtype=int)
    return X.convert_dtypes(dtype_backend=dtype_backend) if dtype_backend else X


def predict_probability(rows):
    log_odds = (rows.rent.to_numpy(float) - rows.age.to_numpy(float)) / 30
    return 1 / (1 + np.exp(-log_odds - rows.plan_a.to_numpy(float)))


@settings(max_examples=6, derandomize=True, database=None, deadline=None)
@given(
    seed=st.integers(0, 2**16),
    dtype_backend=st.sampled_from([None, "numpy_nullable", "pyarrow"]),
    is_weighted=st.booleans(),
    options=st.fixed_dictionaries(
        {},
        optional={
            "scale": st.just("log-odds"),
            "threshold": st.floats(0.2, 0.8),
            "positive": st.booleans(),
            "groups": st.just({"profile": ["score", "region"]}),
            "compare_with": st.just({"where": {"region": "north"}}),
        },
    ),
)
@example(0, None, True, {"groups": {"profile": ["score", "region"]}, "scale": "log-odds"})
def test_save_and_load_round_trip(tmp_path_factory, seed, dtype_backend, is_weighted, options):
    X = make_constrained_table(seed, dtype_backend)
    y = np.random.default_rng(seed).random(ROW_COUNT) < predict_probability(X)
    sample_weight = X.food.to_numpy(float) if is_weighted else None
    explainer = xc.Explainer(
        predict_probability, classes=[False, True], discovery=zoo.FAST_DISCOVERY, **options
    ).fit(X, y, sample_weight)
    directory = tmp_path_factory.mktemp("round_trip")

    explainer.save(directory / "first.xai")
    loaded = xc.Explainer.load(directory / "first.xai", predict_probability)
    loaded.save(directory / "second.xai")

    assert loaded.rules_ == explainer.rules_
    assert loaded.components.space.schema == explainer.components.space.schema
    assert loaded.components.predictor.decision == explainer.components.predictor.decision
    pd.testing.assert_frame_equal(loaded.components.sample.data, explainer.components.sample.data)
    row = X.iloc[[seed % ROW_COUNT]]
    assert loaded.explain(row).to_dict() == explainer.explain(row).to_dict()
    assert (directory / "second.xai").read_bytes() == (directory / "first.xai").read_bytes()
