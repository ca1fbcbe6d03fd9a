"""The HTML report, in headless Chromium."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import topiclens
from helpers import INJECTION_TEXTS, LEXICON, BagOfWordsModel, generate_texts, write_file
from reviews import (
    NEGATIVE_WORDS,
    POSITIVE_WORDS,
    STAFF,
    TEST,
    get_trained_classifier,
    mentions_staff,
    perturb_model,
)
from topiclens import testing
from topiclens_plugins.examples import components

TEXTS = generate_texts(300)
OLD = BagOfWordsModel.from_seed(0)
NEW = OLD.scale_weights(LEXICON["t2"], 3)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    if not executable and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_report(browser):
    """A function that opens a page. Any console message, error, dialog or extra request fails."""
    unexpected_events, pages = [], []

    def open_page(path="out/report.html", **options):
        page, url = browser.new_page(**options), Path(path).absolute().as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, unexpected_events.append)
        page.on(
            "request", lambda request: request.url == url or unexpected_events.append(request.url)
        )
        page.goto(url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert unexpected_events == []


def run_comparison(models=None, texts=TEXTS, **options):
    options = {
        "topics": LEXICON,
        "attribution": "occlusion",
        "out": "out",
        "report": "html",
    } | options
    return topiclens.compare(texts, models or {"new": NEW, "old": OLD}, **options)


def test_links_navigate_from_finding_to_word_to_text(open_report):
    (finding,) = run_comparison().findings
    page = open_report()
    expect(page.locator("h1")).to_contain_text("on 44 of 300 texts")
    expect(page.locator(".headline").first).to_contain_text("new leans more on these words of “t2”")
    page.get_by_role("link", name="See its topic").click()
    expect(page.locator(".detail")).to_contain_text(f"Size {finding.effect:.2g}")
    chip = page.locator(".detail button.chip").first
    word = chip.locator("bdi").inner_text()
    assert word in LEXICON["t2"]
    chip.click()
    columns = page.locator(".selected .example .text")
    expect(columns).to_have_count(2)
    row = int(page.locator(".selected .example > .muted").inner_text().split()[1])
    for index, (column, model) in enumerate(zip(columns.all(), (NEW, OLD), strict=True)):
        assert column.inner_text() == TEXTS[row]
        highlighted = column.locator(".highlighted").first
        assert highlighted.inner_text() == word
        highlighted.click()
        readout = page.locator(".selected .readout").nth(index).inner_text()
        value = re.fullmatch(rf"“{word}” adds (\S+) to the score of 1", readout)[1]
        assert float(value.replace("−", "-")) == pytest.approx(model.weights[word], abs=0.06)


def test_model_a_bars_extend_right_and_model_b_bars_are_hatched(open_report):
    run_comparison()
    page = open_report()
    zero_x = page.locator(".zero").first.bounding_box()["x"]
    bar_a, bar_b = page.locator(".bar.m0").first, page.locator(".bar.m1").first
    assert bar_a.bounding_box()["x"] == pytest.approx(zero_x, abs=1.5)
    assert bar_b.bounding_box()["x"] < zero_x - 5
    assert "gradient" in bar_b.evaluate("bar => getComputedStyle(bar).backgroundImage")


def test_controls_select_sort_and_search(open_report):
    frame = pd.DataFrame(
        {"text": TEXTS, "age": ["old", "young", "young"] * 100, "y": OLD(TEXTS).argmax(1)}
    )
    models = {"a": NEW, "b": OLD, "c": OLD.scale_weights(LEXICON["t5"], 4)}
    run_comparison(models, frame, group_column="age", truth_column="y")
    page = open_report()
    names = page.locator("#rows .name > bdi")
    page.get_by_label("Models").select_option(label="a and b")
    expect(names.first).to_have_text("t2")
    colour = page.locator("#axis bdi", has_text="b").evaluate("x => getComputedStyle(x).color")
    page.get_by_label("Models").select_option(label="b and c")
    page.get_by_label("Group").select_option(label="young")
    expect(names.first).to_have_text("t5")
    expect(page.locator("#overview")).to_contain_text("Accuracy is 100.0% for b")
    expect(page.locator("#view")).to_contain_text("b and c, group young")
    expect(page.locator("#axis bdi", has_text="b")).to_have_css("color", colour)
    page.get_by_label("Sort").select_option(label="Name")
    assert names.all_inner_texts() == ["(other)", *LEXICON]
    page.get_by_label("Search topics").fill("T7W")
    expect(names).to_have_text(["t7"])
    expect(page.locator("table:not(#transitions) td")).to_have_count(10)


def test_page_is_navigable_by_keyboard(open_report):
    run_comparison()
    page = open_report()
    for key in ("Tab", "Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    page.locator(".selected .text").first.focus()
    for key in ("ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    second_word = page.locator(".selected .word").nth(1).inner_text()
    expect(page.locator(".selected .readout").first).to_contain_text(f"“{second_word}” adds")
    for key in ("Escape", "Escape"):
        page.keyboard.press(key)
        expect(page.locator("#rows > li > button").first).to_be_focused()
    for key in ("ArrowDown", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#rows > li").nth(1).locator(".detail")).to_be_visible()
    expect(page.locator(".detail")).to_have_count(1)


def test_narrow_dark_viewport_renders_rtl_and_cjk_text(open_report):
    texts = ["الطعام لذيذ جدا", "这家餐厅很好吃" * 9, "x" * 500 + " لذيذ"]
    topics = {"طعام": ["لذيذ", "好"], "long " * 30: ["جدا"]}
    models = {
        "نموذج": lambda batch: [len(text) for text in batch],
        "模型" * 20: lambda batch: [len(text.split()) for text in batch],
    }
    run_comparison(models, texts, topics=topics)
    page = open_report(viewport={"width": 360, "height": 700}, color_scheme="dark")
    directions = set()
    for index in range(3):
        page.locator("#rows > li > button").nth(index).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        directions |= set(
            page.locator(".text").evaluate_all("all => all.map(t => getComputedStyle(t).direction)")
        )
    assert directions == {"rtl", "ltr"}
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 31)"


def test_page_escapes_user_text(open_report):
    frame = pd.DataFrame(
        {
            "text": [f"{text} {' '.join(INJECTION_TEXTS)}" for text in TEXTS],
            "tag": INJECTION_TEXTS[1],
        }
    )
    topics = dict(zip(INJECTION_TEXTS, list(LEXICON.values())[1:], strict=False))
    options = {
        "group_column": "tag",
        "id_column": "tag",
        "set": {"model.labels": INJECTION_TEXTS[:2]},
    }
    run_comparison(
        {INJECTION_TEXTS[1]: NEW, INJECTION_TEXTS[2]: OLD}, frame, topics=topics, **options
    )
    page = open_report()
    page.get_by_role("link", name="See its topic").click()
    expect(page.locator("#rows .name > bdi").first).to_have_text(INJECTION_TEXTS[1])
    expect(page.locator(".detail .text").first).to_contain_text(INJECTION_TEXTS[1])
    expect(page.locator("script")).to_have_count(2)
    expect(page.locator("img")).to_have_count(0)


def test_texts_option_omits_texts_and_ids(open_report):
    frame = pd.DataFrame({"text": [*TEXTS, "Zebedee t2w1"], "id": "case-77"})
    models = [BagOfWordsModel(NEW.weights | {"Zebedee": 500.0}), OLD]
    for includes_texts in (True, False):
        run_comparison(models, frame, id_column="id", set={"html.texts": includes_texts})
        source = Path("out/report.html").read_text(encoding="utf-8").lower()
        assert ("zebedee" in source, "case-77" in source) == (includes_texts, includes_texts)
    page = open_report()
    page.locator("#rows button").nth(1).click()
    expect(page.locator(".detail .chip").first).to_be_visible()
    expect(page.locator(".example")).to_have_count(0)


def test_single_model_page_shows_bpslda_evidence(open_report, tmp_path):
    model = components.build_bpslda_example(tmp_path).options["source"]
    topiclens.explain(testing.TEXTS, model, topics=model, attribution="bpslda-evidence", out="out")
    page = open_report()
    expect(page.locator("h1")).to_contain_text("leans most on")
    page.locator("#rows button").first.click()
    expect(page.locator(".example dl").first).to_contain_text("remainder")
    expect(page.locator(".notes").first).to_contain_text("log-likelihood ratios")


def test_result_renders_in_a_notebook(open_report):
    cell = run_comparison(out=None, report=())._repr_html_()
    page = open_report(
        write_file("notebook.html", f'<meta charset="utf-8"><link rel="icon" href="data:,">{cell}')
    )
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="See its topic").click()
    expect(frame.locator(".detail .example").first).to_be_visible()


def run_review(new_model=None, **options):
    models = {
        "old": get_trained_classifier(0),
        "new": new_model or perturb_model(get_trained_classifier(1), mentions_staff),
    }
    topics = {"praise": POSITIVE_WORDS, "blame": NEGATIVE_WORDS, "staff": STAFF}
    defaults = {"topics": topics, "truth_column": "label", "fail_above": 0.02, "limit": 150}
    return run_comparison(models, TEST, **defaults | options)


@pytest.mark.parametrize("size", [(1280, 720), (375, 667)])
def test_initial_viewport_shows_verdict_finding_and_example(open_report, size):
    result = run_review()
    page = open_report(viewport={"width": size[0], "height": size[1]})
    expect(page.locator("h1.fail")).to_contain_text("FAIL new is worse than old")
    expect(page.locator(".warning")).to_have_text("Gate at 0.02: fail. The cause is finding 1.")
    headline, example = page.locator(".headline").first, page.locator(".quoted").first
    expect(headline).to_contain_text(f"{TEST.text.map(mentions_staff).sum()} texts, accuracy")
    expect(headline).to_contain_text("waitress")
    expect(example).to_contain_text(TEST.text[result.findings[0].texts[0]])
    expect(example).to_be_in_viewport(ratio=1)


def test_retrained_model_has_no_findings(open_report):
    run_review(get_trained_classifier(1))
    expect(open_report().locator(".headline")).to_contain_text("Nothing stands out")


def test_text_filters_match_the_changes_table(open_report):
    result = run_review()
    changes, page = result.table("changes"), open_report()

    def assert_lists_rows(rows):
        expect(page.locator("#texts-status")).to_contain_text(re.compile(rf"^{len(rows)} texts?\."))
        names = page.locator("#changed .example > .muted bdi:first-child").all_inner_texts()
        assert {int(name.split()[1]) for name in names} <= set(rows.text)

    assert_lists_rows(changes)
    page.get_by_role("link", name="See its texts").first.click()
    assert_lists_rows(expected := changes[changes.content.map(mentions_staff)])
    expect(page.locator("#changed .example").first).to_be_in_viewport()
    highlighted = page.locator("#changed .example").first.locator(".highlighted")
    assert highlighted.all_inner_texts()[0] in STAFF
    page.get_by_label("Outcome").select_option("broken")
    assert_lists_rows(expected := expected[expected.outcome == "broken"])
    page.get_by_label("Search the texts").fill("WAITRESS")
    assert_lists_rows(expected[expected.content.str.contains("waitress")])
    cells = page.locator("#transitions tr").nth(1).locator("td").all_inner_texts()
    transition_rows = changes[(changes.predicted_a == cells[0]) & (changes.predicted_b == cells[1])]
    counts = [
        len(transition_rows),
        *((transition_rows.outcome == outcome).sum() for outcome in ("broken", "fixed")),
    ]
    assert list(map(int, cells[2:])) == counts
    page.locator("#transitions a").first.click()
    assert_lists_rows(transition_rows)
    page.get_by_role("button", name="Show more texts").click()
    expect(page.locator("#changed .example")).to_have_count(25)


def add_third_label(model):
    """Extend the two complementary labels of `model` with a third that depends only on t5."""
    third_model = BagOfWordsModel(dict.fromkeys(LEXICON["t5"], 1.0))
    return lambda texts: np.hstack([model(texts), third_model(texts)[:, 1:]])


def test_every_state_has_a_url_and_a_history_entry(open_report):
    run_comparison({"new": add_third_label(NEW), "old": add_third_label(OLD)})
    page = open_report()

    def read_state(page):
        selections = [
            page.get_by_label(name, exact=False).last.input_value() for name in ("Label", "Sort")
        ]
        return *selections, page.locator("#view").inner_text(), page.locator("#rows").inner_text()

    steps = [(page.url, read_state(page))]
    for action in (
        lambda: page.locator("#select-label").select_option("2"),
        lambda: page.locator("#select-sort").select_option("name"),
        lambda: page.locator("#rows > li > button").first.click(),
        lambda: page.locator(".detail button.chip").first.click(),
        lambda: page.locator("#search").press_sequentially("t5w1"),
    ):
        action()
        steps.append((page.url, read_state(page)))
    assert len({url for url, _ in steps}) == len({state for _, state in steps}) == 6
    for navigate, expected_steps in ((page.go_back, steps[-2::-1]), (page.go_forward, steps[1:])):
        for url, state in expected_steps:
            navigate()
            page.wait_for_function("renderedHash === location.hash")
            assert (page.url, read_state(page)) == (url, state)
    page.reload()
    assert read_state(page) == steps[-1][1]
    page.goto(
        page.url.partition("#")[0] + "#label=99&topic=x&sort=constructor&word=length&transition=7"
    )
    expect(page.locator("#rows > li").first).to_be_visible()


def test_single_model_chart_shows_direction_and_headline_follows_label(open_report):
    signs = {"t0": 2.0, "t1": -1.0}
    model = BagOfWordsModel(
        {word: sign for topic, sign in signs.items() for word in LEXICON[topic]}
    )
    topiclens.explain(
        TEXTS, add_third_label(model), topics=LEXICON, out="out", attribution="occlusion"
    )
    page = open_report()
    for label, positive_topic, negative_topic in (("1", 0, 1), ("0", 1, 0)):
        page.locator("#select-label").select_option(label)
        expect(page.locator("h1")).to_contain_text(f"For {label},")
        expect(page.locator("h1")).to_contain_text(f"“t{negative_topic}” (lowers the score)")
        for topic, direction, opposite in (
            (positive_topic, "raises", "lowers"),
            (negative_topic, "lowers", "raises"),
        ):
            widths = [
                page.locator(f"#topic-{topic} .{class_name}").bounding_box()["width"]
                for class_name in (direction, opposite)
            ]
            assert widths[0] > 50 > 1 > widths[1]
    page.locator("#topic-0").click()
    expect(page.locator(".example dt.total").first).to_have_text("score of 0")


def test_the_search_finds_any_word(open_report):
    result = run_review(topics={"praise": POSITIVE_WORDS})
    page = open_report()
    for word in result.tokens.vocabulary[::9]:
        page.locator("#search").fill(word)
        expect(page.locator("#rows small").first).to_contain_text(word)
    page.locator("#search").fill("waitress")
    page.get_by_role("link", name="finding 1").click()
    expect(page.locator("#finding-1")).to_be_in_viewport()
    page.locator("#search").fill("zebra")
    expect(page.locator("#other-matches")).to_have_text("Nothing matches.")


def test_clipped_bar_has_an_axis_break_marker(open_report):
    topics = {"one": ["t0w1"], "two": ["t0w2"]}
    options = {"attribution": "occlusion", "set": {"html.examples": 1}, "out": "out"}
    result = topiclens.explain(TEXTS, OLD, topics=topics, **options)
    page = open_report()
    assert result.importances.share[0, 1, -1] > 0.9
    expect(page.locator("#topic-2 .break").first).to_be_visible()
    expect(page.locator("#topic-0 .break, #topic-1 .break")).to_have_count(0)


def test_failed_texts_are_reported_and_listed(open_report):
    def score_or_raise(texts):
        if any("waitress" in text for text in texts):
            raise ValueError("no <b>waitress</b>")
        return get_trained_classifier(0).predict_proba(texts)

    score_or_raise.labels = ["neg", "pos"]
    run_review(score_or_raise)
    page = open_report()
    expect(page.locator(".headline").first).to_contain_text("new fails on")
    page.get_by_role("link", name="See its texts").first.click()
    expect(page.locator("#changed .example").first).to_contain_text("new says (failed)")
    page.get_by_text("Texts that made a model fail").click()
    expect(page.locator("details .notes li").first).to_contain_text("no <b>waitress</b>")


@pytest.mark.parametrize("attribution", ["occlusion", "none"])
def test_without_texts_the_page_still_has_the_finding_and_the_changes(open_report, attribution):
    result = run_review(attribution=attribution, set={"html.texts": False})
    page = open_report()
    expect(page.locator(".headline").first).to_contain_text("waitress")
    expect(page.locator("#transitions tr")).to_have_count(3)
    expect(page.locator("#texts")).to_be_hidden()
    source = Path("out/report.html").read_text(encoding="utf-8")
    assert not any(text in source for text in result.table("changes").content)


def test_large_page_stays_under_ten_megabytes_and_reports_omissions(open_report):
    def make_model(step):
        return lambda texts: np.eye(12)[[step * len(text.split()) % 12 for text in texts]]

    texts = [
        " ".join(f"<{text_index}&{word_index}>" for word_index in range(100 + text_index % 12))
        for text_index in range(3000)
    ]
    options = {"topics": {"t": ["&"]}, "limit": 150, "max_words": 40, "detector": ["accuracy"]}
    run_comparison([make_model(1), make_model(5)], texts, **options)
    assert 2e6 < Path("out/report.html").stat().st_size < 1e7
    expect(open_report().locator("#texts-status")).to_contain_text("no room for another")
