"""The most frequent arguments: rows grouped by the top feature of their strongest argument."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xai_causal._utils.limits import MIN_DISCLOSURE_COUNT
from xai_causal._utils.types import Scalar
from xai_causal.argumentation.arguments import Argument
from xai_causal.data.disclosure import DisclosableValues
from xai_causal.data.schema import Column
from xai_causal.inspection.groups import format_interval
from xai_causal.inspection.measured_rows import MeasuredRows
from xai_causal.rendering.phrases import PhraseFormatter

TARGET_COVERAGE = 0.9  # the fraction of an outcome's rows that its listed arguments should cover
MAX_ARGUMENTS = 10
MAX_DISPLAYED_LEVELS = 3


class FrequentArgument(NamedTuple):
    """One row of `Overview.arguments`."""

    outcome: Scalar
    fact: str  # the top feature
    values: str  # the typical values of the top feature in these rows
    along_with: tuple[str, ...]  # the other features that occur in at least half of the arguments
    rows: int
    share: float  # the fraction of the rows with this outcome
    weight: float
    backing: str


def iter_frequent_arguments(
    measured: MeasuredRows, phrases: PhraseFormatter
) -> Iterator[FrequentArgument]:
    """Yield each outcome's arguments by descending frequency, until `TARGET_COVERAGE` is met."""
    pipeline = measured.pipeline
    attributions = measured.attributions
    schema = pipeline.space.schema
    encoded_values = {}
    medians = {}
    for name, column in schema.items():
        encoded_values[name] = column.encode_values(measured.feature_table[name])
        if column.is_ordered:
            training_values = column.encode_values(pipeline.sample.feature_table[name])
            medians[name] = np.nanmedian(np.append(training_values, 0))

    for class_index, outcome in enumerate(pipeline.predictor.decision.class_labels):
        class_rows = np.flatnonzero(attributions.class_indices == class_index)
        groups: dict[tuple[str, object], dict[int, Argument]] = defaultdict(dict)
        for row_index in class_rows.tolist():
            if argument := attributions.top_arguments[row_index]:
                name = argument.facts[0]
                value = encoded_values[name][row_index]
                # Values below and above the median make different arguments.
                value_range = "missing" if np.isnan(value) else value > medians.get(name, np.inf)
                groups[name, value_range][row_index] = argument

        covered_count = 0
        largest_groups = sorted(groups.items(), key=lambda item: -len(item[1]))[:MAX_ARGUMENTS]
        for (name, _), arguments_by_row in largest_groups:
            is_covered = covered_count >= TARGET_COVERAGE * len(class_rows)
            if is_covered or len(arguments_by_row) < MIN_DISCLOSURE_COUNT:
                break
            covered_count += len(arguments_by_row)
            typical_values = _format_typical_values(
                name, schema[name], encoded_values[name], list(arguments_by_row), phrases
            )
            arguments = list(arguments_by_row.values())
            yield _aggregate_arguments(outcome, typical_values, arguments, len(class_rows))


def _aggregate_arguments(
    outcome: Scalar, typical_values: str, arguments: list[Argument], class_row_count: int
) -> FrequentArgument:
    top_feature = arguments[0].facts[0]
    feature_counts = Counter(name for argument in arguments for name in argument.facts)
    backing_counts = Counter(argument.backing for argument in arguments)
    return FrequentArgument(
        outcome=outcome,
        fact=top_feature,
        values=typical_values,
        along_with=tuple(
            name
            for name, count in feature_counts.most_common()
            if name != top_feature and 2 * count >= len(arguments)
        ),
        rows=len(arguments),
        share=len(arguments) / class_row_count,
        weight=float(np.mean([argument.weight for argument in arguments])),
        backing=backing_counts.most_common(1)[0][0],
    )


def _format_typical_values(
    name: str,
    column: Column,
    encoded_values: np.ndarray,
    row_indices: list[int],
    phrases: PhraseFormatter,
) -> str:
    """Format the central 90% interval, or the most frequent levels, of the selected rows."""
    group_values = encoded_values[row_indices]
    if not column.is_usable:
        return phrases.messages.various()
    if np.isnan(group_values[0]):
        return phrases.format_value(name, None)
    if column.is_ordered:
        low, high = np.quantile(group_values, [0.05, 0.95], method="nearest")
        bounds = DisclosableValues(column, encoded_values).find_bounds(low, high)
        return format_interval(phrases, column, *map(column.decode_value, bounds))

    level_counts = Counter(group_values.tolist()).most_common()
    labels = [
        phrases.format_value(name, column.decode_value(code))
        for code, count in level_counts[:MAX_DISPLAYED_LEVELS]
        if count >= MIN_DISCLOSURE_COUNT and code >= 0
    ]
    if not labels:
        return phrases.messages.various()
    unlisted_count = sum(count for _, count in level_counts[len(labels) :])
    if unlisted_count > (1 - TARGET_COVERAGE) * len(group_values):
        labels.append(phrases.messages.others())
    return phrases.messages.either(tuple(labels))
