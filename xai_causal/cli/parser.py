"""The table of commands, and the argument parser that is built from it.

To add a command, list it in `COMMANDS` and write two modules with its name (`-` becomes `_`):
`options/NAME.py` defines `add_options(parser)`, and `commands/NAME.py` defines `run_command(args)`.
"""

from argparse import ArgumentParser
from importlib import import_module
from types import ModuleType
from typing import Literal

from xai_causal import __version__

# Maps each command's name to its summary, in the order of `--help`.
COMMANDS = {
    "explain": "explain one row, or every row of a file",
    "explain-change": "explain the change in score between two rows",
    "graph": "print or draw the causal graph",
    "report": "write a directory of HTML pages for a whole table",
    "review": "find a model's faults on held-out or later rows",
    "audit": "measure the disparities between the groups of protected columns",
    "compare": "compare explanations with SHAP values",
    "compare-models": "compare a challenger model with the champion",
    "init": "write a commented config for a table",
    "fit": "fit an explainer and save it",
    "replay": "check whether stored explanations still get the same answers",
    "serve": "run the HTTP API",
    "mcp": "run an MCP server for assistants, on standard input and output",
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="xai-causal",
        description="Explain a tabular model's predictions as arguments that a person can check.",
        epilog="Try: xai-causal explain examples/titanic.csv --target Survived --row 25",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command_parser = subparsers.add_parser(name, help=summary, description=description)
        import_command_module("options", name).add_options(command_parser)
    return parser


def import_command_module(package: Literal["options", "commands"], command: str) -> ModuleType:
    module_name = command.replace("-", "_")
    return import_module(f"xai_causal.cli.{package}.{module_name}")
