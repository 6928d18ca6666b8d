"""Options that override the detected format of a data file."""

import io
from dataclasses import dataclass

from xai_causal.errors import XaiCausalError, check_choices


@dataclass(frozen=True)
class ReadOptions:
    """The `[file]` table of the config. An option that is None is detected from the file."""

    separator: str | None = None
    decimal: str | None = None  # "." or ","
    encoding: str | None = None
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise XaiCausalError(
                f'The separator must be one character, such as ";" or "\\t", '
                f"got {self.separator!r}."
            )
        if self.decimal is not None:
            check_choices("decimal mark", [self.decimal], (".", ","))
        if self.date_order is not None:
            check_choices("date order", [self.date_order], ("dmy", "mdy", "ymd"))
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise XaiCausalError(f"Unknown encoding {self.encoding!r}.") from None
