"""What redaction hides, given the entities. All texts here are model-written."""

import random
import time

import pytest

from ner.data.source import Source
from ner.scoring.hidden import hidden_report
from ner.text.document import Document, Span
from ner.text.redaction import redact


def spans_in(text, **names):
    """The first use of each name, by its type. A `|` parts several names."""
    found = [(text.index(name), name, label) for label, some in names.items() for name in some.split("|")]
    return [Span(start, start + len(name), label) for start, name, label in found]


def redacted(text, **names):
    return redact(text, spans_in(text, **names))


def test_one_name_keeps_one_number():
    text = "Maria Lund met Tom Reed in Oslo. REED left OSLO, and Lund's friend tom stayed."
    expected = "[PER_1] met [PER_2] in [LOC_1]. [PER_2] left [LOC_1], and [PER_1]'s friend [PER_2] stayed."
    assert redacted(text, PER="Maria Lund|Tom Reed", LOC="Oslo") == expected


def test_a_surname_that_was_found_alone_shares_the_number_of_its_full_name():
    assert redacted("LUND, that is Maria Lund", ORG="LUND", PER="Maria Lund") == "[PER_1], that is [PER_1]"


def test_a_surname_of_two_people_is_neither_of_them():
    assert redacted("Ada Lund, Bo Lund, Lund", PER="Ada Lund|Bo Lund") == "[PER_1], [PER_2], [PER_3]"


@pytest.mark.parametrize(
    "use",
    [
        "müller",
        "MÜLLER",
        "Mu\u0308ller",
        "Muller",
        "Mueller",
        "Müllers",
        "Ｍüｌｌｅｒ",
        "M&uuml;ller",
        "M&amp;#252;ller",
        "M%C3%BCller",
        "M%FCller",
        "M=C3=BCller",
        "M\\u00fcller",
        "Mül\u00adler",
        "Mül\u200bler",
        "JoseMüller",
        "jmuller",
        "J. K. Müller",
        "JOSÉ&nbsp;MÜLLER",
        "Mül<b></b>ler",
    ],
)
@pytest.mark.parametrize("label", ["PER", "NOMBRE_SUJETO_ASISTENCIA", "client"])
def test_another_form_of_a_name_is_hidden(use, label):
    assert redacted(f"José Müller came ({use}).", **{label: "José Müller"}) == f"[{label}_1] came ([{label}_1])."


@pytest.mark.parametrize(
    "text, name, expected",
    [
        ("Ada Fernandez, FER-\nNANDEZ left", "Ada Fernandez", "[PER_1], [PER_1]\n left"),
        ("Ada Berg\n> Ada\n> Berg left", "Ada Berg", "[PER_1]\n> [PER_1]\n left"),
        ("Sean O'Brien, O’BRIEN, obrien", "Sean O'Brien", "[PER_1], [PER_1], [PER_1]"),
        ("Ada Berg-Lund and lund", "Ada Berg-Lund", "[PER_1] and [PER_1]"),
        ("Ada Lund's cat and Lund", "Ada Lund's", "[PER_1] cat and [PER_1]"),
        ("Li Wu and WU, wu, swung", "Li Wu", "[PER_1] and [PER_1], [PER_1], swung"),
        ("Jan de Wit, de man, wit", "Jan de Wit", "[PER_1], de man, [PER_1]"),
        ("Asa, as a rule", "Asa", "[PER_1], as a rule"),
        ("Dr. Berg saw a Dr. too", "Dr. Berg", "[PER_1] saw a Dr. too"),
        ("Анна Иванова и дом Ивановой", "Анна Иванова", "[PER_1] и дом [PER_1]"),
        ("王小明来了。王先生说小明好", "王小明", "[PER_1]来了。[PER_1]先生说[PER_1]好"),
        ("田中太郎です。田中さん", "田中太郎", "[PER_1]です。[PER_1]さん"),
        ("김민수는 왔다. 민수에게", "김민수", "[PER_1]는 왔다. [PER_1]에게"),
        ("สมชาย มาแล้วคุณสมชายไป", "สมชาย", "[PER_1] มาแล้วคุณ[PER_1]ไป"),
        ("דנה באה ולדנה", "דנה", "[PER_1] באה ול[PER_1]"),
        ("Ada Berg: https://x.org/u/xbergx?id=7, https://x.org/a", "Ada Berg", "[PER_1]: [URL_1], https://x.org/a"),
        ("Ada Berg: @theadaberg, cv_bergfinal.pdf", "Ada Berg", "[PER_1]: [URL_1], [URL_2]"),
        ("<b>Ada</b> Berg and ada", "Ada</b> Berg", "<b>[PER_1] and [PER_1]"),
    ],
)
def test_uses_in_other_scripts_and_places(text, name, expected):
    assert redacted(text, PER=name) == expected


def test_a_word_of_an_organisation_is_hidden_only_with_its_capital():
    text = "Norva Bank (NB) is a bank. Norva and NB grew."
    assert redacted(text, ORG="Norva Bank") == "[ORG_1] ([ORG_1]) is a bank. [ORG_1] and [ORG_1] grew."


