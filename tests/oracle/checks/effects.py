"""The facts of each point, and every figure or ranking that comes from Shapley values."""

import re
from itertools import pairwise

import numpy as np

from tests.oracle.checks import register_check
from tests.oracle.checks.backing import require_unbacked, require_verdict
from tests.oracle.data_truth import compute_p_value
from tests.oracle.reading import (
    FIGURE_PATTERN,
    MAX_STANDARD_ERRORS,
    join_names,
    match_template,
    read_template,
    require,
    require_names,
    require_value,
)

MIN_REASON_FRACTION = 0.005  # of the total absolute effect, as docs/reading.md states


def compute_support_bounds(story, features):
    """Return the bounds of the effect of `features` in favor of the prediction."""
    effect, tolerance = story.estimate_effect(features)
    return story.truth.sign * effect - tolerance, story.truth.sign * effect + tolerance


def require_strongest(story, features, rivals, sign=1):
    """Require that `features` are for (`sign` 1) or against the prediction, and beat `rivals`."""
    strength = max(sign * bound for bound in compute_support_bounds(story, features))
    require(strength > 0, f"{features} are on the other side")
    for rival in rivals:
        rival_strength = min(sign * bound for bound in compute_support_bounds(story, rival))
        require(strength >= rival_strength, f"{rival} is stronger than {features}")


def require_no_reason(story, features):
    for name in features:
        lower_bound, _ = compute_support_bounds(story, [name])
        limit = MIN_REASON_FRACTION * story.truth.total_effect + 2 * story.stated_errors[name]
        require(lower_bound <= limit, f"{name} is a reason")


def require_description(story, text, description, features):
    """Require the values of the named facts, and a count that makes up all `features`."""
    named = [fact.column for fact in description.facts]
    require(set(named) <= set(features), f"{named} are not all in {features}")
    ending = story.require_facts(text, named)
    omitted_count = 0
    if ending:
        _, count, _ = read_template("[, along with| and] {figure} related [fact|facts]", ending)
        omitted_count = int(count)
    require(len(named) + omitted_count == len(features), f"the point has {len(features)} facts")


@register_check("ArgumentFacts")
def check_argument_facts(story, sentence):
    features = story.find_entry(sentence).subjects.features
    require_description(story, sentence.text.removesuffix("."), sentence.subjects, features)


@register_check("Effect")
def check_effect(story, sentence):
    story.require_effect(sentence.text, *story.estimate_effect(sentence.subjects.features))


@register_check("Remainder")
def check_remainder(story, sentence):
    *points, remainder = story.entries
    displayed = {name for entry in points for name in entry.subjects.features}
    features = remainder.subjects.features
    require(displayed.isdisjoint(features), "a fact is counted twice")
    for name in set(story.truth.features) - displayed - set(features):
        require(abs(story.truth.effects[name]) < 1e-9, f"{name} is counted nowhere")
    text = sentence.text
    if groups := match_template("The rest: {text}.", text):
        require_names(groups[0], features)
    elif groups := match_template("No fact stands out among the {figure}.", text):
        require(int(groups[0]) == len(features) and not points, "some facts stand out")
    else:
        (count,) = read_template("{figure} other facts together.", text)
        require(int(count) == len(features), f"{len(features)} facts remain")


@register_check("FeatureEffect")
def check_feature_effect(story, sentence):
    feature = sentence.subjects.fact.column
    match = re.fullmatch(
        rf"{re.escape(feature)} (.+?) ({FIGURE_PATTERN})(?: ±({FIGURE_PATTERN}))?"
        r"(?: (point \d+);?)?(?: (not confirmed|contradicted|redundant))?",
        sentence.text,
    )
    require(match, f"{sentence.text!r} is not a row of the table")
    value, effect, error, point, verdict = match.groups()
    require_value(value, story.truth.get_value(feature))
    story.require_effect(effect, *story.estimate_effect([feature]))
    story.require_effect(error or "0", 2 * story.stated_errors[feature], 0 if error else np.inf)
    entry = story.read_points(point)[0] if point else story.entries[-1]
    require(feature in entry.subjects.features, f"{feature} is in another point")
    if verdict:
        require_verdict(story, verdict, feature)


