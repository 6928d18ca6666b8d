"""The page's form, name and answer always describe the same row, and no edit is lost."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from xai_causal import Explainer
from xai_causal.serve import create_app
from xai_causal.serve import page as page_module

STORED_ROWS = {
    "ann": {"income": "900", "debts": "4", "savings": "20"},
    "bob": {"income": "2600", "debts": "1", "savings": "70"},
}


def predict_probability(rows):
    margin = (rows.income - 1500) / 400 - (rows.debts - 2) / 2 + rows.savings.fillna(0) / 100
    return 1 / (1 + np.exp(-margin))


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.fixture(scope="module")
def labeled_explainer(template_directory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.integers(5, 30, 120) * 100, "debts": rng.integers(0, 6, 120)})
    X["savings"] = rng.choice([20, 40, 70, np.nan], 120)
    columns = {"income": {"label": "monthly pay", "unit": "${}"}, "debts": {"label": "open loans"}}
    return Explainer(
        predict_probability,
        task="classification",
        pairs=20,
        discovery={"bootstrap": 0},
        labels={"columns": columns},
        templates=template_directory,
    ).fit(X)


@pytest.fixture(scope="module")
def lookup_client(labeled_explainer, start_server):
    rows = pd.DataFrame.from_dict(STORED_ROWS, orient="index").astype(int)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XAI_CAUSAL_TOKEN", raising=False)
        app = create_app(labeled_explainer, rows=rows)
    with start_server(app) as client:
        yield client


def open_page(browser, client):
    page = browser.new_page(viewport={"width": 360, "height": 640})
    page.set_default_timeout(10_000)
    page.goto(str(client.base_url))
    return page


@pytest.fixture
def page(browser, lookup_client):
    """Return the page in each browser, for the behavior of the history."""
    return open_page(browser, lookup_client)


@pytest.fixture
def chromium_page(chromium, lookup_client):
    with open_page(chromium, lookup_client) as page:
        yield page


def get_field(page, name):
    return page.locator(f"[name={name}]")


def read_fields(page):
    return {name: get_field(page, name).input_value() for name in STORED_ROWS["ann"]}


def wait_for_response(page):
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()
    wait_for_response(page)


def look_up_row(page, row_id):
    page.locator("#find").fill(row_id)
    click_button(page, "Find")


def assert_stored_row_is_shown(page, row_id):
    expect(page.locator("h1")).to_contain_text(row_id)
    assert read_fields(page) == STORED_ROWS[row_id]
    expect(page.locator("#find")).to_have_value("")
    expect(page.locator(".outdated")).to_be_hidden()


def get_headline(explainer, row, **options):
    return explainer.explain(row, **options).to_text().splitlines()[0]


def test_clear_removes_the_row_and_back_restores_it(page, labeled_explainer):
    look_up_row(page, "ann")
    page.get_by_role("link", name="Clear").click()
    wait_for_response(page)
    assert set(read_fields(page).values()) == {""}
    expect(page.locator("h1")).to_have_count(0)
    page.evaluate("history.back()")
    assert_stored_row_is_shown(page, "ann")

    page.get_by_role("link", name="Clear").click()
    get_field(page, "income").fill("2600")
    click_button(page, "Explain")
    expected = get_headline(labeled_explainer, {"income": 2600}, unknown=["debts", "savings"])
    expect(page.locator("h1")).to_have_text(expected)
    expect(page.locator(".change")).to_have_count(0)


def test_back_and_forward_show_each_row_with_its_own_answer(page):
    look_up_row(page, "ann")
    look_up_row(page, "bob")
    get_field(page, "debts").fill("5")
    click_button(page, "Explain")
    expect(page.locator("h1")).not_to_contain_text("bob")
    for step, row_id in [(-1, "bob"), (-1, "ann"), (1, "bob")]:
        page.locator("#find").fill("someone else")
        page.evaluate(f"history.go({step})")
        assert_stored_row_is_shown(page, row_id)


def test_reload_keeps_the_row_and_opening_the_url_does_not(chromium_page):
    look_up_row(chromium_page, "ann")
    chromium_page.reload()
    assert_stored_row_is_shown(chromium_page, "ann")
    chromium_page.goto(chromium_page.url)
    wait_for_response(chromium_page)
    assert set(read_fields(chromium_page).values()) == {""}


def test_failed_back_leaves_no_other_row(chromium_page):
    look_up_row(chromium_page, "ann")
    look_up_row(chromium_page, "bob")
    chromium_page.route("**/*", lambda route: route.abort())
    chromium_page.evaluate("history.back()")
    expect(chromium_page.get_by_role("alert")).to_contain_text("did not answer")
    expect(chromium_page.locator("h1")).to_have_count(0)
    assert set(read_fields(chromium_page).values()) == {""}


def test_apply_keeps_the_name_and_other_edits(chromium_page):
    look_up_row(chromium_page, "ann")
    button = chromium_page.get_by_role("button", name="Apply").first
    suggestion = json.loads(button.get_attribute("value"))
    other_name = next(name for name in STORED_ROWS["ann"] if name not in suggestion)
    get_field(chromium_page, other_name).fill("3")
    click_button(chromium_page, "Apply")
    assert read_fields(chromium_page) == STORED_ROWS["ann"] | suggestion | {other_name: "3"}
    expect(chromium_page.locator("h1")).to_contain_text("ann")
    expect(chromium_page.locator(".modified")).to_contain_text("Monthly pay")


def test_edit_during_a_request_is_kept_and_marks_the_answer_outdated(chromium_page):
    look_up_row(chromium_page, "ann")
    pending_routes = []
    chromium_page.route("**/*", lambda route: pending_routes.append(route))
    with chromium_page.expect_request("**/*"):
        chromium_page.get_by_role("button", name="Explain").click()
    get_field(chromium_page, "income").fill("12")
    pending_routes[0].continue_()
    wait_for_response(chromium_page)
    chromium_page.keyboard.type("00")
    expect(get_field(chromium_page, "income")).to_have_value("1200")
    expect(chromium_page.locator(".outdated")).to_be_visible()


@pytest.mark.parametrize("control", ["find", "paste"])
def test_rejected_lookup_or_paste_does_not_block_explain(chromium_page, control):
    look_up_row(chromium_page, "ann")
    chromium_page.get_by_text("Paste a row").click()
    chromium_page.locator(f"#{control}").fill("no\nbody")
    click_button(chromium_page, "Explain")
    expect(chromium_page.get_by_role("alert")).to_be_visible()
    expect(chromium_page.locator(f"#{control}")).not_to_be_empty()
    click_button(chromium_page, "Explain")
    assert_stored_row_is_shown(chromium_page, "ann")


def test_none_checkbox_and_text_replace_each_other(chromium_page):
    look_up_row(chromium_page, "ann")
    checkbox = chromium_page.get_by_role("checkbox", name="has no value")
    checkbox.check()
    expect(get_field(chromium_page, "savings")).to_have_value("")
    get_field(chromium_page, "savings").fill("40")
    expect(checkbox).not_to_be_checked()


@pytest.mark.parametrize(("checkbox_name", "expected"), [("xc-none", None), ("xc-still-none", 20)])
def test_newer_of_none_and_text_applies(lookup_client, labeled_explainer, checkbox_name, expected):
    row = STORED_ROWS["ann"]
    html = lookup_client.post("/", data=row | {checkbox_name: "savings"}).text
    assert (" checked>" in html) == (expected is None)
    assert get_headline(labeled_explainer, row | {"savings": expected}) in html


def test_blank_field_is_named_as_the_reason_for_no_suggestions(lookup_client):
    assert "need every field" not in lookup_client.post("/", data=STORED_ROWS["ann"]).text
    html = lookup_client.post("/", data=STORED_ROWS["ann"] | {"debts": ""}).text
    assert "need every field. Blank: Open loans." in html


def test_all_invalid_fields_are_reported_by_label(lookup_client):
    response = lookup_client.post("/", data={"income": "a", "debts": "b", "savings": "9" * 1001})
    assert response.status_code == 422
    assert set(re.findall(r'role="alert">(.*?)<', unescape(response.text))) == {
        "Monthly pay needs a number, not 'a'.",
        "Open loans needs a number, not 'b'.",
        "savings: Must have at most 1,000 characters.",
    }


def test_all_missing_values_that_the_model_rejects_are_reported_by_label(lookup_client):
    form_data = {"income": "", "debts": "", "savings": "20", "xc-none": ["income", "debts"]}
    response = lookup_client.post("/", data=form_data)
    assert response.status_code == 422
    assert set(re.findall(r'role="alert">(.*?)<', unescape(response.text))) == {
        "The model cannot do without a value of Monthly pay.",
        "The model cannot do without a value of Open loans.",
    }


@pytest.mark.parametrize(
    ("form_data", "expected", "status"),
    [
        ({"income": "1,700"}, "1700", 200),
        ({"income": "-$1,700.50"}, "-1700.50", 200),
        ({"income": "1,70"}, "1,70", 422),
        ({"income": "0,700"}, "0,700", 422),
        ({"xc-paste": "income\tdebts\n1,700\t2"}, "1700", 200),
        ({"xc-paste": "Income;debts\n1,700;2"}, "1.700", 200),
    ],
)
def test_number_may_be_written_as_the_page_prints_it(lookup_client, form_data, expected, status):
    response = lookup_client.post("/", data=form_data)
    assert response.status_code == status
    assert re.search(r'name="income".*? value="(.*?)"', response.text)[1] == expected


def test_form_is_one_tap_from_any_part_of_the_answer_on_a_phone(chromium_page):
    look_up_row(chromium_page, "ann")
    expect(chromium_page.locator("h1")).to_be_in_viewport()
    chromium_page.locator("main h2").last.scroll_into_view_if_needed()
    link = chromium_page.get_by_role("link", name="Edit the values")
    expect(link).to_be_in_viewport()
    link.click()
    expect(get_field(chromium_page, "income")).to_be_in_viewport()
    assert_stored_row_is_shown(chromium_page, "ann")


def test_edited_words_apply_without_a_restart(lookup_client, template_directory):
    form_data = STORED_ROWS["ann"] | {"debts": "99"}
    assert "Really?" not in lookup_client.post("/", data=form_data).text
    (template_directory / "words").mkdir()
    words = "{% macro field_outside() %}Really?{% endmacro %}"
    words += "{% macro field_unseen() %}Really?{% endmacro %}"
    (template_directory / "words" / "explanation.jinja").write_text(words)
    assert "Really?" in lookup_client.post("/", data=form_data).text


def test_explanation_script_runs_and_is_told_of_each_answer(
    chromium, lookup_client, template_directory, monkeypatch
):
    script = 'addEventListener("xc-update", event => { event.target.dataset.seen = "yes"; });'
    (template_directory / "extra.js").write_text(script)
    monkeypatch.setattr(page_module, "EXPLANATION_SCRIPTS", ("extra.js",))
    with open_page(chromium, lookup_client) as page:
        look_up_row(page, "ann")
        expect(page.locator("main")).to_have_attribute("data-seen", "yes")
