"""Guarantee 11 for reviews: each statement is read back and recomputed from the tables.

The models are linear on the scale of the attributions, so Shapley values have a closed form.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import linregress

from tests.inspection.review_cases import (
    FAULTY_SLOPES,
    create_model,
    fit_explainer,
    simulate_rows,
    sum_terms,
)
from tests.oracle.reading import (
    FIGURE_PATTERN,
    FalseStatementError,
    parse_figure,
    require,
    require_figures,
)
from xai_causal.inspection.review.statements import ReviewStatement

pytestmark = pytest.mark.xdist_group("review oracle")
CONDITION_PATTERN = r"(\w+) is (?:over ([-\d.]+))?(?: but )?(?:at most ([-\d.]+))?(not )?(\w+)?"


@dataclass(frozen=True)
class Truth:
    slopes: dict
    is_regression: bool
    X_fit: pd.DataFrame
    y_fit: pd.Series
    X: pd.DataFrame
    y: pd.Series

    def predict(self, totals):
        return totals if self.is_regression else expit(totals)

    def compute_effects(self, names):
        centered = self.X[list(names)] - self.X_fit[list(names)].mean()
        return centered * pd.Series(self.slopes)[list(names)]

    def compute_losses(self):
        totals = sum_terms(self.X, self.slopes)
        return (self.y - totals).abs() if self.is_regression else self.y != (totals >= 0)

    def compute_z_score(self, name, *, at_fit=False):
        """Return the association of the outcome with the model's effect of `name`."""
        X, y = (self.X_fit, self.y_fit) if at_fit else (self.X, self.y)
        fit = linregress(self.slopes[name] * X[name], y)
        return fit.slope / fit.stderr


def select_rows(X, text):
    row_mask = pd.Series(True, X.index)
    for clause in re.split(", | and ", text):
        name, low, high, negation, level = re.fullmatch(CONDITION_PATTERN, clause).groups()
        if level:
            row_mask &= (X[name].astype(str) == level) != bool(negation)
        else:
            row_mask &= X[name].between(float(low or "-inf"), float(high or "inf"), "right")
    return row_mask


def check_leak(truth, text, statement, _):
    name = text.split()[0]
    is_leak = (truth.X_fit[name].equals(truth.y_fit), truth.X[name].equals(truth.y))
    phrases = {(True, True): "both at fit and on", (True, False): "at fit, but not on"}
    require(phrases[is_leak] in text, "the leak is elsewhere")


def check_contradicted(truth, text, statement, _):
    name = re.search(r"use of (\w+):", text)[1]
    require(truth.compute_z_score(name, at_fit="from fit" in text) < -2, "it is not reversed")


def check_unconfirmed(truth, text, statement, _):
    require(abs(truth.compute_z_score(re.search(r"gives (\w+)", text)[1])) < 2.5, "it is backed")


def check_backing_lost(truth, text, statement, _):
    name = re.search(r"use of (\w+)\.", text)[1]
    require(truth.compute_z_score(name, at_fit=True) > 2.5, "it was not backed")
    require("These rows do not" in text and abs(truth.compute_z_score(name)) < 2.5, "it is backed")


def check_share(truth, text, statement, _):
    importance = truth.compute_effects(truth.slopes).abs().mean()
    require_figures(text, importance[list(statement.features)].sum() / importance.sum())


def check_error_without(truth, text, statement, _):
    totals = sum_terms(truth.X, truth.slopes)
    remainders = totals - truth.compute_effects(statement.features).sum(axis=1)
    errors = [((truth.y - truth.predict(item)) ** 2).mean() for item in (totals, remainders)]
    require(("RMSE" in text) == truth.is_regression, "the metric is wrong")
    require_figures(text, *(np.sqrt(errors) if truth.is_regression else errors))


def check_mean_scores(truth, text, statement, _):
    means = [truth.predict(sum_terms(X, truth.slopes).mean()) for X in (truth.X_fit, truth.X)]
    require(("typical" in text) != truth.is_regression, "a mean of log-odds is not a mean chance")
    require_figures(text, means[0], len(truth.X_fit), means[1])


def check_shift(truth, text, statement, _):
    name = re.search(r"Since fit, (\w+)", text)[1]
    effects = truth.compute_effects([name])[name]
    fit_variance = (truth.slopes[name] * truth.X_fit[name]).var()
    half_width = 1.96 * np.sqrt(effects.var() / len(effects) + fit_variance / len(truth.X_fit))
    shift, _, low, high = map(parse_figure, re.findall(FIGURE_PATTERN, text)[-4:])
    shift.require_within(effects.mean(), effects.mean())
    # The interval may be wider than that of Welch.
    low.require_within(effects.mean() - 1.1 * half_width, effects.mean() - half_width)
    high.require_within(effects.mean() + half_width, effects.mean() + 1.1 * half_width)


