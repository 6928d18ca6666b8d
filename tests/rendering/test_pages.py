"""The HTML pages in a headless browser, and the output directory of a report."""

import re
import signal
from urllib.parse import urlsplit

import pytest

import xai_causal as xc
from tests import zoo

MARKUP_NAMES = {
    "income": "<img src=x onerror=alert(1)>",
    "job": "{{ 7 * 7 }} {% raw %}",
    "children": "子どもの数 \"a\" 'b'",
    "owner": "</svg></table>|*x*\x1b[31m",
}
UNSAFE_IDS = ["../../up", "a/b", "A/B", "<script>alert(1)</script>", "山田", "CON", "a#b?c", None]


@pytest.fixture
def open_page(chromium):
    """Yield a function that opens a page. A network request or a browser error fails the test."""
    errors = []

    def record_remote_request(request):
        if urlsplit(request.url).scheme not in ("file", "data"):
            errors.append(request.url)

    def open_checked_page(path, width=360, **options):
        page = chromium.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("request", record_remote_request)
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda error: errors.append(error))
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_checked_page
    assert errors == []


@pytest.fixture(scope="module")
def markup_report(tmp_path_factory):
    X, y = zoo.make_table()
    X = X.assign(job=X.job.replace("clerk", "<b>clerk</b> &amp;")).rename(columns=MARKUP_NAMES)
    outcome = y.gt(0).map({True: "<i>yes</i>", False: "]]>--><no"}).rename("<u>y</u>")
    explainer = xc.Explainer(discovery=zoo.FAST_DISCOVERY).fit(X, outcome)
    output_directory = tmp_path_factory.mktemp("markup") / "report"
    return (
        explainer,
        X,
        xc.write_report(explainer, X[:60], output_directory, ids=[*UNSAFE_IDS, *range(52)]),
    )


@pytest.fixture(scope="module")
def report(titanic, titanic_explainer, tmp_path_factory):
    return xc.write_report(titanic_explainer, titanic[:120], tmp_path_factory.mktemp("report"))


@pytest.mark.parametrize("width", [360, 1200])
def test_page_is_self_contained(open_page, report, width):
    path = report.parent / "rows/25.html"
    page = open_page(path, width, java_script_enabled=False)
    assert path.stat().st_size < 100_000
    assert page.locator("script[src], img").count() == 0
    assert page.locator("h2").all_inner_texts()[:3] == ["For", "Against", "What would change it"]


def test_argument_diagram_matches_the_text(open_page, titanic, titanic_explainer, tmp_path):
    explanation = next(
        explanation
        for explanation in titanic_explainer.explain_many(titanic[:60])
        if all(
            phrase in explanation.to_text() for phrase in ("Against", "The rest", "counts for less")
        )
    )
    (tmp_path / "row.html").write_text(explanation.to_html(), encoding="utf-8")
    page = open_page(tmp_path / "row.html")
    text = " ".join(explanation.to_text().split())
    for side, section in zip((".for", ".against"), text.split(" Against "), strict=True):
        lines = page.locator(
            f"{side} :is(.point > p:not(.weight), .attack, strong)"
        ).all_inner_texts()
        # In the text, the effect interrupts an argument at the end of its first line.
        without_effects = re.sub(r" [+-]\d+", "", section)
        assert lines
        assert all(line in section or line in without_effects for line in lines)
    assert page.locator(".attack").count() > 0
    assert not page.locator(".rest table").is_visible()
    page.locator(".rest summary").click()
    assert page.locator(".rest table").is_visible()


def test_index_filters_rows_and_restores_its_state_from_history(browser, report, titanic):
    page = browser.new_page()
    rows = titanic[:120]
    page.goto(report.as_uri())
    search = page.get_by_role("searchbox")
    visible_rows = page.locator("#entries tbody tr:visible")

    def get_scores():
        return visible_rows.locator("[data-value]").evaluate_all(
            "cells => cells.map(cell => +cell.dataset.value)"
        )

    page.get_by_role("button", name="Chance of survival").press("Enter")
    assert len(get_scores()) == 120
    assert get_scores() == sorted(get_scores())
    for query, count in [
        ("117", 1),
        ("andersson", rows.Name.str.contains("Andersson").sum()),
        ("Sex=male, Pclass=1", len(rows.query("Sex == 'male' and Pclass == 1"))),
        ("nobody here", 0),
    ]:
        search.fill(query)
        assert visible_rows.count() == count
    assert "No row" in page.locator("#found").inner_text()

    search.fill("andersson")
    expected_scores = get_scores()
    visible_rows.locator("a").first.click()
    page.wait_for_url("**/rows/*.html")
    assert "Andersson" in page.locator("h1").inner_text()
    # `go_back` waits for a load event, which Firefox's cache skips. The timer lets `evaluate`
    # return before the navigation destroys its context.
    page.evaluate("setTimeout(() => history.back(), 100)")
    page.wait_for_function(
        "location.pathname.endsWith('index.html') && document.readyState === 'complete'"
    )
    assert (search.input_value(), get_scores()) == ("andersson", expected_scores)
    assert page.locator("[aria-sort=ascending]").inner_text() == "Chance of survival"


