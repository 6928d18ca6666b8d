"""The base adapter, for functions and for models that follow scikit-learn's conventions.

`libraries` has a subclass for each library that deviates from them.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from xai_causal.models.scale import Link
from xai_causal.models.structure import ModelStructure

OutputKind = Literal["probabilities", "margins", "labels", "numbers"]
# The other output kinds use `predict`.
METHOD_BY_OUTPUT_KIND = {"probabilities": "predict_proba", "margins": "decision_function"}
_FEATURE_NAME_ATTRIBUTES = (
    "feature_names_in_",
    "feature_names_",
    "feature_name_",
    "feature_names",
    "feature_name",
    "feature_columns",
)


class DeclaredOutput(NamedTuple):
    """The output that a model declares. `link` converts its raw output to `output_kind`."""

    output_kind: OutputKind | None = None
    classes: Sequence[Any] = ()  # a multi-output model has one sequence per output
    link: Link | None = None


class ModelAdapter:
    requires_array = False
    returns_logits = False  # whether a classifier's unbounded outputs are log-odds by convention
    may_have_custom_objective = False  # if so, a declared regression may return margins

    def __init__(self, source: Any) -> None:
        self.source = source
        self.estimator = get_estimator(source)

    def is_callable(self) -> bool:
        return callable(self.get_method("predict_proba"))

    def get_feature_names(self) -> list[str]:
        """Return the model's feature names, or an empty list if it was trained on an array."""
        for attribute in _FEATURE_NAME_ATTRIBUTES:
            names = getattr(self.estimator, attribute, None)
            names = names() if callable(names) else names
            if names is not None and not isinstance(names, str):
                names = [str(name) for name in names]
                # LightGBM generates these names for an array.
                placeholders = [f"Column_{index}" for index in range(len(names))]
                return [] if names == placeholders else names
        return []

    def get_feature_count(self) -> int | None:
        return getattr(self.estimator, "n_features_in_", None)

    def get_declared_output(self) -> DeclaredOutput:
        estimator_type = _get_estimator_type(self.estimator)
        if estimator_type == "regressor":
            return DeclaredOutput("numbers")
        classes = getattr(self.estimator, "classes_", ())
        if estimator_type == "outlier_detector":
            classes = (-1, 1)
        if self._has_method("predict_proba"):
            return DeclaredOutput("probabilities", classes)
        shape = getattr(get_final_estimator(self.estimator), "decision_function_shape", "")
        has_pairwise_margins = shape == "ovo" and len(classes) > 2
        if self._has_method("decision_function") and len(classes) and not has_pairwise_margins:
            return DeclaredOutput("margins", classes)
        return DeclaredOutput(None, classes)

    def get_missing_value(self) -> float | None:
        """Return the sentinel that the model treats as missing in addition to NaN, if any."""
        return None

    def get_method(self, name: str) -> Callable[[Any], Any]:
        return getattr(self.source, name, None) or getattr(self.source, "predict", self.source)

    def has_label_method(self, output_kind: OutputKind) -> bool:
        """Return whether the model has `predict` in addition to the method for `output_kind`."""
        score_method_name = METHOD_BY_OUTPUT_KIND.get(output_kind, "")
        return hasattr(self.source, score_method_name) and hasattr(self.source, "predict")

    def get_native_categories(
        self, names: Sequence[str | None], text_columns: Collection[str]
    ) -> dict[int, list[Any]] | None:
        """Return the levels of native categorical features by column index, or None if unknown."""
        return None

    def extract_structure(self) -> ModelStructure | None:
        """Return the model's trees or linear weights, or None if it has neither."""
        return None

    def _has_method(self, name: str) -> bool:
        return hasattr(self.source, name) or getattr(self.source, "__name__", "") == name


def get_estimator(model: Any) -> Any:
    """Return the estimator of a bound method such as `model.predict_proba`, or else `model`."""
    return getattr(model, "__self__", model)


def get_final_estimator(model: Any) -> Any:
    """Return the last estimator of a hyperparameter search or a Pipeline."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(getattr(model, "steps", None), list):
        return get_final_estimator(model.steps[-1][1])
    return model


def _get_estimator_type(estimator: Any) -> str | None:
    try:
        return estimator.__sklearn_tags__().estimator_type
    except AttributeError:
        return getattr(estimator, "_estimator_type", None)
