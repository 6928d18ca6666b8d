"""`xai-causal compare-models`: compare a challenger with the champion that `--model` names."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from xai_causal.cli.inputs import get_challenger_args, load_explainer_and_rows
from xai_causal.cli.options.compare_models import OUTPUT_FORMATS
from xai_causal.cli.output import (
    Result,
    check_output_path,
    format_result,
    get_output_format,
    write_output,
)
from xai_causal.cli.rows import find_row_index, get_outcome_column
from xai_causal.errors import XaiCausalError
from xai_causal.inspection.diff.model_comparison import build_model_comparison
from xai_causal.inspection.diff.model_pair import build_model_pair, explain_disagreement


def run_command(args: Namespace) -> None:
    if args.model is None:
        raise XaiCausalError("compare-models needs the champion as --model, got none.")
    if args.of is not None and args.row is None:
        raise XaiCausalError(f"--of needs --row, got only --of {args.of}.")
    challenger_args = get_challenger_args(args)
    check_output_path(args, args.output)
    check_output_path(challenger_args, args.output)
    output_format = get_output_format(args, OUTPUT_FORMATS)

    # DATA is read once for each model, since they may need different dtypes for one column.
    champion, table = load_explainer_and_rows(args)
    challenger, challenger_table = load_explainer_and_rows(challenger_args)
    pipelines = champion.components.pipeline, challenger.components.pipeline
    naming = champion.components.naming
    tables = table, challenger_table.set_axis(table.index)
    result: Result
    if args.row is None:
        outcomes = get_outcome_column(args, champion, table)
        comparison = build_model_comparison(pipelines, naming, tables, outcomes, progress=True)
        champion_name, challenger_name = comparison.model_names
        model_names = (
            f"{champion_name} ({Path(args.model).name})",
            f"{challenger_name} ({Path(args.challenger).name})",
        )
        result = replace(comparison, model_names=model_names)
    else:
        row_indices = [find_row_index(args, champion, table, args.row)]
        rows = table.iloc[row_indices], challenger_table.iloc[row_indices]
        (identifier,) = naming.resolve_identifiers(rows[0])
        pair = build_model_pair(pipelines, tables)
        result = explain_disagreement(pair, rows, identifier, args.of)
    write_output(format_result(result, output_format), args.output)
