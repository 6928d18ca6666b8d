"""ONNX adapter, for a model or session that takes one matrix or one input per column."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xai_causal.errors import XaiCausalError
from xai_causal.models.adapter import DeclaredOutput, ModelAdapter, OutputKind

_LABEL_DTYPES = ("int64", "object")
_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxAdapter(ModelAdapter):
    requires_array = True
    returns_logits = True

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._session = (
            source if hasattr(source, "run") else open_session(source.SerializeToString())
        )
        self._inputs = self._session.get_inputs()
        outputs = self._session.get_outputs()
        # Converters give a classifier two outputs: its label, then its scores.
        self._is_classifier = len(outputs) == 2 and _get_numpy_dtype(outputs[0]) in _LABEL_DTYPES
        self._output_names = [node.name for node in outputs]

    def get_feature_names(self) -> list[str]:
        return [node.name for node in self._inputs] if len(self._inputs) > 1 else []

    def get_feature_count(self) -> int | None:
        feature_count = self._inputs[0].shape[-1]
        return feature_count if isinstance(feature_count, int) else None

    def get_declared_output(self) -> DeclaredOutput:
        if self._is_classifier:
            return DeclaredOutput("probabilities")
        is_regressor = self._output_names == ["variable"]  # the name that skl2onnx assigns
        return DeclaredOutput("numbers" if is_regressor else None)

    def has_label_method(self, returns: OutputKind) -> bool:
        return self._is_classifier

    def get_method(self, name: str) -> Callable[[Any], Any]:
        if not self._is_classifier:
            return partial(self._run_session, self._output_names)
        label_name, score_name = self._output_names
        return partial(self._run_session, [label_name if name == "predict" else score_name])

    def _run_session(self, output_names: list[str], rows: Any) -> Any:
        feed = {}
        for index, node in enumerate(self._inputs):
            values = rows.iloc[:, [index]] if len(self._inputs) > 1 else pd.DataFrame(rows)
            values = values.fillna("").astype(str) if _get_numpy_dtype(node) == "object" else values
            matrix = np.asarray(values, dtype=_get_numpy_dtype(node))
            feed[node.name] = matrix.ravel() if len(node.shape) == 1 else matrix
        outputs = self._session.run(output_names, feed)
        return (
            outputs[0] if len(output_names) == 1 else dict(zip(output_names, outputs, strict=True))
        )


def open_session(model: str | bytes) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise XaiCausalError("An ONNX model needs its runtime: pip install onnxruntime") from None
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def _get_numpy_dtype(node: Any) -> str:
    name = node.type.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)


create_adapter = OnnxAdapter
