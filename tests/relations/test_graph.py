"""Merging mentions, and a graph in each format as real readers see it."""

import csv
import json
import re

import networkx
import pytest
from helpers import MARKUP

import ner
from ner.relations.graph.build import build_graph
from ner.relations.graph.files import write_graph
from ner.text.document import Document, Relation, Sentence, Span


def article(name, marked, *relations):
    """From `[Ada PER] sang`. A relation is (head, tail, label, confidence), with the ends by their places."""
    text, offsets, spans = "", [], []
    for plain, mention, label in re.findall(r"([^[]*)(?:\[(.*?) (\w+)\])?", marked):
        text += plain
        if mention:
            spans.append(Span(len(offsets), len(offsets) + 1, label))
            offsets.append((len(text), len(text) + len(mention)))
            text += mention
    links = [Relation(spans[head], spans[tail], label) for head, tail, label, _ in relations]
    sentence = Sentence([text[a:b] for a, b in offsets], spans, offsets, relations=links)
    sentence.relation_confidences = [each[3] for each in relations]
    return Document([], text, fields={"id": name}).with_sentences([sentence])


@pytest.mark.parametrize(
    "texts, groups",
    [
        (["[Oslo LOC]", "[OSLO LOC] and [Oslo ORG]"], [["Oslo", "OSLO"], ["Oslo"]]),
        (
            ["[Marie Curie PER] won. [Curie PER] left.", "[Curie PER] and [marie  curie PER]"],
            [["Marie Curie", "Curie", "marie  curie"], ["Curie"]],
        ),
        (["[Curie PER] met [Marie Curie PER]"], [["Curie"], ["Marie Curie"]]),
        (["[Marie Curie PER], [Curie PER], [Pierre Curie PER]"], [["Marie Curie"], ["Curie"], ["Pierre Curie"]]),
        (["[Marie Curie PER], [Marie PER]"], [["Marie Curie"], ["Marie"]]),
        (["[Pierre Curie PER] and Mme [Curie PER]"], [["Pierre Curie"], ["Curie"]]),
        (["[Martin King PER] Jr. and [Martin King PER] Sr."], [["Martin King"], ["Martin King"]]),
        (
            ["[Mr Smith PER], [محمد PER], [毛泽东 PER]"] * 2,
            [["Mr Smith"], ["محمد"], ["毛泽东"] * 2, ["Mr Smith"], ["محمد"]],
        ),
        (["[New York LOC] is not [York LOC]"], [["New York"], ["York"]]),
        (["[Curie PER]", "[Curie PER]"], [["Curie"], ["Curie"]]),
        (["[Bank of England ORG] (BoE). The [BoE ORG]", "[BoE ORG]"], [["Bank of England", "BoE"], ["BoE"]]),
        (["[U.N. ORG] ([United Nations ORG]) and [UN ORG]"], [["U.N.", "United Nations", "UN"]]),
        (["[Acme Steel ORG] ([USA ORG])"], [["Acme Steel"], ["USA"]]),
        (["[Air Canada ORG] (AC), [Alto Coal ORG] (AC), [AC ORG]"], [["Air Canada"], ["Alto Coal"], ["AC"]]),
    ],
)
def test_which_mentions_merge(texts, groups):
    graph = build_graph(article(number, text) for number, text in enumerate(texts))
    assert [[mention["text"] for mention in node["mentions"]] for node in graph["nodes"]] == groups


def test_edges_gather_their_evidence():
    first = article("a", "[Ada King PER] met [Bob Ross PER], said [King PER]", (0, 1, "met", 0.6), (0, 2, "met", 0.9))
    graph = build_graph([first, article("b", "🙂 [Bob Ross PER] met [Ada King PER]", (0, 1, "met", 0.8))], ["met"])
    (edge,) = graph["edges"]
    assert (edge["source"], edge["target"], edge["confidence"]) == ("n0", "n1", 0.8)
    assert [(each["document"], each["head"]["start"]) for each in edge["evidence"]] == [("a", 0), ("b", 15)]


ODD = build_graph(
    [
        article("-a", f"[=1+1 PER] 🙂 {MARKUP}\x01 [{MARKUP} ORG]", (0, 1, "@knows", 0.9)),
        article("b", '[Zoë "Z" Ames PER] saw [北京 LOC], [Rome LOC]', (0, 1, "saw", 0.4)),
    ]
)


