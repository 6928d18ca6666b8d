"""The validated settings of an explainer, shared by the Python API and the config file."""

import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, cast

from pandas.api.types import is_scalar
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.schema import ColumnKind
from xai_causal.errors import XaiCausalError, format_unknown_name


class StrictSchema:
    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _stringify_keys(mapping: object) -> object:
    if not isinstance(mapping, Mapping):
        return mapping
    return {str(key): value for key, value in mapping.items()}


def _coerce_json_scalar(value: object) -> object:
    return to_json_scalar(value) if is_scalar(value) else value


def _format_date(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.date) else value


def _coerce_tuple(names: object) -> object:
    return (names,) if isinstance(names, str) else names


def _require_distinct[Label](labels: tuple[Label, ...]) -> tuple[Label, ...]:
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise ValueError(f"must have at least 2 labels, all distinct, got {list(labels)}")
    return labels


def _require_change_limit(limit: object) -> object:
    """Accept a positive number, or a positive percentage such as "25%"."""
    limit = _coerce_json_scalar(limit)
    is_percentage = isinstance(limit, str) and re.fullmatch(r"\d{1,9}(\.\d+)?%", limit)
    number = float(str(limit)[:-1]) if is_percentage else limit
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 < number < math.inf:
        raise ValueError(f"must be a positive number or a percentage such as '25%', got {limit!r}")
    return limit


ScalarValue = Annotated[bool | int | float | str, BeforeValidator(_coerce_json_scalar)]
ClassLabels = Annotated[tuple[ScalarValue, ...], AfterValidator(_require_distinct)]
StringMap = Annotated[dict[str, str], BeforeValidator(_stringify_keys)]
Cost = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Directions = dict[str, Literal["up", "down"]]
Ranges = dict[str, tuple[ScalarValue, ScalarValue]]
AllowedValues = dict[str, tuple[ScalarValue, ...]]
Costs = dict[str, Cost]
ChangeLimit = Annotated[float | str, BeforeValidator(_require_change_limit)]
ChangeLimits = dict[str, ChangeLimit]
Names = Annotated[tuple[str, ...], BeforeValidator(_coerce_tuple)]


@dataclass(frozen=True)
class ColumnLabel(StrictSchema):
    label: str | None = None
    unit: str | None = None  # a suffix such as "years", or a format such as "£{}"
    values: StringMap = field(default_factory=dict)
    says: str | StringMap | None = None  # a predicate such as "is {} old", or one per value
    reason: str | StringMap | None = None  # a sentence for letters; or by value, "low" or "high"
    code: str | None = None  # the approved reason code


@dataclass(frozen=True)
class Labels(StrictSchema):
    """Display names for the rows, outcomes and columns of the data."""

    subject: str | None = None  # what a row is: "passenger"
    score: str | None = None  # "chance of survival"
    unit: str | None = None  # of a regression's outcome
    outcomes: StringMap = field(default_factory=dict)
    columns: dict[str, ColumnLabel] = field(default_factory=dict)


@dataclass(frozen=True)
class ComparisonGroup(StrictSchema):
    """The rows that a prediction is compared with. A row must meet every condition."""

    where: dict[str, ScalarValue | tuple[ScalarValue, ...]] = field(default_factory=dict)
    prediction: ScalarValue | None = None
    nearest: Annotated[float, Field(gt=0, le=1)] = 1.0  # the fraction closest to the threshold
    label: str | None = None


@dataclass(frozen=True)
class LetterSettings(StrictSchema):
    sender: str | None = None  # a name and an address, on several lines
    addressee: Names = ()  # the columns that hold its lines, starting with the name
    date: Annotated[str, BeforeValidator(_format_date)] | None = None  # a text, or a column
    contact: str | None = None
    role: Literal["decided", "advised"] | None = None  # the model's part in the decision
    forbidden: Names = ()  # the features that must not be a reason

    def get_row_columns(self) -> tuple[str, ...]:
        """Return the names that a letter looks up in its row."""
        return (*self.addressee, self.date) if self.date else self.addressee


