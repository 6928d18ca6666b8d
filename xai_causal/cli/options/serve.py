"""The options of `xai-causal serve`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="a non-loopback address needs the environment variable XAI_CAUSAL_TOKEN",
    )
    parser.add_argument(
        "--rows", metavar="FILE", help="rows that every user of the page may look up by id"
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="0 for any free port (default: 8000)"
    )
    parser.add_argument(
        "--workers",
        type=common.parse_positive_integer,
        default=1,
        help="the number of processes, each of which loads the saved explainer (default: 1)",
    )
    parser.add_argument(
        "--access-log",
        action="store_true",
        help="log each request's method, route, status and duration to standard error",
    )
    common.add_challenger_options(parser, required=False)
    common.add_input_options(parser, data_may_be_explainer=True)
