"""`xai-causal replay`: recompute stored explanations, and report what differs."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from xai_causal.batch.run import read_input_chunks
from xai_causal.cli.inputs import load_explainer
from xai_causal.cli.output import format_result, write_output
from xai_causal.cli.rows import get_id_column
from xai_causal.cli.settings import load_config
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.files.read import read_chunks
from xai_causal.replay.records import is_table_file, read_records
from xai_causal.replay.rows import match_rows, restore_row
from xai_causal.replay.run import RecordWithRow, replay_records

EXIT_ANSWER_DIFFERS = 3  # status 1 means that there is no output, and argparse uses 2


def run_command(args: Namespace) -> None:
    needs_data = is_table_file(Path(args.record))
    if needs_data and args.data is None:
        raise XaiCausalError(
            f"{args.record} lacks the rows' values. Add --data, the batch's input."
        )
    if not needs_data and args.data is not None:
        raise XaiCausalError(f"{args.record} holds the rows' values. Remove --data.")
    explainer = load_explainer(args)
    replay = replay_records(explainer, _read_records_with_rows(args, explainer))
    write_output(format_result(replay, args.format), None)
    if replay.changed_count:
        sys.stdout.flush()
        raise SystemExit(EXIT_ANSWER_DIFFERS)


def _read_records_with_rows(args: Namespace, explainer: Explainer) -> Iterator[RecordWithRow]:
    records = read_records(Path(args.record))
    if args.data is None:
        groups = explainer.components.space.groups
        return (
            (record, restore_row(record, groups) if record.provenance else {}) for record in records
        )
    id_column = get_id_column(args, explainer)
    read_options = load_config(args).file
    read_frames = partial(read_chunks, args.data, explainer.schema_, id_column, read_options)
    return match_rows(records, read_input_chunks(explainer, read_frames, id_column))
