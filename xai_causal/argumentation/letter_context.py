"""What all letters of one explainer share: the sender's settings, and statistics for wording."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xai_causal._utils.types import Scalar
from xai_causal.argumentation.clusters import FeatureClusters
from xai_causal.attribution.engine import MainEffects
from xai_causal.effects.sample import TrainingSample
from xai_causal.effects.splines import evaluate_basis
from xai_causal.models.decision import DecisionRule
from xai_causal.models.outputs import find_class_index
from xai_causal.settings import LetterSettings, Settings

type ValueSide = Literal["low", "high"]


@dataclass(frozen=True)
class LetterContext:
    settings: LetterSettings
    favorable: Scalar  # the class label, or "above" or "below"; None if unknown
    has_actionable_features: bool
    forbidden_features: frozenset[str]
    codes: Mapping[str, str]  # the approved reason code, by feature
    reason_keys: Mapping[str, int]  # features with equal keys are one reason
    medians: Mapping[str, float]  # of the ordered features that have approved wording
    adverse_sides: Mapping[str, ValueSide]  # the side of that median that scores less favorably


def build_letter_context(
    settings: Settings,
    sample: TrainingSample,
    decision: DecisionRule,
    main_effects: MainEffects,
    clusters: FeatureClusters,
) -> LetterContext:
    schema = sample.space.schema
    labels = {name: label for name, label in settings.labels.columns.items() if name in schema}
    codes = {name: label.code for name, label in labels.items() if label.code}
    favorable_index = find_favorable_index(settings, decision)

    medians = {}
    adverse_sides: dict[str, ValueSide] = {}
    for name, coefficients in zip(schema, main_effects.spline_coefficients, strict=True):
        if name not in labels or labels[name].reason is None or not schema[name].is_ordered:
            continue
        numbers = schema[name].to_float_array(sample.feature_table[name])
        is_present = ~np.isnan(numbers)
        medians[name] = float(np.median(numbers[is_present]))
        if favorable_index is not None:
            effects = evaluate_basis(sample.knot_coordinates[name][is_present]) @ coefficients
            gains = decision.to_class_effects(effects)[:, favorable_index]
            signs = np.sign(numbers[is_present] - medians[name])
            adverse_sides[name] = "low" if signs @ (gains - gains.mean()) > 0 else "high"

    return LetterContext(
        settings=settings.letter,
        favorable=None if favorable_index is None else decision.class_labels[favorable_index],
        has_actionable_features=bool(settings.actionable),
        forbidden_features=frozenset(
            sample.space.groups.resolve_features(settings.letter.forbidden)
        ),
        codes=codes,
        reason_keys=_assign_reason_keys(
            dict(zip(schema, clusters.block_labels, strict=True)), codes
        ),
        medians=medians,
        adverse_sides=adverse_sides,
    )


def find_favorable_index(settings: Settings, decision: DecisionRule) -> int | None:
    """Return the index of the setting `favorable` among the classes. An unknown class raises."""
    if settings.favorable is None:
        return None
    return find_class_index(settings.favorable, decision.class_labels)


def _assign_reason_keys(
    block_labels: Mapping[str, int], codes: Mapping[str, str]
) -> dict[str, int]:
    """Key each feature by its approved code, or else by its block of near-duplicates."""
    key_by_group: dict[str | int, int] = {}
    return {
        name: key_by_group.setdefault(codes.get(name, block_label), len(key_by_group))
        for name, block_label in block_labels.items()
    }
