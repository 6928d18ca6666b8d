"""The options of `xai-causal explain-change`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common

OUTPUT_FORMATS = ("text", "html", "json")


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--before", metavar="ROW", required=True, help="the earlier row, in DATA")
    parser.add_argument("--after", metavar="ROW", help="the later row (default: as --before)")
    parser.add_argument(
        "--after-data", metavar="FILE", help="the file of the later row (default: DATA)"
    )
    parser.add_argument(
        "--of", metavar="CLASS", help="the class to score, of many (default: the later prediction)"
    )
    common.add_output_options(parser, OUTPUT_FORMATS)
    common.add_input_options(parser)