@dataclass(frozen=True)
class UserConstraint(StrictSchema):
    when: dict[str, ScalarValue] = field(default_factory=dict)
    then: dict[str, ScalarValue] = field(default_factory=dict)
    order: Names = ()  # column names, in ascending order of value
    result: str | None = None
    sum: Names = ()
    product: Names = ()


@dataclass(frozen=True)
class ConstraintSettings(StrictSchema):
    learn: bool = True
    drop: Names = ()  # the names of learned constraints to discard
    add: tuple[UserConstraint, ...] = ()


@dataclass(frozen=True)
class Settings(StrictSchema):
    id: str | None = None
    title: str | None = None
    kinds: dict[str, ColumnKind] = field(default_factory=dict)
    groups: dict[str, Names] = field(default_factory=dict)
    task: Literal["classification", "regression"] | None = None
    output: int | str | None = None
    scale: Literal["probability", "log-odds", "value", "log"] | None = None
    classes: ClassLabels | None = None
    positive: ScalarValue | None = None
    threshold: float | None = None
    favorable: ScalarValue | None = None
    compare_with: ComparisonGroup | None = None
    protected: Names = ()
    fixed: Names = ()
    actionable: Names = ()
    directions: Directions = field(default_factory=dict)
    ranges: Ranges = field(default_factory=dict)
    allowed: AllowedValues = field(default_factory=dict)
    costs: Costs = field(default_factory=dict)
    max_change: ChangeLimits = field(default_factory=dict)
    level_order: dict[str, ClassLabels] = field(default_factory=dict)  # ascending
    arrows: Literal["confirmed", "learnt"] = "confirmed"
    rules: ConstraintSettings = ConstraintSettings()
    labels: Labels = Labels()
    letter: LetterSettings = LetterSettings()
    pairs: Annotated[int, Field(ge=20, le=5000)] | None = None
    random_state: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def get_kind_overrides(self, target: str | None) -> dict[str, str]:
        """Return the kinds that these settings assign to columns, including `target`."""
        kinds: dict[str, str] = {self.id: "id"} if self.id else {}
        if (self.task or self.classes) and target:
            kinds[target] = "number" if self.task == "regression" else "category"
        return kinds | self.kinds

    def get_identifier_columns(self) -> list[str]:
        return [name for name in (self.id, self.title) if name]

    def get_referenced_columns(self) -> list[str]:
        """Return the columns named by `protected`, `compare_with` and the recourse settings."""
        conditions = self.compare_with.where if self.compare_with else ()
        return [
            *self.protected,
            *self.fixed,
            *self.actionable,
            *self.directions,
            *self.ranges,
            *conditions,
            *self.allowed,
            *self.costs,
            *self.max_change,
            *self.level_order,
            *self.letter.forbidden,
        ]


@cache
def get_type_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def parse_dataclass[Parsed](dataclass_type: type[Parsed], values: object) -> Parsed:
    """Validate `values` as a `dataclass_type`. The error describes the first invalid setting."""
    adapter = get_type_adapter(cast(Any, dataclass_type))
    try:
        return adapter.validate_python(values)
    except ValidationError as error:
        raise XaiCausalError(_format_validation_error(error, adapter)) from None


def _format_validation_error(error: ValidationError, adapter: TypeAdapter[Any]) -> str:
    details = error.errors()[0]
    *parent_keys, key = (str(part) for part in details["loc"] or ["settings"])
    if details["type"] != "unexpected_keyword_argument":
        message = details["msg"].removeprefix("Value error, ").rstrip(".")
        return f"Setting {'.'.join([*parent_keys, key])}: {message}."

    schema = adapter.json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    valid_keys = dict.fromkeys(name for table in tables for name in table.get("properties", ()))
    location = f" It is under [{'.'.join(parent_keys)}]." if parent_keys else ""
    if key in valid_keys:
        return f"The setting {key!r} belongs in another table.{location}"
    return format_unknown_name("setting", key, valid_keys) + location
