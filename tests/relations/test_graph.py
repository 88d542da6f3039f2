"""Merging mentions, and a graph in each format as real readers see it."""

import csv
import json
import re

import networkx
import pytest
import rdflib
from helpers import MARKUP

import ner
from ner.relations.graph.build import build_graph
from ner.relations.graph.files import write_graph
from ner.text.document import Concept, Document, Mention, Relation, Sentence, Span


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


def with_ids(document, *ids, score=0.9):
    pairs = zip(document.entities, ids, strict=True)
    document.concepts = {span: Concept((name,) if name else (), score=score) for span, name in pairs}
    return document


def summary(graph):
    return [(node["name"], node["concept"], len(node["mentions"])) for node in graph["nodes"]]


def test_nodes_merge_by_id_whatever_their_names():
    first = with_ids(article("a", "[Bombay ORG], [Paris LOC], [Paris LOC]"), "Q1156", "Q90", "Q830149")
    second = with_ids(article("b", "[Mumbai LOC], [Mumbai LOC], [Rome LOC], [Oslo LOC]"), "Q1156", "Q1156", None, None)
    graph = build_graph([first, second])
    assert summary(graph)[:3] == [("Mumbai", "Q1156", 3), ("Paris", "Q90", 1), ("Paris", "Q830149", 1)]
    assert summary(graph)[3:] == [("Rome", None, 1), ("Oslo", None, 1)]
    assert graph["nodes"][0]["type"] == "LOC"


def test_a_surname_follows_its_full_name_unless_the_input_says_otherwise():
    text = "[Marie Curie PER], [Curie PER], [Curie PER]"
    assert summary(build_graph([with_ids(article("a", text), "Q1", "Q2", None)])) == [("Marie Curie", "Q1", 3)]
    given = with_ids(article("a", text), "Q1", "Q2", None, score=None)
    assert summary(build_graph([given])) == [("Marie Curie", "Q1", 2), ("Curie", "Q2", 1)]


@pytest.mark.parametrize(
    "once, often, label, expected",
    [
        ("Mozilla Persona", "Mozilla", "ORG", "Mozilla"),
        ("Bank of England", "BoE", "ORG", "Bank of England"),
        ("Marie Curie", "Curie", "PER", "Marie Curie"),
        ("Marie Salomea Curie", "Marie Curie", "PER", "Marie Curie"),
    ],
)
def test_a_node_takes_its_commonest_full_name(once, often, label, expected):
    document = article("a", f"[{once} {label}]" + f", [{often} {label}]" * 16)
    document.groups = [tuple(Mention(0, span) for span in document.sentences[0].spans)]
    assert summary(build_graph([document])) == [(expected, None, 17)]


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


def test_networkx_keeps_the_direction_and_parallel_edges(tmp_path):
    graph = build_graph([article("a", "[Ada PER] [Oslo LOC]", (0, 1, "born", 1), (0, 1, "died", 1), (1, 0, "had", 1))])
    write_graph(graph, tmp_path / "graph.graphml")
    for read in (networkx.node_link_graph(graph), networkx.read_graphml(tmp_path / "graph.graphml")):
        assert read.is_directed()
        assert sorted(read.edges(data="label")) == [("n0", "n1", "born"), ("n0", "n1", "died"), ("n1", "n0", "had")]


def test_turtle_uses_wikidata_s_ids_and_keeps_text_as_text(tmp_path):
    odd = 'Zoë "Z" \\ \x01 Ames'
    born = article("a", f"[Ada PER] [Oslo LOC] [{odd} PER]", (0, 1, "place of birth", 1), (0, 2, "met> .", 1))
    graph = build_graph([with_ids(born, "Q7259", "a b>", None)], ["met> ."], {"place of birth": "P19"})
    write_graph(graph, tmp_path / "graph.ttl")
    read = rdflib.Graph().parse(tmp_path / "graph.ttl")
    ada = rdflib.URIRef("http://www.wikidata.org/entity/Q7259")
    place = read.value(ada, rdflib.URIRef("http://www.wikidata.org/prop/direct/P19"))
    assert str(place) == "urn:ner-lab:concept:a%20b%3E"
    met = read.value(predicate=rdflib.RDF.type, object=rdflib.OWL.SymmetricProperty)
    assert str(read.value(read.value(ada, met), rdflib.RDFS.label)) == odd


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
    assert json.loads(cli("graph", "--ckpt", linked, write("", "empty.txt")).out)["nodes"] == []
    assert "finds no relations" in cli("graph", "--ckpt", trained, *texts, status=2).err
    assert "ends in .json" in cli("graph", "--ckpt", linked, *texts, "--out", "graph.png", status=2).err


