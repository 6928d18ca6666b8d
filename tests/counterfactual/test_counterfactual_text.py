import runpy
from pathlib import Path


def render_text(explainer, row, **options):
    return " ".join(explainer.explain(row, **options).to_text().split())


def test_what_if_text_reports_side_effects_and_extrapolation(titanic_config_explainer, passengers):
    text = render_text(titanic_config_explainer, passengers.iloc[24], what_if={"Pclass": 2})
    assert "If class were second instead of third (which takes fare to £" in text
    assert "the model would predict “survives”" in text
    assert "outside the range" not in text
    assert "fare outside the range" in render_text(
        titanic_config_explainer, passengers.iloc[24], what_if={"Fare": 900}
    )


def test_only_actionable_columns_are_worded_as_advice(titanic_config_explainer, passengers):
    row, advice = passengers.iloc[24], "For the model to predict “survives” ("
    assert advice not in render_text(titanic_config_explainer, row, recourse=True)
    text = render_text(
        titanic_config_explainer, row, recourse={"actionable": "Pclass", "margin": 0}
    )
    assert advice in text and "change class from third to second" in text


def test_failed_search_differs_from_satisfied_goal(titanic_config_explainer, passengers):
    row = passengers.iloc[24]
    assert "found no" in render_text(
        titanic_config_explainer, row, recourse={"fixed": list(passengers)}
    )
    assert "No change is needed" in render_text(titanic_config_explainer, row, recourse={"to": 0})


def test_the_lending_example_gives_advice(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "lending.py", run_name="__main__")
    assert "For the model to predict “approved” (" in " ".join(capsys.readouterr().out.split())
