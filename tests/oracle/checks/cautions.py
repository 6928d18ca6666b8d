"""Cautions, protected features and the notes on the method."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tests.oracle.checks import register_check
from tests.oracle.data_truth import compute_p_value, is_numeric
from tests.oracle.reading import (
    match_template,
    parse_figure,
    read_template,
    require,
    require_names,
)

MIN_LEAK_SCORE = 0.85  # the out-of-bag accuracy or R² of a forest that reads only the leak
VALIDATION_TOLERANCE = 0.1  # between two forests with different settings
MAX_IDLE_FRACTION = 0.005  # of the total absolute effect
UNUSUAL_ENDINGS = {
    "unseen": "[is an unseen value, which never occurs|have values that never occur] in the data",
    "outside": "[lies|lie] far outside the range of the data",
    "missing": "[is missing, which it never is|are missing, which they never are] in the data",
}


def is_unusual(story, feature, flag):
    column = story.case.X[feature]
    value = story.truth.get_value(feature)
    if pd.isna(value):
        return flag == "missing" and column.notna().all()
    if flag == "outside":
        return is_numeric(column) and not column.min() <= value <= column.max()
    return flag == "unseen" and not (column == value).any()


@lru_cache(maxsize=256)
def compute_forest_score(case, features):
    forest_type = RandomForestClassifier if case.classes else RandomForestRegressor
    forest = forest_type(40, oob_score=True, random_state=0)
    return forest.fit(pd.get_dummies(case.X[sorted(set(features))]), case.y).oob_score_


@register_check("UnusualValues")
def check_unusual_values(story, sentence):
    features = [fact.column for fact in sentence.subjects.facts]
    for flag, ending in UNUSUAL_ENDINGS.items():
        if groups := match_template(f"Take care: {{text}} {ending}.", sentence.text):
            if len(features) == 1 and flag != "missing":
                require(not story.require_facts(groups[0], features), "the caution says more")
            else:
                require_names(groups[0], features)
            require(all(is_unusual(story, name, flag) for name in features), f"not {flag}")
            return
    require(False, f"{sentence.text!r} is no caution")


@register_check("HasUnusualValues")
def check_has_unusual_values(story, sentence):
    read_template("Some values are unusual.", sentence.text)
    flags = [is_unusual(story, name, flag) for name in story.case.X for flag in UNUSUAL_ENDINGS]
    require(any(flags), "all values are usual")


@register_check("BrokenRule")
def check_broken_rule(story, sentence):
    """The row's values of the rule's features must be rare, and break it if it is a formula."""
    template = "Take care: these values break the table's rule “{text}”."
    (rule,) = read_template(template, sentence.text)
    table = story.case.X
    features = [name for name in table if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", rule)]
    require(features, "the rule names no feature")
    is_alike = (table[features] == story.truth.row[features].iloc[0]).all(axis=1)
    require(is_alike.mean() <= 0.02, "the combination is common")
    if re.fullmatch(r"\w+ (?:<=|>=|<|>) \w+", rule):
        require(not story.truth.row.eval(rule).iloc[0], "the row satisfies the rule")


@register_check("TargetLeak", "JointTargetLeak")
def check_target_leak(story, sentence):
    template = (
        "Take care: the outcome can all but be read off {text}[ together|]. "
        "Check that [this is|they are] known beforehand."
    )
    names, is_joint, _ = read_template(template, sentence.text)
    features = sentence.subjects.features
    require_names(names, features)
    for leak in [features] if is_joint else [(name,) for name in features]:
        score = compute_forest_score(story.case, leak)
        require(score >= MIN_LEAK_SCORE, f"{leak} predict the outcome with a score of {score:.2f}")


@register_check("ProtectedUse")
def check_protected_use(story, sentence):
    template = (
        "The model [counts|reads|does not read] {text}[ here|], which is protected"
        "[|, but it is no reason here]. {text}"
    )
    usage, feature, _, _, proxy_text = read_template(template, sentence.text)
    require(feature in story.case.settings.get("protected", ()), f"{feature} is not protected")
    effect, tolerance = story.estimate_effect([feature])
    if usage == "reads":
        limit = MAX_IDLE_FRACTION * story.truth.total_effect + 2 * story.stated_errors[feature]
        require(abs(effect) <= limit + tolerance, f"its effect is {effect:.3g}")
    else:
        require((abs(effect) > 1e-12) == (usage == "counts"), f"its effect is {effect:.3g}")
    if proxy_text != "No reason here was found to stand in for it.":
        (names,) = read_template("Among the reasons here, {text} may stand in for it.", proxy_text)
        require_names(names, sentence.subjects.proxies)
        for proxy in sentence.subjects.proxies:
            p_value = compute_p_value(story.case, proxy, response=feature)
            require(p_value < 0.2, f"{proxy} is not associated with it")


@register_check("ImputedRange")
def check_imputed_range(story, sentence):
    """The range must lie within the scores that the table's values of the unknown facts give."""
    unknown = story.request.get("unknown", ())
    names, _, ending = read_template("{text} [is|are] unknown{text}", sentence.text)
    require(set(sentence.subjects.features) == set(unknown), f"{unknown} are unknown")
    require_names(names, sentence.subjects.features)
    if ending == ", which hardly matters here.":
        return
    ending, _, question = ending.partition(" Ask for ")
    template = ". With the values of similar cases, the figure runs from {figure} to {figure}."
    low, high = map(parse_figure, read_template(template, ending))
    known = [name for name in story.truth.features if name not in unknown]
    scores = story.truth.compute_coalition_scores(known)[:, story.truth.output_index]
    bounds = story.case.to_natural_scale(np.array([scores.min(), scores.max()]))
    low.require_within(*bounds)
    high.require_within(*bounds)
    require(low.value <= high.value, "the range is reversed")
    require(not question or question.removesuffix(" next.") in unknown, "that fact is known")