def test_ids_come_from_the_records_or_from_a_linker(linked, cli, write):
    text = " ".join(ner.read("sample-relations:train")[0].sentences[0].words)
    record = ner.load(linked).predict(text)
    first, second, *_ = record["entities"]
    vocabulary = write(f"id\tname\tsynonyms\nV1\t{first['text']}\t{second['text']}\n", "names.tsv")
    nodes = json.loads(cli("graph", "--ckpt", linked, write(text), "--linker", vocabulary).out)["nodes"]
    assert (nodes[0]["concept"], len(nodes[0]["mentions"])) == ("V1", 2)

    first["id"] = second["id"] = "Q1"
    records = write(json.dumps(record) + "\n", "linked.jsonl")
    nodes = json.loads(cli("graph", "--ckpt", linked, records, "--linker", vocabulary).out)["nodes"]
    assert (nodes[0]["concept"], len(nodes[0]["mentions"])) == ("Q1", 2)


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
    browser.click("text=Whole article: Intro.")
    assert browser.inner_text(".article blockquote") == articles[4].text

    browser.goto((tmp_path / "other.html").as_uri())
    browser.go_back()
    assert browser.inner_text("output").startswith("1 of")
    assert browser.inner_text("#chosen h2") == "Person E4 → lives in → Town4 (0.50)"
    assert not browser.problems


@pytest.fixture
def show(browser, tmp_path):
    """`show(graph)` opens the graph's page."""

    def open_page(graph, articles=None):
        write_graph(graph, tmp_path / "graph.html", articles)
        browser.goto((tmp_path / "graph.html").as_uri())
        return browser

    yield open_page
    assert not browser.problems


def graph_of(*edges):
    """From edges as (head, label, tail, confidence)."""
    return build_graph(
        article(number, f"[{head} ORG] and [{tail} LOC]", (0, 1, label, confidence))
        for number, (head, label, tail, confidence) in enumerate(edges)
    )


FIRMS = graph_of(("Acme", "in", "Oslo", 0.9), ("Acme", "left", "Rome", 0.8), ("Acme", "in", "Łódź", 0.3))


def choices(page, within="#chosen"):
    return page.locator(f"{within} button").all_inner_texts()


def is_in_sight(locator, frame):
    inner, outer = locator.bounding_box(), frame.bounding_box()
    sides = (("x", "width"), ("y", "height"))
    return all(outer[at] <= inner[at] <= outer[at] + outer[size] - inner[size] for at, size in sides)


def test_a_node_s_edges_follow_the_filters_and_a_new_search_ends_the_choice(show):
    page = show(FIRMS)
    page.select_option("[name=relation]", "in")
    page.click("#nodes >> text=Acme")
    assert choices(page)[1:] == ["Acme → in → Łódź (0.30)", "Clear the filters to see 1 more"]
    page.fill("[name=least]", "0.5")
    assert choices(page) == ["Acme → in → Oslo (0.90)", "Clear the filters to see 2 more"]
    page.click("text=Clear the filters")
    assert len(choices(page)) == page.locator(".edge.near").count() == 3
    page.fill("[name=find]", "lodz")
    assert choices(page) == ["Łódź (LOC)"]
    assert page.locator(".chosen").count() == 0
    page.click("#edges button")
    page.select_option("[name=relation]", "left")
    assert page.inner_text("#chosen") == "No node passes the filters."


