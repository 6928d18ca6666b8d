"""Inference of a model's output kind and classes, from its metadata or its predictions."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.matching import match_level, match_levels
from xai_causal.data.schema import MAX_INFERRED_CLASSES, Column, infer_outcome_column
from xai_causal.errors import ModelError, XaiCausalError, format_unknown_name
from xai_causal.models.adapter import (
    METHOD_BY_OUTPUT_KIND,
    DeclaredOutput,
    ModelAdapter,
    OutputKind,
)
from xai_causal.models.agreement import (
    check_class_order,
    check_margin_threshold,
    is_near_unit_interval,
)
from xai_causal.models.inputs import InputSpec, MultipleOutputsError, OutputSelector, call_model
from xai_causal.models.scale import apply_inverse_link
from xai_causal.models.wrapper import OutputSpec

Task = Literal["classification", "regression"]
ClassLabels = tuple[Any, ...]


def infer_output_spec(
    adapter: ModelAdapter,
    input_spec: InputSpec,
    sample: pd.DataFrame,
    *,
    observed_classes: ClassLabels | None,
    task: Task | None,
    positive: Any,
    output_selectors: Sequence[OutputSelector] = (None,),
    given_classes: ClassLabels | None = None,
    y: pd.Series | None = None,
    threshold: float | None = None,
) -> OutputSpec:
    """Return the meaning of the model's outputs on `sample`.

    `observed_classes` are the target's classes: empty if it is numeric, None without a target.
    `output_selectors` are alternative names of the selected output; the model may know any one.
    `given_classes` is the setting `classes`. Without it, a class order that the model does not
    declare is checked against `y`, the target of `sample`.
    """
    if given_classes:
        if task == "regression":
            raise XaiCausalError('classes cannot be set with task="regression".')
        given_classes = tuple(match_level(label, observed_classes or ()) for label in given_classes)
        observed_classes = given_classes
        task = task or "classification"

    output_kind, model_classes, link = _get_declared_output(adapter, task)
    method_name = METHOD_BY_OUTPUT_KIND.get(output_kind or "probabilities", "predict")
    output, predictions = _probe_outputs(adapter, method_name, input_spec, sample, output_selectors)
    if output is not None:
        has_classes_per_output = len(model_classes) and np.ndim(model_classes[0])
        model_classes = model_classes[output] if has_classes_per_output else ()  # type: ignore[index]
    if adapter.may_have_custom_objective and _is_classifier_output(
        predictions, observed_classes, task
    ):
        output_kind = None
    is_declared = output_kind is not None
    classes = tuple(map(to_json_scalar, model_classes))
    declared_classes = classes or _get_column_labels(predictions)
    if not is_declared:
        output_kind, inferred_classes, link = _infer_undeclared_output(
            adapter, predictions, classes, observed_classes, task
        )
        classes = tuple(inferred_classes)
    elif output_kind != "numbers" and not classes:
        labels = observed_classes or _infer_predicted_labels(adapter, input_spec, sample, output)
        classes = _infer_column_classes(predictions, labels)
    output_kind = output_kind or "numbers"
    _check_single_output(adapter, output_kind, input_spec, sample, predictions, output)

    column_count = _count_output_columns(predictions)
    label_encoded = False
    if given_classes and classes:
        class_count = max(2, column_count)
        if output_kind != "labels" and len(given_classes) != class_count:
            raise XaiCausalError(
                f"classes must have {class_count} labels, got {list(given_classes)}."
            )
        if declared_classes:
            label_encoded = _is_label_encoded(declared_classes, given_classes)
        elif output_kind == "labels" or adapter.has_label_method(output_kind):
            predicted = np.unique(call_model(adapter, "predict", input_spec, sample, output))
            label_encoded = not set(map(to_json_scalar, predicted)) <= set(given_classes)
        classes = given_classes

    _check_classes(classes, output_kind, task)
    spec = OutputSpec(
        output_kind=output_kind,
        classes=classes,
        positive_index=_find_positive_index(classes, positive),
        link=link,
        output=output,
        label_encoded=label_encoded,
    )
    # A function's single score refers to the positive class, unless `classes` is set.
    if spec.positive_index == 0 and column_count == 1:
        spec = replace(
            spec, scores_negative_class=bool(is_declared or link is not None or given_classes)
        )
    if y is not None and output_kind in ("probabilities", "margins"):
        _check_against_target(
            spec,
            predictions,
            y,
            check_order=not (declared_classes or given_classes),
            check_threshold=not is_declared and threshold is None,
        )
    return spec


def _get_declared_output(adapter: ModelAdapter, task: Task | None) -> DeclaredOutput:
    """Return the declared output. `task="regression"` overrides it if there is no label method."""
    declared = adapter.get_declared_output()
    is_overridden = task == "regression" and declared.output_kind != "numbers"
    if is_overridden and not adapter.has_label_method("probabilities"):
        return DeclaredOutput("numbers")
    return declared


def _check_classes(classes: ClassLabels, output_kind: OutputKind, task: Task | None) -> None:
    if len(classes) == 1:
        raise XaiCausalError(f"The model has only one class, {classes[0]!r}.")
    if task is not None and (task == "classification") != bool(classes):
        raise XaiCausalError(f"The task is {task}, but the model returns {output_kind}.")


def _find_positive_index(classes: ClassLabels, positive: object) -> int | None:
    if len(classes) == 2:
        return 1 if positive is None else find_class_index(positive, classes)
    if positive is not None:
        raise XaiCausalError(
            f"`positive` applies only to a model with two classes, got {len(classes)} classes."
        )
    return None


def _check_against_target(
    spec: OutputSpec, predictions: Any, y: pd.Series, *, check_order: bool, check_threshold: bool
) -> None:
    """Raise if `y` contradicts the assumed class order or the threshold 0 of a margin."""
    has_single_score = _count_output_columns(predictions) == 1
    is_reversed = spec.positive_index == 0 and has_single_score and not spec.scores_negative_class
    class_order = spec.classes[::-1] if is_reversed else spec.classes
    scores, codes = _pair_with_target(predictions, y, class_order)
    if not len(codes):
        return
    if check_order:
        check_class_order(apply_inverse_link(scores, spec.link), codes, class_order)
    if check_threshold and has_single_score and spec.output_kind == "margins":
        check_margin_threshold(scores[:, 0], codes)


def _pair_with_target(
    predictions: Any, y: pd.Series, classes: ClassLabels
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and the class index of the rows that have both."""
    codes = Column("y", "category", classes).to_level_codes(match_levels(y, classes))
    scores = _convert_to_floats(predictions)
    is_known = (codes >= 0) & np.isfinite(scores).all(axis=1)
    return scores[is_known], codes[is_known]


