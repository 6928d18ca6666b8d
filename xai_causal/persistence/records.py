"""Serializers between dataclasses and the JSON records of a saved explainer.

Each stored key is written out in both directions, so renaming a field cannot change the file.
A deserializer raises `KeyError` for a missing key and `ValueError` for an invalid value.
"""

from typing import Any, Literal

from xai_causal._utils.types import JsonObject
from xai_causal.constraints.kinds import (
    Constraint,
    EquivalenceConstraint,
    FormulaConstraint,
    ImplicationConstraint,
    OneHotConstraint,
    OrderConstraint,
)
from xai_causal.data.bins import Bins
from xai_causal.data.feature_groups import JointGroup, OneHotGroup
from xai_causal.data.schema import Column, ColumnKind
from xai_causal.effects.splines import SplineBasis
from xai_causal.fitting.row_ids import RowIdResolver
from xai_causal.models.adapter import OutputKind
from xai_causal.models.decision import DecisionRule
from xai_causal.models.default_forest import ValidationScore
from xai_causal.models.inputs import InputSpec
from xai_causal.models.scale import Link, Scale
from xai_causal.models.wrapper import OutputSpec
from xai_causal.settings import get_type_adapter

_Names = tuple[str, ...]
_Values = tuple[Any, ...]


def read_field(record: JsonObject, key: str, expected_type: Any) -> Any:
    """Return `record[key]`, validated against and converted to `expected_type`."""
    return get_type_adapter(expected_type).validate_python(record[key])


def serialize_column(column: Column) -> JsonObject:
    return {
        "name": column.name,
        "kind": column.kind,
        "levels": column.levels,
        "low": column.low,
        "high": column.high,
        "whole": column.is_integer,
        "has_missing": column.has_missing,
        "counts": column.counts,
        "date_format": column.date_format,
        "missing_markers": column.missing_markers,
    }


def deserialize_column(record: JsonObject) -> Column:
    return Column(
        name=read_field(record, "name", str),
        kind=read_field(record, "kind", ColumnKind),
        levels=read_field(record, "levels", _Values),
        low=read_field(record, "low", float | None),
        high=read_field(record, "high", float | None),
        is_integer=read_field(record, "whole", bool),
        has_missing=read_field(record, "has_missing", bool),
        counts=read_field(record, "counts", tuple[int, ...]),
        date_format=read_field(record, "date_format", str | None),
        missing_markers=read_field(record, "missing_markers", _Names),
    )


def serialize_spline_basis(basis: SplineBasis) -> JsonObject:
    return {"column": serialize_column(basis.column), "knots": basis.knots}


def deserialize_spline_basis(record: JsonObject) -> SplineBasis:
    return SplineBasis(
        column=deserialize_column(record["column"]),
        knots=read_field(record, "knots", tuple[float, ...]),
    )


def serialize_group(group: OneHotGroup | JointGroup) -> JsonObject:
    if isinstance(group, OneHotGroup):
        return {"columns": group.columns, "levels": group.levels, "rest": group.dropped_level}
    return {"columns": group.columns, "bins": [_serialize_bins(bins) for bins in group.bins]}


def deserialize_group(record: JsonObject) -> OneHotGroup | JointGroup:
    columns = read_field(record, "columns", _Names)
    if "bins" in record:
        return JointGroup(columns=columns, bins=tuple(map(_deserialize_bins, record["bins"])))
    return OneHotGroup(
        columns=columns,
        levels=read_field(record, "levels", _Names),
        dropped_level=read_field(record, "rest", str | None),
    )


def _serialize_bins(bins: Bins) -> JsonObject:
    return {
        "column": bins.column,
        "kind": bins.kind,
        "values": bins.values,
        "pooled": bins.pooled,
        "cuts": bins.cuts,
        "missing": bins.missing,
        "date_format": bins.date_format,
    }


def _deserialize_bins(record: JsonObject) -> Bins:
    return Bins(
        column=read_field(record, "column", str),
        kind=read_field(record, "kind", ColumnKind),
        values=read_field(record, "values", _Values),
        pooled=read_field(record, "pooled", bool),
        cuts=read_field(record, "cuts", tuple[float, ...]),
        missing=read_field(record, "missing", bool),
        date_format=read_field(record, "date_format", str | None),
    )


def serialize_constraint(rule: Constraint) -> JsonObject:
    match rule:
        case OneHotConstraint():
            return {"facts": rule.facts, "columns": rule.columns, "kind": "one_of"}
        case ImplicationConstraint():
            return {"levels": rule.levels, "otherwise": rule.fallback_values, "kind": "fixes"}
        case EquivalenceConstraint():
            return {
                "facts": rule.facts,
                "pairs": rule.pairs,
                "line": rule.is_linear,
                "kind": "same",
            }
        case OrderConstraint():
            return {"facts": rule.facts, "gap": rule.min_difference, "kind": "order"}
        case FormulaConstraint():
            return {
                "result": rule.result,
                "terms": rule.terms,
                "product": rule.is_product,
                "low": rule.low,
                "high": rule.high,
                "directed": rule.is_directed,
                "kind": "computed",
            }


