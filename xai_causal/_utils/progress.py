"""Progress bars for long-running commands."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from tqdm import tqdm


class HiddenProgressBar:
    """Replaces a disabled tqdm, which would still create a multiprocessing lock and a thread."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        pass

    def update(self, count: int = 1) -> None:
        pass


def create_progress_bar(
    label: str, total: int | None, *, show: bool, unit: str = "row"
) -> tqdm | HiddenProgressBar:
    """Return a progress bar on stderr, which appears after two seconds and only on a terminal."""
    if not show:
        return HiddenProgressBar()
    from tqdm import tqdm

    # `disable=None` makes tqdm check isatty().
    return tqdm(desc=label, total=total, unit=unit, disable=None, delay=2, mininterval=0.5)
