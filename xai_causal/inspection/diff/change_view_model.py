"""The sentences and the table of a `ScoreChange`. Templates get it as `change`."""

import math
from typing import Literal, NamedTuple

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal.inspection.diff.change_data import (
    FeatureChange,
    ScoreChangeData,
    have_comparable_decisions,
)
from xai_causal.inspection.diff.change_statements import (
    DecisionMoved,
    FeaturesChanged,
    ScoreMoved,
    UnusualValue,
    list_threshold_differences,
)
from xai_causal.inspection.diff.wording import DiffStatement, DiffWording
from xai_causal.inspection.inputs import build_phrase_formatter
from xai_causal.rendering.formatting import MIN_VISIBLE_DIFFERENCE

MAX_LISTED_FEATURES = 10
SIDES: tuple[Literal["before", "after"], ...] = ("before", "after")


class EffectRow(NamedTuple):
    title: str
    detail: str
    figure: str
    error: str  # "" where it is too small to print
    extent: float  # the effect as a fraction of the largest magnitude


class ChangeViewModel:
    def __init__(self, change: ScoreChangeData, template_directory: TemplateDirectory) -> None:
        self._change = change
        effects = [change.baseline_effect, *(item.effect for item in change._changes)]
        largest_effect = max(map(abs, effects))
        if largest_effect < MIN_VISIBLE_DIFFERENCE * abs(change.score_after):
            largest_effect = abs(change.score_after)
        self._formatter = build_phrase_formatter(change._context, largest_effect).formatter
        self.wording = DiffWording(self._formatter, template_directory)
        self.messages = self.wording.messages

    def format_title(self) -> str:
        change = self._change
        identifiers = change._before.identifier, change._after.identifier
        row_names = map(self.wording.phrases.format_row_identifier, identifiers)
        return self.messages.change_title(change.between, *row_names)

    def list_summary(self) -> list[DiffStatement]:
        change = self._change
        before = change._before
        after = change._after
        labels = after.decision.class_labels
        statements: list[DiffStatement] = []
        if have_comparable_decisions(before.decision, after.decision):
            statements.append(
                DecisionMoved(change.between, labels[before.class_index], labels[after.class_index])
            )
        # With many classes, the scores of the predicted classes say why the decision moved.
        predicted_indices = map(
            after.decision.get_output_index, (after.class_index, before.class_index)
        )
        for index in dict.fromkeys([change._output_index, *predicted_indices]):
            scored_class = after.decision.get_scored_class(index)
            statements.append(
                ScoreMoved(
                    change.between, scored_class, before.outputs[index], after.outputs[index]
                )
            )
        statements += list_threshold_differences(before.decision, after.decision)
        if change.between == "rows":
            statements.append(FeaturesChanged(len(change._changes), len(change._feature_names)))
        return statements

    def list_cautions(self) -> list[DiffStatement]:
        return [
            UnusualValue(item.fact, side, kind)
            for item in self._change._changes
            for side, kind in zip(SIDES, item.unusual, strict=True)
            if kind and item.read_by != "neither"
        ]

    def list_effect_rows(self) -> list[EffectRow]:
        """Return the largest effects, the rest and their total, or nothing if no fact differs."""
        change = self._change
        if not change._changes:
            return []
        listed = change._changes
        if len(listed) > MAX_LISTED_FEATURES + 1:
            listed = listed[:MAX_LISTED_FEATURES]
        omitted = change._changes[len(listed) :]
        labels = [
            (
                self._formatter.title(item.fact),
                self._describe_values(item),
                self._format_error(item),
            )
            for item in listed
        ]
        effects = [item.effect for item in listed]
        if omitted:
            labels.append((self.messages.other_facts(len(omitted)), "", ""))
            effects.append(math.fsum(item.effect for item in omitted))
        if change.between == "models":
            labels.append((self.messages.baseline(), self.messages.baseline_detail(), ""))
            effects.append(change.baseline_effect)
        figures = self._format_effects_and_total(effects)
        labels.append((self.messages.total(), "", ""))
        effects.append(change.score_after - change.score_before)
        largest_effect = max(*map(abs, effects), self._formatter.resolution)
        return [
            EffectRow(title, detail, figure, error, effect / largest_effect)
            for (title, detail, error), figure, effect in zip(labels, figures, effects, strict=True)
        ]

    def describe_effects(self) -> str:
        change = self._change
        phrases = self.wording.phrases
        sentences = [
            phrases.messages.figures(phrases.unit(change.scored)),
            self.messages.effects_guide(change.between),
        ]
        if any(row.error for row in self.list_effect_rows()):
            sentences.append(self.messages.sampled())
        return " ".join(sentences)

    def _format_effects_and_total(self, effects: list[float]) -> list[str]:
        """Return figures that add up to the total, which is the difference of printed scores."""
        formatter = self._formatter
        before = self._change.score_before
        after = self._change.score_after
        if self.wording.is_log_scale:
            return list(map(self.wording.format_effect, [*effects, after - before]))
        total = formatter.to_fixed_point(after) - formatter.to_fixed_point(before)
        if formatter.has_link:  # the scores are printed on another scale
            total = formatter.to_fixed_point(after - before)
        # The rounding residual never goes to an effect of exactly zero.
        rounded = iter(formatter.round_to_total([effect for effect in effects if effect], total))
        fixed_points = [next(rounded) if effect else 0 for effect in effects]
        return list(map(formatter.signed, [*fixed_points, total]))

    def _format_error(self, item: FeatureChange) -> str:
        if item.error < self._formatter.resolution / 4:
            return ""
        return self.messages.standard_error(self.wording.format_standard_error(item.error))

    def _describe_values(self, item: FeatureChange) -> str:
        format_value = self.wording.phrases.format_value
        before = format_value(item.fact, item.before)
        after = format_value(item.fact, item.after)
        if self._change.between == "models":
            return self.messages.value_read_by(after, item.read_by)
        if before == after:
            before = format_value(item.fact, item.before, exact=True)
            after = format_value(item.fact, item.after, exact=True)
        return self.messages.value_changed(before, after, item.read_by != "neither")
