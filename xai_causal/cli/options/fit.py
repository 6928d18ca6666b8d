"""The options of `xai-causal fit`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--output", "-o", metavar="FILE", required=True, help="such as titanic.xai")
    common.add_input_options(parser, explainer_option=False)
