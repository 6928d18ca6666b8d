"""The sentences and the pictures of a `ModelComparison`. Templates get it as `comparison`."""

from typing import NamedTuple

import numpy as np

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal.inspection.diff import comparison_findings
from xai_causal.inspection.diff.comparison_data import ModelComparisonData
from xai_causal.inspection.diff.model_pair import ROLES
from xai_causal.inspection.diff.wording import DiffWording
from xai_causal.inspection.given_outcomes import describe_backing_source
from xai_causal.inspection.inputs import build_phrase_formatter
from xai_causal.inspection.output import format_fraction
from xai_causal.rendering.formatting import format_config_key

MAX_LISTED_FEATURES = 12
MAX_EXAMPLE_ROWS = 3
THRESHOLD_RESOLUTION = 0.1  # the effect size whose decimals the thresholds are printed with


class ShareRow(NamedTuple):
    title: str
    figures: list[str]  # of the champion and the challenger
    extents: list[float]  # the shares as fractions of the largest one


class ComparisonViewModel:
    def __init__(
        self, comparison: ModelComparisonData, template_directory: TemplateDirectory
    ) -> None:
        self._comparison = comparison
        self._template_directory = template_directory
        context = comparison._pair.context
        resolution = THRESHOLD_RESOLUTION
        if context.decision.task == "regression" and context.decision.scale != "log":
            resolution = abs(context.decision.threshold or 0)
        formatter = build_phrase_formatter(context, resolution).formatter
        self.wording = DiffWording(formatter, template_directory)
        self.messages = self.wording.messages
        self.leaks = comparison_findings.list_leaks(comparison)
        self.summary = comparison_findings.list_summary(comparison)
        self.flip_details = comparison_findings.list_flip_details(comparison)
        self.weight_changes = comparison_findings.list_weight_changes(comparison)
        self.backing_changes = comparison_findings.list_backing_changes(comparison)

    def describe_models(self) -> str:
        return self.messages.models(*self._comparison.model_names, self._comparison.rows)

    def describe_examples(self) -> str:
        labels = self._comparison.flips.index[:MAX_EXAMPLE_ROWS]
        return self.messages.examples(", ".join(map(format_config_key, labels)))

    def list_share_rows(self) -> list[ShareRow]:
        """Return the features with the largest share in either model, and then the rest."""
        table = self._comparison.importance
        shares = table[[f"{role}_share" for role in ROLES]].to_numpy()
        order = np.argsort(-shares.max(axis=1), kind="stable")
        listed_count = MAX_LISTED_FEATURES + (len(order) == MAX_LISTED_FEATURES + 1)
        entries = [
            (
                self.wording.formatter.title(table.index[index]),
                shares[index],
                table.read_by.iloc[index],
            )
            for index in order[:listed_count]
        ]
        if len(omitted := order[listed_count:]):
            entries.append(
                (self.messages.other_facts(len(omitted)), shares[omitted].sum(axis=0), "both")
            )
        largest_share = max(entry_shares.max() for _, entry_shares, _ in entries) or 1
        return [
            ShareRow(
                title=title,
                figures=[
                    format_fraction(share) if reader in (role, "both") else self.messages.not_read()
                    for role, share in zip(ROLES, entry_shares, strict=True)
                ],
                extents=(entry_shares / largest_share).tolist(),
            )
            for title, entry_shares, reader in entries
        ]

    def describe_backing(self) -> list[str]:
        sources = self._comparison._backing_sources
        if not all(source.on for source in sources):
            return [self.messages.backing_untested()]
        sentences = self.wording.render_statements(self.backing_changes)
        if not sentences:
            sentences = [self.messages.backing_same(f"{comparison_findings.MIN_SHARE:.0%}")]
        descriptions = [describe_backing_source(item, self._template_directory) for item in sources]
        if descriptions[0] == descriptions[1]:
            return [*sentences, descriptions[0]]
        return [*sentences, *map(self.messages.for_role, ROLES, descriptions, strict=True)]

    def list_notes(self) -> list[str]:
        comparison = self._comparison
        notes = [self.messages.reference(comparison._pair.reference_source)]
        if comparison.measured_rows < comparison.rows:
            notes.append(self.messages.measured_sample(comparison.measured_rows))
        has_outcomes = comparison_findings.compute_metrics(comparison) is not None
        return [*notes, self.messages.held_out() if has_outcomes else self.messages.no_outcomes()]
