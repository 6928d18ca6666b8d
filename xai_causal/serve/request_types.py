"""The types from which request schemas are composed, derived from the explainer's columns.

Pydantic only checks that a value is a scalar. The explainer checks it against its column, so that
HTTP and Python read a row in the same way.
"""

# The types are built at run time, so mypy cannot check them.
# mypy: disable-error-code="valid-type"

import sys
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NotRequired, TypedDict, get_type_hints

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema, create_model

from xai_causal._utils.types import JsonObject, Scalar
from xai_causal.counterfactual.options import RecourseOptions
from xai_causal.data.schema import Column
from xai_causal.explain.explainer import Explainer
from xai_causal.settings import ChangeLimit, Cost

type RuntimeType = Any  # a type annotation that is built at run time
type FieldDefinitions = dict[str, tuple[RuntimeType, object]]  # name -> (type, default or Field)

MAX_BODY_BYTES = 2 << 20
MAX_REQUESTS = 64
MAX_VALUE_LENGTH = 1_000
MAX_TEXT_LENGTH = 20_000  # applies to free-text columns
MAX_LISTED_LEVELS = 200

_JSON_TYPE_NAMES = {str: "string", bool: "boolean"}


@dataclass(frozen=True)
class RequestTypes:
    row: RuntimeType  # requires every column
    partial_row: RuntimeType  # allows any column to be omitted
    changes: RuntimeType  # maps features to new values
    feature_names: RuntimeType  # a list of column or group names
    identifier: RuntimeType
    outcome: RuntimeType
    recourse_fields: FieldDefinitions


def build_request_types(explainer: Explainer) -> RequestTypes:
    column_labels = explainer.components.settings.labels.columns
    titles = {name: label.label for name, label in column_labels.items()}
    column_types = {
        name: _build_column_type(column, title=titles.get(name) or name)
        for name, column in explainer.schema_.items()
    }
    feature_types = column_types | dict.fromkeys(explainer.groups_, _build_scalar_type("string"))
    identifier = _build_scalar_type("string", "number")
    outcome = _build_scalar_type("string", "number", "boolean")
    naming = explainer.components.naming
    id_fields = dict.fromkeys(naming.columns, NotRequired[identifier])
    id_fields |= {
        name: NotRequired[identifier | None]
        for name in naming.letter_columns
        if name in explainer.components.space.all_columns
    }
    feature_name = Literal[tuple(feature_types)]
    feature_names = Annotated[list[feature_name], Field(max_length=len(feature_types))]

    # These options are narrowed to the table's features. The others keep their Python types.
    allowed_values = Annotated[list[outcome], Field(max_length=MAX_LISTED_LEVELS)]
    recourse_fields: FieldDefinitions = {
        "to": (tuple[float, float] | outcome, None),
        "fixed": (feature_names | None, None),
        "actionable": (feature_names | None, None),
        "directions": (dict[feature_name, Literal["up", "down"]] | None, None),
        "ranges": (dict[feature_name, tuple[identifier, identifier]] | None, None),
        "allowed": (dict[feature_name, allowed_values] | None, None),
        "costs": (dict[feature_name, Cost] | None, None),
        "max_change": (dict[feature_name, ChangeLimit] | None, None),
    }
    for name, annotation in get_type_hints(RecourseOptions, include_extras=True).items():
        if name not in recourse_fields:
            recourse_fields[name] = (annotation, getattr(RecourseOptions, name))

    return RequestTypes(
        row=build_typed_dict("Row", id_fields | column_types, extra="ignore"),
        partial_row=build_typed_dict(
            "PartlyKnownRow", id_fields | _make_optional(column_types), extra="ignore"
        ),
        changes=build_typed_dict("Changes", _make_optional(feature_types), extra="forbid"),
        feature_names=feature_names,
        identifier=identifier,
        outcome=outcome,
        recourse_fields=recourse_fields,
    )


def build_request_model(model_name: str, /, **fields: RuntimeType) -> type[BaseModel]:
    """Return the schema of a request body, which rejects unknown keys."""
    return create_model(model_name, __config__=ConfigDict(extra="forbid"), **fields)


def convert_body_to_options(body: BaseModel) -> dict[str, Any]:
    """Return a request body as keyword arguments, omitting null options."""
    return {
        name: convert_body_to_options(value) if isinstance(value, BaseModel) else value
        for name, value in body
        if value is not None
    }


def build_typed_dict(
    name: str, fields: dict[str, RuntimeType], *, extra: Literal["ignore", "forbid"]
) -> RuntimeType:
    typed_dict = TypedDict(name, fields)  # type: ignore[misc]
    typed_dict.__pydantic_config__ = ConfigDict(extra=extra)  # type: ignore[attr-defined]
    return typed_dict


def get_listed_levels(column: Column) -> tuple[Scalar, ...]:
    """Return the levels to publish. Numbers, ids and text would disclose real rows."""
    if column.kind not in ("category", "boolean"):
        return ()
    return column.get_disclosable_levels(MAX_LISTED_LEVELS)


def _make_optional(fields: dict[str, RuntimeType]) -> dict[str, RuntimeType]:
    return {name: NotRequired[annotation] for name, annotation in fields.items()}


def _build_column_type(column: Column, title: str) -> RuntimeType:
    if column.kind == "number":
        return _build_scalar_type("number", title=title)
    if column.kind == "date":
        description = "An ISO date, such as 2024-01-31."
        return _build_scalar_type("string", title=title, description=description)
    if levels := get_listed_levels(column):
        # The levels are examples rather than an enum, since an unseen level is valid input.
        json_types = [_JSON_TYPE_NAMES.get(type(level), "number") for level in column.levels]
        return _build_scalar_type(*dict.fromkeys(json_types), title=title, examples=list(levels))
    if column.kind == "text":
        return _build_scalar_type("string", title=title, max_length=MAX_TEXT_LENGTH)
    return _build_scalar_type("string", "number", "boolean", title=title)


def _build_scalar_type(
    *json_types: str, max_length: int = MAX_VALUE_LENGTH, **schema_keywords: object
) -> RuntimeType:
    """Return a type that accepts any scalar, and that OpenAPI shows as nullable `json_types`."""
    json_schema: JsonObject = {"type": [*json_types, "null"]}
    if "string" in json_types:
        json_schema["maxLength"] = max_length
    validator = AfterValidator(partial(_validate_scalar, max_length=max_length))
    return Annotated[Any, validator, WithJsonSchema(json_schema | schema_keywords)]


def _validate_scalar(value: object, max_length: int) -> object:
    if isinstance(value, str):
        if len(value) > max_length:
            raise ValueError(f"Must have at most {max_length:,} characters")
        if not value.isascii() and value.encode(errors="ignore").decode() != value:
            raise ValueError("Must be valid Unicode")
    elif isinstance(value, (int, float)):
        if not abs(value) <= sys.float_info.max:
            raise ValueError("Must be a finite number; a missing value is null")
    elif isinstance(value, (list, dict)):
        raise ValueError("Must be a single value")
    return value
