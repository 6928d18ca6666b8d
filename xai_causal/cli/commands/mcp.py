"""`xai-causal mcp`: serve the Model Context Protocol on standard input and output."""

import asyncio
import os
import sys
from argparse import Namespace
from importlib.util import find_spec
from typing import TextIO

from xai_causal.cli.inputs import load_explainer
from xai_causal.errors import XaiCausalError


def run_command(args: Namespace) -> None:
    if not (find_spec("mcp") and find_spec("fastapi")):
        raise XaiCausalError("The MCP server needs the extra 'mcp': pip install 'xai-causal[mcp]'")
    from xai_causal.serve.mcp_server import serve_stdio

    with _detach_stdout() as protocol_output:
        asyncio.run(serve_stdio(load_explainer(args), protocol_output))


def _detach_stdout() -> TextIO:
    """Return a private copy of stdout, and redirect its descriptor to stderr until exit.

    The SDK redirects it only while serving, but a model may also print as it loads, or leave
    buffered output that is flushed at exit.
    """
    private_descriptor = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return os.fdopen(private_descriptor, "w", encoding="utf-8", newline="\n")
