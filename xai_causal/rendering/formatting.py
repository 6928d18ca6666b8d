"""Formats the names, values, scores and effects of an explanation."""

import math
import unicodedata
from contextlib import suppress
from typing import Any

from xai_causal._utils.templating.filters import format_number
from xai_causal.argumentation.explanation_data import ExplanationContext, ExplanationData
from xai_causal.models.scale import from_scale
from xai_causal.settings import ColumnLabel

MAX_VALUE_LENGTH = 60  # in characters; longer text is truncated
MAX_PERCENT_DECIMALS = 4  # resolves a probability of one in a million
MIN_VISIBLE_DIFFERENCE = 1e-6
_DEFAULT_COLUMN_LABEL = ColumnLabel()


class ValueFormatter:
    """Formatting that depends on no row. Templates get it as `view`.

    Effects are rounded to fixed point: integer multiples of the last printed digit.
    """

    def __init__(self, context: ExplanationContext, largest_effect: float) -> None:
        self.context = context
        self.labels = context.labels
        self.task = context.decision.task
        self.scale = 100 if context.decision.has_probability_scores else 1
        self._scale_name = context.decision.scale
        # With a link, the baseline is a mean on the link scale, and not the mean prediction.
        self.has_link = self._scale_name in ("log-odds", "log")
        self._is_raw_score = self.task == "regression" or context.decision.has_margin_scores
        self.decimals = self._choose_decimals(largest_effect)

    def name(self, column: str) -> str:
        """Return the user's label for `column`, or else its name."""
        return self.get_column_label(column).label or column

    def title(self, column: str) -> str:
        """Return the name for the start of a line. Only a label is capitalized."""
        label = self.get_column_label(column).label
        return capitalize_first(label) if label else column

    def get_column_label(self, column: str) -> ColumnLabel:
        return self.labels.columns.get(column, _DEFAULT_COLUMN_LABEL)

    def value(self, column: str, value: Any, *, exact: bool = False) -> str | None:
        """Return `value` with the user's label or unit, or None if it is missing and unlabeled."""
        if isinstance(value, dict):
            return ", ".join(
                f"{self.name(member)} {self.value(member, member_value) or '-'}"
                for member, member_value in value.items()
            )
        label = self.get_column_label(column)
        value_label = get_value_label(label.values, value)
        if value_label is not None or value is None:
            return value_label

        is_numeric = self.context.schema[column].kind == "number"
        if isinstance(value, str) and is_numeric:
            with suppress(ValueError):  # a numeric column may be stored as text
                value = float(value)
        if isinstance(value, bool | str) or not is_numeric:
            text = format_config_key(value)
            if len(text) > MAX_VALUE_LENGTH:
                text = text[: MAX_VALUE_LENGTH - 1] + "…"
        elif any(unicodedata.category(character) == "Sc" for character in label.unit or ""):
            text = _format_currency(value, significant_digits=12 if exact else 6)
        else:
            text = self._format_quantity(value, exact)
        return append_unit(text, label.unit)

    def _format_quantity(self, value: float, exact: bool) -> str:
        if not exact:
            return format_number(value, 6)
        # An exact value may be typed back in, where a single comma would be ambiguous.
        if abs(value) >= 1_000_000:
            return f"{value:,}".removesuffix(".0")
        return format_config_key(value)

    @property
    def resolution(self) -> float:
        """The value of the last printed digit of an effect, in units of the score."""
        return 10.0**-self.decimals / self.scale

    def to_fixed_point(self, amount: float) -> int:
        return _round_to_fixed_point(amount * self.scale, self.decimals)

    def round_to_total(self, amounts: list[float], total: int) -> list[int]:
        """Round `amounts` to fixed point so that they sum to `total`, by largest remainder."""
        unrounded = [amount * self.scale * 10**self.decimals for amount in amounts]
        rounded = [self.to_fixed_point(amount) for amount in amounts]
        for _ in range(min(len(rounded), abs(total - sum(rounded)))):
            step = 1 if total > sum(rounded) else -1
            # Staying within one unit of the exact amount comes first, and then staying nonzero.
            priorities = [
                (step * (exact - current) > 0, current + step != 0, step * (exact - current))
                for exact, current in zip(unrounded, rounded, strict=True)
            ]
            rounded[priorities.index(max(priorities))] += step
        if rounded:
            rounded[0] += total - sum(rounded)  # the floating-point error of a very large score
        return rounded

    def score(self, score: float) -> str:
        """Return `score` as a probability or a predicted value, inverting any link function."""
        if self.has_link:
            return self.format_natural_scale(float(from_scale(score, self._scale_name)))
        return self.format_natural_scale(score)

    def format_natural_scale(self, value: float) -> str:
        """Return a probability or a predicted value. Only certainty prints as 0% or 100%."""
        if self._scale_name == "log":
            return append_unit(format_number(value), self.labels.unit)
        if self._is_raw_score:
            text = _format_fixed_point(self.to_fixed_point(value), self.decimals)
            return append_unit(text, self.labels.unit)
        return self._format_probability(value)

    def format_outcome(self, mean_outcome: float) -> str:
        """Return a mean of real outcomes, which is a rate even where the scores are margins."""
        if self.task == "regression":
            return self.format_natural_scale(mean_outcome)
        return self._format_probability(mean_outcome)

    def _format_probability(self, value: float) -> str:
        decimals = self.decimals if self.scale == 100 else int(min(value, 1 - value) < 0.1)
        hundred_percent = 10 ** (decimals + 2)
        fixed_point = _round_to_fixed_point(value, decimals + 2)
        if fixed_point == 0 and value > 1e-12:
            return f"<{_format_fixed_point(1, decimals)}%"
        if fixed_point == hundred_percent and value < 1 - 1e-12:
            return f">{_format_fixed_point(hundred_percent - 1, decimals)}%"
        return f"{_format_fixed_point(fixed_point, decimals)}%"

    def effect(self, amount: float) -> str:
        """Return an effect on the score, with its sign."""
        return self.signed(self.to_fixed_point(amount))

    def signed(self, fixed_point: int) -> str:
        """Return a fixed-point effect with its sign; on the log scale, as a percentage change."""
        if self._scale_name == "log":
            return f"{100 * math.expm1(fixed_point / 10**self.decimals):+.{self.decimals - 2}f}%"
        text = _format_fixed_point(fixed_point, self.decimals)
        return f"+{text}" if fixed_point > 0 else text

    def _choose_decimals(self, largest_effect: float) -> int:
        exponent = math.floor(math.log10(largest_effect * self.scale or 1))
        if self.has_link:
            return max(2, 1 - exponent)
        if self._is_raw_score:
            return min(12, max(0, 2 - exponent))
        return max(0, -exponent)


