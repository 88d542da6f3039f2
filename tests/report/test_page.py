"""The HTML report, in a real browser too."""

import json

from helpers import MARKUP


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
    shown = browser.inner_text("output")
    browser.dispatch_event("[name=text]", "input")
    assert browser.inner_text("output") == shown and not browser.problems


def test_links_lead_to_each_data_set_and_the_best_step_is_marked(browser, trained, cli, tmp_path):
    cli("evaluate", "--ckpt", trained, "--data", "sample:dev", "sample:test", "--report", tmp_path / "page.html")
    browser.goto((tmp_path / "page.html").as_uri())
    link = browser.locator("nav a").nth(1)
    link.click()
    assert browser.inner_text("section:target h2") == link.inner_text()
    assert set(browser.locator(".best title").all_text_contents()) == {"best, step 400"} and not browser.problems
