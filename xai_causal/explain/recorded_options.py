"""The options of an explanation as JSON, from which `replay` repeats the call."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from xai_causal._utils.types import JsonObject
from xai_causal.counterfactual.options import RecourseOptions
from xai_causal.data.conversion import to_json_scalar

OPTION_NAMES = ("versus", "unknown", "what_if", "propagate", "recourse")
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}  # JSON has no such numbers


def serialize_options(**options: Any) -> JsonObject:
    """Return the keywords of `Explainer.explain` that are not None, as JSON-compatible values."""
    if options.get("recourse") is not None:
        # The defaults are recorded too, since a later release may have others.
        recourse = vars(RecourseOptions()) | dict(options["recourse"])
        options["recourse"] = {name: value for name, value in recourse.items() if value is not None}
    return {name: _serialize_value(value) for name, value in options.items() if value is not None}


def deserialize_options(options: JsonObject) -> dict[str, Any]:
    """Return the keywords that `serialize_options` was given."""
    recourse = options.get("recourse")
    if not isinstance(recourse, dict):
        return options
    intervals = {}
    if "to" in recourse:
        intervals["to"] = _deserialize_interval(recourse["to"])
    if isinstance(ranges := recourse.get("ranges"), dict):
        intervals["ranges"] = {name: _deserialize_interval(ends) for name, ends in ranges.items()}
    return options | {"recourse": recourse | intervals}


def _serialize_value(value: Any) -> Any:
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _serialize_value(item) for key, item in value.items()}
    if is_list_like(value):
        return [_serialize_value(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return to_json_scalar(value)


def _deserialize_interval(value: object) -> object:
    if not isinstance(value, list):
        return value
    return tuple(_INFINITIES.get(str(end), end) for end in value)
