"""The random forest that is trained when the user passes no model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from xai_causal._utils.limits import MAX_ABSOLUTE_VALUE
from xai_causal.data.bins import compute_quantile_cuts
from xai_causal.data.schema import Column, Schema
from xai_causal.errors import XaiCausalError

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

# Pickled built-in models refer to `encode` through this module, which never moves.
PICKLE_MODULE_NAME = "xai_causal.measure.builtin"

MAX_TRAINING_VALUES = 4_000_000  # larger tables are sampled, to bound time and model size
MAX_TRAINING_ROWS = 50_000
QUANTILE_KNOT_COUNT = 256  # for the rank transform of values that float32 cannot separate
MAX_ONE_HOT_LEVELS = 24  # only the most frequent levels are one-hot encoded


@dataclass(frozen=True)
class ValidationScore:
    """The built-in model's score on held-out rows."""

    metric: Literal["accuracy", "r2"]
    value: float
    folds: int | None = None  # None for an out-of-bag score


def train_default_forest(
    frame: pd.DataFrame, y: pd.Series, schema: Schema, outcome: Column, seed: int
) -> tuple[Pipeline, ValidationScore]:
    """Return a pipeline of an encoder and a random forest, and its out-of-bag score."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    # Sorting makes the forest independent of the column order.
    names = sorted(name for name, column in schema.items() if column.is_usable)
    if not names:
        raise XaiCausalError("X has no column to learn from: all are ids, text or constant.")
    max_row_count = min(MAX_TRAINING_ROWS, MAX_TRAINING_VALUES // len(names))
    if len(frame) > max_row_count:
        row_indices = np.random.default_rng(seed).choice(len(frame), max_row_count, replace=False)
        frame = frame.iloc[row_indices]
        y = y.iloc[row_indices]

    encoding_specs = {name: _build_encoding_spec(schema[name], frame[name]) for name in names}
    encoder = FunctionTransformer(encode, kw_args={"columns": encoding_specs})
    features = encoder.fit_transform(frame[names])
    options = {
        "min_samples_leaf": max(3, len(frame) // 2500),
        "random_state": seed,
        "oob_score": True,
        "n_jobs": -1 if len(frame) >= 5000 else None,  # threads slow down a small fit
    }
    if outcome.is_ordered:
        forest = _train_regressor(features, outcome.to_float_array(y), options)
        validation = ValidationScore("r2", float(forest.oob_score_))
    else:
        forest = _train_classifier(features, outcome.to_level_codes(y), outcome.levels, options)
        validation = ValidationScore("accuracy", float(forest.oob_score_))
    forest.set_params(n_jobs=None)
    return make_pipeline(encoder, forest), validation


def _train_regressor(features: np.ndarray, target: np.ndarray, options: dict[str, Any]) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    # A tree stops splitting at a variance of 2e-16, so the target is rescaled.
    # Dividing by a power of two introduces no rounding error.
    target_scale = 2.0 ** np.round(np.log2(np.ptp(target) or 1))
    forest = RandomForestRegressor(max_features=min(0.6, 10 / features.shape[1]), **options)
    forest.fit(features, target / target_scale)
    del forest.oob_prediction_
    for tree in forest.estimators_:
        tree.tree_.value[:] *= target_scale
    return forest


def _train_classifier(
    features: np.ndarray, codes: np.ndarray, classes: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(**options).fit(features, codes)
    del forest.oob_decision_function_
    forest.classes_ = pd.Series(classes).to_numpy()[forest.classes_]
    return forest


def _build_encoding_spec(column: Column, values: pd.Series) -> dict[str, Any]:
    """Return the parameters of `encode` for one column. Model files store these keys."""
    if not column.is_ordered:
        return {"kind": column.kind, "levels": column.get_frequent_levels(MAX_ONE_HOT_LEVELS)}
    spec: dict[str, Any] = {"kind": column.kind, "date_format": column.date_format}
    unique_values = np.unique(column.to_float_array(values))
    unique_values = unique_values[~np.isnan(unique_values)]
    # The trees compute in float32, and do not split between values that are within 1e-7.
    is_too_close = np.diff(unique_values) < np.maximum(1e-6, 1e-6 * np.abs(unique_values[1:]))
    is_too_large = np.abs(unique_values).max(initial=0) > MAX_ABSOLUTE_VALUE
    if is_too_large or 2 * is_too_close.sum() > len(is_too_close):
        knots = compute_quantile_cuts(
            unique_values, QUANTILE_KNOT_COUNT - 1, include_min=True, include_max=True
        )
        spec["knots"] = knots.tolist()
    return spec


def encode(frame: pd.DataFrame, columns: dict[str, dict[str, Any]]) -> np.ndarray:
    """Return the numeric and one-hot features of `frame` as a float32 matrix.

    Pickled models call this function, so its name and parameters must not change.
    """
    features = []
    for name, spec in columns.items():
        column = Column(
            name=name,
            kind=spec["kind"],
            levels=spec.get("levels", ()),
            date_format=spec.get("date_format"),
        )
        if knots := spec.get("knots"):
            features.append(np.interp(column.to_float_array(frame[name]), knots, range(len(knots))))
        elif column.is_ordered:
            features.append(column.to_float_array(frame[name]))
        else:
            codes = column.to_level_codes(frame[name])
            features.extend(codes == code for code in range(len(column.levels)))
    return np.array(features, dtype=np.float32).T


encode.__module__ = PICKLE_MODULE_NAME
