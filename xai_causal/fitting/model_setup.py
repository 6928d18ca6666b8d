"""Construction of the model wrapper: the model's inputs, output kind and scale."""

from dataclasses import replace

import numpy as np
import pandas as pd

from xai_causal.data.conversion import to_float_array
from xai_causal.data.schema import Column
from xai_causal.errors import XaiCausalError
from xai_causal.fitting.fit_input import FitInput
from xai_causal.models.agreement import LOG, check_target_units, find_target_transform
from xai_causal.models.inputs import infer_input_spec
from xai_causal.models.libraries import get_adapter
from xai_causal.models.outputs import infer_output_spec
from xai_causal.models.scale import Link
from xai_causal.models.wrapper import ModelWrapper, OutputSpec
from xai_causal.settings import Settings

_SCALES_BY_OUTPUT_KIND: dict[str, tuple[str, ...]] = {
    "numbers": ("value", "log"),
    "probabilities": ("probability", "log-odds"),
    "labels": ("probability",),
    "margins": (),
}


def build_model_wrapper(
    source: object,
    data: pd.DataFrame,
    fit_input: FitInput,
    outcome_column: Column | None,
    settings: Settings,
    *,
    check_target: bool,
) -> ModelWrapper:
    """Return the wrapped model. `data` is a row sample, and `outcome_column` describes `y`."""
    adapter = get_adapter(source)
    input_spec = infer_input_spec(
        adapter,
        data,
        fit_input.input_column_names,
        identifier_columns=settings.get_identifier_columns(),
        polars=fit_input.is_polars,
    )
    y = None if fit_input.y is None else fit_input.y[data.index]
    observed_classes = None
    if outcome_column is not None:
        observed_classes = () if outcome_column.is_ordered else outcome_column.levels
    output_spec = infer_output_spec(
        adapter,
        input_spec,
        data,
        observed_classes=observed_classes,
        task=settings.task,
        positive=settings.positive,
        output_selectors=fit_input.output_selectors,
        given_classes=settings.classes,
        y=y if check_target else None,
        threshold=settings.threshold,
    )
    model = ModelWrapper(source, input_spec, output_spec, dict(data.dtypes))
    if settings.scale is not None:
        _check_scale(settings.scale, output_spec)
    if check_target and y is not None and output_spec.output_kind == "numbers":
        output_spec = replace(output_spec, link=_find_regression_link(model, data, y, settings))
    return replace(model, output_spec=replace(output_spec, scale=settings.scale))


def _check_scale(scale: str, output_spec: OutputSpec) -> None:
    valid_scales = _SCALES_BY_OUTPUT_KIND[output_spec.output_kind]
    if scale not in valid_scales:
        remedy = (
            f"Choose {' or '.join(map(repr, valid_scales))}." if valid_scales else "Omit scale."
        )
        raise XaiCausalError(
            f"The model returns {output_spec.output_kind}, which have no {scale!r} scale. {remedy}"
        )


def _find_regression_link(
    model: ModelWrapper, data: pd.DataFrame, y: pd.Series, settings: Settings
) -> Link | None:
    """Return the link that puts the outputs in the units of `y`. Raise if none does."""
    link = model.output_spec.link
    target = to_float_array(y)
    is_known = np.isfinite(target)
    if settings.scale == "value" or len(np.unique(target[is_known])) < 2:
        return link
    outputs = model(data)[is_known, 0]
    target = target[is_known]
    transform = find_target_transform(outputs, target)
    if transform is None:
        if settings.task is None:
            check_target_units(outputs, target)
        return link
    is_supported = transform == LOG and link is None
    if is_supported and settings.scale == "log":
        return "exp"
    remedy = "Pass a function that applies the inverse transform"
    if is_supported:
        remedy = 'Set scale="log"'
    raise XaiCausalError(
        f"The model's outputs fit {transform} far better than y. {remedy} to explain predictions "
        'in the units of y, or set scale="value" to explain the outputs unchanged.'
    )
