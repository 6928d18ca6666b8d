"""The options of `xai-causal replay`."""

from argparse import ArgumentParser

from xai_causal.cli.options import common


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "record",
        metavar="RECORD",
        help="an explanation as .json, or a batch as .jsonl, .csv or .parquet",
    )
    parser.add_argument(
        "--explainer", metavar="FILE", required=True, help="a file from `xai-causal fit`"
    )
    common.add_model_option(parser, default=None)
    parser.add_argument(
        "--data", metavar="FILE", help="the batch's input, for a .csv or .parquet record"
    )
    parser.add_argument("--id", metavar="COLUMN", help="the id column of --data")
    parser.add_argument("--config", metavar="FILE", help="the TOML file that the batch was given")
    parser.add_argument("--format", choices=["text", "json"], default="text")