@register_check("StrongestArgument")
def check_strongest_argument(story, sentence):
    template = "[The main reason|Against it][|, not confirmed by the data]: {text}."
    heading, is_doubted, clause = read_template(template, sentence.text)
    features = sentence.subjects.features
    require_description(story, clause, sentence.subjects.description, features)
    require_strongest(story, features, story.arguments, -1 if heading == "Against it" else 1)
    if is_doubted:
        require_unbacked(story, features)


@register_check("ReasonRanking")
def check_reason_ranking(story, sentence):
    if sentence.text == "No fact counts clearly for the prediction.":
        require_no_reason(story, story.truth.features)
        return
    features = sentence.subjects.features
    (series,) = read_template("Main reasons, fact by fact: {text}.", sentence.text)
    ranked_names = [f"({rank}) {name}" for rank, name in enumerate(features, start=1)]
    require(series == join_names(ranked_names), f"{series!r} does not rank {features}")
    for rank, feature in enumerate(features):
        rivals = [[name] for name in story.truth.features if name not in features[:rank]]
        require_strongest(story, [feature], rivals)


@register_check("ReasonTies")
def check_reason_ties(story, sentence):
    (series,) = read_template("Within the error, {text}.", sentence.text)
    for clause, (feature, others) in zip(series.split("; "), sentence.subjects.ties, strict=True):
        name, other_names = read_template("{text} ties with {text}", clause)
        require_names(name, [feature])
        require_names(other_names, others)
        effect, tolerance = story.estimate_effect([feature])
        for other in others:
            other_effect, other_tolerance = story.estimate_effect([other])
            require(abs(effect - other_effect) <= tolerance + other_tolerance, f"{other} differs")


@register_check("LetterReason")
def check_letter_reason(story, sentence):
    feature = sentence.subjects.fact.column
    require(story.require_facts(sentence.text, [feature]) == ".", "the reason says more")
    preceding = [other.subjects for other in story.list_preceding(sentence, "LetterReason")]
    stronger = {name for other in preceding for name in (other.fact.column, *other.includes)}
    features = [feature, *sentence.subjects.includes]
    require(stronger.isdisjoint(features), f"{feature} is given twice")
    for name in sentence.subjects.includes:
        require(compute_p_value(story.case, name, response=feature) < 1e-6, f"{name} is unrelated")
    rivals = [[name] for name in story.truth.features if name not in stronger.union(features)]
    require_strongest(story, features, rivals)


@register_check("LetterNoReason")
def check_letter_no_reason(story, sentence):
    template = "No single detail stood out: this is the usual result for a case like yours."
    read_template(template, sentence.text)
    require_no_reason(story, story.truth.features)


@register_check("RivalContrast")
def check_rival_contrast(story, sentence):
    template = "Why not {claim} ({figure})? The gap comes from {text}."
    claim, figure, series = read_template(template, sentence.text)
    rival = story.read_claim(claim)
    require(rival != story.truth.claim, "the rival is the prediction")
    rival_index = story.case.get_output_index(rival)
    story.require_score(figure, story.truth.scores[rival_index])
    features = [feature for feature, _ in sentence.subjects.differences]
    amounts = join_names([f"{name} ({{figure}})" for name in features] or ["no fact in particular"])
    for feature, amount in zip(features, read_template(amounts, series), strict=True):
        effect, tolerance = story.estimate_effect([feature])
        rival_effect, rival_error = story.truth.compute_effect([feature], rival_index)
        # The rival's error is not stated. It is taken to be at most the largest stated one.
        rival_tolerance = MAX_STANDARD_ERRORS * (rival_error + max(story.stated_errors.values()))
        story.require_effect(amount, effect - rival_effect, tolerance + rival_tolerance)


@register_check("IndirectEffect")
def check_indirect_effect(story, sentence):
    """The arrows are the user's assumption, so only their observable consequences are checked."""
    template = "{text} [also acts|may also act] through {text} ({figure}, already counted there)."
    source, _, chain, figure = read_template(template, sentence.text)
    path = [source, *chain.split(", then ")]
    require(set(path) <= set(story.truth.features), f"{path} are not features")
    for index, (cause, mediator) in enumerate(pairwise(path)):
        p_value = compute_p_value(story.case, cause, response=mediator)
        require(cause != mediator and p_value < 0.2, f"arrow {index + 1} has no association")
    part, step = story.read_effect(figure)
    whole, tolerance = story.estimate_effect([path[-1]])
    require(0 < abs(part) <= np.sign(part) * whole + tolerance + step, f"it exceeds {whole:.4g}")
