"""The HTML form's fields, and conversions between a row and form data."""

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qsl

import pandas as pd

from xai_causal.attribution.importance import compute_feature_importance
from xai_causal.data.conversion import to_json_scalar
from xai_causal.data.feature_groups import OneHotGroup
from xai_causal.data.feature_space import FeatureSpace
from xai_causal.data.matching import MISSING_MARKERS, match_level, match_names, normalize_text
from xai_causal.explain.components import Components
from xai_causal.rendering.formatting import ValueFormatter, format_config_key
from xai_causal.serve.errors import HTTPError
from xai_causal.serve.request_types import get_listed_levels

type FormData = dict[str, str]  # maps `FormField.key`, or a control's name, to its text

MISSING_MARKER = "\N{EMPTY SET}"  # the text of a missing value; an empty field is an unknown value
INVALID_FORM_MESSAGE = "The body is not valid form data."
_MAX_CONTROL_COUNT = 9  # inputs that are not features, such as "xc-paste"
_GROUPED_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")  # such as 1,700.50
_DECIMAL_COMMA_PATTERN = re.compile(r"\s*[+-]?\d+,\d+\s*")


class FormField(NamedTuple):
    """The input for one column or one-hot group. `serve.html` reads these attributes."""

    place: int  # the index in the form
    name: str
    label: str
    kind: str
    levels: dict[str, str]  # maps each listed level to its display text
    all_listed: bool
    unit: str
    may_lack: bool  # whether the training data has missing values
    keypad: bool  # whether to use a phone's numeric keypad, which has no minus sign

    @property
    def key(self) -> str:
        """The input's name, without line breaks (browsers rewrite them) or the controls' prefix."""
        return re.sub(r"^xc-|[\r\n]", lambda _: f"[{self.place}]", self.name)


@dataclass(frozen=True)
class RowForm:
    fields: list[FormField]
    space: FeatureSpace
    one_hot_groups: dict[str, OneHotGroup]

    def parse_body(self, body: bytes) -> FormData:
        max_input_count = 2 * len(self.fields) + _MAX_CONTROL_COUNT
        try:
            pairs = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=max_input_count)
        except ValueError:
            raise HTTPError(400, INVALID_FORM_MESSAGE) from None
        form_data = {name: text if name == "xc-paste" else text.strip() for name, text in pairs}
        # Each checked "None" checkbox submits its field's key. It overrides the field's text,
        # unless it was already checked when the page was rendered, which makes the text newer.
        missing_keys = [
            key
            for name, key in pairs
            if name == "xc-none" or (name == "xc-still-none" and not form_data.get(key))
        ]
        return form_data | dict.fromkeys(missing_keys, MISSING_MARKER)

    def select_fields(self, submitted: Mapping[str, object]) -> FormData:
        """Return every field's normalized text, without the controls."""
        return {
            field.key: _normalize_number(field, str(submitted.get(field.key, "")))
            for field in self.fields
        }

    def find_changed_fields(self, before: FormData, after: FormData) -> list[FormField]:
        return [field for field in self.fields if before[field.key] != after[field.key]]

    def get_known_values(self, form_data: FormData) -> dict[str, str | None]:
        """Return the non-empty fields by name, with None for a missing value."""
        texts = {field.name: form_data.get(field.key, "") for field in self.fields}
        return {
            name: None if text == MISSING_MARKER else text for name, text in texts.items() if text
        }

    def build_row(self, form_data: FormData) -> tuple[dict[str, object], list[str]]:
        """Return the known values of valid `form_data` by column, and the unknown features."""
        row: dict[str, object] = {**self.get_known_values(form_data)}
        unknown = [field.name for field in self.fields if field.name not in row]
        for name, group in self.one_hot_groups.items():
            if name not in row:
                continue
            levels = self.space.schema[name].levels
            selected_level = match_level(row.pop(name), levels)
            for column, level in zip(group.columns, group.levels, strict=True):
                row[column] = int(level == selected_level)
        return row, unknown

    def format_row(self, row: Mapping[str, object] | pd.Series) -> FormData:
        """Return the form data for the columns that `row` has."""
        values = dict(row)
        for name, group in self.one_hot_groups.items():
            if set(group.columns) <= set(values):
                indicators = {
                    column: self.space.casters[column](pd.Series([values[column]], dtype=object))
                    for column in group.columns
                }
                values[name] = group.compute_levels(pd.DataFrame(indicators))[0]
        return {
            field.key: self._format_value(field, values[field.name])
            for field in self.fields
            if field.name in values
        }

    def parse_pasted_row(self, text: str) -> FormData:
        """Return the form data for a JSON object or a delimited line."""
        is_json = text.lstrip().startswith("{")
        try:
            row = json.loads(text) if is_json else self._parse_delimited_row(text)
        except ValueError, RecursionError, csv.Error:
            message = "The pasted row is neither a JSON object nor a line of values."
            raise HTTPError(422, message) from None
        names = match_names(list(row), [*self.space.all_columns, *self.one_hot_groups])
        form_data = self.format_row(dict(zip(names, row.values(), strict=True)))
        if not form_data:
            raise HTTPError(422, "The pasted row names none of the model's columns.")
        return form_data

    def _format_value(self, field: FormField, value: object) -> str:
        """Return a field's text. An empty value is unknown, unless the column can be missing."""
        scalar = to_json_scalar(value)
        column = self.space.columns.get(field.name)
        if column and column.levels:
            scalar = match_level(scalar, column.levels)
        text = "" if scalar is None else format_config_key(scalar).strip()
        is_missing_marker = text not in field.levels and normalize_text(text) in MISSING_MARKERS
        if text and not is_missing_marker:
            return text
        return MISSING_MARKER if field.may_lack else ""

    def _parse_delimited_row(self, text: str) -> dict[str, str]:
        lines = [line for line in text.splitlines() if line.strip()]
        delimiter = "\t" if "\t" in text else max(",;", key=lines[0].count)
        *header_rows, values = csv.reader(lines, delimiter=delimiter)
        names = header_rows[0] if header_rows else self.space.all_columns
        if len(header_rows) > 1 or len(values) != len(names):
            raise HTTPError(
                422,
                f"Paste one row under its header, or just its {len(self.space.all_columns)} "
                f"values without the outcome. This has {len(values)}.",
            )
        row = dict(zip(names, values, strict=True))
        return self._convert_decimal_commas(row) if delimiter == ";" else row

    def _convert_decimal_commas(self, row: dict[str, str]) -> dict[str, str]:
        """Return `row` with 21,075 as 21.075, as it is meant in a semicolon-delimited file."""
        numeric_names = [field.name for field in self.fields if field.kind == "number"]
        converted = dict(row)
        for key, name in zip(row, match_names(list(row), numeric_names), strict=True):
            if name in numeric_names and _DECIMAL_COMMA_PATTERN.fullmatch(row[key]):
                converted[key] = row[key].replace(",", ".")
        return converted


