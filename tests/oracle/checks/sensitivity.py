"""The prediction without some facts, and stable ranges, against the real model."""

import re

import numpy as np
import pandas as pd

from tests.oracle.checks import register_check
from tests.oracle.checks.coalitions import require_position
from tests.oracle.reading import (
    MAX_STANDARD_ERRORS,
    PLACEHOLDER_PATTERNS,
    format_level,
    match_template,
    parse_figure,
    read_template,
    require,
    require_names,
    require_value,
)

RANGE_TRIAL_COUNT = 300
MIN_DISCLOSURE_COUNT = 5
MISSING_LEVELS = ("?", "unknown", "missing")  # documented as not tried


def require_ablation(story, text, removed_features):
    """Require the claim and score of `text`. Return whether it keeps the prediction, or None."""
    truth = story.truth
    features = [name for name in truth.features if name not in removed_features]
    if groups := match_template("Without {text}, it is too close to call ({text}).", text):
        removed, score = groups
        scores, errors = truth.summarize_samples(truth.compute_coalition_scores(features))
        margin = max(story.case.compute_claim_margins(scores).values())
        max_margin = (MAX_STANDARD_ERRORS + 4) * errors.max() + 1e-6 * truth.total_effect
        require(margin <= max_margin, f"one class leads by {margin:.4g}")
        tolerance = MAX_STANDARD_ERRORS * errors[truth.output_index]
        story.require_score(score.rpartition(": ")[2], scores[truth.output_index], tolerance)
        is_unchanged = None
    else:
        template = "Without {text}, the model would [still |]predict {claim} ({text})."
        removed, still, claim, score = read_template(template, text)
        require_position(story, features, claim, score)
        is_unchanged = story.read_claim(claim) == truth.claim
        require(bool(still) == is_unchanged, f"the prediction is {truth.claim}")
    if removed != "what you struck":
        require_names(removed, removed_features)
    return is_unchanged


@register_check("AblatedPrediction")
def check_ablated_prediction(story, sentence):
    require_ablation(story, sentence.text, sentence.subjects.features)


def find_stable_values(story, feature, values):
    """Return a mask of the `values` of `feature` at which the row keeps its prediction."""
    case = story.case
    rows = story.truth.row.iloc[[0] * len(values)].assign(**{feature: values})
    if case.classes and case.threshold is None:
        return case.model.predict(rows) == story.truth.claim
    margins = map(case.compute_claim_margins, case.compute_scores(rows))
    return np.array([margin[story.truth.claim] >= -1e-9 for margin in margins])


@register_check("StableInterval", "StableLevels")
def check_stable_range(story, sentence):
    require_stable_range(story, sentence.text)


def require_stable_range(story, text):
    if not story.case.classes:
        match = re.search(rf"prediction stays ({PLACEHOLDER_PATTERNS['claim']})", text)
        require(match, "the side of the threshold is not named")
        story.require_prediction(match[1])
        text = text.replace(match[0], "decision holds")
    point_template = "The decision holds with {text} at {figure}, and no wider range was found."
    if groups := match_template(point_template, text):
        require_value(groups[1], story.truth.get_value(groups[0]))
    elif groups := match_template(
        "The decision holds with {text} anywhere from {figure} to {figure}.", text
    ):
        _require_interval(story, groups[0], *(parse_figure(figure).value for figure in groups[1:]))
    elif groups := match_template("The decision holds if {text} is {text}.", text):
        _require_levels(story, *groups)
    elif groups := match_template(
        "The decision holds for all {figure} values of {text} that were tried.", text
    ):
        count, feature = groups
        levels = _list_trial_levels(story, feature)
        require(int(count) == len(levels), f"{len(levels)} values were tried")
        require(find_stable_values(story, feature, levels).all(), "a level changes the decision")
    else:
        template = "Of {figure} values tried, the decision holds only if {text} is {text}."
        count, feature, level = read_template(template, text)
        _require_levels(story, feature, level)
        trial_count = len(_list_trial_levels(story, feature))
        require(int(count) == trial_count, f"{trial_count} values were tried")


def _require_interval(story, feature, low, high):
    column = story.case.X[feature]
    require(pd.api.types.is_numeric_dtype(column), f"{feature} is not a number")
    require(low <= story.truth.get_value(feature) <= high, "the row's value is outside")
    values = np.linspace(low, high, RANGE_TRIAL_COUNT)
    values = values.round() if pd.api.types.is_integer_dtype(column) else values
    require(find_stable_values(story, feature, values).all(), "the decision changes inside")


def _list_trial_levels(story, feature):
    """Return the row's own level and the common levels that do not mean a missing value."""
    counts = story.case.X[feature].value_counts()
    common_levels = [
        level
        for level in counts.index[counts >= MIN_DISCLOSURE_COUNT]
        if str(level).lower() not in MISSING_LEVELS
    ]
    return pd.Series(list(dict.fromkeys([story.truth.get_value(feature), *common_levels]))).array


def _require_levels(story, feature, text):
    """Require that `text` names, or counts, exactly the trial levels that keep the prediction."""
    levels = _list_trial_levels(story, feature)
    expected = set(map(format_level, levels[find_stable_values(story, feature, levels)]))
    unnamed_count = 0
    if groups := match_template("{text} or {figure} more", text):
        text = groups[0]
        unnamed_count = int(groups[1])
    # A level may itself contain a separator, so whole levels are matched, the longest first.
    level_pattern = "|".join(map(re.escape, sorted(expected, key=len, reverse=True)))
    named_levels = re.findall(level_pattern, text)
    separators = re.sub(level_pattern, "", text)
    is_exact = (
        re.fullmatch("(, | or )*", separators)
        and len(set(named_levels)) == len(named_levels)
        and len(named_levels) + unnamed_count == len(expected)
    )
    require(is_exact, f"the decision holds for {sorted(expected)}")
