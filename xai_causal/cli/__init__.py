"""The `xai-causal` command line. `parser.COMMANDS` lists its commands."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from xai_causal.cli.parser import build_parser, import_command_module
from xai_causal.errors import XaiCausalError

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


def run_program() -> int:
    """Run `main` as the process's entry point, with fewer garbage collections.

    Collections during the imports and at exit would take a fifth of a short command's time.
    """
    gc.set_threshold(100_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    args = build_parser().parse_args(argv)
    _configure_output()
    try:
        import_command_module("commands", args.command).run_command(args)
        sys.stdout.flush()
    except XaiCausalError as error:
        _print_error(str(error))
        return EXIT_FAILURE
    except BrokenPipeError:  # the reading process, such as `head`, closed the pipe
        _discard_stdout()
        return EXIT_BROKEN_PIPE
    except OSError as error:
        _discard_stdout()
        subject = error.filename or "Cannot write the output"
        _print_error(f"{subject}: {error.strerror or error}.")
        return EXIT_FAILURE
    except MemoryError:
        _print_error("There is not enough memory. Try fewer rows.")
        return EXIT_FAILURE
    except KeyboardInterrupt:
        _print_error("interrupted.")
        return EXIT_INTERRUPTED
    return EXIT_SUCCESS


def _configure_output() -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    logging.basicConfig(format="xai-causal: %(message)s")
    warnings.formatwarning = lambda message, *_, **__: f"xai-causal: {message}\n"


def _discard_stdout() -> None:
    """Redirect stdout to the null device, so that the flush at exit does not fail again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_error(message: str) -> None:
    print(f"xai-causal: {message}", file=sys.stderr)
