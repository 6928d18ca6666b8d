"""The options of `xai-causal report`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output", "-o", metavar="DIRECTORY", required=True, help="new, empty or an earlier report"
    )
    common.add_style_option(parser, default="full")
    parser.add_argument(
        "--rows", type=common.parse_positive_integer, metavar="N", help="only the first N rows"
    )
    parser.add_argument(
        "--no-recourse", dest="recourse", action="store_false", help="skip the recourse search"
    )
    common.add_input_options(parser)
