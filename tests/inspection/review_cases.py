"""A simulated table with a linear model that has one fault of each kind, all known exactly."""

import numpy as np
import pandas as pd
from scipy.special import expit

import xai_causal as xc

TRUE_SLOPES = {"cause": 2.0, "flipped": 0.8, "drifting": 1.5}
FAULTY_SLOPES = TRUE_SLOPES | {"flipped": -0.8, "noise": 0.8, "shortcut": 0.8}


def sum_terms(rows, slopes):
    return sum(slope * rows[name] for name, slope in slopes.items())


def simulate_rows(seed, row_count=1500, *, is_later=False, is_regression=False):
    """Later rows lose the shortcut, drift, and have a segment with corrupted outcomes."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 5)).round(2), columns=list(FAULTY_SLOPES))
    X["region"] = rng.choice(["east", "north", "south"], row_count)
    X["floor"] = rng.integers(1, 5, row_count)
    X["drifting"] += 0.5 * is_later
    noise = rng.logistic(size=row_count)
    y = sum_terms(X, TRUE_SLOPES) + noise
    if is_later:
        in_segment = (X.region == "north") & (X.floor > 2)
        y = y.mask(in_segment, -y)
    else:
        X["shortcut"] = (0.6 * X.shortcut + 0.45 * noise).round(2)
    return X, (y if is_regression else (y > 0).astype(int)).rename("outcome")


def create_model(slopes, *, is_regression=False):
    def predict(rows):
        total = sum_terms(rows, slopes)
        return total if is_regression else expit(total)

    return predict


def fit_explainer(model, X, y, **options):
    return xc.Explainer(model, discovery={"bootstrap": 0}, **options).fit(X, y)
