"""Checks 500 letters each for German credit and Telco, around LightGBM.

The statement oracle checks every sentence against the table and the real model. Each piece of
advice is also read back from the text, typed into `what_if`, and compared with the reasons.
"""

import re
import warnings
from collections import Counter
from pathlib import Path

import lightgbm
import pandas as pd

import xai_causal as xc
from benchmarks.cases import convert_to_categories, load_dataset
from benchmarks.measurement import format_table
from benchmarks.statements import TARGET_NAME, fit_pipeline
from tests.oracle import adapter
from tests.oracle.checks import check_sentence
from tests.oracle.model_truth import Case, RowTruth

LETTER_COUNT = 500
TRAINING_ROWS = 400
ACTIONABLE_COLUMNS = {
    "German credit": ["amount", "months_loan_duration", "installment_rate"],
    "Telco": ["Contract", "PaymentMethod", "PaperlessBilling"],
}


def run_benchmark(data_directory: Path) -> str:
    table_rows = []
    failures = []
    for name, actionable in ACTIONABLE_COLUMNS.items():
        X, y = load_dataset(name, data_directory)
        counts, findings = check_letters(X, y, actionable)
        keys = ("unfavorable", "advised", "advice", "failed advice", "conflicts")
        statement_count = findings.counts.total()
        table_rows.append([name, statement_count, len(findings.failures), *map(counts.get, keys)])
        failures += [f"- {name}, {kind}: {text}" for kind, text in findings.failures[:10]]
    header = ["table", "statements", "false", "unfavorable letters", "with advice"]
    header += ["pieces of advice", "that fail when typed in", "that conflict with a reason"]
    return "\n\n".join([format_table(header, table_rows), "\n".join(failures)])


def check_letters(
    X: pd.DataFrame, y: pd.Series, actionable: list[str]
) -> tuple[Counter[str], adapter.Findings]:
    rows = convert_to_categories(X).sample(TRAINING_ROWS + LETTER_COUNT, random_state=0)
    y = y[rows.index].reset_index(drop=True).rename(TARGET_NAME)
    rows = rows.reset_index(drop=True)
    favorable = y.mode().tolist()[0]  # a repaid loan, or a customer who stays
    training_rows = rows[:TRAINING_ROWS]
    model = fit_pipeline(
        lightgbm.LGBMClassifier(n_estimators=30, verbose=-1), training_rows, y[:TRAINING_ROWS]
    )
    settings = {"actionable": actionable, "favorable": favorable}
    case = Case(training_rows, y[:TRAINING_ROWS], model, settings=settings)
    explainer = adapter.fit_explainer(case)

    request = {"recourse": {"to": favorable}}
    counts = Counter({"failed advice": 0, "conflicts": 0})
    findings = adapter.Findings()
    explanations = explainer.explain_many(rows[TRAINING_ROWS:], **request)
    for index, explanation in enumerate(explanations, start=TRAINING_ROWS):
        row = rows.iloc[[index]].reset_index(drop=True)
        with warnings.catch_warnings(action="ignore"):
            story = adapter.build_story(
                explainer, explanation, RowTruth(case, row), "letter", request
            )
        for sentence in story.sentences:
            findings.counts[sentence.kind] += 1
            findings.run_check(sentence.kind, sentence.text, check_sentence, story, sentence)
        reasons = " ".join(item.text for item in story.sentences if item.kind == "LetterReason")
        advice = [item.text for item in story.sentences if item.kind == "Advice"]
        counts["unfavorable"] += explanation.prediction != favorable
        counts["advised"] += bool(advice)
        counts["advice"] += len(advice)
        for text in advice:
            prediction = type_in_advice(explainer, row, text, actionable).prediction
            counts["failed advice"] += prediction != favorable
            counts["conflicts"] += has_conflict(reasons, text, actionable)
    return counts, findings


def type_in_advice(
    explainer: xc.Explainer, row: pd.DataFrame, text: str, actionable: list[str]
) -> xc.Change:
    value_pattern = r"“(.*?)”|([\d,.]*\d)"
    changes = {}
    for name in actionable:
        if match := re.search(rf"{name} from (?:“.*?”|\S+) to (?:{value_pattern})", text):
            changes[name] = match[1] or match[2].replace(",", "")
    return explainer.what_if(row, changes)


def has_conflict(reasons: str, advice: str, actionable: list[str]) -> bool:
    return any(
        f"{name} is {side}" in reasons and f"{verb} {name}" in advice
        for name in actionable
        for side, verb in (("low", "lower"), ("high", "raise"))
    )