def _convert_to_floats(predictions: Any) -> np.ndarray:
    return pd.DataFrame(predictions).apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)


def _is_classifier_output(
    predictions: Any, observed_classes: ClassLabels | None, task: Task | None
) -> bool:
    """Return whether a declared regression has to be interpreted as class scores."""
    if task is not None:
        return task == "classification"
    return observed_classes == (0, 1) and not is_near_unit_interval(_convert_to_floats(predictions))


def _is_label_encoded(model_labels: ClassLabels, given_classes: ClassLabels) -> bool:
    """Return whether `model_labels` are indices into `given_classes`. Raise if they conflict."""
    if model_labels == given_classes:
        return False
    are_indices = model_labels == tuple(range(len(given_classes)))
    if not are_indices or set(model_labels) == set(given_classes):
        raise XaiCausalError(
            f"classes must match the model's own classes {list(model_labels)}, "
            f"got {list(given_classes)}."
        )
    return True


def _get_column_labels(predictions: Any) -> ClassLabels:
    """Return the column names of a frame of class scores, unless they are the default ones."""
    if not isinstance(predictions, pd.DataFrame) or _count_output_columns(predictions) == 1:
        return ()
    labels = tuple(map(to_json_scalar, predictions.columns))
    return () if labels == tuple(range(len(labels))) else labels


def find_class_index(label: Any, classes: ClassLabels) -> int:
    """Return the index of `label` in `classes`, also matching its case-insensitive string form."""
    if label in classes:
        return classes.index(label)
    class_strings = [str(class_label).casefold().removesuffix(".0") for class_label in classes]
    if str(label).casefold() not in class_strings:
        raise XaiCausalError(format_unknown_name("class", label, classes))
    return class_strings.index(str(label).casefold())


def _probe_outputs(
    adapter: ModelAdapter,
    method_name: str,
    input_spec: InputSpec,
    rows: pd.DataFrame,
    selectors: Sequence[OutputSelector],
) -> tuple[OutputSelector, Any]:
    """Return the first selector that the model accepts, and the predictions for it."""
    for output in selectors[:-1]:
        with suppress(ModelError):
            return output, call_model(adapter, method_name, input_spec, rows, output)
    return selectors[-1], call_model(adapter, method_name, input_spec, rows, selectors[-1])


def _count_output_columns(predictions: Any) -> int:
    return predictions.shape[1] if predictions.ndim == 2 else 1


def _check_single_output(
    adapter: ModelAdapter,
    output_kind: OutputKind,
    input_spec: InputSpec,
    rows: pd.DataFrame,
    predictions: Any,
    output: OutputSelector,
) -> None:
    """Raise if a regression's predictions or a classifier's labels have several columns."""
    if adapter.has_label_method(output_kind):
        predictions = call_model(adapter, "predict", input_spec, rows[:2], output)
    elif output_kind != "numbers":
        return
    if _count_output_columns(predictions) > 1:
        raise MultipleOutputsError(list(pd.DataFrame(predictions).columns))


