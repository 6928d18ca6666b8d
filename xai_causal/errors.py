"""The errors that bad input raises. Each message names the cause."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches


class XaiCausalError(ValueError):
    """The input is invalid. This is the base class of the package's errors."""


class NotFittedError(XaiCausalError, AttributeError):
    """`fit` has not been called. As an AttributeError, it lets `hasattr` return False."""


class RowError(XaiCausalError):
    """A row, or a change to one, is invalid. `column` names the invalid field."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


class MissingValuesError(RowError):
    """The model rejects a missing value in each of `columns`. `column` is the first of them."""

    def __init__(self, columns: Sequence[str]) -> None:
        noun = "a value" if len(columns) == 1 else "values"
        super().__init__(
            f"The model cannot do without {noun} of {format_names(columns)}.", columns[0]
        )
        self.columns = columns

    def __reduce__(self) -> tuple[type, tuple[Sequence[str]]]:
        return type(self), (self.columns,)  # the default would pass the message as `columns`


class ModelError(XaiCausalError):
    """The model failed. The message may quote reference rows, so a server must not pass it on."""


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` of `names`, quoted, followed by the count of the others."""
    quoted_names = [repr(name) for name in names]
    omitted_count = len(quoted_names) - max_count
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(quoted_names[:max_count]) + suffix


def format_unknown_name(noun: str, name: object, choices: Collection[object]) -> str:
    """Return the error message for a `name` that is not in `choices`, with the closest match."""
    choice_by_key = {str(choice).casefold(): choice for choice in choices}
    close_keys = get_close_matches(str(name).casefold(), choice_by_key, n=1)
    if close_keys:
        return f"Unknown {noun} {name!r}. Did you mean {choice_by_key[close_keys[0]]!r}?"
    return f"Unknown {noun} {name!r}. Choose from {format_names(choices)}."


def check_choices(noun: str, names: Iterable[object], choices: Collection[object]) -> None:
    for name in names:
        if name not in choices:
            raise XaiCausalError(format_unknown_name(noun, name, choices))
