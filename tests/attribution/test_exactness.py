"""Values with error 0 equal brute-force enumeration, also on rows unlike those seen at fit."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import xai_causal as xc
from tests import zoo
from xai_causal.models.scale import PROBABILITY_EPSILON

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
X["b"] = X.a + 0.3 * X.b
TARGET = 3 * X.a + X.b - X.c


def assert_matches_enumeration(model, score_rows, rows, frame=X, **options):
    """Check each value against its standard error, and return the engine name and the errors."""
    explainer = xc.Explainer(
        model, discovery=zoo.FAST_DISCOVERY | {"refine": False}, **options
    ).fit(frame)
    errors = []
    for index, explanation in enumerate(explainer.explain_many(rows)):
        expected = zoo.compute_exact_shapley(score_rows, frame, rows[index : index + 1])
        reasons = explanation.reasons.loc[expected.index]
        assert (np.abs(reasons.direct - expected) <= 4 * reasons.error + 1e-3).all()
        errors.append(reasons.error)
    return explainer.engine_, np.array(errors)


@pytest.mark.parametrize(
    ("model", "method", "arguments"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression(alpha=1e-6)), "decision_function", {}),
        (HistGradientBoostingClassifier(max_iter=30, learning_rate=0.9), "decision_function", {}),
        (
            LGBMClassifier(n_estimators=40, learning_rate=0.9, min_child_weight=0, verbose=-1),
            "predict",
            {"raw_score": True},
        ),
        (
            XGBClassifier(n_estimators=30, learning_rate=1, reg_lambda=0, min_child_weight=0),
            "predict",
            {"output_margin": True},
        ),
    ],
)
@pytest.mark.parametrize("positive", [0, 1])
def test_log_odds_beyond_the_clip_are_exact(model, method, arguments, positive):
    model.fit(X, TARGET.gt(0).astype(int))

    def predict_margins(rows):
        return getattr(model, method)(rows, **arguments).astype(float) * (2 * positive - 1)

    margins = predict_margins(X)
    assert np.abs(margins).max() > logit(1 - PROBABILITY_EPSILON)
    rows = X.iloc[[margins.argmin(), margins.argmax(), np.abs(margins).argmin()]]
    options = {"scale": "log-odds", "positive": positive}
    engine, errors = assert_matches_enumeration(model, predict_margins, rows, **options)
    assert engine.startswith("exact") and not errors.any()


def test_an_explainer_saved_with_clipped_log_odds_loads_exact(tmp_path):
    model = LogisticRegression(alpha=1e-6).fit(X, TARGET > 0)
    path = tmp_path / "saved.xai"
    xc.Explainer(model, scale="log-odds", discovery=zoo.FAST_DISCOVERY).fit(X).save(path)
    document = json.loads(gzip.decompress(path.read_bytes()))
    document["outputs"] = np.clip(
        document["outputs"], logit(PROBABILITY_EPSILON), logit(1 - PROBABILITY_EPSILON)
    ).tolist()
    path.write_bytes(gzip.compress(json.dumps(document).encode()))
    values = xc.Explainer.load(path, model).shapley_values(X)
    np.testing.assert_allclose(values, (X - X.mean()) * model.coef_[0], atol=1e-6)


class SharpenedClassifier(LogisticRegression):
    """A classifier whose log-odds are three times its `decision_function`."""

    def predict_proba(self, rows):
        return zoo.stack_binary_probabilities(expit(3 * self.decision_function(rows)))


def test_clipped_log_odds_have_nonzero_errors():
    model = SharpenedClassifier().fit(X, TARGET > 0)

    def predict_clipped(rows):
        probabilities = model.predict_proba(rows)[:, 1]
        return logit(probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON))

    engine, errors = assert_matches_enumeration(model, predict_clipped, X[:3], scale="log-odds")
    assert engine == "linear walks" and errors.all()


@pytest.mark.parametrize(
    "estimator", [Ridge(), XGBRegressor(n_estimators=9), KNeighborsRegressor()]
)
@pytest.mark.parametrize("missing", [np.nan, 0.0])
def test_a_multivariate_imputer_makes_rows_with_missing_values_fall_back(estimator, missing):
    model = make_pipeline(KNNImputer(missing_values=missing), estimator).fit(X, TARGET)
    rows = pd.DataFrame({"a": [missing, 1.0], "b": [1.5, 1.5], "c": [0.2, 0.2]})
    engine, errors = assert_matches_enumeration(model, model.predict, rows)
    assert errors[0].any()
    assert engine == "encoded walks" or not errors[1].any()


def test_a_univariate_imputer_stays_exact():
    model = make_pipeline(SimpleImputer(), Ridge()).fit(X, TARGET)
    _, errors = assert_matches_enumeration(model, model.predict, X[:2].assign(a=[np.nan, 50]))
    assert not errors.any()


def test_one_missing_value_in_many_background_rows_rules_out_the_exact_engine():
    frame = pd.concat([X] * 20, ignore_index=True)
    frame.loc[1234, "a"] = np.nan
    model = make_pipeline(KNNImputer(), Ridge()).fit(X, TARGET)
    assert xc.Explainer(model, discovery=zoo.FAST_DISCOVERY).fit(frame).engine_ == "walks"


class PenalizedRegression(LinearRegression):
    def predict(self, rows):
        return super().predict(rows) - 50 * ((rows.a > 10) & (rows.c < 0)).to_numpy()


def test_a_row_that_mismatches_only_after_masking_falls_back():
    model = PenalizedRegression().fit(X, TARGET)
    _, errors = assert_matches_enumeration(model, model.predict, X[:1].assign(a=20.0, c=1.0))
    assert errors.any()


@pytest.mark.parametrize(
    ("model", "is_exact"),
    [
        (LGBMRegressor(n_estimators=30, linear_tree=True, verbose=-1), False),
        (XGBRegressor(n_estimators=9), False),  # float32 rounds its outputs to integers
        (LGBMRegressor(n_estimators=9, verbose=-1), True),
        (LinearRegression(), True),
    ],
)
def test_an_offset_does_not_widen_the_tolerance(model, is_exact):
    model.fit(X, 1e7 + TARGET)
    engine, _ = assert_matches_enumeration(
        model, lambda rows: model.predict(rows).astype(float), X[:1].assign(c=4.0)
    )
    assert engine.startswith("exact") == is_exact


def test_columns_in_tiny_units_stay_exact():
    scaler = FunctionTransformer(lambda rows: rows * 1e-14)
    model = make_pipeline(scaler, LinearRegression()).fit(X, TARGET)
    engine, _ = assert_matches_enumeration(model, model.predict, X[:2])
    assert engine == "exact linear"
