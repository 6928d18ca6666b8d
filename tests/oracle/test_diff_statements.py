"""Guarantee 11 for `explain_change` and `compare_models`: each statement is read back.

The models are linear on the scale of the attributions, so Shapley values have a closed form.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest, linregress, ttest_rel

import xai_causal as xc
from tests.inspection.diff_cases import (
    CHALLENGER_SLOPES,
    CHAMPION_SLOPES,
    X_FIT,
    fit_linear_explainer,
)
from tests.inspection.review_cases import create_model, fit_explainer, simulate_rows, sum_terms
from tests.oracle.reading import (
    FalseStatementError,
    parse_figure,
    require,
    require_figures,
)
from xai_causal.inspection.diff.change_view_model import ChangeViewModel
from xai_causal.inspection.diff.comparison_view_model import ComparisonViewModel
from xai_causal.inspection.diff.wording import DiffStatement

pytestmark = pytest.mark.xdist_group("diff oracle")
ROLES = ("champion", "challenger")


@dataclass(frozen=True)
class Truth:
    """Each pair holds the champion or the earlier row, and then the challenger or the later row."""

    slopes: tuple
    rows: tuple
    y: pd.Series
    is_regression: bool = False
    thresholds: tuple = (0.5, 0.5)

    @property
    def totals(self):
        return list(map(sum_terms, self.rows, self.slopes, strict=True))

    @property
    def scores(self):
        return self.totals if self.is_regression else list(map(expit, self.totals))

    @property
    def classes(self):
        pairs = zip(self.totals, self.thresholds, strict=True)
        return [(total >= logit(threshold)).astype(int) for total, threshold in pairs]

    @property
    def losses(self):
        predictions = self.totals if self.is_regression else self.classes
        return [(prediction - self.y).abs() for prediction in predictions]

    @property
    def effects(self):
        names = list(self.slopes[0] | self.slopes[1])
        return [
            (rows[names] - X_FIT.reindex(columns=names).mean().fillna(0))
            * pd.Series(slopes).reindex(names, fill_value=0)
            for rows, slopes in zip(self.rows, self.slopes, strict=True)
        ]

    @property
    def shares(self):
        return [effects.abs().mean() / effects.abs().mean().sum() for effects in self.effects]


def read_names(truth, text):
    return [word for word in re.findall(r"\w+", text) if word in truth.rows[0]]


def check_score(truth, text):
    before, after = (scores.item() for scores in truth.scores)
    require_figures(text, before, after)
    require(("fell" if after > before else "rose") not in text, text)


def check_decision(truth, text):
    require_figures(text, *dict.fromkeys(classes.item() for classes in truth.classes))


def check_changed_count(truth, text):
    before, after = (rows[list(truth.slopes[0])].iloc[0] for rows in truth.rows)
    require_figures(text, (before != after).sum(), len(before))


def check_unusual_value(truth, text):
    (name,) = read_names(truth, text)
    value = truth.rows[text.startswith("After")][name].item()
    require("outside" in text and not X_FIT[name].min() <= value <= X_FIT[name].max(), text)


def check_flip_count(truth, text):
    is_flipped = truth.classes[0] != truth.classes[1]
    require_figures(text, is_flipped.sum(), len(is_flipped), is_flipped.mean())


def check_flip_direction(truth, text):
    first, second = map(int, re.findall(r"= (\d)", text))
    require_figures(text, ((truth.classes[0] == first) & (truth.classes[1] == second)).sum())


def check_flip_winners(truth, text):
    champion, challenger = truth.losses
    require_figures(text, (champion < challenger).sum(), (challenger < champion).sum())


def check_flip_drivers(truth, text):
    directions = truth.classes[1] - truth.classes[0]
    totals = (truth.effects[1] - truth.effects[0]).mul(directions, axis=0).sum()
    names = read_names(truth, text)
    require(names == list(totals[totals > 0].nlargest(len(names)).index), text)


def check_better_model(truth, text):
    champion, challenger = truth.losses
    if truth.is_regression:
        p_value = ttest_rel(champion, challenger).pvalue
    else:
        p_value = binomtest((champion > challenger).sum(), (champion != challenger).sum()).pvalue
    winner = ROLES[int(challenger.mean() < champion.mean())]
    require((winner if p_value < 0.05 else "Neither") in text, text)


def check_weight(truth, text):
    gains = (truth.shares[1] - truth.shares[0])[read_names(truth, text)]
    require((gains > 0).all() if "larger" in text else (gains < 0).all(), text)


def check_reader(truth, text):
    index = int("challenger" in text)
    expected = truth.slopes[index].keys() - truth.slopes[1 - index].keys()
    require(set(read_names(truth, text)) == expected, text)


def check_backing(truth, text):
    verdicts = re.search(r": (.+) in the champion, (.+) in the challenger", text).groups()
    for name in read_names(truth, text):
        for verdict, slopes in zip(verdicts, truth.slopes, strict=True):
            require((verdict == "not read") == (name not in slopes), text)
            if name in slopes and "copy" not in truth.rows[0]:  # a leak screens off every fact
                fit = linregress(slopes[name] * truth.rows[0][name], truth.y)
                z_score = fit.slope / fit.stderr
                is_true = {"contradicted": z_score < -2, "not confirmed": abs(z_score) < 3}
                require(is_true.get(verdict, z_score > 2), text)


def check_leak(truth, text):
    (name,) = read_names(truth, text)
    require(name in truth.slopes["challenger" in text], text)
    require(truth.rows[0][name].equals(truth.y), text)


CHECKS = {
    "ScoreMoved": check_score,
    "DecisionMoved": check_decision,
    "ThresholdsDiffer": lambda truth, text: require_figures(text, *truth.thresholds),
    "FeaturesChanged": check_changed_count,
    "UnusualValue": check_unusual_value,
    "FlipCount": check_flip_count,
    "FlipDirection": check_flip_direction,
    "FlipWinners": check_flip_winners,
    "FlipDrivers": check_flip_drivers,
    "Accuracies": lambda truth, text: require_figures(
        text, *(1 - losses.mean() for losses in truth.losses)
    ),
    "PredictionGap": lambda truth, text: require_figures(
        text, (truth.totals[0] - truth.totals[1]).abs().mean()
    ),
    "MeanErrors": lambda truth, text: require_figures(
        text, *(losses.mean() for losses in truth.losses)
    ),
    "BetterModel": check_better_model,
    "WeightMoved": check_weight,
    "ReadByOneModel": check_reader,
    "BackingDiffers": check_backing,
    "LeakRead": check_leak,
}


@cache
def list_results():
    """Return each result with its truth."""
    results = []
    for is_regression, threshold in ((False, 0.6), (True, None)):
        X, y = simulate_rows(1, 400, is_regression=is_regression)
        champion = fit_linear_explainer("champion", is_regression=is_regression)
        challenger = fit_linear_explainer(
            "challenger", is_regression=is_regression, threshold=threshold
        )
        truth = Truth((CHAMPION_SLOPES, CHALLENGER_SLOPES), (X, X), y, is_regression, (0.5, 0.6))
        comparison = xc.compare_models(champion, challenger, X, y)
        results.append((truth, comparison))
        for index in range(4):
            row = X.iloc[[index]]
            results.append((replace(truth, rows=(row, row)), comparison.explain(row)))
            later_row = row.assign(cause=-row.cause, noise=row.noise + 3 * index)
            row_truth = Truth((CHAMPION_SLOPES,) * 2, (row, later_row), y, is_regression)
            results.append((row_truth, champion.explain_change(row, later_row)))

    X, y = simulate_rows(0, 400)
    X = X.assign(copy=y)
    slopes = {"cause": 1.0, "copy": 3.0}
    leaking = fit_explainer(create_model(slopes), X[list(slopes)], y, scale="log-odds")
    comparison = xc.compare_models(fit_linear_explainer("champion"), leaking, X, y)
    return [*results, (Truth((CHAMPION_SLOPES, slopes), (X, X), y), comparison)]


@cache
def list_occurrences():
    occurrences = []
    for truth, result in list_results():
        if isinstance(result, xc.ScoreChange):
            view = ChangeViewModel(result, None)
            statements = view.list_summary() + view.list_cautions()
        else:
            view = ComparisonViewModel(result, None)
            statements = [*view.leaks, *view.summary, *view.flip_details]
            statements += view.weight_changes + view.backing_changes
        printed_text = " ".join(result.to_text().split())
        assert all(text in printed_text for text in view.wording.render_statements(statements))
        occurrences += [(truth, view.wording, statement) for statement in statements]
    return occurrences


def check_statement(truth, wording, statement):
    CHECKS[type(statement).__name__](truth, statement.render_text(wording))


def test_the_oracle_knows_and_meets_every_kind():
    kinds = {statement_type.__name__ for statement_type in DiffStatement.__subclasses__()}
    assert CHECKS.keys() == kinds == {type(item[2]).__name__ for item in list_occurrences()}


def test_every_statement_is_true():
    for occurrence in list_occurrences():
        check_statement(*occurrence)


def test_a_wrong_figure_is_rejected():
    for truth, wording, statement in list_occurrences():
        for name, value in vars(statement).items():
            if isinstance(value, float) or name.endswith("count"):
                mutant = replace(statement, **{name: type(value)(value + 7)})
                if mutant.render_text(wording) != statement.render_text(wording):
                    with pytest.raises(FalseStatementError):
                        check_statement(truth, wording, mutant)


def test_printed_effects_are_true_and_add_up():
    for truth, result in list_results():
        if not isinstance(result, xc.ScoreChange):
            continue
        expected = (truth.effects[1] - truth.effects[0]).iloc[0]
        total = (truth.totals[1] - truth.totals[0]).item()
        expected = {**expected, "Baseline": total - expected.sum(), "Total": total}
        rows = ChangeViewModel(result, None).list_effect_rows()
        figures = [parse_figure(row.figure) for row in rows]
        for row, figure in zip(rows, figures, strict=True):
            assert figure.value == pytest.approx(expected[row.title], abs=figure.step)
        assert sum(figure.value for figure in figures[:-1]) == pytest.approx(figures[-1].value)


def test_printed_shares_are_true():
    truth, comparison = list_results()[0]
    for row in ComparisonViewModel(comparison, None).list_share_rows():
        for figure, shares in zip(row.figures, truth.shares, strict=True):
            require_figures(figure.replace("not read", "0.000"), shares[row.title])
