"""The HTML report, in a real browser."""

import random
from functools import cache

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


def table(name, rows, **columns):
    """A run of (id, response, score) rows, with further columns that hold one value each."""
    columns = {"text": "Why?", **columns}
    headings = ["id", *columns, "response", "experiment_name", "exact_score"]
    return results_file(
        "r.csv", headings, [[id_, *columns.values(), text, name, score] for id_, text, score in rows]
    )


async def titles(page):
    return await page.locator(".case h3 a").all_inner_texts()


@pytest.mark.parametrize("erred", [30, 40])
async def test_a_run_that_mostly_erred_is_inconclusive(visit, erred):
    before = run("a", *[("x", "correct")] * 30, *[("x", "incorrect")] * 10)
    page = await visit(before, run("b", *[("", "")] * erred, *[("y", "correct")] * (40 - erred)))
    assert (await page.inner_text("h1")).startswith(f"Inconclusive: {erred} of 40 cases erred")
    assert "points" not in await page.inner_text("#scores")
    assert await page.locator(".bars strong").all_inner_texts() == (["0.0%", "100.0%"] if erred < 40 else [])


async def test_each_text_runs_in_its_own_direction(visit):
    arabic = "طلبك من Amazon في الطريق"
    page = await visit(
        *(table(name, [("1", arabic, "fail")], text=arabic, exact_reason=arabic) for name in "ab")
    )
    texts = page.locator(".case").get_by_text(arabic)
    assert await texts.evaluate_all("all => all.map(each => getComputedStyle(each).direction)") == ["rtl"] * 5


async def test_the_address_holds_the_view_through_reload_and_back(visit):
    page = await visit(BEFORE, AFTER)
    await page.get_by_role("button", name="Broken").click()
    await page.get_by_role("searchbox").press_sequentially("yes")
    await page.get_by_role("link", name="Scores").click()
    await page.reload()
    assert (await titles(page), await page.get_by_role("searchbox").input_value()) == (["Case 1"], "yes")
    await page.go_back()
    assert await page.get_by_role("searchbox").input_value() == ""
    assert await page.inner_text("[aria-pressed=true]") == "Broken 1"
    await page.go_back()
    assert await page.inner_text("[data-status]") == "1 to 25 of 62"


async def test_a_case_has_a_link(visit):
    page = await visit(BEFORE, AFTER)
    await page.get_by_role("button", name="Next").click()
    await page.get_by_role("link", name="Case 40").click()
    address = page.url
    await page.goto("about:blank")
    await page.goto(address)
    assert address.endswith("#case=40") and "Case 40" in await page.inner_text(".case[aria-current]")
    assert 0 <= (await page.locator(".case[aria-current]").bounding_box())["y"] < 700


async def test_the_search_finds_reasons_and_puts_an_exact_id_first(visit):
    rows = [(str(number), "2025-01-01", "fail") for number in range(1990, 2030)]
    page = await visit(table("a", rows, exact_reason="Too Rude"))
    for shown in ("too rude", await page.inner_text(".marks .badge")):
        await page.get_by_role("searchbox").fill(shown)
        assert await page.inner_text("[data-status]") == "1 to 25 of 40"
    await page.get_by_role("searchbox").fill("2025")
    assert (await titles(page))[0] == "Case 2025"


async def test_small_differences_are_visible_and_long_answers_open(visit):
    long = "您的订单已经发货预计三天后送达" * 400
    before = table(
        "a", [("1", "Paris", "pass"), ("2", f"{long}甲{long}乙{long}", "pass")], expected="one\ntwo"
    )
    after = table(
        "b", [("1", "Paris\n", "pass"), ("2", f"{long}丙{long}丁{long}", "pass")], expected="one\ntwo"
    )
    page = await visit(before, after)
    assert await page.locator("ins").all_text_contents() == ["\n", "丙", "丁"]
    assert (
        await page.locator("ins").first.evaluate("mark => getComputedStyle(mark, '::before').content")
        == '"↵"'
    )
    assert await page.locator(".facts dd").first.inner_text() == "one\ntwo"
    is_whole = "box => box.scrollHeight <= box.clientHeight"
    assert not await page.locator("pre").last.evaluate(is_whole)
    await page.emulate_media(media="print")
    assert await page.locator("pre").last.evaluate(is_whole)
    await page.emulate_media(media="screen")
    await page.get_by_role("button", name="Show in full").click()
    assert await page.locator("pre").last.evaluate(is_whole)


async def test_what_one_of_several_runs_left_out_is_marked(visit):
    answers = {"a": "It is not here\n", "b": "It is here\n", "c": "It is not here"}
    page = await visit(*(table(name, [("1", text, "pass")]) for name, text in answers.items()))
    assert await page.locator("del").all_text_contents() == ["not ", "\n"]


async def test_every_case_of_the_list_is_printed(visit):
    page = await visit(BEFORE, AFTER)
    await page.get_by_role("button", name="Next").click()
    await page.evaluate(
        "addEventListener('beforeprint', () => (printed = document.querySelectorAll('.case')))"
    )
    await page.pdf()
    assert await page.evaluate("printed.length") == 62
    assert await page.inner_text("[data-status]") == "26 to 50 of 62"


async def test_the_marks_are_a_shortest_edit_of_any_two_texts(visit):
    chance = random.Random(1)
    pairs = [["".join(chance.choices("甲乙丙", k=chance.randrange(9))) for _ in "ab"] for _ in range(300)]
    page = await visit(AFTER)
    unmarked = await page.evaluate(
        """pairs => pairs.map(texts => {
            const boxes = texts.map(textContent =>
                Object.assign(document.createElement("p"), { textContent }));
            markDifferences(...boxes);
            for (const box of boxes) for (const mark of [...box.children]) mark.remove();
            return boxes.map(box => box.textContent);
        })""",
        pairs,
    )

    @cache
    def common(a, b):
        if not (a and b):
            return 0
        return 1 + common(a[1:], b[1:]) if a[0] == b[0] else max(common(a[1:], b), common(a, b[1:]))

    assert all(a == b and len(a) == common(*pair) for (a, b), pair in zip(unmarked, pairs, strict=True))


async def test_three_runs_show_all_or_any_two_with_the_columns_that_differ(visit):
    scores = {"a": "pass", "b": "fail", "c": "pass"}
    page = await visit(
        *(table(name, [("1", name, score)], model=f"m-{name}") for name, score in scores.items())
    )
    assert await page.locator(".answer dd").all_inner_texts() == ["m-a", "m-b", "m-c"]
    await page.get_by_label("Baseline").select_option("b")
    await page.get_by_label("Run to compare").select_option("c")
    assert await page.locator(".answer h4").all_inner_texts() == ["b", "c"]
    assert await page.inner_text(".case h3 .badge") == "exact fixed"


async def test_cases_without_ids_are_numbered_in_order_and_each_fact_is_shown_once(visit):
    conversation = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]'
    rows = [(f"c{digit * 14}", f"answer {digit}", "pass") for digit in "f0"]
    page = await visit(table("a", rows, text=conversation, expected="Oslo", expected_exact="Oslo"))
    assert await titles(page) == ["Case #1", "Case #2"]
    first = await page.locator(".case").first.inner_text()
    assert "answer f" in first and first.count("Oslo") == 1 and "role" not in first
    assert await page.locator(".case").first.locator(".turns p").all_inner_texts() == ["Hi", "Hello"]
