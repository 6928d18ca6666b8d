"""Adapters that run shapiq's Shapley value approximators on a classifier."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import shapiq
from sklearn.pipeline import Pipeline

from benchmarks.ground_truth import gather_masked_rows

COALITION_BUDGET = 500  # equals shap's default
MIN_COLUMNS = 14
SAMPLERS: dict[str, Callable[..., shapiq.approximator.Approximator]] = {
    "LeverageSHAP": shapiq.approximator.LeverageSHAP,
    "OddSHAP": shapiq.approximator.OddSHAP,
    "RegressionMSR": partial(shapiq.approximator.RegressionMSR, index="SV"),
}


def build_samplers(
    model: Pipeline, background: pd.DataFrame
) -> dict[str, Callable[[pd.DataFrame], np.ndarray]]:
    """Return named functions that map rows to Shapley values of shape (rows, columns)."""
    if background.shape[1] < MIN_COLUMNS:
        return {}
    return {f"shapiq {name}": partial(_run_sampler, name, model, background) for name in SAMPLERS}


def _run_sampler(
    name: str, model: Pipeline, background: pd.DataFrame, rows: pd.DataFrame
) -> np.ndarray:
    pool = pd.concat([background, rows], ignore_index=True)[list(rows)]
    column_count = rows.shape[1]
    background_indices = np.arange(len(background))[:, None]

    def evaluate_coalitions(row_index: int, coalitions: np.ndarray) -> np.ndarray:
        pool_index = len(background) + row_index
        source_indices = np.where(coalitions[:, None, :], pool_index, background_indices)
        masked_rows = gather_masked_rows(pool, source_indices.reshape(-1, column_count))
        return model.predict_proba(masked_rows)[:, 1].reshape(len(coalitions), -1).mean(axis=1)

    values = []
    with warnings.catch_warnings(action="ignore"):
        for row_index in range(len(rows)):
            sampler = SAMPLERS[name](column_count, random_state=row_index)
            result = sampler.approximate(COALITION_BUDGET, partial(evaluate_coalitions, row_index))
            values.append([result[(column_index,)] for column_index in range(column_count)])
    return np.array(values)
