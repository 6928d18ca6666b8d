"""Pair each record with its input row, from the record's own values or from the data file."""

from collections.abc import Iterable, Iterator

from xai_causal._utils.types import JsonObject
from xai_causal.batch.job import Chunk
from xai_causal.data.feature_groups import FeatureGroups, JointGroup, OneHotGroup
from xai_causal.errors import XaiCausalError
from xai_causal.replay.records import Record


def restore_row(record: Record, groups: FeatureGroups) -> JsonObject:
    """Return the input columns of a JSON record, apart from those of unknown features."""
    row = {}
    for reason in record.content["reasons"]:
        if not reason.get("known", True):
            continue
        value = reason["value"]
        group = groups.groups.get(reason["column"])
        if isinstance(group, OneHotGroup):
            row.update(_encode_level(group, value))
        elif isinstance(group, JointGroup) and isinstance(value, dict):
            row.update(value)
        else:
            row[reason["column"]] = value
    return row


def match_rows(
    records: Iterable[Record], chunks: Iterable[Chunk]
) -> Iterator[tuple[Record, JsonObject]]:
    """Yield each record with the next row that has its id.

    A batch keeps the order of its input, so one pass suffices, also for duplicate ids.
    """
    rows = (
        (str(identifier.id), row)
        for chunk in chunks
        for identifier, row in zip(
            chunk.row_identifiers, chunk.rows.to_dict("records"), strict=True
        )
    )
    for record in records:
        row = next((row for row_id, row in rows if row_id == str(record.id)), None)
        if row is None:
            raise XaiCausalError(
                f"--data has no row with the id {record.id!r} after those of the earlier records. "
                "It must be the batch's input, with the records in its order and the same --id."
            )
        yield record, row


def _encode_level(group: OneHotGroup, level: object) -> dict[str, int]:
    """Invert `OneHotGroup.compute_levels`, which joins the levels of several set indicators."""
    set_levels = [level] if level in group.levels else str(level).split(" + ")
    return {
        column: int(column_level in set_levels)
        for column, column_level in zip(group.columns, group.levels, strict=True)
    }
