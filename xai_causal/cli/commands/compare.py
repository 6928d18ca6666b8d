"""`xai-causal compare`: compare explanations with SHAP values."""

from argparse import Namespace

import numpy as np
import pandas as pd

from xai_causal.cli.inputs import load_explainer_and_rows
from xai_causal.cli.options.compare import OUTPUT_FORMATS
from xai_causal.cli.output import check_output_path, format_result, get_output_format, write_output
from xai_causal.cli.rows import find_row_index
from xai_causal.comparison.compare import compare
from xai_causal.explain.explainer import Explainer


def run_command(args: Namespace) -> None:
    check_output_path(args, args.output)
    output_format = get_output_format(args, OUTPUT_FORMATS)
    explainer, table = load_explainer_and_rows(args)
    rows = table.iloc[_select_row_indices(args, explainer, table)]
    comparison = compare(explainer, rows, ids=list(rows.index), seeds=args.seeds, progress=True)
    write_output(format_result(comparison, output_format), args.output)


def _select_row_indices(args: Namespace, explainer: Explainer, table: pd.DataFrame) -> list[int]:
    """Return the distinct indices that `--row` names, or else a random sample of `--rows`."""
    if args.row:
        indices = [find_row_index(args, explainer, table, row_id) for row_id in args.row]
        return list(dict.fromkeys(indices))
    rng = np.random.default_rng(explainer.components.settings.random_state)
    sample_size = min(args.rows, len(table))
    return sorted(rng.choice(len(table), sample_size, replace=False))
