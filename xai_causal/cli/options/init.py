"""The options of `xai-causal init`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--output", "-o", metavar="FILE", help="a new file, such as config.toml")
    common.add_input_options(parser, explainer_option=False)
