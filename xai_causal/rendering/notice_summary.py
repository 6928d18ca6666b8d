"""Sums up the notices of many letters, by kind and by row id."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from xai_causal.rendering.notices import Notice

MAX_LISTED_IDS = 20


@dataclass
class NoticeSummary:
    """For each distinct notice, the number of letters that have it and their first ids."""

    max_listed_ids: int = MAX_LISTED_IDS
    letter_counts: Counter[Notice] = field(default_factory=Counter)
    ids: dict[Notice, list[object]] = field(default_factory=dict)

    def add_letter(self, row_id: object, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.letter_counts[notice] += 1
            ids = self.ids.setdefault(notice, [])
            if len(ids) < self.max_listed_ids:
                ids.append(row_id)

    def list_entries(self) -> list[tuple[Notice, int, list[object]]]:
        """Return each notice with its letter count and its ids, most frequent first."""
        return [
            (notice, count, self.ids[notice]) for notice, count in self.letter_counts.most_common()
        ]
