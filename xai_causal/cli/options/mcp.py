"""The options of `xai-causal mcp`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.set_defaults(config=None)
    parser.add_argument("explainer", metavar="EXPLAINER", help="a file from `xai-causal fit`")
    common.add_model_option(parser, default=None)
    parser.add_argument(
        "--templates", metavar="DIRECTORY", help="templates that override the built-in ones"
    )
