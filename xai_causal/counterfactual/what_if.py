"""What-if queries: intervene on features, propagate the effects, and predict again."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from xai_causal.constraints.kinds import is_equal_or_both_nan
from xai_causal.counterfactual.links import find_fixed_bands
from xai_causal.counterfactual.model import CounterfactualModel
from xai_causal.counterfactual.result import Change
from xai_causal.counterfactual.rows import CounterfactualRows, build_changes, encode_rows
from xai_causal.data.conversion import assign_columns, to_json_scalar
from xai_causal.data.feature_groups import OneHotGroup
from xai_causal.data.matching import match_level
from xai_causal.data.schema import Column
from xai_causal.errors import RowError, format_names, format_unknown_name
from xai_causal.models.predictor import Predictor


def evaluate_what_if(
    model: CounterfactualModel,
    predictor: Predictor,
    row: pd.DataFrame,
    changes: Mapping[str, object],
    *,
    propagate: bool = True,
) -> Change:
    """Return the counterfactual of a conformed one-row frame under `changes`.

    A feature that is set to its current value is held fixed.
    """
    if not isinstance(changes, Mapping | pd.Series):
        raise RowError(f"changes must map columns to values, got a {type(changes).__name__}.")
    groups = model.space.groups
    changes_by_name = {str(name): value for name, value in changes.items()}
    assignments = dict(_iter_column_assignments(model, changes_by_name))
    changed_columns = {
        name: values
        for name, values in assignments.items()
        if to_json_scalar(values.iloc[0]) != to_json_scalar(row[name].iloc[0])
    }
    intervened = encode_rows(model, assign_columns(row, changed_columns))
    _check_assignments(intervened, changed_columns)

    original_row = encode_rows(model, row)
    original = original_row.original_values
    modified = intervened.original_values
    if propagate:
        assigned_features = set(groups.resolve_features(list(assignments)))
        fixed_bands = find_fixed_bands(model.links, model.causal_model.fixed - assigned_features)
        fixed_features = assigned_features | model.causal_model.fixed | fixed_bands
        modified = intervened.propagate_changes(original, modified, fixed_features)
    _check_constraints(intervened, original, modified, changes_by_name)

    intervened_features = groups.resolve_features(list(changed_columns))
    is_intervened = np.isin([list(model.space.schema)], intervened_features)
    row_indices = np.zeros(1, dtype=int)
    modified_row = intervened.build_batch(row_indices, modified)
    with predictor.diagnose_missing_values(modified_row.frame):
        outputs, class_indices = predictor.predict_rows(modified_row.frame)
    (change,) = build_changes(
        original_row,
        predictor.decision,
        row_indices=row_indices,
        modified_rows=modified_row,
        is_changed=is_intervened | ~is_equal_or_both_nan(original, modified),
        is_intervened=is_intervened,
        outputs=outputs,
        class_indices=class_indices,
    )
    return change


def _iter_column_assignments(
    model: CounterfactualModel, changes: Mapping[str, object]
) -> Iterator[tuple[str, pd.Series]]:
    """Yield the input columns that `changes` sets, each as a Series of length 1.

    Setting a one-hot column to 1 sets the unnamed columns of its group to 0.
    """
    space = model.space
    for name, value in changes.items():
        group = space.groups.groups.get(space.groups.feature_by_column.get(name, name))
        if name in space.columns:
            values = space.casters[name](pd.Series([value], dtype=object))
            if isinstance(group, OneHotGroup) and values.eq(1).all():
                zeros = {other: 0 for other in group.columns if other not in changes}
                yield from _iter_column_assignments(model, zeros)
            yield name, values
        elif isinstance(group, OneHotGroup):
            level = match_level(to_json_scalar(value), space.schema[name].levels)
            if level not in space.schema[name].levels:
                raise _build_unseen_level_error(space.schema[name], value)
            yield from group.expand_to_columns(pd.Series([level]), model.sample.data).items()
        elif group and isinstance(value, Mapping) and set(value) <= set(group.columns):
            yield from _iter_column_assignments(model, value)
        elif group:
            columns = format_names(group.columns)
            raise RowError(f"{name!r} is a group. Set its columns: {columns}.", name)
        elif name == model.causal_model.graph.target:
            raise RowError(f"{name!r} is the outcome, which cannot be set.", name)
        elif name in space.left_out:
            raise RowError(f"Column {name!r} is used by neither the model nor the graph.", name)
        else:
            raise RowError(format_unknown_name("column", name, space.schema), name)


def _check_assignments(row: CounterfactualRows, assignments: Mapping[str, pd.Series]) -> None:
    space = row.model.space
    for name, values in assignments.items():
        feature = space.groups.feature_by_column[name]
        if not isinstance(space.groups.groups.get(feature), OneHotGroup):
            _check_value_in_domain(space.columns[name], values)
        elif row.original_values[0, row.feature_indices[feature]] < 0:
            raise RowError(
                f"Setting {name!r} to {to_json_scalar(values.iloc[0])!r} breaks the one-hot rule "
                f"that {feature} is one of its columns.",
                name,
            )


def _check_constraints(
    row: CounterfactualRows, original: np.ndarray, modified: np.ndarray, names: Iterable[str]
) -> None:
    """Raise for the first violated constraint, blaming the first of `names` that it involves.

    A change to a protected feature tests the model for bias, so no constraint on it applies.
    """
    groups = row.model.space.groups
    changed_features = row.find_changed_features(original, modified)
    exempt_features = changed_features.intersection(row.model.causal_model.protected)
    for rule, is_violated in row.iter_violations(original, modified):
        if is_violated[0] and exempt_features.isdisjoint(rule.facts):
            involved = (name for name in names if groups.resolve_features([name])[0] in rule.facts)
            raise RowError(
                f"That breaks the table's rule “{rule.name}”. Change its other columns too, "
                "or drop the rule in the config.",
                next(involved, None),
            )


def _check_value_in_domain(column: Column, values: pd.Series) -> None:
    value = to_json_scalar(values.iloc[0])
    if value is None:
        return
    if column.levels and column.to_level_codes(values)[0] < 0:
        raise _build_unseen_level_error(column, value)
    if column.kind != "number" or column.low is None:
        return
    number = column.to_float_array(values)[0]
    if column.is_integer and not number.is_integer():
        raise RowError(f"Column {column.name!r} must be a whole number, got {value}.", column.name)
    if number < 0 <= column.low:
        raise RowError(
            f"Column {column.name!r} is never negative, so it cannot be {value}.", column.name
        )


def _build_unseen_level_error(column: Column, value: object) -> RowError:
    value_text = repr(to_json_scalar(value))[:80]
    choices = format_names(column.get_disclosable_levels())
    return RowError(
        f"Column {column.name!r} never holds {value_text}. Choose from {choices}.", column.name
    )
