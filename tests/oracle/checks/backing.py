"""What the data says about a point. Verdicts are statistical, so each test leaves some slack."""

import numpy as np

from tests.oracle import data_truth
from tests.oracle.checks import register_check
from tests.oracle.data_truth import compute_direction, compute_p_value, find_near_duplicates
from tests.oracle.reading import (
    match_template,
    parse_figure,
    read_template,
    require,
    require_names,
)

MAX_CONTRADICTED_STATISTIC = -1.5
MIN_CONFIRMED_STATISTIC = 0
MAX_ASSOCIATED_P_VALUE = 0.2
CLEAR_P_VALUE = 1e-6
CLEAR_STATISTIC = 4
MAX_UNUSUAL_LIFT = 0.65


def list_other_features(story, feature):
    return tuple(name for name in story.truth.features if name != feature)


def is_clearly_confirmed(story, feature):
    case = story.case
    return (
        compute_p_value(case, feature) < CLEAR_P_VALUE
        and compute_p_value(case, feature, list_other_features(story, feature)) < CLEAR_P_VALUE
        and compute_direction(case, find_near_duplicates(case, feature)) > CLEAR_STATISTIC
    )


def require_unbacked(story, features):
    """Require that clearly confirmed features do not hold most of the effect of `features`."""
    effects = {name: abs(story.truth.effects[name]) for name in features}
    confirmed = [name for name in features if is_clearly_confirmed(story, name)]
    confirmed_effect = sum(effects[name] for name in confirmed)
    require(confirmed_effect <= 0.6 * sum(effects.values()), f"the data confirms {confirmed}")


def require_verdict(story, verdict, feature):
    case = story.case
    require(case.y is not None, "there are no outcomes")
    if verdict == "contradicted":
        statistic = compute_direction(case, find_near_duplicates(case, feature))
        require(statistic < MAX_CONTRADICTED_STATISTIC, f"{feature} has t = {statistic:.2f}")
        return
    require(not is_clearly_confirmed(story, feature), f"the data confirms {feature}")
    if verdict == "redundant":
        p_value = compute_p_value(case, feature)
        require(p_value < MAX_ASSOCIATED_P_VALUE, f"{feature} has p = {p_value:.2g} on its own")


@register_check("Unconfirmed")
def check_unconfirmed(story, sentence):
    read_template("The data does not confirm this.", sentence.text)
    require_unbacked(story, story.find_entry(sentence).subjects.features)


@register_check("Contradicted")
def check_contradicted(story, sentence):
    read_template("The data points the other way.", sentence.text)
    for feature in story.find_entry(sentence).subjects.features:
        require_verdict(story, "contradicted", feature)


@register_check("ContradictedRemainder")
def check_contradicted_remainder(story, sentence):
    (names,) = read_template("The data points the other way for {text}.", sentence.text)
    require_names(names, sentence.subjects.features)
    for feature in sentence.subjects.features:
        require_verdict(story, "contradicted", feature)


@register_check("Redundant")
def check_redundant(story, sentence):
    template = "{text} goes with the outcome, but adds little {text}."
    feature, condition = read_template(template, sentence.text)
    require(feature in story.truth.features, f"{feature} is not a feature")
    require_verdict(story, "redundant", feature)
    given = list_other_features(story, feature)
    if groups := match_template("once {text} [is|are] known", condition):
        given = sentence.subjects.screened_by
        require_names(groups[0], given)
        require(feature not in given, f"{feature} screens itself off")
    p_value = compute_p_value(story.case, feature, given)
    require(p_value > CLEAR_P_VALUE, f"{feature} has p = {p_value:.2g} given {given}")


@register_check("ConfirmedGivenOthers")
def check_confirmed_given_others(story, sentence):
    read_template("The data bears this out, allowing for other factors.", sentence.text)
    features = story.find_entry(sentence).subjects.features
    block = {name for feature in features for name in find_near_duplicates(story.case, feature)}
    # Either adjustment can fail: the first for a flawed model, the second for collinear columns.
    statistic = max(
        compute_direction(story.case, tuple(sorted(block))),
        data_truth.compute_adjusted_direction(story.case, features),
    )
    require(statistic > MIN_CONFIRMED_STATISTIC, f"{features} have t = {statistic:.2f}")


@register_check("SimilarCases")
def check_similar_cases(story, sentence):
    template = "In {figure} similar cases, the real [rate|average] was {figure}."
    count, noun, figure = read_template(template, sentence.text)
    case = story.case
    truth = story.truth
    require((noun == "rate") == bool(case.classes) == figure.endswith("%"), f"it is no {noun}")
    mask = case.weights > 0
    for name in sentence.subjects.features:
        mask &= data_truth.find_similar_rows(case, name, truth.get_value(name))
    require(parse_figure(count).value == mask.sum(), f"{mask.sum()} rows are similar")
    outcomes = data_truth.encode_outcomes(case)[:, truth.output_index]
    mean = np.average(outcomes[mask], weights=case.weights[mask])
    parse_figure(figure).require_within(mean, mean)

    # As evidence, it must differ from the mean outcome and the baseline, in the stated direction.
    effect, _ = story.read_effect(story.find_entry(sentence).text)
    is_contradicted = story.list_preceding(sentence)[-1].kind == "Contradicted"
    direction = np.sign(effect) * (-1 if is_contradicted else 1)
    difference = mean - np.average(outcomes, weights=case.weights)
    error = outcomes[mask].std() / np.sqrt(mask.sum())
    require(direction * difference > error or not effect, f"it differs by {difference:.3g}")
    if not case.has_margins:
        difference = parse_figure(figure).value - case.to_natural_scale(truth.baseline)
        require(direction * difference >= 0, "it is on the other side of the baseline")


@register_check("AtOdds")
def check_at_odds(story, sentence):
    (clauses,) = read_template("Unusually for that, {text}.", sentence.text)
    attackers = [fact.column for fact in sentence.subjects.facts]
    require(not story.require_facts(clauses, attackers), "the exception says more")
    members = story.find_entry(sentence).subjects.features
    masks = {
        name: data_truth.find_similar_rows(story.case, name, story.truth.get_value(name))
        for name in (*attackers, *members)
    }
    for attacker in attackers:
        rate = min(masks[attacker][masks[member]].mean() for member in members)
        require(rate < MAX_UNUSUAL_LIFT * masks[attacker].mean(), f"{attacker} is not unusual")


@register_check("ValueCorrelation")
def check_value_correlation(story, sentence):
    template = "{text} [goes with|seldom comes with] {text}: r = {figure}."
    source_text, relation, target_text, figure = read_template(template, sentence.text)
    indicators = []
    for text, fact in (
        (source_text, sentence.subjects.source),
        (target_text, sentence.subjects.target),
    ):
        require(not story.require_facts(text, [fact.column]), "the link says more")
        encode = story.bins[fact.column]
        indicators.append(encode(story.case.X[fact.column]) == encode(story.truth.row[fact.column]))
    correlation = np.corrcoef(*indicators)[0, 1]
    parse_figure(figure).require_within(correlation - 1e-3, correlation + 1e-3)
    require((correlation > 0) == (relation == "goes with"), f"r is {correlation:.2f}")