class ExplanationFormatter(ValueFormatter):
    """A formatter with enough decimals for the arguments and the score of one explanation."""

    def __init__(self, explanation: ExplanationData) -> None:
        largest_effect = abs(explanation.arguments[0].weight) or abs(explanation.score)
        super().__init__(explanation.context, largest_effect)
        self.explanation = explanation
        self.facts = {attribution.column: attribution for attribution in explanation.facts}
        if self.scale == 100:
            self.decimals = _choose_percent_decimals(explanation)

    @property
    def total_units(self) -> int:
        """The printed score minus the printed baseline, which the printed effects add up to."""
        score = self.to_fixed_point(self.explanation.score)
        return score - self.to_fixed_point(self.explanation.baseline)


class LetterFormatter(ExplanationFormatter):
    """Prints a value in the same way, and in full, in a letter's reasons and in its advice."""

    def value(self, column: str, value: Any, *, exact: bool = False) -> str | None:
        return super().value(column, value, exact=True)

    def _format_quantity(self, value: float, exact: bool) -> str:
        return format_number(value, 12)


def _choose_percent_decimals(explanation: ExplanationData) -> int:
    """Return decimals that show each leading argument and separate the score from its bounds."""
    score = explanation.score
    largest_weight = abs(explanation.arguments[0].weight)
    amounts = [abs(explanation.arguments[index].weight) for index in explanation.debate.leading]
    amounts += [largest_weight / 5, explanation.baseline / 5, 1]
    amounts.append(abs(score - (explanation.threshold or -1)))
    bounds = [] if explanation.threshold is None else [explanation.threshold]
    # If the arguments nearly cancel, more decimals would show only their residual.
    if abs(score - explanation.baseline) > largest_weight / 20:
        amounts.append(abs(score - explanation.baseline))
        bounds.append(explanation.baseline)

    smallest_amount = min(amount for amount in amounts if amount > MIN_VISIBLE_DIFFERENCE)
    is_extreme = 1e-12 < min(score, 1 - score) < 0.005
    min_decimals = max(int(is_extreme), math.ceil(-math.log10(200 * smallest_amount)))
    distinct_bounds = [bound for bound in bounds if abs(bound - score) > MIN_VISIBLE_DIFFERENCE]
    for decimals in range(min_decimals, MAX_PERCENT_DECIMALS):
        rounded_score, *rounded_bounds = (
            _round_to_fixed_point(value * 100, decimals) for value in (score, *distinct_bounds)
        )
        if rounded_score not in rounded_bounds:
            return decimals
    return MAX_PERCENT_DECIMALS


def _round_to_fixed_point(value: float, decimals: int) -> int:
    # The inner rounding removes floating-point error, which would otherwise decide exact halves.
    return round(round(value * 10**decimals, 5))


def _format_fixed_point(fixed_point: int, decimals: int) -> str:
    return f"{fixed_point / 10**decimals:,.{decimals}f}"


def _format_currency(value: float, significant_digits: int) -> str:
    """Return an amount with either no decimals or at least two, as in 5,200 and 42.40."""
    decimals = len(format_number(value, significant_digits).partition(".")[2])
    if decimals == 1:
        decimals = 2
    return f"{value:,.{decimals}f}"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_config_key(value: object) -> str:
    """Return `value` as it is written in a configuration file."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def get_value_label(labels: dict[str, str], value: object) -> str | None:
    if not labels:
        return None
    if value is None:
        return labels.get("missing")
    return labels.get(format_config_key(value), labels.get(str(value)))


def append_unit(text: str, unit: str | None) -> str:
    """Append `unit`, or substitute `text` into it if it is a pattern such as "${}"."""
    if not unit:
        return text
    if "{}" not in unit:
        return f"{text} {unit}"
    sign = "-" if text.startswith("-") else ""
    return sign + unit.replace("{}", text.removeprefix("-"))
