"""Tests of the root page, both as an HTTP form and in browsers."""

import json
import re
from html.parser import HTMLParser

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

from xai_causal import Explainer
from xai_causal.serve import create_app
from xai_causal.serve.errors import build_busy_error
from xai_causal.serve.request_queue import RequestQueue


def parse_elements(html):
    """Return each element's attributes, with its tag name under the key "tag"."""
    start_tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: start_tags.append(dict(attributes, tag=tag))
    parser.feed(html)
    return start_tags


def get_probability_text(explanation):
    return re.search(r"at \S+%", explanation.to_text()).group()


@pytest.fixture
def page(browser, client):
    browser_page = browser.new_page(viewport={"width": 360, "height": 640})
    browser_page.set_default_timeout(10_000)
    browser_page.goto(str(client.base_url))
    return browser_page


def format_input(value):
    return "true" if value is True else str(value)


def fill_form(page, row):
    for name, value in row.items():
        field = page.get_by_label(name, exact=True)
        if name in ("home", "insured"):
            field.select_option(format_input(value))
        else:
            field.fill(format_input(value))


def submit_form(page, row):
    fill_form(page, row)
    page.get_by_role("button", name="Explain").press("Enter")


def test_empty_field_is_unknown_and_none_is_missing(client, explainer, row):
    unknown = explainer.explain(row, unknown="income")
    missing = explainer.explain(row | {"income": None})
    assert get_probability_text(unknown) != get_probability_text(missing)
    assert get_probability_text(unknown) in client.post("/", data=row | {"income": ""}).text
    assert (
        get_probability_text(missing)
        in client.post("/", data=row | {"income": "", "xc-none": "income"}).text
    )


def test_fields_are_ordered_by_feature_importance(client):
    fields = [
        element["name"]
        for element in parse_elements(client.get("/").text)
        if element["tag"] in ("input", "select")
    ]
    assert set(fields[:2]) == {"income", "open debts"}


def test_pasted_row_may_be_json_or_delimited(client, explainer, row):
    values = list(map(str, row.values()))
    tab_separated_line = "\t".join(["its id", *values])
    csv_with_header = f"{';'.join(row)}\r\n{';'.join(values)}"
    for pasted in (json.dumps(row), tab_separated_line, csv_with_header):
        assert (
            get_probability_text(explainer.explain(row))
            in client.post("/", data={"xc-paste": pasted}).text
        )


def test_row_lookup_requires_the_rows_option(client, explainer, loans, start_server):
    assert 'name="xc-find"' not in client.get("/").text
    assert client.post("/", data={"xc-find": "secret-3"}).status_code == 404
    with start_server(create_app(explainer, rows=loans)) as lookup_client:
        assert "secret" not in lookup_client.get("/").text
        html = lookup_client.post("/", data={"xc-find": "Secret-3"}).text
    assert get_probability_text(explainer.explain(loans.iloc[3])) in html


def test_invalid_field_is_marked_and_escaped(client, row):
    response = client.post("/", data=row | {"income": '"><script>x</script>'})
    tags = [element["tag"] for element in parse_elements(response.text)]
    assert response.status_code == 422
    assert [
        element["name"] for element in parse_elements(response.text) if "aria-invalid" in element
    ] == ["income"]
    empty_form_tags = [element["tag"] for element in parse_elements(client.get("/").text)]
    assert (tags.count("script"), tags.count("b")) == (empty_form_tags.count("script"), 0)


def test_unsupported_missing_value_marks_its_field(browser, loans, start_server):
    from sklearn.linear_model import Ridge

    X = loans[["income", "open debts"]]
    model = Ridge().fit(X, X.sum(axis=1))
    incomplete_rows = X.assign(income=X.income.mask(X.index == 0))
    explainer = Explainer(model, discovery={"bootstrap": 0}).fit(incomplete_rows[1:])
    with start_server(create_app(explainer, rows=incomplete_rows)) as client:
        page = browser.new_page()
        page.goto(str(client.base_url))
        page.locator("summary").click()
        page.locator("#paste").fill(json.dumps({"income": "∅", "open debts": 2}))
        page.get_by_role("button", name="Explain").click()
        expect(page.locator("[aria-invalid]")).to_have_attribute("name", "income")