def test_a_short_number_is_hidden_only_where_it_was_found():
    text = "Age 58, sex H, file 456125. She took 58 mg for 2 h; see nhc-456125."
    expected = "Age [AGE_1], sex [SEX_1], file [ID_1]. She took 58 mg for 2 h; see nhc-[ID_1]."
    assert redacted(text, AGE="58", SEX="H", ID="456125") == expected


@pytest.mark.parametrize(
    "text, expected",
    [
        ("<p>Hi<!-- by Ada Berg --></p>", "<p>Hi[MARKUP]</p>"),
        ('<img alt="Ada Berg"><a href="/u/aberg">Hi</a>', "<img [MARKUP]><a [MARKUP]>Hi</a>"),
        ("<script>user = 'Ada'</script><br/>Hi", "[MARKUP]<br/>Hi"),
        ('See [this](https://x.org/aberg "Ada").', "See [this]([MARKUP])."),
        ("Subject: =?utf-8?q?Jos=C3=A9?=", "Subject: [MARKUP]"),
        ("P<0.05 and List<String>", "P<0.05 and List<String>"),
    ],
)
def test_what_no_tagger_reads_is_hidden(text, expected):
    assert redact(text, []) == expected


@pytest.mark.parametrize(
    "address",
    [
        "ada.berg+x@mail.example.no",
        "o'brien@example.ie",
        "josé@exämple.es",
        "ada@localhost",
        "ada&#64;example.org",
        "ada%40example.org",
        "ada [at] example [dot] org",
        "ada@ example.org",
        "张三@example.cn",
    ],
)
def test_an_e_mail_address_is_hidden_by_rule(address):
    assert redact(f"Write to <{address}>, today.", []) == "Write to <[EMAIL_1]>, today."


@pytest.mark.parametrize(
    "number",
    [
        "+47 22 33 44 55",
        "(212) 555-0134",
        "+1 (212) 555‑0134 x12",
        "555-0134",
        "212.555.0134",
        "01.23.45.67.89",
        "030/1234567",
        "913368000",
        "０３－１２３４－５６７８",
    ],
)
def test_a_phone_number_is_hidden_by_rule(number):
    assert redact(f"Call {number}.", []) == "Call [PHONE_1]."


@pytest.mark.parametrize("text", ["on 2020-03-14 10:30", "14.03.2020", "1990-1995", "1,250,000", "3.1415926", "120/80"])
def test_dates_and_quantities_are_no_phone_numbers(text):
    assert redact(text, []) == text


def test_the_names_in_an_e_mail_s_headers_are_hidden_by_rule():
    text = 'From: "Berg, Ada" <a@x.no>\nTo: bo li <b@x.no>,\n Cy Moss <c@x.no>\nSubject: Hi\n\nAda and moss came.'
    expected = 'From: "[NAME_1]" <[EMAIL_1]>\nTo: [NAME_2] <[EMAIL_2]>,\n [NAME_3] <[EMAIL_3]>\nSubject: Hi\n\n'
    assert redact(text, []) == expected + "[NAME_1] and [NAME_3] came."


def test_nested_and_crossing_entities_leave_nothing():
    assert redacted("the Ada Berg Fund Inc won", ORG="Ada Berg Fund|Fund Inc", PER="Ada Berg") == "the [ORG_1] won"


def test_a_found_name_never_shows_whatever_surrounds_it():
    chance = random.Random(0)
    pieces = [*" \n<>&@%=-[]()'\"*_\\7北\u200b\u0301", "<b>", "</b>", "<!--", "-->", "&amp;", "](a.b)", "www."]
    for _ in range(500):
        before, after = ("".join(chance.choices(pieces, k=chance.randint(0, 8))) for _ in range(2))
        assert "Zyxq" not in redacted(f"Ada Zyxq. {before} Zyxq {after}", PER="Ada Zyxq")


@pytest.mark.parametrize("piece", ["a", "a.", "1 ", "a@", "Ada ", "<a ", "_", "%41", "To: a@b\n ", "/a"])
def test_the_time_is_linear(piece):
    started = time.process_time()
    redact("Ada Berg " + piece * 5_000, [Span(0, 8, "PER")])
    assert time.process_time() - started < 2


def test_the_score_counts_only_entities_that_are_wholly_hidden():
    text = "Ada Berg met Tom Reed in Oslo, and Berg left town."
    gold = Document([], text, [*spans_in(text, PER="Ada Berg|Tom Reed", LOC="Oslo"), Span(35, 39, "PER")])
    predicted = Document([], text, spans_in(text, PER="Ada Berg|Tom", LOC="Oslo|town"))
    assert hidden_report([gold], [predicted], Source("")) == {"share": 0.75, "hidden": 3, "gold": 4, "other_words": 0.2}
    assert hidden_report([gold], [predicted], Source("", drop=("LOC",)))["hidden"] == 2
