"""Extend the user's background knowledge with what the structure of the table implies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from xai_causal.constraints.kinds import Constraint, FormulaConstraint
from xai_causal.errors import XaiCausalError
from xai_causal.graph.knowledge import Knowledge


def require_formula_edges(
    knowledge: Knowledge, rules: Sequence[Constraint], names: Sequence[str]
) -> Knowledge:
    """Require an arrow from each input of a computed column, unless `knowledge` conflicts."""
    for rule in rules:
        if (
            isinstance(rule, FormulaConstraint)
            and rule.is_directed
            and set(rule.facts) <= set(names)
        ):
            arrows = [(name, rule.result) for name in rule.terms]
            with suppress(XaiCausalError):
                knowledge = replace(knowledge, require=[*knowledge.require, *arrows])
    return knowledge


def forbid_edges_into_factors(
    knowledge: Knowledge, factors: Sequence[str], features: Sequence[str]
) -> Knowledge:
    """Forbid each arrow into a design factor, unless its reverse is already forbidden."""
    forbidden = knowledge.to_edge_constraints([*features, ""]).forbidden
    arrows = [
        (cause, effect)
        for (cause_index, cause), (effect_index, effect) in product(enumerate(features), repeat=2)
        if effect in factors and cause not in factors and not forbidden[effect_index, cause_index]
    ]
    return replace(knowledge, forbid=[*knowledge.forbid, *arrows])
