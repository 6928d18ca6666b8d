"""Checks that a model's output for a row is a function of that row alone."""

import numpy as np
import pandas as pd

from xai_causal.errors import XaiCausalError
from xai_causal.models.snapshot import CHECK_ROW_COUNT, MAX_MISMATCH_FRACTION, compute_tolerance
from xai_causal.models.wrapper import ModelWrapper

SINGLE_ROW_CHECK_COUNT = 4


def check_deterministic(model: ModelWrapper, data: pd.DataFrame, outputs: np.ndarray) -> None:
    """Raise if the model is random or batch-dependent. `outputs` is one call's result on `data`."""
    tolerance = compute_tolerance(outputs)

    def count_mismatches(actual: np.ndarray, expected: np.ndarray) -> int:
        return int((np.abs(actual - expected).max(axis=1) > tolerance).sum())

    rows = data[:CHECK_ROW_COUNT]
    if count_mismatches(model(rows), model(rows)):
        raise XaiCausalError(
            "The model is random: two calls on the same rows returned different outputs. Disable "
            "dropout or sampling, as with eval() in PyTorch, or average draws under a fixed seed."
        )
    # The rows with the lowest outputs form a batch whose statistics differ from those of `data`.
    order = np.argsort(outputs[:, -1], kind="stable")
    batch_indices = order[: min(CHECK_ROW_COUNT, len(order) // 2)]
    single_indices = order[np.linspace(0, len(order) - 1, SINGLE_ROW_CHECK_COUNT).astype(int)]
    single_outputs = np.vstack([model(data.iloc[[index]]) for index in single_indices])
    single_mismatches = count_mismatches(single_outputs, outputs[single_indices])
    batch_mismatches = count_mismatches(model(data.iloc[batch_indices]), outputs[batch_indices])
    max_batch_mismatches = max(1, MAX_MISMATCH_FRACTION * len(batch_indices))
    if batch_mismatches > max_batch_mismatches or single_mismatches > 1:
        raise XaiCausalError(
            "The model's output for a row depends on the other rows in the batch. It must scale, "
            "rank, impute and encode with statistics from training, not from each batch."
        )
