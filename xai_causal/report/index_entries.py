"""The rows of the table on a report's index page."""

import re
import unicodedata
from typing import NamedTuple

from xai_causal._utils.templating.filters import strip_control_characters
from xai_causal._utils.types import Scalar
from xai_causal.explain.result import Explanation
from xai_causal.fitting.row_ids import RowIdentifier, RowIdResolver
from xai_causal.rendering.formatting import MAX_VALUE_LENGTH, format_config_key
from xai_causal.rendering.phrases import PhraseFormatter

_MAX_SLUG_LENGTH = 40
_MAX_REASON_COUNT = 2


class IndexEntry(NamedTuple):
    """One row of the index. `report.html` reads these attributes."""

    page: str  # the relative path of the row's page
    name: RowIdentifier
    verdict: Scalar
    score: float
    reasons: list[str]
    values: str  # search terms: tabs separate fields, and newlines separate a value's spellings


def build_index_entry(
    explanation: Explanation, row_number: int, phrases: PhraseFormatter
) -> IndexEntry:
    features = {feature.column: feature for feature in explanation.facts}
    reason_codes = explanation.reason_codes[:_MAX_REASON_COUNT]
    fields = [
        [phrases.shown(features[name]), _format_raw_value(features[name].value, phrases)]
        for name in explanation.context.feature_names
    ]
    fields.append([_format_raw_value(explanation.id, phrases)])
    fields.append([explanation.title or ""])
    fields.append([phrases.claim(explanation.verdict), format_config_key(explanation.verdict)])
    return IndexEntry(
        page=_build_page_path(explanation.id, row_number),
        name=explanation.name,
        verdict=explanation.verdict,
        score=explanation.score,
        reasons=[phrases.format_noun_phrase(features[code.column]) for code in reason_codes],
        values="\t".join(map(_join_spellings, fields)),
    )


def list_field_names(id_resolver: RowIdResolver, phrases: PhraseFormatter) -> list[list[str]]:
    """Return the names by which a search can refer to each field of `IndexEntry.values`."""
    context = phrases.context
    fields: list[list[str | None]] = [
        [name, phrases.formatter.name(name)] for name in context.feature_names
    ]
    fields.append([id_resolver.column, "id", phrases.subject])
    fields.append([id_resolver.title, "name"])
    fields.append([context.target, "prediction"])
    return [[str(name) for name in names if name] for names in fields]


def _build_page_path(row_id: Scalar, row_number: int) -> str:
    """Return a path that `row_number` keeps unique where ids differ only in case or punctuation."""
    id_text = unicodedata.normalize("NFC", "" if row_id is None else str(row_id))
    slug = "-".join(re.findall(r"\w+", id_text))[:_MAX_SLUG_LENGTH]
    if slug in ("", str(row_number)):
        return f"rows/{row_number}.html"
    return f"rows/{row_number}-{slug}.html"


def _format_raw_value(value: object, phrases: PhraseFormatter) -> str:
    """Return `value` as the table spells it, since a search may use that or its label."""
    if value is None:
        return phrases.messages.missing()
    return format_config_key(value)[:MAX_VALUE_LENGTH]


def _join_spellings(spellings: list[str]) -> str:
    return "\n".join(dict.fromkeys(map(strip_control_characters, spellings)))
