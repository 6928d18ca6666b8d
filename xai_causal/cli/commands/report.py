"""`xai-causal report`: write a directory of HTML pages for a table."""

from argparse import Namespace
from pathlib import Path

from xai_causal.cli.inputs import load_explainer_and_rows
from xai_causal.cli.output import check_no_input_overwrite
from xai_causal.cli.rows import get_outcome_column
from xai_causal.report.output_directory import check_output_directory
from xai_causal.report.write import write_report


def run_command(args: Namespace) -> None:
    check_no_input_overwrite(args, args.output)
    check_output_directory(args.output)
    explainer, table = load_explainer_and_rows(args)
    rows = table.iloc[: args.rows]
    index_path = write_report(
        explainer,
        rows,
        args.output,
        y=get_outcome_column(args, explainer, rows),
        ids=rows.index,
        out_of=len(table),
        data_name=Path(args.data).name,
        recourse=args.recourse,
        style=args.style,
        progress=True,
    )
    print(index_path)
