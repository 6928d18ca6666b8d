"""Reads figures, claims and names back from a sentence, and compares them with the truth."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import pandas as pd

from tests.oracle.data_truth import is_numeric
from tests.oracle.model_truth import RowTruth

TARGET_NAME = "outcome"  # every case gives `y` this name
MAX_STANDARD_ERRORS = 5  # about one false alarm in a million figures, if errors are normal
FIGURE_PATTERN = r"[<>]?[+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?%?"
PLACEHOLDER_PATTERNS = {
    "figure": FIGURE_PATTERN,
    "points": r"[Pp]oints? \d+(?:(?:, | and )\d+)*",
    "claim": rf"{TARGET_NAME} = (?:“[^”]*”|[\w-]+)"
    rf"|(?:above|below) (?:average|the baseline|{FIGURE_PATTERN})",
    "text": r".+?",
}


class FalseStatementError(AssertionError):
    """A statement disagrees with the model, the table or the figures beside it."""


def require(condition, message):
    if not condition:
        raise FalseStatementError(message)


@dataclass(frozen=True)
class Figure:
    """A printed number. A percentage is stored as a fraction."""

    value: float
    step: float  # the value of the last digit
    bound: str = ""  # "<" or ">"

    def require_within(self, low, high):
        """Require that some number from `low` to `high` would be printed as this figure."""
        slack = 0.5 * self.step + 1e-6 * max(abs(low), abs(high), self.step)
        is_high_enough = self.bound == "<" or high >= self.value - slack
        is_low_enough = self.bound == ">" or low <= self.value + slack
        require(is_high_enough and is_low_enough, f"{self} is not from {low:.6g} to {high:.6g}")


def parse_figure(text):
    require(re.fullmatch(FIGURE_PATTERN, text), f"{text!r} is not a figure")
    digits = text.strip("<>%").replace(",", "")
    mantissa, _, exponent = digits.partition("e")
    step = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    unit = 0.01 if text.endswith("%") else 1
    return Figure(float(digits) * unit, step * unit, text[0] if text[0] in "<>" else "")


@lru_cache
def compile_template(template):
    """Compile literal text with {placeholders} and [alternative|phrases], which are all groups."""
    pattern = ""
    for part in re.split(r"(\{\w+\}|\[.*?\])", template):
        if part.startswith("{"):
            pattern += f"({PLACEHOLDER_PATTERNS[part[1:-1]]})"
        elif part.startswith("["):
            pattern += f"({'|'.join(map(re.escape, part[1:-1].split('|')))})"
        else:
            pattern += re.escape(part)
    return re.compile(pattern)


def match_template(template, text):
    """Return the groups of `template` in `text`, or None."""
    match = compile_template(template).fullmatch(text)
    return match and match.groups()


def read_template(template, text):
    groups = match_template(template, text)
    require(groups is not None, f"{text!r} does not match {template!r}")
    return groups


def join_names(names):
    *leading, last = names
    return f"{', '.join(leading)} and {last}" if leading else last


def require_names(text, features):
    """Require that `text` lists `features`, or the first ones and a count of the others."""
    spellings = [
        join_names([*features[:count], f"{len(features) - count} more"])
        for count in range(1, len(features))
    ]
    require(text in [join_names(features), *spellings], f"{text!r} does not name {features}")


def require_figures(text, *expected_values):
    """Require that the last figures of `text` are the expected ones."""
    figures = re.findall(FIGURE_PATTERN, text)[-len(expected_values) :]
    for figure, expected in zip(figures, expected_values, strict=True):
        parse_figure(figure.rstrip(",")).require_within(expected, expected)


def format_level(level):
    """Return a class or a level as it is printed: the float 1.0 is "1"."""
    is_whole_float = isinstance(level, float) and level.is_integer()
    return str(int(level) if is_whole_float else level)


def require_value(text, expected):
    """Require that `text` is how the cell `expected` is printed."""
    if pd.isna(expected):
        require(text == "missing", f"{text!r} is printed for a missing value")
    elif isinstance(expected, bool | np.bool_):
        require(text.strip("“”").lower() == str(expected).lower(), f"{text!r} is not {expected}")
    elif isinstance(expected, str):
        require(text.strip("“”") == " ".join(expected.split()), f"{text!r} is not {expected!r}")
    else:
        value = parse_figure(text.strip("“”")).value
        require(np.isclose(value, expected, rtol=1e-5, atol=0), f"{text!r} is not {expected}")


@dataclass(frozen=True, eq=False)
class Sentence:
    kind: str
    text: str
    subjects: SimpleNamespace  # the statement's fields, of which checks use only the names


@dataclass
class Story:
    """One row in one style: its sentences, and the truth to compare them with."""

    truth: RowTruth
    sentences: list[Sentence]
    stated_errors: dict[str, float]  # the standard error that the explanation gives each feature
    arguments: list[tuple[str, ...]]  # how it groups the features
    bins: dict = field(default_factory=dict)  # by feature, a function from values to bin codes
    request: dict = field(default_factory=dict)  # the keywords of `explain`

    @property
    def case(self):
        return self.truth.case

    @property
    def entries(self):
        """The effect of each point, and then that of the remainder."""
        return [sentence for sentence in self.sentences if sentence.kind == "Effect"]

    def list_preceding(self, sentence, kind=None):
        preceding = self.sentences[: self.sentences.index(sentence)]
        return [other for other in preceding if kind in (None, other.kind)]

    def find_entry(self, sentence):
        """Return the effect of the point that `sentence` is in, which follows its description."""
        if sentence.kind == "ArgumentFacts":
            return self.sentences[self.sentences.index(sentence) + 1]
        return self.list_preceding(sentence, "Effect")[-1]

    def format_prediction(self):
        """Return a phrase that `read_claim` reads as the true prediction."""
        if self.case.classes:
            return f"{TARGET_NAME} = {format_level(self.truth.claim)}"
        default_bound = "the baseline" if self.case.has_link else "average"
        bound = default_bound if self.case.threshold is None else self.case.threshold
        return f"{self.truth.claim} {bound}"

    def read_points(self, text):
        """Return the effect sentences of a phrase such as "points 1 and 2"."""
        numbers = [int(number) for number in re.findall(r"\d+", text)]
        point_count = sum(sentence.kind == "ArgumentFacts" for sentence in self.sentences)
        require(all(1 <= number <= point_count for number in numbers), f"{text} is not printed")
        return [self.entries[number - 1] for number in numbers]

    def read_point_features(self, text):
        return [name for entry in self.read_points(text) for name in entry.subjects.features]

    def read_claim(self, text):
        case = self.case
        if case.classes:
            label = text.removeprefix(f"{TARGET_NAME} = ").strip("“”").lower()
            matches = [item for item in case.classes if format_level(item).lower() == label]
            require(matches, f"{text!r} is not a class")
            return matches[0]
        side, bound = text.split(" ", 1)
        if case.threshold is None:
            expected = "the baseline" if case.has_link else "average"
            require(bound == expected, f"the threshold is {expected}, not {bound}")
        else:
            parse_figure(bound).require_within(case.threshold, case.threshold)
        return side

    def read_effect(self, text):
        """Return the printed effect and the step of its last digit, in units of the score."""
        figure = parse_figure(text)
        if self.case.scale == "log":
            return np.log1p(figure.value), figure.step * (1 + 0.5 / (1 + figure.value))
        is_in_points = self.case.has_probabilities and not self.case.has_link
        unit = 0.01 if is_in_points else 1
        return figure.value * unit, figure.step * unit

    def estimate_effect(self, features):
        """Return the true effect of `features`, and how far a correct estimate may be from it."""
        effect, error = self.truth.compute_effect(features)
        stated_error = np.linalg.norm([self.stated_errors[name] for name in features])
        float_error = 1e-4 * self.truth.total_effect
        return effect, MAX_STANDARD_ERRORS * np.hypot(error, stated_error) + float_error

    def require_effect(self, text, expected, tolerance):
        """Effects are rounded so that they add up, which moves each by less than one step."""
        printed, step = self.read_effect(text)
        message = f"{text} is not {expected:.5g} ± {tolerance:.2g}"
        require(abs(printed - expected) <= step + tolerance, message)

    def require_score(self, text, expected, tolerance=0):
        require(text.endswith("%") == self.case.has_probabilities, f"{text} has the wrong unit")
        tolerance += 1e-6 * max(abs(expected), self.case.has_link)
        low, high = self.case.to_natural_scale(np.array([-tolerance, tolerance]) + expected)
        parse_figure(text).require_within(low, high)

    def require_prediction(self, text):
        require(self.read_claim(text) == self.truth.claim, f"the prediction is {self.truth.claim}")

    def require_coalition_claim(self, text, features):
        """Require the claim of v(`features`), unless that is within the error of a boundary."""
        claim = self.read_claim(text)
        scores, errors = self.truth.summarize_samples(self.truth.compute_coalition_scores(features))
        margin = self.case.compute_claim_margins(scores)[claim]
        is_tie = not self.case.classes and abs(margin) < 1e-6 * self.truth.total_effect
        require(not is_tie, f"the score given {features} is the threshold itself")
        tolerance = errors.max() if features else 0
        require(margin >= -tolerance - 1e-9, f"{claim} loses by {-margin:.4g} given {features}")

    def require_standing(self, feature, standing):
        """Require that a value called "low" or "high" is in that outer quartile."""
        column = self.case.X[feature]
        require(is_numeric(column), f"{feature} is not a number")
        differences = column.dropna() - self.truth.get_value(feature)
        beyond = differences < 0 if standing == "low" else differences > 0
        require(beyond.mean() <= 0.26, f"{feature} is not {standing}")

    def require_facts(self, text, features):
        """Require that `text` gives this row's values of `features`, and return what follows."""
        for index, feature in enumerate(features):
            ending = r"(?=\.?$|, | and )"
            match = re.match(
                rf"(?:, along with |, | and )?(?:(low|high) )?{re.escape(feature)}"
                rf"(?: is(?: (low|high)(?= \())?)? (?:\((.+?)\){ending}|(“.*?”|.+?){ending})",
                text,
                re.IGNORECASE,
            )
            require(match, f"{text!r} does not give fact {index + 1}, {feature}")
            require_value(match[3] or match[4], self.truth.get_value(feature))
            if standing := match[1] or match[2]:
                self.require_standing(feature, standing.lower())
            text = text[match.end() :]
        return text
