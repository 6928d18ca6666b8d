"""Adapters for modelling libraries. A new one needs a module and an entry in the table below."""

from importlib import import_module

from xai_causal.models.adapter import ModelAdapter, get_estimator

# An adapter module is imported on first use, because it imports its library.
ADAPTER_MODULE_BY_LIBRARY = {
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
    "statsmodels": "statsmodels",
    "torch": "torch",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "sklearn": "sklearn",
}


def get_adapter(source: object) -> ModelAdapter:
    for base_class in type(get_estimator(source)).__mro__:
        if module_name := ADAPTER_MODULE_BY_LIBRARY.get(base_class.__module__.partition(".")[0]):
            return import_module(f"{__name__}.{module_name}").create_adapter(source)
    return ModelAdapter(source)
