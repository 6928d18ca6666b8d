"""`xai-causal explain`: explain one row. Without `--row`, `explain_all` takes over."""

import logging
import re
from argparse import Namespace

from xai_causal._utils.templating.filters import strip_control_characters
from xai_causal.cli.appendices import build_appendices, check_appendix_options
from xai_causal.cli.inputs import load_explainer_and_rows
from xai_causal.cli.output import check_output_path, format_json, get_output_format, write_output
from xai_causal.cli.rows import find_row_index
from xai_causal.data.matching import match_names
from xai_causal.errors import XaiCausalError
from xai_causal.explain.result import Explanation
from xai_causal.rendering.layouts import Style, get_default_recourse

_LOGGER = logging.getLogger(__name__)
_INTERVAL_PATTERN = re.compile(r"(-?[\d.]*\d)\.\.(-?[\d.]+)")


def run_command(args: Namespace) -> None:
    check_output_path(args, args.output)
    if args.row is not None:
        _explain_one_row(args)
        return
    # The import is deferred because one row needs none of the batch dependencies.
    from xai_causal.cli.commands.explain_all import explain_all_rows

    explain_all_rows(args, _parse_recourse_options(args))


def _explain_one_row(args: Namespace) -> None:
    output_format = get_output_format(args)
    changes = _parse_changes(args.what_if)
    check_appendix_options(args, output_format)

    explainer, table = load_explainer_and_rows(args)
    components = explainer.components
    row = table.iloc[[find_row_index(args, explainer, table, args.row)]]
    (identifier,) = components.naming.resolve_identifiers(row, row.index)
    unknown = match_names(args.unknown or [], [*components.space.all_columns, *explainer.groups_])
    recourse = _parse_recourse_options(args)
    if not recourse and not unknown:
        recourse = get_default_recourse(components.settings, args.style, output_format)

    explanation = explainer.explain(
        row,
        id=identifier,
        versus=args.versus,
        unknown=unknown,
        what_if=changes,
        propagate=args.propagate,
        recourse=recourse,
    )
    text = _format_explanation(explanation, output_format, args.style)
    appendices = build_appendices(args, explainer, row, explanation)
    if appendices and output_format == "json":
        text = format_json(explanation.to_dict() | {item.key: item.data for item in appendices})
    elif appendices:
        text = "\n".join([text, *(item.text for item in appendices)])
    write_output(text, args.output)
    if args.style == "letter":
        for notice in explanation.notices:
            if notice.kind != "protected":  # rendering the letter has warned of those
                _LOGGER.warning(strip_control_characters(notice.message))


def _parse_recourse_options(args: Namespace) -> bool | dict[str, object]:
    """Return the keywords that `--reach` and `--fixed` set, or else the flag `--recourse`."""
    options: dict[str, object] = {}
    if args.reach is not None:
        interval = _INTERVAL_PATTERN.fullmatch(args.reach)
        options["to"] = interval.groups() if interval else args.reach
    if args.fixed is not None:
        options["fixed"] = args.fixed
    return options or args.recourse


def _parse_changes(assignments: list[str] | None) -> dict[str, str | None] | None:
    """Parse the values of `--what-if`. An empty VALUE means a missing value."""
    if assignments is None:
        return None
    changes = {}
    for assignment in assignments:
        column, separator, value = assignment.partition("=")
        if not separator:
            raise XaiCausalError(f"--what-if must be COLUMN=VALUE, got {assignment!r}.")
        changes[column.strip()] = value.strip() or None
    return changes


def _format_explanation(explanation: Explanation, output_format: str, style: Style) -> str:
    if output_format == "json":
        return format_json(explanation.to_dict())
    if output_format == "apx":
        return explanation.framework.to_apx()
    return getattr(explanation, f"to_{output_format}")(style=style)