def deserialize_constraint(record: JsonObject) -> Constraint:
    match record["kind"]:
        case "one_of":
            return OneHotConstraint(
                facts=read_field(record, "facts", tuple[str]),
                columns=read_field(record, "columns", _Names),
            )
        case "fixes":
            return ImplicationConstraint(
                levels=read_field(record, "levels", tuple[tuple[str, Any], ...]),
                fallback_values=read_field(record, "otherwise", _Values),
            )
        case "same":
            return EquivalenceConstraint(
                facts=read_field(record, "facts", tuple[str, str]),
                pairs=read_field(record, "pairs", tuple[tuple[float, float], ...]),
                is_linear=read_field(record, "line", bool),
            )
        case "order":
            return OrderConstraint(
                facts=read_field(record, "facts", tuple[str, str]),
                min_difference=read_field(record, "gap", int),
            )
        case "computed":
            return FormulaConstraint(
                result=read_field(record, "result", str),
                terms=read_field(record, "terms", dict[str, float | tuple[float, ...]]),
                is_product=read_field(record, "product", bool),
                low=read_field(record, "low", float),
                high=read_field(record, "high", float),
                is_directed=read_field({"directed": True} | record, "directed", bool),
            )
    raise ValueError(f"Unknown rule kind {record['kind']!r}.")


def serialize_input_spec(spec: InputSpec) -> JsonObject:
    return {"columns": spec.columns, "names": spec.names, "form": spec.container_type}


def deserialize_input_spec(record: JsonObject) -> InputSpec:
    return InputSpec(
        columns=read_field(record, "columns", _Names),
        names=read_field(record, "names", tuple[str | int, ...] | None),
        container_type=read_field(record, "form", Literal["pandas", "polars", "series"]),
    )


def serialize_output_spec(spec: OutputSpec) -> JsonObject:
    return {
        "returns": spec.output_kind,
        "classes": spec.classes,
        "positive": spec.positive_index,
        "link": spec.link,
        "mirrored": spec.scores_negative_class,
        "output": spec.output,
        "scale": spec.scale,
        "label_encoded": spec.label_encoded,
    }


def deserialize_output_spec(record: JsonObject) -> OutputSpec:
    return OutputSpec(
        output_kind=read_field(record, "returns", OutputKind),
        classes=read_field(record, "classes", _Values),
        positive_index=read_field(record, "positive", int | None),
        link=read_field(record, "link", Link | None),
        scores_negative_class=read_field(record, "mirrored", bool),
        output=read_field(record, "output", int | str | None),
        scale=read_field(record, "scale", Scale | None),
        label_encoded=read_field(record, "label_encoded", bool),
    )


def serialize_decision_rule(decision: DecisionRule) -> JsonObject:
    return {
        "task": decision.task,
        "claims": decision.class_labels,
        "threshold": decision.threshold,
        "set_by_user": decision.has_user_threshold,
        "scale": decision.scale,
        "margins": decision.has_margin_scores,
    }


def deserialize_decision_rule(record: JsonObject) -> DecisionRule:
    return DecisionRule(
        task=read_field(record, "task", Literal["binary", "multiclass", "regression"]),
        class_labels=read_field(record, "claims", _Values),
        threshold=read_field(record, "threshold", float | None),
        has_user_threshold=read_field(record, "set_by_user", bool),
        scale=read_field(record, "scale", Scale | None),
        has_margin_scores=read_field(record, "margins", bool),
    )


def serialize_validation_score(score: ValidationScore | None) -> JsonObject | None:
    if score is None:
        return None
    return {"metric": score.metric, "value": score.value, "folds": score.folds}


def deserialize_validation_score(record: JsonObject | None) -> ValidationScore | None:
    if record is None:
        return None
    return ValidationScore(
        metric=read_field(record, "metric", Literal["accuracy", "r2"]),
        value=read_field(record, "value", float),
        folds=read_field(record, "folds", int | None),
    )


def serialize_row_id_resolver(resolver: RowIdResolver) -> JsonObject:
    return {
        "column": resolver.column,
        "found": resolver.is_inferred,
        "index": resolver.index_name,
        "title": resolver.title,
    }


def deserialize_row_id_resolver(record: JsonObject) -> RowIdResolver:
    return RowIdResolver(
        column=read_field(record, "column", str | None),
        is_inferred=read_field(record, "found", bool),
        index_name=read_field(record, "index", str | None),
        title=read_field(record, "title", str | None),
    )
