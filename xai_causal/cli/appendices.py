"""The results that options of `xai-causal explain` append to one row's explanation."""

from argparse import Namespace
from typing import NamedTuple

import pandas as pd

from xai_causal._utils.templating.environment import render_template
from xai_causal.counterfactual.stable_ranges import StableRange
from xai_causal.data.matching import match_names
from xai_causal.errors import XaiCausalError
from xai_causal.explain.explainer import Explainer
from xai_causal.explain.result import Explanation
from xai_causal.explain.stable_ranges import convert_ranges_to_records
from xai_causal.rendering.change_renderer import build_score_phrases
from xai_causal.rendering.statements.base import render_statements
from xai_causal.rendering.statements.sensitivity import build_stable_ranges


class Appendix(NamedTuple):
    key: str  # of `data` in JSON output
    data: object
    text: str


def check_appendix_options(args: Namespace, output_format: str) -> None:
    row_options = {"--without": args.without, "--stable-ranges": args.stable_ranges}
    for option, is_set in (row_options | {"--extensions": args.extensions}).items():
        if is_set and output_format not in ("text", "json"):
            raise XaiCausalError(f"{option} needs the format text or json, got {output_format}.")
        if is_set and option in row_options and args.unknown:
            raise XaiCausalError(f"{option} needs every fact, got --unknown {args.unknown[0]}.")


def build_appendices(
    args: Namespace, explainer: Explainer, row: pd.DataFrame, explanation: Explanation
) -> list[Appendix]:
    appendices = []
    if args.without:
        names = [*explainer.components.space.all_columns, *explainer.groups_]
        ablation = explainer.evaluate_without(row, match_names(args.without, names))
        appendices.append(Appendix("without", ablation.to_dict(), ablation.to_text()))
    if args.stable_ranges:
        appendices.append(_build_range_appendix(explainer.find_stable_ranges(row), explanation))
    if args.extensions:
        appendices.append(_build_extension_appendix(explanation, args.extensions))
    return appendices


def _build_range_appendix(ranges: pd.DataFrame, explanation: Explanation) -> Appendix:
    phrases = build_score_phrases(explanation.context, explanation.score)
    statements = build_stable_ranges(
        map(StableRange._make, ranges.itertuples()), explanation.verdict
    )
    text = render_template(
        "stable_ranges.txt",
        explanation.context.template_directory,
        say=phrases.messages,
        sentences=render_statements(statements, phrases),
    )
    return Appendix("stable_ranges", convert_ranges_to_records(ranges), text)


def _build_extension_appendix(explanation: Explanation, semantics: str) -> Appendix:
    def list_extensions(*, moves: bool) -> list[list[str]]:
        extensions = explanation.framework.extensions(semantics, moves=moves)
        return [sorted(extension) for extension in extensions]

    extensions = {
        "with_debate": list_extensions(moves=True),
        "without_debate": list_extensions(moves=False),
    }
    text = render_template(
        "extensions.txt", explanation.context.template_directory, semantics=semantics, **extensions
    )
    return Appendix("extensions", extensions, text)