def _normalize_number(field: FormField, text: str) -> str:
    """Return a number as the page prints it, such as "$1,700", without its unit and separators."""
    if field.kind != "number":
        return text
    unit = re.escape(field.unit)
    number = re.sub(rf"^(-?){unit}\s*|\s*{unit}$", r"\1", text) if unit else text
    if _GROUPED_NUMBER_PATTERN.fullmatch(number):
        return number.replace(",", "")
    return number or text


def build_row_form(components: Components, formatter: ValueFormatter) -> RowForm:
    """Return a form whose fields are in descending order of feature importance."""
    space = components.space
    one_hot_groups = {
        name: group for name, group in space.groups.groups.items() if isinstance(group, OneHotGroup)
    }
    importance = compute_feature_importance(
        components.attributor.main_effects, components.sample.knot_coordinates
    )
    field_names = []
    for feature in sorted(importance, key=lambda feature: -importance[feature]):
        if feature in one_hot_groups:
            field_names.append(feature)
        else:
            field_names.extend(space.groups.columns_by_feature[feature])
    fields = [_build_field(index, name, formatter) for index, name in enumerate(field_names)]
    return RowForm(fields, space, one_hot_groups)


def _build_field(index: int, name: str, formatter: ValueFormatter) -> FormField:
    column = formatter.context.schema[name]
    label = formatter.get_column_label(name)
    # A numeric column lists its levels if the user labeled them, such as "first" for 1.
    levels = column.get_disclosable_levels() if label.values else get_listed_levels(column)
    return FormField(
        place=index,
        name=name,
        label=formatter.title(name),
        kind=column.kind,
        levels={format_config_key(level): formatter.value(name, level) or "" for level in levels},
        all_listed=len(levels) == len(column.levels),
        unit=(label.unit or "").replace("{}", "").strip(),
        may_lack=column.has_missing,
        keypad=column.kind == "number" and (column.low or 0) >= 0,
    )