def test_the_choice_and_the_filters_are_kept_in_the_address(show):
    page = show(FIRMS)
    page.fill("[name=least]", "0.5")
    page.press("#edges button >> nth=1", "Enter")
    assert page.inner_text("#chosen:focus h2") == "Acme → left → Rome (0.80)"
    assert page.locator(".edge.chosen + .node").count() == 1  # drawn after the other edges, and so above them
    page.press("#chosen button >> nth=1", "Enter")
    page.go_back()
    page.reload()
    assert page.inner_text("#chosen:focus h2") == "Acme → left → Rome (0.80)"
    assert page.inner_text("output") == "2 of 3 edges drawn"
    page.go_forward()
    assert page.inner_text("#chosen:focus h2") == "Rome (LOC)"
    page.goto(page.url.partition("#")[0] + "#chosen=constructor&least=x&relation=%&at=data")
    assert page.inner_text("output") == "3 of 3 edges drawn"
    assert page.inner_text("#chosen").startswith("Choose an edge")


def test_a_chosen_edge_or_node_is_drawn_even_if_it_was_left_out(show):
    graph = graph_of(*[(f"Firm {number}", "in", f"Town {number}", 1 - number / 1000) for number in range(650)])
    graph["nodes"].append({"id": "lone", "name": "Lone", "type": "LOC", "mentions": []})
    page = show(graph)
    for _ in range(6):
        page.click("#edges >> text=Show more")
    page.click("#edges >> text=Firm 649")
    page.reload()
    assert page.locator(".edge").count() == 600
    assert is_in_sight(page.locator(".edge.chosen"), page.locator("svg"))
    page.click("#alone button")
    assert is_in_sight(page.locator(".node.chosen", has_text="Lone"), page.locator("svg"))


def test_a_search_ignores_accents_and_puts_the_exact_match_first(show):
    others = [(f"Anicolas {number}", "in", "Rome", 0.9) for number in range(20)]
    page = show(graph_of(*others, ("Bar Nicolas", "in", "Rome", 0.8), ("Nicolás", "in", "Oslo", 0.2)))
    page.fill("[name=find]", "Nicolas")
    assert (
        choices(page)[:3] == choices(page, "#nodes")[:3] == ["Nicolás (ORG)", "Bar Nicolas (ORG)", "Anicolas 0 (ORG)"]
    )
    assert choices(page, "#edges")[0] == "Nicolás → in → Oslo (0.20)"
    assert is_in_sight(page.locator(".node", has_text="Nicolás"), page.locator("svg"))


def test_evidence_that_is_far_apart_in_an_article_is_all_in_sight(show):
    graph = graph_of(("Acme", "in", "Oslo", 0.9))
    (first,) = evidence = graph["edges"][0]["evidence"]
    before = first["sentence"] + " Nothing happened." * 400

    def moved(part):
        return part | {"start": part["start"] + len(before), "end": part["end"] + len(before)}

    evidence.append(moved(first) | {"head": moved(first["head"]), "tail": moved(first["tail"]), "sentence_index": 401})
    page = show(graph, {"0": before + first["sentence"]})
    page.click("#edges button")
    marks = page.locator("#chosen mark")
    assert marks.all_inner_texts() == ["Acme", "Oslo"] * 2
    assert "sentences 1 and 402" in page.inner_text("#chosen")
    assert all(is_in_sight(mark, page.locator("aside")) for mark in marks.all())
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")


def test_the_legend_gives_each_type_a_colour_of_its_own(show):
    page = show(build_graph(article(at, f"[a{at} T{at}] [b{at} T{at}]", (0, 1, "is", 1)) for at in range(12)))
    legend = page.locator(".dot").evaluate_all(
        "(dots) => dots.map((dot) => [dot.parentNode.textContent, getComputedStyle(dot).backgroundColor])"
    )
    drawn = page.locator(".node").evaluate_all(
        "(nodes) => nodes.map((node) => [node.lastChild.textContent, getComputedStyle(node.firstChild).fill])"
    )
    assert dict(drawn) == dict(legend)
    assert len(set(dict(legend).values())) == 12
