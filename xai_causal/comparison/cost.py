"""Count the model calls, the scored rows and the wall-clock time of a computation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xai_causal.models.adapter import ModelAdapter
from xai_causal.models.wrapper import ModelWrapper


class RunCost(NamedTuple):
    model_rows: int
    model_calls: int
    seconds: float


@dataclass
class CostMeter:
    """Accumulates the cost of the models that it wraps and of the blocks that it times."""

    row_count: int = 0
    call_count: int = 0
    seconds: float = 0.0

    def wrap_model(self, model: ModelWrapper) -> ModelWrapper:
        """Return a copy of `model` that records each call in this meter."""
        return _InstrumentedModel(
            model.source, model.input_spec, model.output_spec, model.dtypes, self
        )

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start_time

    def record_call(self, row_count: int) -> None:
        self.row_count += row_count
        self.call_count += 1

    @property
    def cost(self) -> RunCost:
        return RunCost(self.row_count, self.call_count, self.seconds)


@dataclass(frozen=True)
class _InstrumentedModel(ModelWrapper):
    meter: CostMeter = field(default_factory=CostMeter)

    def score_with_adapter(self, adapter: ModelAdapter, model_input: Any) -> np.ndarray:
        self.meter.record_call(model_input.shape[0])
        return super().score_with_adapter(adapter, model_input)

    def predict_class_indices(self, frame: pd.DataFrame) -> np.ndarray | None:
        class_indices = super().predict_class_indices(frame)
        if class_indices is not None:
            self.meter.record_call(len(frame))
        return class_indices