def check_frequency(truth, text, statement, _):
    condition = re.search("where (.*) went", text)[1]
    require_figures(text, *(select_rows(X, condition).mean() for X in (truth.X_fit, truth.X)))


def select_segment(truth, segment_text):
    return select_rows(truth.X, re.search("where (.*), the ", segment_text)[1])


def check_segment(truth, text, statement, _):
    row_mask = select_segment(truth, text)
    losses = truth.compute_losses()
    require(f"the {row_mask.sum():,} rows" in text, "the row count is wrong")
    require_figures(text, losses[row_mask].mean(), losses[~row_mask].mean())


def check_segment_confirmed(truth, text, statement, segment_text):
    row_mask = select_segment(truth, segment_text)
    losses = truth.compute_losses()
    order = np.random.default_rng(0).permutation(len(losses))
    rng = np.random.default_rng(0)
    for _ in range(4):  # the seeded splits
        for half in np.array_split(order[rng.permutation(len(order))], 2):
            with suppress(FalseStatementError):
                require_figures(text, *losses[half].groupby(~row_mask[half]).mean())
                return
    require(False, "no half has these figures")


def check_expected_errors(truth, text, statement, segment_text):
    totals = sum_terms(truth.X, truth.slopes)[select_segment(truth, segment_text)]
    require_figures(text, expit(-totals.abs()).mean())


def check_undecided(truth, text, statement, _):
    for name in statement.features:
        require(name in text and truth.compute_z_score(name) < 3.5, f"{name} is backed")
    check_share(truth, text, statement, None)


def check_seen_at_fit(truth, text, statement, _):
    require_figures(text, len(truth.X.merge(truth.X_fit)))


CHECKS = {
    "LeakFound": check_leak,
    "DirectionContradicted": check_contradicted,
    "EffectUnconfirmed": check_unconfirmed,
    "BackingLost": check_backing_lost,
    "EffectShare": check_share,
    "ErrorWithoutEffect": check_error_without,
    "MeanScores": check_mean_scores,
    "ScoreShift": check_shift,
    "FrequencyChange": check_frequency,
    "SegmentError": check_segment,
    "SegmentConfirmed": check_segment_confirmed,
    "ExpectedErrorRate": check_expected_errors,
    "UndecidedFeatures": check_undecided,
    "RowsSeenAtFit": check_seen_at_fit,
}


def iter_truths():
    for is_regression in (False, True):
        fit_rows = simulate_rows(0, 1000, is_regression=is_regression)
        later_rows = simulate_rows(1, is_later=True, is_regression=is_regression)
        yield Truth(FAULTY_SLOPES, is_regression, *fit_rows, *later_rows)
    X, y = simulate_rows(0, 200)
    X = X.assign(copy=y)
    yield Truth({"cause": 1, "noise": 0.2, "copy": 3}, False, X, y, X[:150], y[:150])


@cache
def list_occurrences():
    """Return the truth, the wording, the statement and its segment's text, for every statement."""
    occurrences = []
    for truth in iter_truths():
        model = create_model(truth.slopes, is_regression=truth.is_regression)
        scale = "value" if truth.is_regression else "log-odds"
        explainer = fit_explainer(model, truth.X_fit, truth.y_fit, scale=scale)
        review = explainer.review_model(truth.X, truth.y)
        view_model = review.build_view_model()
        printed_text = " ".join(review.to_text().split())
        segment_text = None
        for statement in view_model.list_statements():
            text = statement.render_text(view_model.wording)
            assert text in printed_text
            segment_text = text if type(statement).__name__ == "SegmentError" else segment_text
            occurrences.append((truth, view_model.wording, statement, segment_text))
    return occurrences


def check_statement(truth, wording, statement, segment_text):
    CHECKS[type(statement).__name__](truth, statement.render_text(wording), statement, segment_text)


def test_the_oracle_knows_and_meets_every_kind():
    kinds = {statement_type.__name__ for statement_type in ReviewStatement.__subclasses__()}
    assert CHECKS.keys() == kinds == {type(item[2]).__name__ for item in list_occurrences()}


def test_every_statement_is_true():
    for occurrence in list_occurrences():
        check_statement(*occurrence)


def test_a_wrong_figure_is_rejected():
    for truth, wording, statement, segment_text in list_occurrences():
        for name, value in vars(statement).items():
            if isinstance(value, float) or name.endswith("count"):
                mutant = replace(statement, **{name: type(value)(value / 2 + 0.07)})
                if mutant.render_text(wording) != statement.render_text(wording):
                    with pytest.raises(FalseStatementError):
                        check_statement(truth, wording, mutant, segment_text)