def test_search_matches_the_rows_that_pandas_selects(browser, report, titanic, titanic_explainer):
    rows = titanic[:120]
    is_predicted = titanic_explainer.explain_many(rows).to_frame().prediction == 1
    page = browser.new_page()
    page.goto(report.as_uri())
    for query, expected_mask in {
        "Survived = 1": is_predicted,
        "prediction=0,Sex=female": ~is_predicted & (rows.Sex == "female"),
        "male": rows.Sex == "male",
        "female, Pclass = 1": (rows.Sex == "female") & (rows.Pclass == 1),
        "PassengerId=25": rows.PassengerId == 25,
        "Age=22.0": rows.Age == 22,
        "Age=missing": rows.Age.isna(),
        "andersso": rows.Name.str.contains("Andersso"),
        f"Name={rows.Name[1]}": rows.index == 1,
        "[(*": rows.index < 0,
        "Deck=1": rows.index < 0,
    }.items():
        page.get_by_role("searchbox").fill(query)
        ids = page.locator("#entries tbody tr:not([hidden]) a").all_text_contents()
        assert ids == rows.PassengerId[expected_mask].astype(str).tolist(), query
    assert "no column “deck”" in page.locator("#found").inner_text()


@pytest.mark.parametrize("width", [360, 1200])
def test_graph_fits_the_page_and_zooms_to_a_legible_size(open_page, report, width):
    page = open_page(report, width, java_script_enabled=False)
    page.get_by_text("The whole graph as a picture").click()
    assert page.locator(".picture").evaluate(
        "box => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight"
    )
    page.get_by_label("100%").check()
    heights = page.locator("svg text").evaluate_all(
        "nodes => nodes.map(node => node.getBoundingClientRect().height)"
    )
    assert min(heights) >= 11


def test_user_text_is_escaped(open_page, markup_report):
    explainer, X, index = markup_report
    page = open_page(index)
    assert page.locator("img, i, u, td b").count() == 0
    assert page.locator("script").count() == 1
    assert page.locator("#entries a").all_inner_texts()[:7] == UNSAFE_IDS[:7]
    assert len(list(index.parent.glob("rows/*.html"))) == 60
    assert [path.name for path in index.parent.parent.iterdir()] == ["report"]
    for row_index, name in enumerate(UNSAFE_IDS[:7]):
        page.locator("#entries a").nth(row_index).click()
        assert name in page.locator("h1").inner_text()
        assert MARKUP_NAMES["income"] in page.locator(".reasons").inner_text()
        assert page.locator("img, i, u").count() == 0
        assert page.locator("script").count() == 1
        page.go_back()
    explanation = explainer.explain(X.iloc[0])
    assert "\x1b" not in explanation.to_text()
    assert "<img" not in explanation._repr_html_() + explanation.to_markdown().replace("\\<", "")


def test_comparison_and_notebook_fragment_escape_user_text(open_page, markup_report, tmp_path):
    explainer, X, _ = markup_report
    pages = [
        xc.compare(explainer, X[:2], seeds=2).to_html(),
        explainer.explain(X[:1])._repr_html_(),
    ]
    for number, html in enumerate(pages):
        path = tmp_path / f"{number}.html"
        path.write_text(html, encoding="utf-8-sig")
        assert MARKUP_NAMES["income"] in open_page(path).locator(".xc").inner_text()


def test_long_comparison_collapses_its_rows(open_page, titanic, titanic_explainer, tmp_path):
    path = tmp_path / "comparison.html"
    path.write_text(xc.compare(titanic_explainer, titanic[:4], seeds=2).to_html(), "utf-8")
    page = open_page(path)
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).inner_text() == link.inner_text()
    assert page.locator(".row table:visible").count() == 0
    page.locator(".row summary").last.click()
    assert page.locator(".row table:visible").count() == 1


def test_page_discloses_no_other_row(report, titanic):
    names = titanic["Name"]
    page = report.parent / "rows/1.html"
    assert [name for name in names if name in page.read_text()] == [names[0]]
    assert not any(name in report.read_text() for name in set(names[120:]) - set(names[:120]))


def test_only_an_earlier_report_is_replaced(titanic, titanic_explainer, tmp_path):
    def write_rows(rows):
        return xc.write_report(titanic_explainer, rows, tmp_path / "out", recourse=False)

    write_rows(titanic[:3])
    write_rows(titanic[:2])
    assert sorted(path.name for path in tmp_path.glob("out/rows/*")) == ["1.html", "2.html"]
    with pytest.raises(xc.XaiCausalError, match="needs a number"):
        write_rows(titanic[:5].assign(Age="old"))
    (tmp_path / "out/rows/user.txt").write_text("keep")
    with pytest.raises(xc.XaiCausalError, match=r"user\.txt"):
        write_rows(titanic[:1])
    assert len(list(tmp_path.glob("out/rows/*"))) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_only_the_owner_can_read_a_report(report):
    assert report.stat().st_mode & 0o777 == 0o600
    assert (report.parent / "rows").stat().st_mode & 0o777 == 0o700


def test_sigterm_removes_a_partial_report(titanic, titanic_explainer, tmp_path, monkeypatch):
    def send_sigterm(*_, **__):
        assert list(tmp_path.glob(".out*/rows/1.html"))
        assert callable(signal.getsignal(signal.SIGTERM))  # the default would kill pytest
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("xai_causal.report.write.render_template", send_sigterm)
    with pytest.raises(SystemExit, match="143"):
        xc.write_report(titanic_explainer, titanic[:2], tmp_path / "out", recourse=False)
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
