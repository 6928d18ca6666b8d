"""Formats the names and figures of a difference for the macros in `words/diff.jinja`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.filters import format_number
from xai_causal._utils.templating.messages import get_message_catalog
from xai_causal.rendering.formatting import ValueFormatter
from xai_causal.rendering.phrases import PhraseFormatter


class DiffStatement(ABC):
    """A typed claim. `tests/oracle/test_diff_statements.py` checks each kind."""

    @abstractmethod
    def render_text(self, wording: DiffWording) -> str:
        """Return the statement as one line of unescaped text."""


class DiffWording:
    def __init__(self, formatter: ValueFormatter, template_directory: TemplateDirectory) -> None:
        self.formatter = formatter
        self.phrases = PhraseFormatter(formatter, template_directory)
        self.messages = get_message_catalog("diff", template_directory)
        self.backing_messages = get_message_catalog("backing", template_directory)
        self.is_log_scale = formatter.context.decision.scale == "log"

    def render_statements(self, statements: Iterable[DiffStatement]) -> list[str]:
        return [statement.render_text(self) for statement in statements]

    def format_effect(self, effect: float) -> str:
        """Return a signed effect; on the log scale, as a percentage change."""
        if not self.is_log_scale:
            return self.formatter.effect(effect)
        percentage = round(100 * math.expm1(effect), self.formatter.decimals - 1)
        return f"{percentage:+,.{self.formatter.decimals - 1}f}%" if percentage else "0%"

    def format_standard_error(self, error: float) -> str:
        if self.is_log_scale:
            return f"{format_number(100 * error, 1)}%"
        return format_number(error * self.formatter.scale, 1)
