"""Atomic file writes, with cleanup on termination signals."""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xai_causal.errors import XaiCausalError


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that cleanup code runs as it does on Ctrl-C.

    A signal that already has a handler keeps it. Only the main thread can set handlers.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    unhandled_signals = [
        signal_number
        for signal_number in signals
        if is_main_thread and signal.getsignal(signal_number) == signal.SIG_DFL
    ]
    for signal_number in unhandled_signals:
        signal.signal(signal_number, lambda signal_number, _: sys.exit(128 + signal_number))
    try:
        yield
    finally:
        for signal_number in unhandled_signals:
            signal.signal(signal_number, signal.SIG_DFL)


@contextmanager
def write_atomically(path: str | Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block succeeds.

    A `private` file is created with mode 0600, so only its owner can ever read it.
    """
    target_path = Path(path).resolve()
    if target_path.exists() and not target_path.is_file():
        raise XaiCausalError(f"Cannot write {path}: it is not a regular file.")
    temporary_path = target_path.with_name(
        f".{target_path.name[:60]}.{secrets.token_hex(4)}.partial"
    )
    with exit_on_termination():
        try:
            temporary_path.touch(mode=0o600 if private else 0o666, exist_ok=False)
            if target_path.exists() and not private:
                temporary_path.chmod(target_path.stat().st_mode)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target_path)
        except OSError as error:
            raise XaiCausalError(f"Cannot write {path}: {error.strerror or error}.") from error
        finally:
            if temporary_path.exists():
                temporary_path.unlink()
