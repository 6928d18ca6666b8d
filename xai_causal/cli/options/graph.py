"""The options of `xai-causal graph`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        "-o",
        metavar="FILE",
        action="append",
        help="a .json, .graphml, .dot, .svg, .png or .txt file; may be repeated",
    )
    parser.add_argument(
        "--by", choices=["column", "value"], default="column", help="(default: column)"
    )
    parser.add_argument(
        "--encoding", choices=["drop-first", "drop-last"], help="the graph of one one-hot encoding"
    )
    parser.add_argument(
        "--sensitivity", action="store_true", help="which edges hold at other significance levels"
    )
    common.add_input_options(parser, data_may_be_explainer=True, prediction_options=False)
