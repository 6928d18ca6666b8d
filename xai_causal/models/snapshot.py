"""Detect that a model was retrained in place, without calling it for each explanation.

Training rebinds an estimator's attributes or advances a counter, and both are cheap to compare.
Only after such a change is the model called, to see whether its outputs changed too.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType, NoneType
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.errors import XaiCausalError

CHECK_ROW_COUNT = 200
MAX_DEPTH = 8
MAX_ITEMS = 16  # a longer list, such as the trees of a forest, is compared by identity and length
RELATIVE_TOLERANCE = 1e-3  # a fraction of the output range, well above float32 rounding
MAX_MISMATCH_FRACTION = 0.02  # rounding can move a few rows across a tree split or a tie
_ITERATION_COUNTERS = ("num_trees", "num_boosted_rounds")  # of LightGBM and XGBoost
_MODEL_METHODS = ("fit", "predict", "predict_proba", "forward")
_ATOMIC_TYPES = (NoneType, str, int, float, type)


def compute_tolerance(outputs: np.ndarray) -> float:
    """Return the largest difference between two calls that counts as rounding."""
    return float(RELATIVE_TOLERANCE * np.ptp(outputs) + 1e-6 * np.abs(outputs).max())


@dataclass(eq=False, repr=False)
class Snapshot:
    """A model's attributes and its `outputs` for `rows`, recorded at fit or load."""

    rows: pd.DataFrame
    outputs: np.ndarray
    tolerance: float
    state: list[object]  # holding the objects keeps their ids from being reused

    def __getstate__(self) -> dict[str, Any]:
        """Omit the model's attributes, since object identity does not survive pickling."""
        return vars(self) | {"state": []}

    def check_unchanged(
        self, source: object, predict: Callable[[pd.DataFrame], np.ndarray]
    ) -> None:
        """Raise if both the attributes of `source` and its outputs have changed."""
        state = list(_walk_state(source, set()))
        if len(state) == len(self.state) and all(map(_is_same, state, self.state, strict=True)):
            return
        differences = np.abs(predict(self.rows) - self.outputs).max(axis=1)
        if np.mean(differences > self.tolerance) > MAX_MISMATCH_FRACTION:
            raise XaiCausalError(
                "The model was refitted or modified after the explainer was fitted: its outputs "
                f"differ by up to {differences.max():.3g}. Call the explainer's fit method again."
            )
        self.state = state


def take_snapshot(source: object, rows: pd.DataFrame, outputs: np.ndarray) -> Snapshot:
    return Snapshot(
        rows=rows[:CHECK_ROW_COUNT],
        outputs=outputs[:CHECK_ROW_COUNT],
        tolerance=compute_tolerance(outputs),
        state=list(_walk_state(source, set())),
    )


def _is_same(current: object, previous: object) -> bool:
    return current is previous or (type(current) is type(previous) is int and current == previous)


def _walk_state(value: Any, visited: set[int], depth: int = 0) -> Iterator[Any]:
    """Yield `value`, and the attributes and training counters of the models that it refers to."""
    yield value
    if isinstance(value, _ATOMIC_TYPES) or id(value) in visited:
        return
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "f":  # `partial_fit` updates coefficients in place
            yield hash(value.flat[:MAX_ITEMS].tobytes())
        return
    visited.add(id(value))
    if depth < MAX_DEPTH:
        for child in _list_children(value):
            if isinstance(child, _ATOMIC_TYPES):  # the common case, which needs no generator
                yield child
            else:
                yield from _walk_state(child, visited, depth + 1)


def _list_children(value: Any) -> list[Any]:
    match value:
        case list() | tuple() | dict():
            items = value.values() if isinstance(value, dict) else value
            return [len(value), *items] if len(value) <= MAX_ITEMS else [len(value)]
        case MethodType():
            return [value.__self__]
        case partial():
            return [value.func, *value.args, *value.keywords.values()]
        case FunctionType():
            referenced = [value.__globals__.get(name) for name in value.__code__.co_names]
            return [*referenced, *(value.__defaults__ or ()), *_read_closure(value)]
    value_type = type(value)
    if hasattr(value_type, "named_parameters"):  # PyTorch counts in-place updates of a tensor
        return [value.training, *(tensor._version for tensor in value.parameters())]
    if not any(hasattr(value_type, name) for name in _MODEL_METHODS) and not callable(value):
        return []
    counters = [getattr(value, name)() for name in _ITERATION_COUNTERS if hasattr(value_type, name)]
    return [*counters, *getattr(value, "__dict__", {}).values()]


def _read_closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # the variable is unbound
            continue
