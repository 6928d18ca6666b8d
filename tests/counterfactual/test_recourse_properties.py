"""For any row and any constraints, each counterfactual is valid and satisfies the constraints."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

THRESHOLD = 30
ROW_COUNT = 600
NUMERIC_COLUMNS = ["hours", "income", "debt"]
PLANS = ["basic", "plus", "gold"]

numeric_columns = st.sampled_from(NUMERIC_COLUMNS)
column_lists = st.lists(st.sampled_from([*NUMERIC_COLUMNS, "plan"]), max_size=2, unique=True)
value_ranges = st.tuples(st.integers(0, 30), st.integers(30, 70))
recourse_options = st.fixed_dictionaries(
    {
        "fixed": column_lists,
        "actionable": column_lists,
        "directions": st.dictionaries(numeric_columns, st.sampled_from(["up", "down"])),
        "ranges": st.dictionaries(numeric_columns, value_ranges),
        "allowed": st.fixed_dictionaries({"plan": st.lists(st.sampled_from(PLANS), min_size=1)}),
        "margin": st.sampled_from([None, 0]),
        "count": st.integers(1, 4),
        "max_columns": st.integers(1, 3),
        "propagate": st.booleans(),
    }
)


def predict_score(frame):
    return frame.income - frame.debt + 8.0 * (frame.plan == "gold") + 5 * frame.is_member


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    hours = rng.integers(10, 50, ROW_COUNT)
    columns = {
        "hours": hours,
        "income": hours + rng.integers(5, 20, ROW_COUNT),
        "debt": rng.integers(0, 40, ROW_COUNT),
        "plan": rng.choice(PLANS, ROW_COUNT),
        "is_member": rng.integers(2, size=ROW_COUNT),
    }
    return pd.DataFrame(columns)


def check_edit(edit, options):
    assert edit.column not in [*options["fixed"], "is_member"]
    assert options["propagate"] or not edit.follows
    if direction := options["directions"].get(edit.column):
        assert (edit.after > edit.before) == (direction == "up")
    if value_range := options["ranges"].get(edit.column):
        assert value_range[0] <= edit.after <= value_range[1]
    if edit.column == "plan":
        assert edit.after in options["allowed"]["plan"]


def test_counterfactuals_satisfy_all_constraints(fit_with_graph, applicants):
    explainer = fit_with_graph(
        predict_score, applicants, [("hours", "income")], threshold=THRESHOLD, protected="is_member"
    )
    checked_edits = []

    @seed(0)
    @settings(max_examples=60, deadline=None, database=None)
    @given(row_index=st.integers(0, ROW_COUNT - 1), options=recourse_options)
    def check_recourse(row_index, options):
        row = applicants.iloc[row_index]
        changes = explainer.recourse(row, **options)
        assert len(changes) <= options["count"]
        for change in changes:
            margins = [predict_score(values) - THRESHOLD for values in (row, change.row)]
            assert margins[0] * margins[1] <= 0
            changed_columns = {name for name in row.index if change.row[name] != row[name]}
            assert changed_columns == {edit.column for edit in change.edits}
            intervened = {edit.column for edit in change.edits if not edit.follows}
            assert 1 <= len(intervened) <= options["max_columns"]
            assert change.advice == (intervened <= set(options["actionable"]))
            for edit in change.edits:
                check_edit(edit, options)
            checked_edits.extend(change.edits)

    check_recourse()
    # An empty result satisfies every constraint, so the examples must include real edits.
    assert len(checked_edits) >= 30
    assert any(edit.follows for edit in checked_edits)
