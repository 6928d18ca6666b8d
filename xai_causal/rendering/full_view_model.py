"""The content that the full style adds: the debate, the feature table, paths and correlations."""

from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from xai_causal.rendering.diagram import DiagramViewModel
from xai_causal.rendering.statements import table
from xai_causal.rendering.statements.base import Sentence, render_statements
from xai_causal.rendering.statements.debate import build_debate
from xai_causal.rendering.statements.findings import build_findings, build_value_correlations
from xai_causal.rendering.statements.method import build_method_notes
from xai_causal.rendering.statements.sensitivity import build_stable_ranges
from xai_causal.rendering.view_model import ExplanationViewModel

CHART_MARGIN_PERCENT = 3


class RenderedMove(NamedTuple):
    text: Sentence
    supports: bool  # whether the move's claim is the prediction, and it is no objection


class FullExplanationViewModel(ExplanationViewModel):
    """Each property is computed only when a template reads it."""

    @cached_property
    def argument(self) -> list[RenderedMove]:
        """The debate's main line, followed by the other objections."""
        moves = []
        for statement in build_debate(self.explanation, self.argument_numbers):
            is_failed_objection = getattr(statement, "role", None) == "not_enough"
            supports = statement.claim == self.explanation.verdict and not is_failed_objection
            moves.append(RenderedMove(self.render_sentence(statement), supports))
        return moves

    @cached_property
    def start(self) -> table.TableRow:
        """The table's first row, which holds the baseline."""
        return table.TableTotal("start", self.explanation.baseline).format_row(self.phrases)

    @cached_property
    def end(self) -> table.TableRow:
        """The table's last row, which holds the score."""
        return table.TableTotal("end", self.explanation.score).format_row(self.phrases)

    @cached_property
    def reasons(self) -> list[table.TableRow]:
        """One row per model feature. The rows of each argument add up to its printed weight."""
        return [
            table.build_feature_effect(self.formatter, fact, units, entry.number).format_row(
                self.phrases
            )
            for entry in self.entries
            for fact, units in self.units_by_fact(entry.facts, entry.units)
        ]

    @cached_property
    def stops(self) -> tuple[list[float], float | None]:
        """The waterfall chart's x coordinates in percent: each running total, and the threshold."""
        totals = list(accumulate((row.units for row in self.reasons), initial=self.start.units))
        threshold = self.explanation.threshold
        values = list(totals)
        if threshold is not None:
            values.append(self.formatter.to_fixed_point(threshold))
        minimum = min(values)
        value_range = max(values) - minimum or 1
        width = 100 - 2 * CHART_MARGIN_PERCENT
        coordinates = [
            round(CHART_MARGIN_PERCENT + width * (value - minimum) / value_range, 2)
            for value in values
        ]
        return coordinates[: len(totals)], None if threshold is None else coordinates[-1]

    @cached_property
    def findings(self) -> list[Sentence]:
        """The sentences about reason codes, the class contrast, interactions and causal paths."""
        units_by_feature = {row.column: row.units for row in self.reasons if row.column}
        return render_statements(build_findings(self.formatter, units_by_feature), self.phrases)

    @cached_property
    def links(self) -> list[Sentence]:
        """The sentences about the edges within displayed arguments and to their exceptions."""
        statements = build_value_correlations(self.formatter, self.argument_numbers)
        return render_statements(statements, self.phrases)

    @cached_property
    def ranges(self) -> list[Sentence]:
        """The sentences about the stable ranges of the leading arguments' top features."""
        statements = build_stable_ranges(
            self.explanation.get_stable_ranges(), self.explanation.verdict
        )
        return render_statements(statements, self.phrases)

    @cached_property
    def diagram(self) -> DiagramViewModel:
        return DiagramViewModel(self, self.links)

    @cached_property
    def notes(self) -> list[Sentence]:
        """The sentences about the method, excluded columns and the built-in model's validation."""
        return render_statements(build_method_notes(self.explanation.context), self.phrases)

    def list_full_sentences(self) -> list[Sentence]:
        """Return the statements of the full style."""
        return [
            *self.list_sentences(),
            *self.ranges,
            *(move.text for move in self.argument),
            *(self.render_sentence(row.statement) for row in (self.start, *self.reasons, self.end)),
            *self.findings,
            *self.links,
            *self.notes,
        ]
