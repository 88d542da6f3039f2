"""Words are what a person sees, and offsets count the original characters."""

import json
import random
import time
import unicodedata
from itertools import pairwise

import pytest
from helpers import read

from benchmarks.raw_text import FORMS
from ner.messages import UserError
from ner.scoring.passages import pair_up
from ner.text.compounds import join_compounds
from ner.text.document import Document, Sentence, Span, sentence_key
from ner.text.span_limits import count_unreachable
from ner.text.splitter import split_text
from ner.text.units import learn_units, split_words


def words(document):
    return [sentence.words for sentence in document.sentences]


def slices(document):
    return [document.text[start:end] for sentence in document.sentences for start, end in sentence.offsets]


@pytest.mark.parametrize(
    "text, plain",
    [
        ("<b>Maria</b> Lund met <I>J</I>ean<!-- x -->-<em>Paul</em>.", "Maria Lund met Jean-Paul."),
        ("<a href=\"/x?a>b\" title='<b>' download>Ada</a> <img src=a.png alt> Berg", "Ada Berg"),
        ("<!DOCTYPE html><style>p {}</style><p>Ada\n\t  Berg<script>'<script><p>Tom'</script></p>", "Ada Berg"),
        ("<!-- <p>Tom</p> --><name>Ada</name><o:p></o:p>Berg", "Ada Berg"),
        ("New&nbsp;York, O&#39;Brien, AT&amp;T, Nestl&eacute;&#x2e;", "New York, O'Brien, AT&T, Nestlé."),
        ('<video playsinline src="a"title="b">Ada</video> in 1990¹', "Ada in 1990"),
        ("&lt;5 mg", "<5 mg"),
        ("<i>BRCA1</i> had P<or=0.05 in Oslo, and <i>APC</i> did not", "BRCA1 had P<or=0.05 in Oslo, and APC did not"),
        ("**Maria** _Lund_ of ***Acme** Corp* ~~in~~ `Oslo`, **北京**是", "Maria Lund of Acme Corp in Oslo, 北京是"),
        ('[Maria Lund](https://example.org/a_(b) "Her page") [![Acme](a.png)](/acme)', "Maria Lund Acme"),
        ("> We met Maria\r\n> Lund in\r\n> 1990.\r\n>\r\n> > Yes", "We met Maria Lund in 1990.\n\nYes"),
        (
            "We met Maria Fer-\nnandez and Jean-\r\n  Paul Ber\u00ad\nger.",
            "We met Maria Fernandez and Jean-Paul Berger.",
        ),
        ("> Ms Fer-\n> nandez", "Ms Fernandez"),
        ("<p>Ms Fer-\r\nnandez</p>", "Ms Fernandez"),
        ("an Oslo-\nbased, well-\nknown APC-\nbinding COVID-\n19", "an Oslo-based, well-known APC-binding COVID-19"),
        ("Inzamam-\nul-Haq, Inzamam-ul-\nhaq, Garcia-Fer-\nnandez", "Inzamam-ul-Haq, Inzamam-ul-haq, Garcia-Fernandez"),
        ("<a href=/a>Ada</a><a href=/b>'s</a> Berg<sup>a</sup>", "Ada's Berg a"),
        ("pre-\nand post-war", "pre- and post-war"),
        ("Ki-moon is Ki-\nmoon, and OSLO is OS-\nLO", "Ki-moon is Ki-moon, and OSLO is OSLO"),
        ("Berg¹, Li²,³ and Lund<sup>4</sup> left.⁵ Oslo[6][7] did[^a].", "Berg, Li and Lund left. Oslo did."),
        ("m<sup>2</sup> of CO<sub>2</sub> by Berg<sup><a href=#n>[1]</a></sup>", "m² of CO2 by Berg"),
        ("Ｏ＇Ｂｒｉｅｎ　ｏｆ　ＡＴ＆Ｔ． 𝐀𝐝𝐚 Grifﬁn", "O'Brien of AT&T. Ada Griffin"),
        ("在ＩＢＭ，他用ｶﾞｽ", "在IBM，他用ガス"),
        (unicodedata.normalize("NFD", "Nestlé's É. Việt 서울"), "Nestlé's É. Việt 서울"),
        ("Fer\u00adnan\u200bdez", "Fernandez"),
    ],
)
def test_a_text_gives_what_its_plain_form_gives(text, plain):
    document = split_text(text)
    assert words(document) == words(split_text(plain))
    assert words(join_compounds(document)) == words(join_compounds(split_text(plain)))


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d; a<b and c>d; <5 mg; p<0.05 and n>3",
        "> 5 mg",
        "List<String>, <unk>, Dear <name>, press <b>, the <title> element",
        "an open <script> or <!-- hides no word",
        "AT&T, R&D; a&b; ?x=1&copy=2 &notit;",
        "m², km², kg/m², 10³, x², metres², CO₂, Ca²⁺, ¹⁴C, ½",
        "snake_case_name, _private, 2*3*4, 5 * 3 * 2, HLA-B*27, *P<0.05, **P<0.01, ____",
        "argv[1], a[i][j], [Ca2+](i), [3H](+/-), calix[4]arene, see [1]",
        "你好，（世界）！",
        "</s> <pad> \\*a\\* 2**3**4",
        "#1 and # of cases",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert "".join(word for sentence in words(split_text(text)) for word in sentence) == "".join(text.split())


