"""Each engine matches exact enumeration, and falls back to permutation sampling if it must."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBRegressor

import xai_causal as xc
from tests import zoo
from xai_causal.attribution import additive
from xai_causal.attribution.permutation_plan import PermutationPlan

X, TARGET = zoo.make_table()
X = X.drop(columns="noise")
CATEGORICAL_X = X.astype({"job": "category"})
CLASS_LABELS = pd.cut(TARGET, [-99, -1, 1, 99], labels=False)
FAST_OPTIONS = {"discovery": zoo.FAST_DISCOVERY | {"refine": False}}


def make_catboost():
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "depth": 3}
    return pytest.importorskip("catboost").CatBoostRegressor(20, cat_features=["job"], **options)


def make_sparse_pipeline(estimator):
    steps = (OneHotEncoder(), ["job", "children"]), ("passthrough", ["income"])
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=1), estimator)


def compare_with_enumeration(model, frame, y, engine, weights=None, **options):
    """Check the engine name and coalition values on a complete row and one with a missing TARGET.

    Return the absolute deviations from the exact Shapley values, and the standard errors.
    """
    case = zoo.ModelCase(model.fit(frame, y), frame, y, options)
    explainer = xc.Explainer(model, **FAST_OPTIONS, **options).fit(frame, y, weights)
    assert explainer.engine_ == engine
    rows = pd.concat([frame[:1], frame[frame.age.isna()][:1]])
    tolerance = 1e-5 if "exact" in engine else 0.04
    deviations = []
    errors = []
    for index, explanation in enumerate(explainer.explain_many(rows)):

        def score_rows(masked_rows, output_index=explanation.scored or 0):
            return zoo.compute_expected_scores(case, model, masked_rows)[:, output_index]

        expected = zoo.compute_exact_shapley(score_rows, frame, rows[index : index + 1], weights)
        reasons = explanation.reasons.loc[expected.index]
        deviations.extend(reasons.direct - expected)
        errors.extend(reasons.error)
        for move in explanation.debate.moves:
            coalition = {name: rows[name].array.take([index] * len(frame)) for name in move.facts}
            expected_score = np.average(score_rows(frame.assign(**coalition)), weights=weights)
            assert move.score == pytest.approx(expected_score, abs=tolerance)
    return np.abs(deviations), np.array(errors)


@pytest.mark.parametrize(
    ("make_model", "y", "options"),
    [
        (
            lambda: XGBRegressor(n_estimators=9, enable_categorical=True, max_cat_to_onehot=1),
            TARGET,
            {},
        ),
        (
            lambda: XGBRegressor(
                n_estimators=9, enable_categorical=True, booster="dart", rate_drop=0.3
            ),
            TARGET,
            {},
        ),
        (lambda: make_sparse_pipeline(XGBRegressor(n_estimators=9)), TARGET, {}),
        (lambda: LGBMRegressor(n_estimators=9, verbose=-1, min_data_per_group=5), TARGET, {}),
        (
            lambda: LGBMClassifier(n_estimators=9, verbose=-1),
            CLASS_LABELS // 2,
            {"scale": "log-odds"},
        ),
        (
            lambda: HistGradientBoostingClassifier(max_iter=9),
            CLASS_LABELS // 2,
            {"scale": "log-odds"},
        ),
        (
            lambda: zoo.make_model_pipeline(RandomForestClassifier(5, random_state=0)),
            CLASS_LABELS,
            {},
        ),
        (
            lambda: make_sparse_pipeline(ExtraTreesRegressor(5, random_state=0)),
            TARGET,
            {"weights": X.children},
        ),
        (
            lambda: TransformedTargetRegressor(
                LGBMRegressor(verbose=-1), func=np.log, inverse_func=np.exp
            ),
            np.exp(TARGET),
            {"scale": "log"},
        ),
        (make_catboost, TARGET, {}),
    ],
)
def test_trees_are_exact_with_missing_values_and_categories(make_model, y, options):
    deviations, errors = compare_with_enumeration(
        make_model(), CATEGORICAL_X, y, "exact trees", **options
    )
    assert deviations.max() < 1e-5 and not errors.any()


@pytest.mark.parametrize("y", [CLASS_LABELS, CLASS_LABELS // 2])
def test_sampled_tree_values_are_within_their_standard_errors(monkeypatch, y):
    monkeypatch.setattr(additive, "MAX_PATTERNS", 10)
    forest = zoo.make_model_pipeline(RandomForestClassifier(30, random_state=0))
    deviations, errors = compare_with_enumeration(
        forest, X, y, "tree descent", weights=1 + X.children
    )
    assert (deviations <= 4 * errors + 1e-9).all() and errors.max() < 0.01


def test_sampled_trees_distinguish_more_than_64_features(monkeypatch):
    rng = np.random.default_rng(0)
    wide_frame = pd.DataFrame(rng.normal(size=(300, 70))).add_prefix("x")
    y = wide_frame.x1 * wide_frame.x65 + wide_frame.x1 + wide_frame.x65
    forest = ExtraTreesRegressor(20, max_depth=5, random_state=0).fit(wide_frame, y)
    exact = xc.Explainer(forest, **FAST_OPTIONS).fit(wide_frame)
    monkeypatch.setattr(additive, "MAX_PATTERNS", 10)
    sampled = xc.Explainer(forest, graph=exact.graph_).fit(wide_frame)
    assert (exact.engine_, sampled.engine_) == ("exact trees", "tree descent")
    expected = exact.shapley_values(wide_frame[:20])
    assert np.linalg.norm(
        sampled.shapley_values(wide_frame[:20]) - expected
    ) < 0.04 * np.linalg.norm(expected)


def test_leaf_intervals_support_deep_trees():
    model = LGBMClassifier(n_estimators=20, num_leaves=100, min_child_samples=1, verbose=-1)
    y = CLASS_LABELS.sample(frac=1, random_state=0).to_numpy() // 2
    deviations, errors = compare_with_enumeration(
        model, CATEGORICAL_X, y, "tree walks", weights=1 + X.children
    )
    assert max(tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]) > 64
    assert (deviations <= 4 * errors + 1e-6).all()


def add_interaction(rows):
    return rows[["income"]].assign(interaction=rows.income * rows.children)


class ClippedRegression(LinearRegression):
    def predict(self, rows):
        return np.minimum(super().predict(rows), 3)


@pytest.mark.parametrize(
    ("model", "engine"),
    [
        (make_pipeline(FunctionTransformer(add_interaction), LinearRegression()), "walks"),
        (zoo.make_model_pipeline(make_pipeline(PCA(3), LinearRegression())), "encoded walks"),
        (zoo.make_model_pipeline(ClippedRegression()), "encoded walks"),
        (LGBMRegressor(n_estimators=9, linear_tree=True, verbose=-1), "walks"),
    ],
)
def test_a_model_that_cannot_be_parsed_falls_back_to_permutations(model, engine):
    explainer = xc.Explainer(model.fit(CATEGORICAL_X, TARGET), **FAST_OPTIONS).fit(CATEGORICAL_X)
    assert explainer.engine_ == engine


class PenalizedRegression(LinearRegression):
    """A linear model with a penalty that no background row triggers."""

    def predict(self, rows):
        return super().predict(rows) - 50 * (rows.income > 100)


def test_a_mismatched_row_falls_back_to_permutations():
    numeric_frame = X[["income", "children"]]
    model = PenalizedRegression().fit(numeric_frame, TARGET)
    explainer = xc.Explainer(model, **FAST_OPTIONS).fit(numeric_frame)
    rows = numeric_frame[:3].assign(income=np.float32([20, 200, 30]))
    assert explainer.engine_ == "exact linear"
    for index, explanation in enumerate(explainer.explain_many(rows)):
        expected = zoo.compute_exact_shapley(
            lambda frame: model.predict(frame).to_numpy(), numeric_frame, rows[index : index + 1]
        )
        assert dict(explanation.reasons.direct) == pytest.approx(dict(expected), abs=0.05)
    (best_change, *_) = explainer.recourse(rows.iloc[1], to="above", ranges={"income": (0, 300)})
    assert best_change.row.income <= 100


@pytest.mark.parametrize("name", ["forest pipeline", "lightgbm", "margins", "function", "ties"])
def test_shapley_values_equal_the_direct_effects_of_explanations(name):
    case, explainer, rows, explanations = zoo.explain_case(name)
    values = explainer.shapley_values(case.X, jobs=3)
    assert values.index.equals(case.X.index)
    for (_, row), explanation in zip(values.iterrows(), explanations, strict=False):
        assert dict(row) == pytest.approx(dict(explanation.reasons.direct), abs=1e-7)
    assert explainer.shapley_values(rows[:0]).empty


def test_exact_values_are_the_same_for_any_seed_on_a_table_that_is_sampled():
    frame, y = zoo.make_table(6000)
    model = zoo.make_model_pipeline(LinearRegression()).fit(frame, y)
    first, second = (
        xc.Explainer(model, random_state=seed, **FAST_OPTIONS).fit(frame).shapley_values(frame[:5])
        for seed in (1, 2)
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-12)


def test_the_cause_of_a_rare_event_is_a_reason():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=list("abc"))
    explainer = xc.Explainer(
        lambda rows: 0.9 * (rows.a > 2.6), task="classification", **FAST_OPTIONS
    )
    for explanation in explainer.fit(frame).explain_many(frame[frame.a < 1][:10]):
        assert [code.column for code in explanation.reason_codes] == ["a"]


def test_numba_is_loaded_only_for_trees():
    code = (
        "import sys, numpy as np, xai_causal as xc, sklearn.linear_model as linear;"
        "X = np.random.default_rng(0).normal(size=(60, 2)); y = X[:, 0] > 0;"
        "xc.Explainer(linear.LogisticRegression().fit(X, y)).fit(X, y).explain(X[0]).to_text();"
        "assert not {'numba', 'torch', 'xgboost', 'lightgbm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_kernels_are_cached_when_the_source_and_home_directories_are_not_writable(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from xai_causal._utils.compiler import compile_kernel\n"
        "@compile_kernel\n"
        "def get_one(): return 1\n"
    )
    # A file blocks the creation of a directory, even for root.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {"HOME": tmp_path / "home", "TMPDIR": tmp_path}
    code = "from kernel import get_one; get_one(); print(sum(get_one.stats.cache_hits.values()))"
    command = [sys.executable, "-c", code]
    cache_hit_counts = [
        int(subprocess.check_output(command, cwd=tmp_path, env=environment)) for _ in range(2)
    ]
    assert cache_hit_counts == [0, 1]


def test_the_engine_state_keeps_the_keys_of_saved_explainers():
    state = {
        "starts": [3],
        "weights": [1.0],
        "ranks": [[0]],
        "counts": [1],
        "curves": [[[0.5]]],
        "spread": [[0.25]],
    }
    plan = PermutationPlan.from_state(state)
    assert plan.background_indices.tolist() == [3]
    assert plan.residual_std.tolist() == [[0.25]]
    assert plan.get_state() == state
