"""The options of `xai-causal compare-models`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common

OUTPUT_FORMATS = ("text", "html", "json")


def add_options(parser: ArgumentParser) -> None:
    common.add_challenger_options(parser, required=True)
    parser.add_argument("--row", help="explain why the models' scores of this row differ")
    parser.add_argument(
        "--of",
        metavar="CLASS",
        help="with --row, the class to score, of many (default: the challenger's prediction)",
    )
    common.add_output_options(parser, OUTPUT_FORMATS)
    common.add_input_options(parser)
