"""Validation of all the form's fields at once, with messages that use their labels."""

import re

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from xai_causal.data.matching import match_level
from xai_causal.errors import MissingValuesError, RowError
from xai_causal.serve.errors import HTTPError, convert_to_http_error
from xai_causal.serve.form import FormData, FormField, RowForm


def find_field_errors(
    form: RowForm, row_validator: TypeAdapter, form_data: FormData
) -> list[HTTPError]:
    """Return an error for each invalid field, in the order of the form."""
    values = form.get_known_values(form_data)
    errors = []
    for field in form.fields:
        if field.name not in values:
            continue
        if message := _check_value(form, row_validator, field, values[field.name]):
            errors.append(HTTPError(422, message, field=field.name))
    return errors


def convert_to_field_errors(form: RowForm, error: Exception) -> list[HTTPError]:
    """Return the failure of an explanation as one error for each field at fault, or for none."""
    causes = [error]
    if isinstance(error, MissingValuesError):
        causes = [MissingValuesError([column]) for column in error.columns]
    field_by_name = {field.name: field for field in form.fields}
    http_errors = [convert_to_http_error(cause) for cause in causes]
    for http_error in http_errors:
        if http_error.field in field_by_name:
            field = field_by_name[http_error.field]
            http_error.detail = _replace_name_with_label(http_error.detail, field)
    return http_errors


def _replace_name_with_label(message: str, field: FormField) -> str:
    """Return an error message about a column with the label that the form shows for it."""
    pattern = f"(Column )?{re.escape(repr(field.name))}"
    return re.sub(pattern, lambda _: field.label, message, count=1)


def _check_value(
    form: RowForm, row_validator: TypeAdapter, field: FormField, value: str | None
) -> str | None:
    if field.name in form.one_hot_groups:
        levels = form.space.schema[field.name].levels
        is_level = match_level(value, levels) in levels
        return None if is_level else f"Choose one of the values of {field.label}."
    try:
        row_validator.validate_python({field.name: value})
        form.space.casters[field.name](pd.Series([value], dtype=object))
    except ValidationError as error:
        return f"{field.label}: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
    except RowError as error:
        return _replace_name_with_label(str(error), field)
    return None
