"""`xai-causal audit`: measure the disparities between the groups of protected columns."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from xai_causal.cli import inputs, rows
from xai_causal.cli.options.audit import OUTPUT_FORMATS
from xai_causal.cli.output import check_output_path, format_result, get_output_format, write_output
from xai_causal.cli.settings import load_config
from xai_causal.data.matching import match_names
from xai_causal.errors import XaiCausalError


def run_command(args: Namespace) -> None:
    check_output_path(args, args.output)
    output_format = get_output_format(args, OUTPUT_FORMATS)
    protected_columns = load_config(args).protected

    # A saved explainer can audit any column without a new fit, so --protected is no setting then.
    args_without_protected = Namespace(**vars(args) | {"protected": None})
    if inputs.get_saved_explainer_path(args_without_protected):
        args = args_without_protected
    elif not protected_columns:
        raise XaiCausalError("audit needs at least one --protected column, got none.")

    explainer, table = inputs.load_explainer_and_rows(args)
    columns = match_names(list(protected_columns), [*table, *explainer.groups_])
    outcomes = rows.get_outcome_column(args, explainer, table)
    audit = explainer.audit(table, outcomes, columns=columns or None, progress=True)
    audit = replace(audit, data_name=Path(args.data).name)
    if args.model:
        audit = replace(audit, model_name=f"{audit.model_name} ({Path(args.model).name})")
    write_output(format_result(audit, output_format), args.output)
