"""The served page shows the letter for the row on screen, and prints it without the notices."""

from playwright.sync_api import expect

from tests.serve.test_page import submit_form


def test_the_printed_letter_has_no_notice_and_no_argument(chromium, client, explainer, row):
    page = chromium.new_page()
    page.goto(str(client.base_url))
    submit_form(page, row)
    page.get_by_text("The letter for this").click()
    expect(page.locator(".notices")).to_contain_text("`favorable` is not set")
    expected_words = explainer.explain(row).to_text(style="letter").replace(" - ", " ").split()
    assert page.locator("#letter").inner_text().split() == expected_words

    page.evaluate("() => { window.print = () => {}; }")
    page.get_by_role("button", name="Print the letter").click()
    page.emulate_media(media="print")
    assert page.locator("body").inner_text().split() == expected_words
    page.close()
