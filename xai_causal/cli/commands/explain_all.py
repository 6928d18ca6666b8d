"""`xai-causal explain` without `--row`: explain every row of a file."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from itertools import count

from xai_causal._utils.atomic import exit_on_termination
from xai_causal._utils.templating.filters import strip_control_characters
from xai_causal.batch.cluster import require_dask
from xai_causal.batch.formats import infer_output_format
from xai_causal.batch.row_errors import Failure
from xai_causal.batch.run import ChunkReader, check_worker_options, run_batch
from xai_causal.cli import inputs
from xai_causal.cli.rows import get_id_column
from xai_causal.cli.settings import load_config
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.files.read import read_chunks

EXIT_PARTIAL_FAILURE = 3  # status 1 means that there is no output, and argparse uses 2
MAX_REPORTED_FAILURES = 100


def explain_all_rows(args: Namespace, recourse: bool | Mapping[str, object]) -> None:
    _check_arguments(args)
    explainer, read_frames, id_column = _load_batch_inputs(args)
    failure_counter = count(1)

    def report_failure(failure: Failure) -> None:
        if next(failure_counter) <= MAX_REPORTED_FAILURES:
            _print_diagnostic(f"{id_column or 'row'} {failure.id}: {failure.cause}")

    with exit_on_termination():
        summary = run_batch(
            explainer,
            read_frames,
            args.output or sys.stdout.buffer,
            id_column=id_column,
            options={"versus": args.versus, "recourse": recourse, "style": args.style},
            jobs=args.jobs,
            scheduler=args.scheduler,
            progress=True,
            on_failure=report_failure,
        )
    for notice, letter_count, ids in summary.notices.list_entries():
        listed_ids = ", ".join(map(str, ids)) + (", ..." if letter_count > len(ids) else "")
        _print_diagnostic(f"{notice.message} Letters: {letter_count:,} ({listed_ids}).")
    if summary.failed:
        sys.stdout.flush()
        _print_diagnostic(
            f"{summary.failed:,} of {summary.rows:,} rows could not be explained. "
            f"Each has an error in {args.output or 'the output'}, which is otherwise complete."
        )
        raise SystemExit(EXIT_PARTIAL_FAILURE)


def _check_arguments(args: Namespace) -> None:
    """Reject invalid options before the fit, which may be slow."""
    single_row_options = {
        "--unknown": args.unknown,
        "--what-if": args.what_if,
        "--no-propagate": not args.propagate,
        "--without": args.without,
        "--stable-ranges": args.stable_ranges,
        "--extensions": args.extensions,
        "--format": args.format and (args.format != "json" or args.output),
    }
    for option, is_set in single_row_options.items():
        if is_set:
            raise XaiCausalError(
                f"{option} is for one row: add --row. "
                "All rows go to a .jsonl, .parquet or .csv file, named by --output."
            )
    if args.output:
        infer_output_format(args.output)
    elif sys.stdout.isatty():
        raise XaiCausalError("Pass --row to explain one row, or --output FILE for all rows.")
    check_worker_options(args.jobs, args.scheduler)
    if args.scheduler is not None:
        require_dask("distributed")


def _load_batch_inputs(args: Namespace) -> tuple[Explainer, ChunkReader, str | None]:
    """Return the explainer, a reader and the id column. A saved explainer allows streaming."""
    if not inputs.get_saved_explainer_path(args):
        explainer, table = inputs.load_explainer_and_rows(args)
        return explainer, lambda quiet: [table], table.index.name
    explainer = inputs.load_explainer(args)
    id_column = get_id_column(args, explainer)
    read_options = load_config(args).file
    read_frames = partial(read_chunks, args.data, explainer.schema_, id_column, read_options)
    return explainer, read_frames, id_column


def _print_diagnostic(message: str) -> None:
    """Print `message` to stderr, above the progress bar."""
    from tqdm import tqdm

    tqdm.write(f"xai-causal: {strip_control_characters(message)}", file=sys.stderr)