@register_check("HasUnknownFacts")
def check_has_unknown_facts(story, sentence):
    read_template("Some facts are unknown.", sentence.text)
    require(story.request.get("unknown"), "all facts are known")


@register_check("LetterUnknownFacts")
def check_letter_unknown_facts(story, sentence):
    template = (
        "We did not know {text}, and went by similar cases. It would help most to know {text}."
    )
    names, next_feature = read_template(template, sentence.text)
    unknown = story.request.get("unknown", ())
    require_names(names, sentence.subjects.features)
    require(set(sentence.subjects.features) == set(unknown), f"{unknown} are unknown")
    require(next_feature in unknown, f"{next_feature} is known")


@register_check("ReferenceRows")
def check_reference_rows(story, sentence):
    template = "The model was asked about {text} other rows, out of {figure}. {text}"
    _, count, _ = read_template(template, sentence.text)
    require(parse_figure(count).value == len(story.case.background), "the count is wrong")


@register_check("NoOutcomes")
def check_no_outcomes(story, sentence):
    read_template("No real outcomes were given, so the data confirms nothing here.", sentence.text)
    require(story.case.y is None, "outcomes were given")


@register_check("ExcludedColumns")
def check_excluded_columns(story, sentence):
    template = "Ids, free text and constants stay out of the graph: {text}."
    require_names(*read_template(template, sentence.text), sentence.subjects.features)
    for name in sentence.subjects.features:
        require(name in story.case.X, f"{name} is no column")
        column = story.case.X[name]
        is_text = not is_numeric(column) and column.nunique() > 20
        is_id = column.dtype.kind in "iu" and column.is_unique
        require(column.nunique(dropna=False) == 1 or is_text or is_id, f"{name} is none of these")


@register_check("BuiltInModel")
def check_built_in_model(story, sentence):
    template = (
        "The model is the built-in random forest, with an [accuracy|R²] of {figure} "
        "on held-out rows."
    )
    metric, figure = read_template(template, sentence.text)
    require((metric == "accuracy") == bool(story.case.classes), f"{metric} does not apply")
    score = compute_forest_score(story.case, tuple(story.case.X))
    parse_figure(figure).require_within(score - VALIDATION_TOLERANCE, score + VALIDATION_TOLERANCE)
