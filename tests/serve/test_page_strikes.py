"""Striking points on the served page, whose answers replace each other without a reload."""

from playwright.sync_api import expect

from xai_causal.serve import create_app


def test_each_new_answer_can_be_struck_and_starts_unstruck(
    chromium, titanic, titanic_explainer, start_server, monkeypatch
):
    monkeypatch.delenv("XAI_CAUSAL_TOKEN", raising=False)
    app = create_app(titanic_explainer, rows=titanic[:30])
    with start_server(app) as client, chromium.new_page() as page:
        page.goto(str(client.base_url))
        for row_id in ("25", "2"):
            page.locator("#find").fill(row_id)
            page.get_by_role("button", name="Find", exact=True).click()
            expect(page.locator(".claim h1")).to_contain_text(
                f"Passenger {row_id}:", timeout=20_000
            )
            assert page.locator("[data-status=struck]").count() == 0
            page.get_by_label("Strike point 1").check()
            expect(page.locator(".claim [role=status]")).to_contain_text("Without what you struck")
