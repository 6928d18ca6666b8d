"""Converts an explanation to plain data: a nested dict for JSON, or a flat record for a table."""

from collections.abc import Sequence
from typing import Any

from xai_causal._utils.types import JsonObject
from xai_causal.argumentation.explanation_data import ExplanationData
from xai_causal.argumentation.principal_reasons import PrincipalReason, select_principal_reasons
from xai_causal.attribution.engine import REASON_CODE_COUNT
from xai_causal.rendering.notices import build_notices, render_protected_notice

_RANKS = range(1, REASON_CODE_COUNT + 1)


def convert_to_dict(explanation: ExplanationData) -> JsonObject:
    framework = explanation.framework
    context = explanation.context
    recourse = None
    if explanation.recourse is not None:
        recourse = [change.to_dict() for change in explanation.recourse]
    return {
        "id": explanation.id,
        "title": explanation.title,
        "target": context.target,
        "prediction": explanation.prediction,
        "verdict": explanation.verdict,
        "score": explanation.score,
        "baseline": explanation.baseline,
        "scored": explanation.scored,
        "scale": context.decision.scale_name,
        "threshold": explanation.threshold,
        "reasons": convert_named_tuples(explanation.facts),
        "arguments": convert_named_tuples(explanation.arguments),
        "reason_codes": convert_named_tuples(explanation.reason_codes),
        "debate": {
            name: convert_named_tuples(value) for name, value in vars(explanation.debate).items()
        },
        "framework": {
            "relations": [relation._asdict() for relation in framework.relation_records],
            "strengths": framework.strength_by_node,
            "sides": framework.sides,
        },
        "dissent": convert_named_tuples(explanation.dissent),
        "paths": convert_named_tuples(explanation.paths),
        "interactions": convert_named_tuples(explanation.interactions),
        "protected": convert_named_tuples(explanation.protected),
        "unknown": convert_named_tuples(explanation.unknown),
        "broken_rules": list(explanation.broken_rules),
        "principal_reasons": convert_named_tuples(select_principal_reasons(explanation)),
        "notice": render_protected_notice(explanation),
        "notices": convert_named_tuples(build_notices(explanation)),
        "contrast": convert_named_tuples(explanation.contrast),
        "what_if": explanation.what_if and explanation.what_if.to_dict(),
        "recourse": recourse,
        "left_out": dict(context.left_out),
        "validation": context.validation and dict(vars(context.validation)),
        "options": dict(explanation.options),
        "provenance": context.provenance._asdict(),
    }


def convert_to_record(explanation: ExplanationData) -> JsonObject:
    """Return a flat record whose keys are the same for every row of one explainer."""
    reasons = {code.rank: code.column for code in explanation.reason_codes}
    backings = {attribution.column: attribution.backing for attribution in explanation.facts}
    effects = {attribution.column: attribution.direct for attribution in explanation.facts}
    return {
        "id": explanation.id,
        "prediction": explanation.prediction,
        "verdict": explanation.verdict,
        "score": explanation.score,
        "baseline": explanation.baseline,
        **{f"reason_{rank}": reasons.get(rank) for rank in _RANKS},
        **{f"direct_{name}": effects[name] for name in explanation.context.feature_names},
        **{f"backing_{rank}": backings.get(reasons.get(rank, "")) for rank in _RANKS},
    }


def convert_reasons_to_record(reasons: Sequence[PrincipalReason]) -> JsonObject:
    """Return the columns of a flat record that describe a letter's reasons."""
    by_rank = {reason.rank: reason for reason in reasons}
    return {
        f"{prefix}_{rank}": getattr(by_rank.get(rank), field_name, None)
        for prefix, field_name in (("reason", "column"), ("backing", "backing"), ("code", "code"))
        for rank in _RANKS
    }


def convert_named_tuples(value: Any) -> Any:
    """Recursively convert named tuples to dicts, and other tuples to lists."""
    if not isinstance(value, tuple):
        return value
    items = [convert_named_tuples(item) if isinstance(item, tuple) else item for item in value]
    return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items
