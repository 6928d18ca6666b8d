"""The options of `xai-causal audit`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common

OUTPUT_FORMATS = ("text", "html", "json")


def add_options(parser: ArgumentParser) -> None:
    common.add_output_options(parser, OUTPUT_FORMATS)
    common.add_input_options(parser)