def test_graphml_and_csv_keep_text_as_text(tmp_path):
    for suffix in ("graphml", "csv", "json"):
        write_graph(ODD, tmp_path / f"graph.{suffix}")
    assert json.loads((tmp_path / "graph.json").read_text()) == ODD
    read = networkx.read_graphml(tmp_path / "graph.graphml")
    assert [name for _, name in read.nodes(data="name")] == [node["name"] for node in ODD["nodes"]]
    assert json.loads(read.edges["n0", "n1"]["evidence"]) == ODD["edges"][0]["evidence"]
    assert read.edges["n2", "n3"]["confidence"] == 0.4
    with (tmp_path / "graph.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[:3] for row in rows[1:]] == [["'=1+1", "'@knows", MARKUP], ['Zoë "Z" Ames', "saw", "北京"]]
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_the_page_in_a_browser(browser, tmp_path):
    write_graph(ODD, tmp_path / "graph.html")
    browser.goto((tmp_path / "graph.html").as_uri())
    assert browser.locator("svg .node").count() == 4 and browser.inner_text("#alone") == "Rome (LOC)"
    browser.locator("svg .edge text", has_text="@knows").click()
    assert browser.locator("#chosen mark").all_inner_texts() == ["=1+1", MARKUP]
    browser.fill("[name=least]", "0.5")
    assert browser.inner_text("output") == "1 of 2 edges drawn"
    assert browser.locator("img").count() == 0 and not browser.problems


def test_articles_to_a_graph(linked, trained, cli, write, tmp_path):
    sentences = [" ".join(document.sentences[0].words) for document in ner.read("sample-relations:train")[:20]]
    texts = {str(write("\n\n".join(sentences[at::2]), f"{at}.txt")): "\n\n".join(sentences[at::2]) for at in (0, 1)}
    cli("graph", "--ckpt", linked, *texts, "--out", tmp_path / "graph.json", "--out", tmp_path / "graph.html")
    graph = json.loads((tmp_path / "graph.json").read_text())
    assert graph == ner.load(linked).graph(texts) and len(graph["edges"]) > 10
    for each in (each for edge in graph["edges"] for each in edge["evidence"]):
        text = texts[each["document"]]
        assert text[each["start"] : each["end"]] == each["sentence"] and each["sentence"] in sentences
        assert all(text[end["start"] : end["end"]] == end["text"] for end in (each["head"], each["tail"]))

    least = sorted(edge["confidence"] for edge in graph["edges"])[5]
    surer = json.loads(cli("graph", "--ckpt", linked, *texts, "--min-confidence", least).out)["edges"]
    assert 0 < len(surer) < len(graph["edges"]) and min(edge["confidence"] for edge in surer) >= least
    assert json.loads(cli("graph", "--ckpt", linked, write("", "empty.txt")).out) == {"nodes": [], "edges": []}
    assert "finds no relations" in cli("graph", "--ckpt", trained, *texts, status=2).err
    assert "ends in .json" in cli("graph", "--ckpt", linked, *texts, "--out", "graph.png", status=2).err


def test_the_page_serves_many_edges(browser, tmp_path):
    names = [f"Person {chr(65 + number % 26)}{number}" for number in range(350)]
    articles = [
        article(
            f"{number:02}",
            f"Intro. [{name} PER] knew [{names[number // 3]} PER] in [Town{number % 40} LOC]. "
            f"[{name.split()[1]} PER] left.",
            (0, 2, "lives in", 0.5 + number / 1000),
            (0, 1, "knows", 0.4),
        )
        for number, name in enumerate(names)
    ]
    graph = build_graph(articles)
    write_graph(graph, tmp_path / "graph.html", {item.fields["id"]: item.text for item in articles})
    (tmp_path / "other.html").write_text("<p>elsewhere")
    browser.goto((tmp_path / "graph.html").as_uri())

    def name_height():
        return browser.locator("svg .name").first.bounding_box()["height"]

    def view():
        return browser.get_attribute("svg", "viewBox")

    assert len(graph["edges"]) > 600 and name_height() >= 11
    while browser.locator("#edges button", has_text="Show more").count():
        browser.locator("#edges button", has_text="Show more").click()
    assert browser.locator("#edges button").count() == len(graph["edges"])

    before, height = view(), name_height()
    browser.mouse.move(300, 300)
    browser.mouse.down()
    browser.mouse.move(200, 250, steps=3)
    browser.mouse.up()
    assert view() != before
    browser.press("svg", "+")
    assert name_height() > height
    browser.set_viewport_size({"width": 360, "height": 640})
    assert min(browser.locator("svg").bounding_box()[side] for side in ("width", "height")) > 300

    browser.fill("[name=find]", "person e4")
    browser.select_option("[name=relation]", "lives in")
    assert browser.locator("#edges button").all_inner_texts() == ["Person E4 → lives in → Town4 (0.50)"]
    browser.locator("#nodes button").first.press("Enter")
    browser.locator("#chosen button", has_text="lives in").press("Enter")
    assert browser.inner_text("#chosen blockquote") == articles[4].text and "Article 04 (Intro." in browser.inner_text(
        "#chosen"
    )

    browser.goto((tmp_path / "other.html").as_uri())
    browser.go_back()
    is_filtered = browser.input_value("[name=find]") != "" or browser.input_value("[name=relation]") != ""
    assert browser.inner_text("output").startswith("1 of" if is_filtered else "600 of") and not browser.problems
