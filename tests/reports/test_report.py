"""The HTML report, in a real browser."""

import pytest

from abgate.compare.alignment import align
from abgate.compare.summary import summarize
from abgate.reports.pages import environment
from abgate.reports.report import report_context, write_html
from tests.compare.files import results_file

COLUMNS = ["id", "text", "response", "experiment_name", "exact_score"]
MARKUP = "</script><!--<img src=x onerror=alert(1)>{{7*7}}"


def run(name, *answers):
    return results_file(
        "r.csv", COLUMNS, [[str(n), MARKUP, text, name, score] for n, (text, score) in enumerate(answers)]
    )


BEFORE = run("<b>old</b>", ("the red door", "incorrect"), ("yes", "correct"), *[("same", "correct")] * 60)
AFTER = run("new", ("the blue door", "correct"), ("no", "incorrect"), ("", ""), *[("same", "correct")] * 59)


@pytest.fixture
async def visit(tmp_path, page):
    await page.set_viewport_size({"width": 360, "height": 700})

    async def visit(*sources):
        comparison = align(sources)
        write_html(tmp_path / "report.html", comparison, summarize(comparison))
        await page.goto((tmp_path / "report.html").as_uri())
        return page

    return visit


async def test_cases_are_paged_filtered_and_shown_as_text_with_their_differences(visit):
    page = await visit(BEFORE, AFTER)
    await page.get_by_role("button", name="Next").click()
    assert await page.inner_text("[data-status]") == "26 to 50 of 62"
    for word, case in [("Broken", 1), ("Erred", 2), ("Fixed", 0)]:
        await page.get_by_role("button", name=f"{word} 1").press("Enter")
        assert f"Case {case}" in await page.locator(".case h3").inner_text()
    assert await page.locator("del, ins").all_inner_texts() == ["red", "blue"]
    assert await page.inner_text(".case .input") == MARKUP
    assert await page.locator("img, b").count() == 0
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await page.get_by_role("searchbox").fill("nowhere")
    assert await page.get_by_text("No case matches.").is_visible()


async def test_a_single_run_has_a_page_too(visit):
    page = await visit(AFTER)
    assert await page.inner_text("h1") == "new passed 60 of 62 cases"
    await page.get_by_role("button", name="Failed 1").click()
    assert await page.locator(".case pre").all_inner_texts() == ["no"]


async def test_answers_that_differ_in_thousands_of_words_are_compared_by_sentence(visit):
    texts = {name: f"{f'{name} ' * 1500}. The same." for name in "ab"}
    page = await visit(*(run(name, (text, "0.5")) for name, text in texts.items()))
    assert await page.locator("ins").all_text_contents() == [texts["b"].removesuffix(" The same.")]


@pytest.mark.parametrize(
    "cells", [("", ""), ("warm", "cold"), ("-2.5", "-2.5")], ids=["erred", "labels", "negative"]
)
def test_a_served_page_of_any_kind_of_score_needs_nothing_inline(cells):
    comparison = align([run(name, ("x", cell)) for name, cell in zip("ab", cells, strict=True)])
    context = report_context(comparison, summarize(comparison))
    page = environment().get_template("report.html").render(context, static_url="/static")
    assert '<script src="/static/cases.js">' in page
    assert not any(inline in page for inline in ("<style", "style=", "<script>"))
