"""PyTorch adapter, for a module that takes one numeric tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from xai_causal.models.adapter import DeclaredOutput, ModelAdapter


class TorchAdapter(ModelAdapter):
    requires_array = True
    returns_logits = True

    def get_declared_output(self) -> DeclaredOutput:
        final_layer = self.source
        while isinstance(final_layer, torch.nn.Sequential):
            final_layer = final_layer[-1]
        if isinstance(final_layer, torch.nn.LogSoftmax):
            return DeclaredOutput("probabilities", link="softmax")
        return DeclaredOutput(
            "probabilities" if isinstance(final_layer, torch.nn.Softmax) else None
        )

    def get_method(self, name: str) -> Callable[[Any], Any]:
        return self._run_forward_pass

    def _run_forward_pass(self, rows: Any) -> Any:
        if isinstance(rows, np.ndarray):
            parameter = next(self.source.parameters(), torch.zeros(0))
            rows = torch.as_tensor(
                rows.astype(float), dtype=parameter.dtype, device=parameter.device
            )
        with torch.no_grad():
            return self.source(rows)


def create_adapter(source: Any) -> ModelAdapter:
    has_predict_method = hasattr(source, "predict") or hasattr(source, "predict_proba")
    if isinstance(source, torch.nn.Module) and not has_predict_method:
        return TorchAdapter(source)
    return ModelAdapter(source)
