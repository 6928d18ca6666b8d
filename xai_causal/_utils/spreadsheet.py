"""Protection against formula injection in files that a spreadsheet may open."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_PATTERN = r"^([\t\r]|[\s\p{Z}]*[=+\-@＝＋－＠])"


def escape_formulas(table: pa.Table) -> pa.Table:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    string_types = (pa.string(), pa.large_string())
    columns = [
        pc.replace_substring_regex(column, _FORMULA_PATTERN, r"'\1")
        if column.type in string_types
        else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formulas` added to `cell`, if any."""
    is_escaped = (
        cell.startswith("'") and pc.match_substring_regex(cell[1:], _FORMULA_PATTERN).as_py()
    )
    return cell[1:] if is_escaped else cell
