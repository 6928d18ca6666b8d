"""The content of an audit, for text and HTML. `templates/words/audit.jinja` has the wording."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from xai_causal._utils.templating.environment import TemplateDirectory
from xai_causal._utils.templating.messages import MessageCatalog, get_message_catalog
from xai_causal._utils.types import JsonObject
from xai_causal.inspection.group_statistics import MIN_GROUP_ROWS
from xai_causal.inspection.output import format_fraction
from xai_causal.rendering.phrases import PhraseFormatter

LINK_SCALES = ("log-odds", "log")
MAX_DISPLAYED_PROXIES = 5
MIN_CONTRIBUTION_FRACTION = 0.05  # of the sum of a gap's absolute contributions

type TextTable = list[list[str]]  # the first row is the header


class GapDecomposition(NamedTuple):
    """One group's gap. Each part is (label, formatted value, signed fraction of the largest)."""

    sentence: str
    parts: list[tuple[str, str, float]]


class AuditSection(NamedTuple):
    title: str
    notes: list[str]
    tables: list[TextTable]
    splits: list[GapDecomposition]


def format_audit_scope(
    audit: JsonObject, phrases: PhraseFormatter, template_directory: TemplateDirectory
) -> str:
    """Return the sentence that names the data, the model and the date of `Audit.to_dict()`."""
    messages = get_message_catalog("audit", template_directory)
    target = phrases.context.target if phrases.context.has_named_target else None
    return messages.audit_scope(
        f"{audit['rows']:,}", audit["data_name"], audit["model_name"], target, audit["date"]
    )


def iter_audit_sections(
    audit: JsonObject,
    phrases: PhraseFormatter,
    template_directory: TemplateDirectory,
    model_features: Collection[str],
) -> Iterator[AuditSection]:
    """Yield one section per protected column and scored class of `Audit.to_dict()`."""
    messages = get_message_catalog("audit", template_directory)
    scale = phrases.context.decision.scale
    for column, withheld_count in audit["withheld"].items():
        name = phrases.formatter.name(column)
        usage_note = messages.read(name) if column in model_features else messages.unread(name)
        column_gaps = _filter_records(audit["gaps"], column=column)
        column_errors = _filter_records(audit["errors"] or [], column=column)
        if not column_gaps:
            notes = [usage_note, messages.too_few(MIN_GROUP_ROWS)]
            yield AuditSection(messages.title(name, ""), notes, tables=[], splits=[])

        for scored in dict.fromkeys(record["scored"] for record in column_gaps):
            gaps = _filter_records(column_gaps, scored=scored)
            tables = [_build_gap_table(gaps, phrases, messages)]
            notes = [usage_note]
            if withheld_count:
                notes.append(messages.withheld(withheld_count, MIN_GROUP_ROWS))
            notes.append(messages.guide(phrases.unit(scored)))
            if scale in LINK_SCALES:
                notes.append(messages.typical_guide(scale))
            if column_errors:
                errors = [record for record in column_errors if record.get("scored") == scored]
                tables.append(_build_error_table(errors, phrases, messages))
                notes.append(messages.errors_guide())

            if len(gaps) == 2:  # the two gaps differ only in sign, so one is decomposed
                gaps = [min(gaps, key=lambda record: record["rows"])]
            contributions = _filter_records(audit["parts"], column=column, scored=scored)
            decompositions = [
                _build_gap_decomposition(
                    gap, _filter_records(contributions, group=gap["group"]), phrases, messages
                )
                for gap in gaps
            ]
            class_name = phrases.claim(scored) if phrases.formatter.task == "multiclass" else ""
            yield AuditSection(messages.title(name, class_name), notes, tables, decompositions)


def _filter_records(records: list[JsonObject], **expected: object) -> list[JsonObject]:
    return [record for record in records if all(record[key] == expected[key] for key in expected)]


def _format_percentage(value: float | None) -> str:
    return "-" if value is None else format_fraction(value)


def _build_gap_table(
    gaps: list[JsonObject], phrases: PhraseFormatter, messages: MessageCatalog
) -> TextTable:
    formatter = phrases.formatter
    rate_class = "above" if formatter.task == "regression" else gaps[0]["scored"]
    header = [
        messages.group(),
        messages.rows(),
        messages.typical_score()
        if phrases.context.decision.scale in LINK_SCALES
        else messages.score(),
        messages.gap(),
        messages.interval(),
        messages.decided(phrases.claim(rate_class)),
    ]
    rows = [
        [
            gap["group"],
            f"{gap['rows']:,}",
            formatter.score(gap["score"]),
            formatter.effect(gap["gap"]),
            phrases.messages.span(formatter.effect(gap["low"]), formatter.effect(gap["high"])),
            _format_percentage(gap["rate"]),
        ]
        for gap in gaps
    ]
    return [header, *rows]


def _build_error_table(
    errors: list[JsonObject], phrases: PhraseFormatter, messages: MessageCatalog
) -> TextTable:
    def format_amount(value: float | None) -> str:
        return "-" if value is None else phrases.formatter.format_natural_scale(value)

    is_regression = phrases.formatter.task == "regression"
    format_value = format_amount if is_regression else _format_percentage
    if is_regression:
        headers = {
            "real": messages.real_mean(),
            "bias": messages.bias(),
            "error": messages.mean_error(),
        }
    else:
        headers = {
            "real": messages.real_rate(),
            "error": messages.wrong(),
            "false_positive": messages.false_positive(),
            "false_negative": messages.false_negative(),
        }
    rows = [[record["group"], *(format_value(record[key]) for key in headers)] for record in errors]
    return [[messages.group(), *headers.values()], *rows]


def _build_gap_decomposition(
    gap: JsonObject,
    contributions: list[JsonObject],
    phrases: PhraseFormatter,
    messages: MessageCatalog,
) -> GapDecomposition:
    """Split a gap into the protected column, its significant proxies and the remainder."""
    formatter = phrases.formatter
    min_magnitude = MIN_CONTRIBUTION_FRACTION * sum(abs(record["part"]) for record in contributions)
    (protected,) = _filter_records(contributions, own=True)
    proxies = [
        record
        for record in _filter_records(contributions, own=False)
        if abs(record["part"]) > max(2 * record["error"], min_magnitude)
    ][:MAX_DISPLAYED_PROXIES]
    labels = [
        messages.itself(formatter.title(protected["fact"])),
        *(formatter.title(record["fact"]) for record in proxies),
        messages.other_facts(),
    ]
    amounts = [record["part"] for record in (protected, *proxies)]
    amounts.append(gap["gap"] - sum(amounts))
    total = formatter.to_fixed_point(gap["gap"])
    if protected["part"]:
        rounded_amounts = formatter.round_to_total(amounts, total)
    else:  # rounding must not attribute anything to a column that the model does not read
        rounded_amounts = [0, *formatter.round_to_total(amounts[1:], total)]
    max_magnitude = max(map(abs, rounded_amounts)) or 1

    if gap["low"] <= 0 <= gap["high"]:
        format_sentence = messages.unclear
    else:
        format_sentence = messages.higher if gap["gap"] > 0 else messages.lower
    return GapDecomposition(
        format_sentence(formatter.name(gap["column"]), gap["group"], formatter.effect(gap["gap"])),
        [
            (label, formatter.signed(amount), amount / max_magnitude)
            for label, amount in zip(labels, rounded_amounts, strict=True)
        ],
    )
