"""Template filters that format numbers and keep users' text inert."""

import json
import math
import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

# Line breaks, terminal escape codes and bidirectional overrides.
_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+"
)
_MARKDOWN_SPECIAL_PATTERN = re.compile(
    r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
)
# A line may break at any space, except inside "Survived = 1" or "(2) Age".
_LINE_BREAK_PATTERN = re.compile(r"(?<! =)(?<! \(\d\)) (?!= )")
_LIST_MARKER_PATTERN = re.compile(r"^(\d*)([-+.)])(?= )")


def strip_control_characters(text: object) -> str:
    """Return `text` on one line, with a space for each run of control characters."""
    return _CONTROL_CHARACTER_PATTERN.sub(" ", str(text))


def escape_markdown(text: object) -> str:
    """Return `text` escaped so that Markdown renders it literally."""
    escaped = _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", strip_control_characters(text))
    return _LIST_MARKER_PATTERN.sub(r"\1\\\2", escaped)


def format_toml_value(value: object) -> str:
    """Return a string or list as TOML, which uses JSON's escapes plus one for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def format_toml_key(key: object) -> str:
    return str(key) if re.fullmatch(r"[A-Za-z0-9_-]+", str(key)) else format_toml_value(str(key))


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits, keeping all of its integer digits."""
    if value == 0 or not math.isfinite(value):
        return f"{abs(value) if value == 0 else value:g}"
    if not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    grouping = "," if abs(value) >= 10_000 else ""
    text = f"{value:{grouping}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def join_with_conjunction(items: Iterable[object], last: str) -> str:
    """Join `items` with commas, and with the conjunction `last` before the final item."""
    *leading_items, final_item = [str(item) for item in items] or [""]
    return f"{', '.join(leading_items)} {last} {final_item}" if leading_items else final_item


def wrap_text(text: str, first: str = "", width: int = 96) -> str:
    """Wrap `text` to `width`, with the prefix `first` and a hanging indent of its length."""
    if len(first) + len(text) <= width:
        return (first + text).rstrip()
    lines = []
    line = first
    for word in _LINE_BREAK_PATTERN.split(text):
        if len(line) + len(word) > width and len(line) > len(first):
            lines.append(line.rstrip())
            line = " " * len(first)
        line += word + " "
    return "\n".join([*lines, line.rstrip()])


def wrap_with_figure(text: str, figure: str, first: str = "", width: int = 84) -> str:
    """Wrap `text` as `wrap_text` does, and right-align `figure` after its first line."""
    first_line, *other_lines = wrap_text(text, first, width).split("\n")
    return "\n".join([f"{first_line:<{width}} {figure:>9}", *other_lines])


def format_text_table(
    rows: Iterable[Sequence[object]], right: Container[int] = range(1, 99)
) -> str:
    """Format `rows` as an indented table. Columns whose index is in `right` are right-aligned."""
    text_rows = [list(map(strip_control_characters, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    lines = []
    for row in text_rows:
        fields = [
            text.rjust(widths[index]) if index in right else text.ljust(widths[index])
            for index, text in enumerate(row)
        ]
        lines.append(f"  {'   '.join(fields)}".rstrip())
    return "\n".join(lines)


FILTERS: dict[str, Callable[..., Any]] = {
    "inline": strip_control_characters,
    "markdown": escape_markdown,
    "toml": format_toml_value,
    "toml_key": format_toml_key,
    "number": format_number,
    "series": join_with_conjunction,
    "wrap": wrap_text,
    "beside": wrap_with_figure,
    "aligned": format_text_table,
    "zip": zip,
}
