"""A report's output directory, which is replaced atomically and only if it holds a report."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xai_causal._utils.atomic import exit_on_termination
from xai_causal.errors import XaiCausalError

MANIFEST_FILENAME = ".xai-causal-report.json"
_IGNORED_FILENAMES = {".DS_Store", "Thumbs.db", "desktop.ini"}  # file managers create these
_MAX_STEM_LENGTH = 60  # keeps temporary names within the file system's limit


def check_output_directory(path: str | Path) -> None:
    """Raise unless `path` is new, or is a directory with nothing but an earlier report's files."""
    directory = Path(path)
    if not directory.exists():
        return
    if not directory.is_dir():
        raise XaiCausalError(f"Cannot write a report to {path}: it is not a directory.")
    if Path.cwd().is_relative_to(directory.resolve()):
        raise XaiCausalError(
            f"A report needs a directory of its own, but {path} is or contains the current one."
        )
    report_paths = _read_manifest(directory)
    for relative_path in _iter_relative_paths(directory):
        if relative_path not in report_paths and Path(relative_path).name not in _IGNORED_FILENAMES:
            raise XaiCausalError(
                f"The directory {path} holds {relative_path!r}, which is not part of a report. "
                "Choose a new or empty directory."
            )


@contextmanager
def stage_output_directory(path: str | Path) -> Iterator[Path]:
    """Yield a hidden staging directory, which is renamed to `path` if the block succeeds."""
    check_output_directory(path)
    output_directory = Path(path).resolve()
    stem = f".{output_directory.name[:_MAX_STEM_LENGTH]}.{secrets.token_hex(4)}"
    staging_directory = output_directory.with_name(f"{stem}.partial")
    backup_directory = output_directory.with_name(f"{stem}.earlier")
    with exit_on_termination():
        try:
            staging_directory.mkdir(parents=True)
            if output_directory.exists():
                shutil.copymode(output_directory, staging_directory)
            yield staging_directory
            _write_manifest(staging_directory)
            check_output_directory(path)  # files may have been added during a long run
            if output_directory.exists():
                output_directory.rename(backup_directory)
            staging_directory.rename(output_directory)
        except OSError as error:
            raise XaiCausalError(f"Cannot write {path}: {error.strerror or error}.") from error
        finally:
            # An interrupt between the two renames leaves only the backup, which is restored.
            if backup_directory.exists() and not output_directory.exists():
                backup_directory.rename(output_directory)
            shutil.rmtree(staging_directory, ignore_errors=True)
            shutil.rmtree(backup_directory, ignore_errors=True)


def _read_manifest(directory: Path) -> set[str]:
    """Return the relative paths that an earlier report wrote, or none without a valid manifest."""
    try:
        return {MANIFEST_FILENAME, *json.loads((directory / MANIFEST_FILENAME).read_bytes())}
    except OSError, ValueError, TypeError:
        return set()


def _write_manifest(directory: Path) -> None:
    relative_paths = sorted(_iter_relative_paths(directory))
    (directory / MANIFEST_FILENAME).write_text(json.dumps(relative_paths))


def _iter_relative_paths(directory: Path) -> Iterator[str]:
    return (path.relative_to(directory).as_posix() for path in directory.rglob("*"))