def test_escaped_markup_is_shown():
    assert words(split_text("<p>&lt;b&gt;x&lt;/b&gt;</p>")) == [list("<b>x</b>")]


def test_a_wrapped_line_with_a_link_has_not_stopped_short():
    text = "We met [Maria](https://example.org/people/maria)\nLund in the town hall of Oslo, early on Monday."
    assert len(split_text(text).sentences) == 1


def test_offsets_count_the_original():
    document = join_compounds(split_text("<p><b>Jean</b>-Paul O&#39;Brien¹ Fer-\nnande\u0301z &amp; <i>Ｂｏ</i></p>"))
    assert slices(document) == ["Jean</b>-Paul", "O&#39;Brien", "Fer-\nnande\u0301z", "&amp;", "Ｂｏ"]


def test_no_word_is_lost_among_any_markup():
    chance = random.Random(0)
    pieces = [
        *"<>&*_`[]()#-.@ \n\r\t¹\u00ad\u0301\u200bＡ＆ﬁ北",
        "<b>",
        "</b>",
        "<p>",
        "<sup>",
        "2",
        "&amp;",
        "-\n",
        "a",
    ]
    for _ in range(1000):
        text = " ; Qux ; ".join("".join(chance.choices(pieces, k=chance.randint(0, 12))) for _ in range(3))
        document = split_text(text)
        for each in (document, split_words(join_compounds(document), ("f-",))):
            offsets = [pair for sentence in each.sentences for pair in sentence.offsets]
            assert all(start < end for start, end in offsets), text
            assert all(end <= start for (_, end), (start, _) in pairwise(offsets)), text
            assert slices(each).count("Qux") == 2, text


HOSTILE = [
    *("<", "<a ", "<a b=", '<a b="', "<a a-a", "<!--", "<script>", "<!doctype ", "<b></b>", "<p>\n", "&#", "&a"),
    *("[", "[a](", "[a](/(", "[[a]", "*a ", "_", "> ", ">\n", "# ", "\n", " ", "\t", "a-\n", "- ", "A\n", "¹,", "a[1]"),
    *("a.", "a@", "www.", "http://", "a-", "\u0301\u0323", "\u200b", "Ａ", "a"),
]


@pytest.mark.parametrize("piece", HOSTILE)
def test_hostile_text_takes_linear_time(piece):
    def seconds(length):
        text = "<a b" + piece * (length // len(piece)) + "! x@y.no [*#\n"
        started = time.process_time()
        split_text(text)
        return time.process_time() - started

    limit = seconds(3000) * 30 + 0.2  # a quadratic rule takes 100 times as long
    assert any(seconds(30_000) < limit for _ in range(2))  # the garbage collector may hold up one try


def test_gold_spans_in_markup_meet_the_words(write):
    text = "<p><b>Maria</b>&nbsp;Lund¹ of **Acme** met Fer-\nnandez</p>"
    mentions = ("Maria</b>&nbsp;Lund", "**Acme**", "Fer-\nnandez")
    spans = [[text.index(mention), text.index(mention) + len(mention), "X"] for mention in mentions]
    (document,) = read(write(json.dumps({"text": text, "label": spans}))).documents
    assert document.sentences[0].spans == [Span(0, 2, "X"), Span(3, 4, "X"), Span(5, 6, "X")]
    assert count_unreachable(document) == 0


def test_units_are_learnt_and_divided_in_what_is_seen():
    documents = [split_text(f"<b>{name}</b>ssa") for name in ("Oslo", "Pori", "Oulu")]
    for document in documents:
        document.entities = [Span(3, 7, "LOC")]
    divided = split_words(documents[0], learn_units(documents))
    assert words(divided) == [["Oslo", "ssa"]]
    assert count_unreachable(divided) == 0


def test_a_text_is_scored_against_its_words():
    text = split_text("<p>In Nestl&eacute; Fer-\nnandez</p>")
    text.entities = [Span(6, 19, "ORG")]
    as_words = Document([Sentence(text.sentences[0].words, [Span(1, 2, "ORG")])])
    for gold, predicted in ((text, as_words), (as_words, text)):
        (passage,) = pair_up([gold], [predicted])
        assert passage.predicted == passage.gold
    with pytest.raises(UserError, match="'Berg'"):
        pair_up([text], [Document([Sentence(["In", "Nestlé", "Berg"])])])


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_the_benchmark_keeps_its_entities(form):
    sentence = Sentence(["Jean-Paul", "O'Brien", "of", "AT&T", "left", "."], [Span(0, 2, "PER"), Span(3, 4, "ORG")])
    text, entities = FORMS[form](Document([sentence] * 20))
    divided = split_text(text)
    divided.entities = entities
    mentions = [each.words[start:end] for each in join_compounds(divided).sentences for start, end, _ in each.spans]
    assert mentions == [["Jean-Paul", "O'Brien"], ["AT&T"]] * 20


def test_words_that_a_run_kept_may_be_markup():
    kept = Document([Sentence(["Ada", "<", "br", ">"], offsets=[(0, 3), (3, 4), (4, 6), (6, 7)])], "Ada<br>")
    assert words(join_compounds(kept)) == [["Ada"]]


def test_texts_that_look_the_same_share_a_key():
    assert sentence_key(["<b>Ｍaria</b>", "&amp;", "Berg¹", "Fer-\nnandez"]) == "maria&bergfernandez"
    assert sentence_key([">", "#", "*", "a", "*", "m²", "你，", "<", "b", ">"]) == ">#*a*m²你，<b>"
