"""Formats the names, conditions and figures of a review for the macros in `words/review.jinja`."""

from collections.abc import Sequence

import numpy as np

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.filters import format_number
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.inspection.output import format_fraction
from xai_causal.inspection.review.conditions import Condition
from xai_causal.rendering.formatting import ValueFormatter, append_unit
from xai_causal.rendering.phrases import PhraseFormatter


class ReviewWording:
    def __init__(self, formatter: ValueFormatter, template_directory: TemplateDirectory) -> None:
        self.formatter = formatter
        self.phrases = PhraseFormatter(formatter, template_directory)
        self.messages = get_message_catalog("review", template_directory)
        self.is_regression = formatter.task == "regression"

    def format_conditions(self, conditions: Sequence[Condition]) -> str:
        return self.phrases.join_phrases(list(map(self._format_condition, conditions)))

    def format_error(self, error: float) -> str:
        """Return a Brier score, or an error in the unit of a regression's outcome."""
        if self.is_regression:
            return append_unit(format_number(error, 3), self.formatter.labels.unit)
        return f"{error:#.3g}"

    def format_loss(self, loss: float) -> str:
        """Return an error rate, or a regression's mean absolute error."""
        return self.format_error(loss) if self.is_regression else format_fraction(loss)

    def format_mean_score_name(self, scored_class: object) -> str:
        return self.messages.mean_score(
            self.phrases.score_name(scored_class), self.formatter.has_link, self.is_regression
        )

    def _format_condition(self, condition: Condition) -> str:
        column = condition.column
        low, high = (
            self.phrases.format_value(column.name, column.decode_value(bound), exact=True)
            if np.isfinite(bound)
            else ""
            for bound in (condition.low, condition.high)
        )
        if not column.is_ordered and not high.isalnum():
            high = self.phrases.messages.quoted(high)
        macro = getattr(self.messages, f"condition_{condition.operator}")
        if column.kind == "date" and condition.operator == "interval":
            macro = self.messages.condition_period
        return macro(self.formatter.name(column.name), low, high)
