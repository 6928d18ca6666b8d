"""The options of `xai-causal compare`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common

OUTPUT_FORMATS = ("text", "markdown", "html", "json")


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--row", action="append", help="a row to compare; may be repeated")
    parser.add_argument(
        "--rows",
        type=common.parse_positive_integer,
        default=20,
        metavar="N",
        help="or a sample of N rows (default: 20)",
    )
    parser.add_argument(
        "--seeds",
        type=common.parse_positive_integer,
        default=3,
        metavar="N",
        help="runs of each method (default: 3)",
    )
    common.add_output_options(parser, OUTPUT_FORMATS)
    common.add_input_options(parser)
