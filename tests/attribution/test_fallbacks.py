"""Ordinary models get a tree or linear engine, and an unexpected fallback is logged."""

import errno
import logging

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from xgboost import XGBClassifier, XGBRegressor

import xai_causal as xc
from tests import zoo
from xai_causal._utils.compiler import compile_kernel
from xai_causal.models.libraries.sklearn import SklearnAdapter

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
TARGET = (X.a + X.b * (X.a > 0) + rng.normal(size=len(X))).rename("y")
CLASS_LABELS = pd.qcut(TARGET, 3, labels=False)
CATEGORICAL_X = X.assign(c=pd.Categorical(np.array(list("xyz"))[CLASS_LABELS]))
SENTINEL_X = X.mask(X > 0.5, -999.9)
ZERO_X = X.mask(X > 0.5, 0.0)
TREE_OPTIONS = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}


def fit_trees(model_class, frame, y=TARGET, **options):
    return model_class(**TREE_OPTIONS, **options).fit(frame, y)


def fit_explainer(model, frame):
    return xc.Explainer(model, discovery=zoo.FAST_DISCOVERY | {"refine": False}).fit(frame)


CASES = {
    "categorical forest": (
        lambda frame: fit_trees(RandomForestRegressor, frame, categorical_features=["c"]),
        CATEGORICAL_X,
        "exact trees",
    ),
    "dropout": (lambda frame: fit_trees(XGBRegressor, frame, rate_drop=0.3), X, "exact trees"),
    "vector leaves": (
        lambda frame: fit_trees(
            XGBClassifier, frame, CLASS_LABELS, multi_strategy="multi_output_tree"
        ),
        X,
        "tree walks",
    ),
    "sentinel": (
        lambda frame: fit_trees(XGBRegressor, frame, missing=-999.9),
        SENTINEL_X,
        "exact trees",
    ),
    "zero as missing": (
        lambda frame: fit_trees(LGBMRegressor, frame, zero_as_missing=True, verbose=-1),
        ZERO_X,
        "exact trees",
    ),
    "frozen": (
        lambda frame: FrozenEstimator(fit_trees(RandomForestRegressor, frame)),
        X,
        "exact trees",
    ),
    "OLS formula": (
        lambda frame: smf.ols("y ~ a + I(a**2) + b + c", frame.assign(y=TARGET)).fit(),
        CATEGORICAL_X,
        "exact linear",
    ),
    "logit formula": (
        lambda frame: smf.logit("y ~ a + b", frame.assign(y=CLASS_LABELS // 2)).fit(disp=0),
        X,
        "linear walks",
    ),
    "multinomial formula": (
        lambda frame: smf.mnlogit("y ~ a + b", frame.assign(y=CLASS_LABELS)).fit(disp=0),
        X,
        "linear walks",
    ),
    "GLM columns": (lambda frame: sm.GLM(TARGET, frame).fit(), X, "exact linear"),
}


@pytest.mark.parametrize(("fit_model", "frame", "engine"), CASES.values(), ids=CASES)
def test_a_parsed_model_matches_enumeration(fit_model, frame, engine, caplog):
    model = fit_model(frame)
    explainer = fit_explainer(model, frame)
    assert explainer.engine_ == engine
    predict = getattr(model, "predict_proba", model.predict)
    rows = frame.loc[[X.a.idxmax(), X.a.idxmin()]]
    for index, explanation in enumerate(explainer.explain_many(rows)):

        def score_rows(masked_rows, output_index=explanation.scored or 0):
            outputs = np.asarray(predict(masked_rows), dtype=float)
            return outputs if outputs.ndim == 1 else outputs[:, output_index]

        expected = zoo.compute_exact_shapley(score_rows, frame, rows[index : index + 1])
        reasons = explanation.reasons.loc[expected.index]
        assert (np.abs(reasons.direct - expected) <= 4 * reasons.error + 1e-5).all()
    assert not caplog.records


def test_an_exception_in_an_engine_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(SklearnAdapter, "extract_structure", lambda self: {}["tree_"])
    assert fit_explainer(LinearRegression().fit(X, TARGET), X).engine_ == "walks"
    (record,) = caplog.records
    assert record.levelno == logging.WARNING and "KeyError: 'tree_'" in record.message


class ClippedRegression(LinearRegression):
    def predict(self, rows):
        return np.minimum(super().predict(rows), 0)


def test_a_failed_check_is_logged(caplog):
    assert fit_explainer(ClippedRegression().fit(X, TARGET), X).engine_ == "walks"
    assert "ClippedRegression do not reproduce its outputs" in caplog.text


def test_a_model_that_is_known_to_be_unsupported_is_not_logged(caplog):
    model = fit_trees(LGBMRegressor, X, linear_tree=True, verbose=-1)
    assert fit_explainer(model, X).engine_ == "walks"
    assert not caplog.records


def test_a_multi_output_multiclass_forest_is_not_logged(caplog):
    case = zoo.CASE_FACTORIES["one of several"]()
    explainer = xc.Explainer(case.model, discovery=zoo.FAST_DISCOVERY, **case.options)
    assert explainer.fit(case.X, case.y).engine_ == "encoded walks"
    assert not caplog.records


def test_a_kernel_runs_when_its_cache_is_full(monkeypatch, caplog):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", raise_disk_full)
    assert compile_kernel(lambda value: value + 1)(1) == 2
    assert "NUMBA_CACHE_DIR" in caplog.text
