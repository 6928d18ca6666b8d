"""Explain the row of each record again, with the record's own options."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, groupby

import numpy as np

from xai_causal._utils.progress import create_progress_bar
from xai_causal._utils.types import JsonObject
from xai_causal.batch.job import get_chunk_size
from xai_causal.batch.row_errors import Failure, bisect_failures
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.recorded_options import deserialize_options
from xai_causal.explain.result import Explanation
from xai_causal.persistence.provenance import Provenance
from xai_causal.rendering.serialization import convert_to_record
from xai_causal.replay.differences import Difference, find_differences, parse_cells
from xai_causal.replay.records import Record
from xai_causal.replay.result import ChangedRecord, Replay

MAX_LISTED_RECORDS = 20
_BATCH_OPTIONS = frozenset({"versus", "recourse"})  # those that `explain_many` takes

type RecordWithRow = tuple[Record, JsonObject]


def replay_records(explainer: Explainer, records: Iterable[RecordWithRow]) -> Replay:
    components = explainer.components
    provenance = components.context.provenance
    score_range = float(np.ptp(components.attributor.problem.background_outputs))
    provenance_differences: dict[Difference, None] = {}  # an ordered set
    changed_records: list[ChangedRecord] = []
    replayed_count = 0
    changed_count = 0
    skipped_count = 0
    with create_progress_bar("Replaying", None, show=True) as progress_bar:
        for number, (record, outcome) in enumerate(_iter_outcomes(explainer, records), start=1):
            progress_bar.update()
            if record.provenance is None or outcome is None:
                skipped_count += 1
                continue
            replayed_count += 1
            provenance_differences |= dict.fromkeys(
                _compare_provenance(record.provenance, provenance)
            )
            if differences := _compare_answers(record, outcome, score_range):
                changed_count += 1
                if changed_count <= MAX_LISTED_RECORDS:
                    changed_records.append(ChangedRecord(number, record.id, differences))
    if not replayed_count:
        raise XaiCausalError("RECORD must hold at least 1 explanation, got 0.")
    return Replay(
        provenance=provenance,
        provenance_differences=list(provenance_differences),
        replayed_count=replayed_count,
        changed_count=changed_count,
        skipped_count=skipped_count,
        changed_records=changed_records,
    )


def _iter_outcomes(
    explainer: Explainer, records: Iterable[RecordWithRow]
) -> Iterator[tuple[Record, Explanation | Exception | None]]:
    """Yield each record with its new explanation or error, or with None if it has no answer."""
    for chunk in batched(records, get_chunk_size(explainer), strict=False):
        for _, items in groupby(chunk, _get_group_key):
            group_records, rows = zip(*items, strict=True)
            if group_records[0].provenance is None:
                yield from ((record, None) for record in group_records)
                continue
            options = deserialize_options(group_records[0].options)
            explain_subset = partial(_explain_subset, explainer, rows, options)
            for indices, outcome in bisect_failures(explain_subset, np.arange(len(rows))):
                outcomes = [outcome] if isinstance(outcome, Exception) else outcome
                yield from zip((group_records[index] for index in indices), outcomes, strict=True)


def _get_group_key(item: RecordWithRow) -> object:
    """Return a key that is equal for records that can share one call of the explainer."""
    record, row = item
    return record.provenance is None, record.options, row.keys()


def _explain_subset(
    explainer: Explainer, rows: Sequence[JsonObject], options: JsonObject, indices: np.ndarray
) -> Sequence[Explanation]:
    subset = [rows[index] for index in indices]
    if options.keys() <= _BATCH_OPTIONS:
        return explainer.explain_many(subset, ids=[None] * len(subset), **options)
    return [explainer.explain(row, **options) for row in subset]


def _compare_provenance(recorded: Provenance, replayed: Provenance) -> list[Difference]:
    fields = map(Difference, Provenance._fields, recorded, replayed, strict=True)
    return [field for field in fields if field.recorded != field.replayed]


def _compare_answers(
    record: Record, outcome: Explanation | Exception, score_range: float
) -> list[Difference]:
    if isinstance(outcome, Exception):
        return [Difference("error", None, Failure.from_error(outcome).message)]
    # The JSON round trip gives the new answer the types of a stored one.
    if "reasons" in record.content:
        replayed = json.loads(json.dumps(outcome.to_dict()))
        return find_differences(record.content, replayed, score_range)
    replayed = convert_to_record(outcome)
    if outcome.recourse is not None:
        changes = [change.to_dict() for change in outcome.recourse]
        replayed["recourse"] = json.loads(json.dumps(changes))
    return find_differences(parse_cells(record.content, replayed), replayed, score_range)
