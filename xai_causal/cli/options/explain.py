"""The options of `xai-causal explain`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--row", help="a value of the id column, or else a row number from 1 (default: all rows)"
    )
    parser.add_argument(
        "--format",
        choices=["text", "markdown", "html", "json", "apx"],
        help="for one row (default: by the suffix of --output, or text)",
    )
    common.add_style_option(parser, default="standard")
    parser.add_argument(
        "--output", "-o", metavar="FILE", help="for all rows: a .jsonl, .parquet or .csv file"
    )
    parser.add_argument(
        "--unknown", metavar="COLUMN", action="append", help="average over its likely values"
    )
    parser.add_argument(
        "--without", metavar="COLUMN", action="append", help="also predict without this fact"
    )
    parser.add_argument(
        "--stable-ranges",
        action="store_true",
        help="also list the values of each fact over which the decision holds",
    )
    _add_counterfactual_options(parser)
    parser.add_argument(
        "--versus", metavar="CLASS", help="the class to contrast with (default: the runner-up)"
    )
    parser.add_argument(
        "--extensions",
        choices=["grounded", "complete", "preferred", "stable", "semi-stable"],
        help="also list the framework's extensions, with the debate and without",
    )
    parser.add_argument(
        "--jobs",
        type=common.parse_positive_integer,
        metavar="N",
        help="the number of processes for all rows (default: chosen from the workload)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler for all rows")
    common.add_input_options(parser)


def _add_counterfactual_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--what-if", metavar="COLUMN=VALUE", action="append", help="predict again with this change"
    )
    parser.add_argument(
        "--no-propagate",
        dest="propagate",
        action="store_false",
        help="do not propagate --what-if changes to downstream columns",
    )
    parser.add_argument(
        "--recourse", action="store_true", help="find small changes that flip the decision"
    )
    parser.add_argument(
        "--reach", metavar="OUTCOME", help="find changes that reach a class, a value or LOW..HIGH"
    )
    parser.add_argument(
        "--fixed", metavar="COLUMN", action="append", help="a column that recourse must not change"
    )