def test_field_error_is_visible_and_focused(page, row):
    submit_form(page, row | {"opened": "soon"})
    expect(page.locator(".field:has([name=opened]) [role=alert]")).to_be_in_viewport()
    expect(page.locator("[name=opened]")).to_be_focused()
    expect(page.locator("[name=income]")).to_have_value("41.5")


def test_out_of_range_number_gets_a_warning_and_ignores_the_mouse_wheel(page, row):
    fill_form(page, row | {"open debts": -7})
    page.locator("[name='open debts']").click()
    page.mouse.wheel(0, 120)
    page.keyboard.press("Enter")
    expect(page.locator(".field:has([name='open debts']) .caution")).to_contain_text("outside")
    expect(page.locator("[name='open debts']")).to_have_value("-7")


def test_a_suggestion_is_applied_and_back_undoes_it(page, explainer, row):
    explanation = explainer.explain(row, recourse=True)
    submit_form(page, row)
    page.get_by_role("button", name="Apply").first.click()
    prediction_cells = page.locator(".change .total td")
    expect(prediction_cells).to_have_count(2)
    assert [re.search(r"(\d+)%", text)[1] for text in prediction_cells.all_inner_texts()] == [
        f"{100 * result.score:.0f}" for result in (explanation, explanation.recourse[0])
    ]
    page.evaluate("history.back()")
    expect(prediction_cells).to_have_count(0)
    expect(page.locator("main")).to_contain_text(get_probability_text(explanation))
    assert {name: page.locator(f"[name='{name}']").input_value() for name in row} == {
        name: format_input(value) for name, value in row.items()
    }


def test_the_keyboard_scrolls_the_report(page, row):
    submit_form(page, row)
    expect(page.locator("h1")).to_be_in_viewport()
    for _ in range(2):
        page.keyboard.press("PageDown")
    expect(page.locator("h1")).not_to_be_in_viewport()


def test_busy_error_is_shown_and_keeps_the_form_data(page, row, monkeypatch):
    async def raise_busy_error(*_):
        raise build_busy_error()

    monkeypatch.setattr(RequestQueue, "run_task", raise_busy_error)
    submit_form(page, row)
    expect(page.get_by_role("alert")).to_have_text(build_busy_error().detail)
    expect(page.locator("[name=income]")).to_have_value("41.5")


def test_print_layout_includes_the_full_report(chromium, client, row):
    page = chromium.new_page()
    page.goto(str(client.base_url))
    submit_form(page, row)
    page.wait_for_selector("h1")
    page.emulate_media(media="print")
    assert not page.locator("form").is_visible()
    page_count = len(re.findall(rb"/Type /Page\b", page.pdf(width="180mm", height="50mm")))
    page_height_pixels = 50 / 25.4 * 96
    assert page_count >= page.locator("main").bounding_box()["height"] / page_height_pixels > 3


def test_without_javascript_under_a_prefix_with_a_token(chromium, explainer, start_server, row):
    service = FastAPI()
    service.mount("/why", create_app(explainer, token="sesame"))
    with start_server(service) as client:
        assert client.get("/why/health").is_success
        credentials = {"username": "", "password": "sesame"}
        page = chromium.new_page(java_script_enabled=False, http_credentials=credentials)
        page.goto(f"{client.base_url}/why/")
        submit_form(page, row)
        assert page.locator("h1").inner_text() == explainer.explain(row).to_text().splitlines()[0]
        with page.expect_response("**/why/openapi.json") as response:
            page.get_by_text("OpenAPI").click()
        assert response.value.json()["servers"] == [{"url": "/why"}]
