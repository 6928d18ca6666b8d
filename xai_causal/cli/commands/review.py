"""`xai-causal review`: find a model's faults on held-out or later rows."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from xai_causal.cli.inputs import load_explainer_and_rows
from xai_causal.cli.options.review import OUTPUT_FORMATS
from xai_causal.cli.output import check_output_path, format_result, get_output_format, write_output
from xai_causal.cli.rows import get_outcome_column
from xai_causal.errors import XaiCausalError
from xai_causal.inspection.review.result import Review


def run_command(args: Namespace) -> None:
    check_output_path(args, args.output)
    output_format = get_output_format(args, OUTPUT_FORMATS)
    explainer, table = load_explainer_and_rows(args)
    outcomes = get_outcome_column(args, explainer, table)
    review = explainer.review_model(table, outcomes, progress=True)
    if args.model:
        review = replace(review, model_name=f"{review.model_name} ({Path(args.model).name})")
    write_output(format_result(review, output_format), args.output)
    _check_gate(review, args.fail_on)


def _check_gate(review: Review, failing_kinds: Sequence[str]) -> None:
    """Raise for a finding of one of `failing_kinds`. A kind that was not tested cannot pass."""
    found_kinds = set(review.findings.kind)
    failures = [
        f"{kind} was found" if kind in found_kinds else f"{kind} could not be tested"
        for kind in dict.fromkeys(failing_kinds)
        if kind in found_kinds or kind in review.untested
    ]
    if failures:
        raise XaiCausalError(f"The review failed --fail-on: {'; '.join(failures)}.")
