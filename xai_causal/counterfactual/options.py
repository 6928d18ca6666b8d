"""The options of recourse, and the constraints that they give when merged with the settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from xai_causal._utils.types import Scalar
from xai_causal.counterfactual.model import CounterfactualModel
from xai_causal.data.matching import match_level
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.settings import (
    AllowedValues,
    ChangeLimits,
    Costs,
    Directions,
    Names,
    Ranges,
    ScalarValue,
    Settings,
    StrictSchema,
)

_DIRECTION_SIGNS = {"up": 1, "down": -1, None: 0}
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class RecourseOptions(StrictSchema):
    """The keywords of `Explainer.recourse` and of the HTTP API, described in docs/changes.md."""

    to: ScalarValue | tuple[float, float] | None = None
    fixed: Names | None = None  # extends the setting
    actionable: Names | None = None  # replaces the setting
    # The next five override the setting of the same name, column by column.
    directions: Directions | None = None
    ranges: Ranges | None = None
    allowed: AllowedValues | None = None
    max_change: ChangeLimits | None = None
    costs: Costs | None = None
    margin: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    count: Annotated[int, Field(ge=1, le=20)] = 3
    max_columns: Annotated[int, Field(ge=1, le=10)] = 6
    propagate: bool = True


@dataclass(frozen=True)
class FeatureBounds:
    """The permitted changes of one feature. All limits but `allowed_values` are positions."""

    low: float = -np.inf
    high: float = np.inf
    direction: int = 0  # 1 permits only increases, -1 only decreases, and 0 both
    allowed_values: tuple[float, ...] | None = None
    max_change: float = np.inf
    is_max_change_relative: bool = False
    ordered_levels: tuple[float, ...] = ()  # level codes, from the setting `level_order`

    def compute_positions(self, encoded_values: np.ndarray) -> np.ndarray:
        """Return the indices into `ordered_levels` or NaN; if there are none, the values."""
        if not self.ordered_levels:
            return encoded_values
        is_level = encoded_values[..., None] == self.ordered_levels
        return np.where(is_level.any(axis=-1), is_level.argmax(axis=-1), np.nan)

    def allows_change(self, old_values: np.ndarray, new_values: np.ndarray) -> np.ndarray:
        old_positions = self.compute_positions(old_values)
        new_positions = self.compute_positions(new_values)
        differences = new_positions - old_positions
        is_allowed = (self.low <= new_positions) & (new_positions <= self.high)
        if self.allowed_values is not None:
            is_allowed &= np.isin(new_values, self.allowed_values)
        if self.direction:
            is_allowed = is_allowed & (differences * self.direction > 0)
        if self.max_change < np.inf:
            scale = np.abs(old_positions) if self.is_max_change_relative else 1
            limit = self.max_change * scale * (1 + _ROUNDING_TOLERANCE)
            is_allowed = is_allowed & (np.abs(differences) <= limit)
        return is_allowed


@dataclass(frozen=True)
class RecourseConstraints:
    options: RecourseOptions
    fixed_features: frozenset[str]
    actionable_features: frozenset[str]
    bounds: Mapping[str, FeatureBounds]
    costs: Mapping[str, float]


def build_recourse_constraints(
    model: CounterfactualModel, settings: Settings, options: RecourseOptions
) -> RecourseConstraints:
    """Merge the `options` of one call with `settings`."""
    space = model.space
    groups = space.groups
    fixed = options.fixed or ()
    actionable = settings.actionable if options.actionable is None else options.actionable
    directions = settings.directions | (options.directions or {})
    ranges = settings.ranges | (options.ranges or {})
    allowed = settings.allowed | (options.allowed or {})
    max_change = settings.max_change | (options.max_change or {})
    costs = settings.costs | (options.costs or {})

    valid_names = [*space.schema, *space.all_columns, *settings.get_referenced_columns()]
    bounded = [*directions, *ranges, *allowed, *max_change, *settings.level_order]
    check_choices("column", [*fixed, *actionable, *bounded, *costs], dict.fromkeys(valid_names))
    for name in bounded:
        if groups.feature_by_column.get(name, name) != name:
            raise XaiCausalError(
                f"{name!r} changes only as part of {groups.feature_by_column[name]!r}. "
                "Name that group in directions, ranges, allowed, max_change and level_order."
            )

    fixed_features = {*model.causal_model.fixed, *groups.resolve_features(fixed)}
    fixed_features.intersection_update(space.schema)
    for rule in model.causal_model.rules:
        if rule.kind == "same" and fixed_features.intersection(rule.facts):
            fixed_features.update(rule.facts)
    fixed_features |= {link.target for link in model.links if link.source in fixed_features}
    bounds = {
        name: _parse_feature_bounds(
            model,
            name,
            direction=directions.get(name),
            value_range=ranges.get(name),
            allowed_values=allowed.get(name),
            max_change=max_change.get(name),
            level_order=settings.level_order.get(name, ()),
        )
        for name, column in space.schema.items()
        if column.is_usable and name in bounded
    }
    return RecourseConstraints(
        options=options,
        fixed_features=frozenset(fixed_features),
        actionable_features=frozenset(groups.resolve_features(actionable)),
        bounds=bounds,
        costs={groups.feature_by_column.get(name, name): cost for name, cost in costs.items()},
    )


def _parse_feature_bounds(
    model: CounterfactualModel,
    name: str,
    *,
    direction: str | None,
    value_range: tuple[Scalar, Scalar] | None,
    allowed_values: tuple[Scalar, ...] | None,
    max_change: float | str | None,
    level_order: tuple[Scalar, ...],
) -> FeatureBounds:
    domain = model.domains[name]
    if level_order and domain.column.is_ordered:
        raise XaiCausalError(
            f"level_order needs a categorical column, got {name!r}, a {domain.column.kind}."
        )
    if (direction or value_range or max_change) and not (domain.is_ordered or level_order):
        raise XaiCausalError(
            f"directions, ranges and max_change need an ordered column, got {name!r}, which has "
            "no order. List its levels in the setting level_order."
        )
    if isinstance(max_change, str) and domain.column.kind != "number":
        raise XaiCausalError(
            f"A percentage in max_change needs a numeric column, got {max_change!r} for {name!r}."
        )
    ordered_levels = tuple(_encode_bound(model, name, level) for level in level_order)
    bounds = FeatureBounds(ordered_levels=ordered_levels)
    raw_low, raw_high = value_range or (-np.inf, np.inf)
    limits = np.array([_encode_bound(model, name, limit) for limit in (raw_low, raw_high)])
    low, high = np.where(np.isinf(limits), limits, bounds.compute_positions(limits))
    if not low <= high:
        raise XaiCausalError(
            f"ranges[{name!r}] must run from a lower value of that column to a higher, "
            f"not from {raw_low!r} to {raw_high!r}."
        )
    encoded_values = None
    if allowed_values is not None:
        encoded_values = tuple(_encode_bound(model, name, value) for value in allowed_values)
    is_relative = isinstance(max_change, str)
    if isinstance(max_change, str):
        max_change = float(max_change.removesuffix("%")) / 100
    return replace(
        bounds,
        low=low,
        high=high,
        direction=_DIRECTION_SIGNS[direction],
        allowed_values=encoded_values,
        max_change=max_change or np.inf,
        is_max_change_relative=is_relative,
    )


def _encode_bound(model: CounterfactualModel, name: str, value: Scalar) -> float:
    if isinstance(value, float) and np.isinf(value):
        return value
    column = model.space.schema[name]
    if name in model.space.casters:
        value = model.space.casters[name](pd.Series([value], dtype=object)).iloc[0]
    if not column.is_ordered:
        value = match_level(value, column.levels)
        if column.encode_value(value) < 0:
            check_choices(f"value of {name}", [value], column.get_disclosable_levels())
    return column.encode_values(pd.Series([value]))[0]
