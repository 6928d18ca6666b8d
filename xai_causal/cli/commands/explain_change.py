"""`xai-causal explain-change`: explain the change in score between two rows."""

from argparse import Namespace

from xai_causal.cli.inputs import load_explainer_and_rows
from xai_causal.cli.options.explain_change import OUTPUT_FORMATS
from xai_causal.cli.output import check_output_path, format_result, get_output_format, write_output
from xai_causal.cli.rows import find_row_index, read_rows, set_id_index
from xai_causal.errors import XaiCausalError


def run_command(args: Namespace) -> None:
    if args.after is None and args.after_data is None:
        raise XaiCausalError("explain-change needs --after or --after-data, got neither.")
    check_output_path(args, args.output)
    output_format = get_output_format(args, OUTPUT_FORMATS)
    explainer, table = load_explainer_and_rows(args)
    later_table = table
    if args.after_data:
        later_table = set_id_index(args, explainer, read_rows(args, explainer, args.after_data))
    before_index = find_row_index(args, explainer, table, args.before)
    after_index = find_row_index(args, explainer, later_table, args.after or args.before)
    change = explainer.explain_change(
        table.iloc[[before_index]], later_table.iloc[[after_index]], of=args.of
    )
    write_output(format_result(change, output_format), args.output)
