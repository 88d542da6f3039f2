"""The HTML report, in a real browser too."""

import json

import pytest
from helpers import MARKUP

from ner.report.page import write_report
from ner.scoring.passages import Passage
from ner.text.document import Sentence, Span


def test_a_run_s_report_has_curves_and_can_leave_out_the_text(trained, cli, tmp_path):
    pages = []
    for flags in ([], ["--no-text"]):
        cli("evaluate", "--ckpt", trained, "--report", tmp_path / "page.html", *flags)
        pages.append((tmp_path / "page.html").read_text())
    texts = [json.loads(line)["text"] for line in (trained / "predictions/sample.jsonl").read_text().splitlines()]
    assert all(text in pages[0] and text not in pages[1] for text in texts)
    assert all("<polyline" in page and "95% interval" in page and "http://" not in page for page in pages)
    assert "ends in .html" in cli("evaluate", "--ckpt", trained, "--report", tmp_path / "gold.txt", status=2).err


def test_in_a_browser(browser, cli, write, tmp_path):
    odd = [f"{MARKUP}\tB-<b>\tO\n", "🙂\tO\tO\n北京\tB-LOC\tB-PER\n", "سافر\tO\tO\nالقاهرة\tB-LOC\tO\n"]
    cli(
        "score",
        write("\n".join([*odd, *["Ada\tB-PER\tB-PER\nsang\tO\tO\n"] * 9997])),
        "--report",
        tmp_path / "page.html",
    )
    browser.goto((tmp_path / "page.html").as_uri())
    sentences = browser.locator("ol li")
    assert browser.inner_text("output") == "3 of 10,000 sentences"
    assert MARKUP in sentences.nth(0).inner_text() and browser.locator("img, b").count() == 0
    assert sentences.nth(1).locator("mark").all_inner_texts() == ["北京LOC ✗", "北京PER ✗"]
    assert sentences.nth(2).locator("[dir=auto]").first.evaluate("node => getComputedStyle(node).direction") == "rtl"
    browser.select_option("[name=type]", "LOC")
    browser.select_option("[name=kind]", "missed")
    assert sentences.count() == 1 and "القاهرة" in sentences.inner_text()
    browser.select_option("[name=type]", "")
    browser.select_option("[name=kind]", "")
    browser.click("text=Show more")
    assert sentences.count() == 200 and not browser.problems


def test_a_confusion_cell_lists_its_sentences_also_after_back(browser, cli, write, tmp_path):
    rows = ["Ada B-PER B-LOC", "Rome B-LOC B-PER", "Bo B-PER B-PER\nOslo B-LOC O", "Cy B-PER B-LOC", "ran O B-PER"]
    cli("score", write("\n\n".join(rows)), "--report", tmp_path / "page.html")
    browser.goto((tmp_path / "page.html").as_uri())
    browser.fill("[name=text]", "nothing")
    table = browser.locator("table", has_text="gold \\ predicted")
    listed = {}
    for count in table.locator("button").all():
        count.click()
        sides = tuple(browser.input_value(f"[name={side}]") for side in ("gold", "predicted"))
        listed[sides] = [int(item.get_attribute("value")) for item in browser.locator("ol li").all()]
    assert listed == {
        ("LOC", "PER"): [2],
        ("LOC", "(none)"): [3],
        ("PER", "LOC"): [1, 4],
        ("PER", "PER"): [3],
        ("(none)", "PER"): [5],
    }
    browser.goto("about:blank")
    browser.go_back()
    assert browser.locator("ol li").get_attribute("value") == "5"
    assert not browser.problems


def test_links_lead_to_each_data_set_and_the_best_step_is_marked(browser, trained, cli, tmp_path):
    cli("evaluate", "--ckpt", trained, "--data", "sample:dev", "sample:test", "--report", tmp_path / "page.html")
    browser.goto((tmp_path / "page.html").as_uri())
    link = browser.locator("nav a").nth(1)
    link.click()
    assert browser.inner_text("section:focus h2") == link.inner_text()
    assert set(browser.locator(".best title").all_text_contents()) == {"best, step 400"} and not browser.problems


@pytest.fixture
def report(browser, cli, write, tmp_path):
    """A report of two equal data sets, open in the browser. Each has 250 wrong types, and one missed name."""
    rows = ["Nicolás B-PER O", *["Ada B-PER B-LOC"] * 250]
    scores = json.loads(cli("score", write("\n\n".join(rows)), "--json").out)
    person, place = Span(0, 1, "PER"), Span(0, 1, "LOC")
    passages = [Passage(0, Sentence(["Nicolás"]), None, [person], [])]
    passages += [Passage(number, Sentence(["Ada"]), None, [person], [place]) for number in range(1, len(rows))]
    scored = [(scores | {"name": name}, passages) for name in ("dev", "test")]
    write_report(tmp_path / "page.html", "run", scored, None, with_text=True)
    browser.goto((tmp_path / "page.html").as_uri())
    yield browser
    assert not browser.problems


def counts(page):
    return [int(text.split()[0]) for text in page.locator("output").all_inner_texts()]


def test_each_data_set_s_filters_survive_back_forward_and_reload(report):
    report.select_option("#set-0 [name=type]", "LOC")
    report.locator("#set-1 [name=text]").press_sequentially("nicolas")
    report.click("nav a >> nth=0")
    report.reload()
    assert counts(report) == [250, 1]
    assert report.input_value("#set-1 [name=text]") == "nicolas"
    for expected in ([250, 1], [250, 251], [251, 251]):  # a typed word is one step
        report.go_back()
        assert counts(report) == expected
    report.go_forward()
    assert counts(report) == [250, 251]
    assert report.input_value("#set-0 [name=type]") == "LOC"


def test_the_focus_and_the_view_follow_a_jump_there_and_back(report):
    count = report.locator("#set-1 td button", has_text="250")
    count.focus()
    before = report.evaluate("scrollY")
    count.press("Enter")
    assert abs(report.locator("#sentences-1:focus").bounding_box()["y"]) < 20
    address = report.url
    report.keyboard.press("Tab")
    assert report.locator("#set-1 [name=type]:focus").count() == 1
    report.go_back()
    assert report.inner_text("button:focus") == "250"
    report.wait_for_function("(y) => scrollY === y", arg=before)
    report.goto("about:blank")
    report.goto(address)
    assert counts(report) == [251, 250]
    assert abs(report.locator("#sentences-1:focus").bounding_box()["y"]) < 20


def test_show_more_moves_the_focus_and_lasts_until_a_filter_changes(report):
    report.press("#set-0 .more", "Enter")
    assert report.get_attribute("li:focus", "value") == "101"
    report.reload()
    assert report.locator("#set-0 ol li").count() == 200
    report.fill("#set-0 [name=text]", "ada")
    report.reload()
    assert report.locator("#set-0 ol li").count() == 100


def test_a_damaged_address_is_harmless(report):
    address = report.url
    for damage in ("%", "%E0%A4%A&&==", "0.type=NONE&0.kind=x&7.type=LOC", "0.pages=-3&1.pages=x", "at=]'&__proto__=1"):
        for opens_anew in (False, True):
            report.goto("about:blank" if opens_anew else address + "#")
            report.goto(f"{address}#{damage}")
            assert counts(report) == [251, 251]
            assert report.locator("ol li").count() == 200
    report.goto(f"{address}#0.text={MARKUP}&1.pages=99999999999")
    assert report.input_value("#set-0 [name=text]") == MARKUP
    assert counts(report) == [0, 251]
    assert report.locator("img").count() == 0
