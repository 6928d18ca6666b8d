"""Infer the constraints of a table, and apply the user's additions and removals."""

import numpy as np
import pandas as pd

from xai_causal.constraints.categorical import find_equivalence_constraints, find_level_constraints
from xai_causal.constraints.formulas import find_formula_constraints, fit_residual_bounds
from xai_causal.constraints.kinds import (
    Constraint,
    EncodedColumns,
    FormulaConstraint,
    ImplicationConstraint,
    OneHotConstraint,
    OrderConstraint,
)
from xai_causal.constraints.order import find_order_constraints
from xai_causal.data.feature_groups import FeatureGroups, OneHotGroup
from xai_causal.data.matching import match_level
from xai_causal.data.schema import Schema
from xai_causal.errors import XaiCausalError, check_choices
from xai_causal.settings import ConstraintSettings, UserConstraint

# A constraint that this many evenly spaced rows satisfy fails on under 0.1% of the other rows.
MAX_SAMPLE_ROWS = 5000
HELD_OUT_FRACTION = 0.2
MAX_HELD_OUT_VIOLATION_RATE = 0.002  # in excess of twice the rate on the other rows


def encode_columns(table: pd.DataFrame, schema: Schema) -> dict[str, np.ndarray]:
    """Return each column of `schema` as floats that hold numeric values or category codes."""
    return {name: column.encode_values(table[name]) for name, column in schema.items()}


def infer_constraints(
    table: pd.DataFrame, schema: Schema, feature_groups: FeatureGroups, settings: ConstraintSettings
) -> tuple[Constraint, ...]:
    """Return the learned constraints that `settings` keeps, followed by those that it adds."""
    usable_schema = {name: column for name, column in schema.items() if column.is_usable}
    sample_size = min(len(table), MAX_SAMPLE_ROWS)
    row_indices = np.unique(np.linspace(0, len(table) - 1, sample_size).astype(int))
    columns = encode_columns(table.iloc[row_indices], usable_schema)

    one_hot = [
        OneHotConstraint((name,), group.columns)
        for name, group in feature_groups.groups.items()
        if isinstance(group, OneHotGroup)
    ]
    learned = _learn_constraints(columns, schema) if settings.learn and columns else []
    check_choices("rule", settings.drop, [constraint.name for constraint in learned])
    added = [_build_user_constraint(rule, columns, usable_schema) for rule in settings.add]

    # A formula from the user replaces the learned formula with the same result.
    user_results = {rule.result for rule in added if isinstance(rule, FormulaConstraint)}
    retained = [
        constraint
        for constraint in learned
        if constraint.name not in settings.drop
        and not (isinstance(constraint, FormulaConstraint) and constraint.result in user_results)
    ]
    constraints: list[Constraint] = [*one_hot, *retained, *added]
    return tuple({constraint.name: constraint for constraint in constraints}.values())


def _learn_constraints(columns: EncodedColumns, schema: Schema) -> list[Constraint]:
    """Return the equivalences, and the constraints that hold on rows that did not suggest them."""
    # An equivalence is exact on all rows, and needs them all to list its pairs.
    equivalences = list(find_equivalence_constraints(columns, schema))
    redundant = {equivalence.facts[1] for equivalence in equivalences}
    row_count = len(next(iter(columns.values())))
    shuffled_rows = np.random.default_rng(0).permutation(row_count)
    held_out_rows, training_rows = np.split(shuffled_rows, [int(HELD_OUT_FRACTION * row_count)])
    training_columns = {
        name: values[training_rows] for name, values in columns.items() if name not in redundant
    }
    candidates = [
        *find_level_constraints(training_columns, schema),
        *find_formula_constraints(training_columns, schema),
        *find_order_constraints(training_columns, schema),
    ]
    constraints: list[Constraint] = [*equivalences]
    for candidate in candidates:
        is_violated = ~candidate.is_satisfied(columns, schema)
        max_rate = MAX_HELD_OUT_VIOLATION_RATE + 2 * is_violated[training_rows].mean()
        if is_violated[held_out_rows].sum() > max_rate * len(held_out_rows):
            continue
        if isinstance(candidate, FormulaConstraint):
            candidate = fit_residual_bounds(candidate, columns)
        constraints.append(candidate)
    return constraints


def _build_user_constraint(
    rule: UserConstraint, columns: EncodedColumns, schema: Schema
) -> Constraint:
    inputs = rule.sum or rule.product
    names = [*rule.when, *rule.then, *rule.order, *inputs]
    if rule.result:
        names.append(rule.result)
    check_choices("column", names, schema)

    if len(rule.when) == 1 and rule.then:
        levels = []
        for name, value in (rule.when | rule.then).items():
            if schema[name].kind != "number" or isinstance(value, str):
                value = match_level(value, schema[name].levels)
                check_choices(f"value of {name}", [value], schema[name].get_disclosable_levels())
            levels.append((name, value))
        return ImplicationConstraint(tuple(levels))
    if len(rule.order) == 2 and all(schema[name].is_ordered for name in rule.order):
        return OrderConstraint((rule.order[0], rule.order[1]))
    if rule.result and inputs:
        formula = FormulaConstraint(
            rule.result, dict.fromkeys(inputs, 1.0), is_product=not rule.sum
        )
        if all(schema[name].kind == "number" for name in formula.facts):
            return fit_residual_bounds(formula, columns)
    raise XaiCausalError(
        "A rule has `when` with one column and `then`; or `order` with two numeric columns; or "
        f"`result` with the `sum` or `product` of numeric columns. Got a rule on {names}."
    )
