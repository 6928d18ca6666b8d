"""The outcome of a replay."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from xai_causal._utils.templating.environment import render_template
from xai_causal._utils.types import JsonObject
from xai_causal.persistence.provenance import Provenance
from xai_causal.replay.differences import Difference


class ChangedRecord(NamedTuple):
    number: int  # the record's position in its file, from 1
    id: Any
    differences: list[Difference]


@dataclass(frozen=True)
class Replay:
    provenance: Provenance  # of the explainer that recomputed the answers
    provenance_differences: list[Difference]
    replayed_count: int
    changed_count: int
    skipped_count: int  # the rows that failed in their batch, and have no answer
    changed_records: list[ChangedRecord]  # the first ones

    def to_dict(self) -> JsonObject:
        return {
            "same": not self.changed_count,
            "replayed": self.replayed_count,
            "changed": self.changed_count,
            "skipped": self.skipped_count,
            "provenance": self.provenance._asdict(),
            "provenance_differences": _convert_differences(self.provenance_differences),
            "records": [
                record._asdict() | {"differences": _convert_differences(record.differences)}
                for record in self.changed_records
            ],
        }

    def to_text(self) -> str:
        return render_template("replay.txt", replay=self)


def _convert_differences(differences: list[Difference]) -> list[JsonObject]:
    return [difference._asdict() for difference in differences]