def _infer_predicted_labels(
    adapter: ModelAdapter, input_spec: InputSpec, rows: pd.DataFrame, output: OutputSelector
) -> ClassLabels:
    """Return the predicted labels of a model that declares no classes, unless they are indices."""
    if not adapter.has_label_method("probabilities"):
        return ()
    labels = tuple(
        map(to_json_scalar, np.unique(call_model(adapter, "predict", input_spec, rows, output)))
    )
    return labels if len(labels) > 1 and not set(labels) <= set(range(len(labels))) else ()


def _infer_column_classes(predictions: Any, observed_classes: ClassLabels) -> ClassLabels:
    class_count = max(2, _count_output_columns(predictions))
    if labels := _get_column_labels(predictions):
        return labels
    if (
        observed_classes
        and type(observed_classes[0]) is int
        and set(observed_classes) < set(range(class_count))
    ):  # y lacks some classes
        return tuple(range(class_count))
    if observed_classes and len(observed_classes) != class_count:
        raise ModelError(
            f"The model returned scores for {class_count} classes, and y has "
            f"{len(observed_classes)}. Set classes= to {class_count} labels."
        )
    return observed_classes or tuple(range(class_count))


def _infer_undeclared_output(
    adapter: ModelAdapter,
    predictions: Any,
    declared_classes: ClassLabels,
    observed_classes: ClassLabels | None,
    task: Task | None,
) -> DeclaredOutput:
    """Infer the output kind from the predictions of a model that declares none."""
    if _count_output_columns(predictions) > 1:
        return _infer_matrix_output(adapter, predictions, declared_classes, observed_classes, task)
    return _infer_vector_output(adapter, predictions, declared_classes, observed_classes, task)


def _infer_matrix_output(
    adapter: ModelAdapter,
    predictions: Any,
    declared_classes: ClassLabels,
    observed_classes: ClassLabels | None,
    task: Task | None,
) -> DeclaredOutput:
    classes = declared_classes or observed_classes or ()
    is_classification = task == "classification"
    scores = pd.DataFrame(predictions).apply(pd.to_numeric, errors="coerce")
    totals = scores.sum(axis=1, skipna=False).dropna()
    if np.allclose(totals, 1, atol=1e-3) and not (scores < -1e-6).any(axis=None):
        return DeclaredOutput(
            "probabilities", declared_classes or _infer_column_classes(predictions, classes)
        )
    if adapter.returns_logits and (is_classification or len(classes) == scores.shape[1]):
        return DeclaredOutput(
            "probabilities", _infer_column_classes(predictions, classes), "softmax"
        )
    if is_classification:
        return DeclaredOutput(
            "margins", declared_classes or _infer_column_classes(predictions, classes)
        )
    raise MultipleOutputsError(list(scores.columns))


def _infer_vector_output(
    adapter: ModelAdapter,
    predictions: Any,
    declared_classes: ClassLabels,
    observed_classes: ClassLabels | None,
    task: Task | None,
) -> DeclaredOutput:
    classes = declared_classes or observed_classes or ()
    is_classification = task == "classification"
    values = pd.Series(np.asarray(predictions).ravel(), name="prediction").infer_objects()
    if values.isna().any():
        raise ModelError("The model returned NaN. It must return a prediction for every row.")
    unique_values = set(map(to_json_scalar, values.unique()))
    has_many_values = len(unique_values) > MAX_INFERRED_CLASSES
    are_class_labels = unique_values <= set(classes)
    is_float = types.is_float_dtype(values)
    is_bounded = is_float and values.between(0, 1).all()
    if is_bounded and len(classes) == 2 and (classes == (0, 1) or not are_class_labels):
        return DeclaredOutput("probabilities", classes)
    if is_bounded and not classes and is_classification:
        return DeclaredOutput("probabilities", (0, 1))
    if classes and are_class_labels:
        return DeclaredOutput("labels", classes)
    if not (types.is_numeric_dtype(values) and (is_float or has_many_values)):
        return DeclaredOutput("labels", infer_outcome_column(values, "category").levels)
    if len(classes) == 2 or (is_classification and not classes and has_many_values):
        if adapter.returns_logits:
            return DeclaredOutput("probabilities", classes or (0, 1), "sigmoid")
        if is_classification:
            return DeclaredOutput("margins", classes or (0, 1))
        raise XaiCausalError(
            "y has two classes, but the model returns numbers outside 0 to 1. Set "
            'task="classification" if it decides by their sign, or task="regression" for a score.'
        )
    if is_classification:
        return DeclaredOutput("labels", infer_outcome_column(values, "category").levels)
    if observed_classes is None and (is_bounded or adapter.returns_logits):
        warnings.warn(
            "The model does not declare its output kind, so its outputs count as a regression. "
            'Set task="classification" if they are probabilities or log-odds of a class, or else '
            'task="regression".',
            stacklevel=2,
        )
    return DeclaredOutput("numbers")
