"""Raw text to sentences and words."""

import random
import textwrap

import pytest

import ner
from ner.text.compounds import join_compounds, keeps_compounds
from ner.text.document import INVISIBLE
from ner.text.splitter import split_text


def sentences_of(text):
    return " | ".join(" ".join(sentence.words) for sentence in split_text(text).sentences)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Dr. Li gave 2.5 mg b.i.d. for a week. It helped!", "Dr. Li gave 2.5 mg b.i.d. for a week . | It helped !"),
        ("J. R. Tolkien left the U.S. The rest stayed.", "J . R . Tolkien left the U.S . | The rest stayed ."),
        ("She sold it to Norva Inc.", "She sold it to Norva Inc ."),
        ("NORVA MFG. CORPORATION and DELTRA, INC. OF OHIO", "NORVA MFG . CORPORATION and DELTRA , INC . OF OHIO"),
        (
            "ACME BLDG. SUPPLY was on CNN. Tom met dr. Jansen.",
            "ACME BLDG . SUPPLY was on CNN . | Tom met dr . Jansen .",
        ),
        ("SOLD TO NORVA INC. THE END", "SOLD TO NORVA INC . | THE END"),
        ("28041 Avda. Castilla, km. 12. Madrid", "28041 Avda . Castilla , km . 12 . | Madrid"),
        ("Domicilio: Pso. Isabel, EE. UU. Tom", "Domicilio : Pso . Isabel , EE . UU . | Tom"),
        (
            "Am 3. Mai zur Hauptstr. 5. Tom ran 5 km. 20 came",
            "Am 3 . Mai zur Hauptstr . 5 . | Tom ran 5 km . | 20 came",
        ),
        ("en C/. Mayor 87. 9F izq.. Aged 80. 2. Smoker", "en C / . Mayor 87 . 9F izq . . | Aged 80 . | 2 . Smoker"),
        ("Yes. The CRA. Banks agreed", "Yes . | The CRA . | Banks agreed"),
        ("Wait 24 hr. Patients rest.", "Wait 24 hr . | Patients rest ."),
        ("डॉ. आर. के. वर्मा यहाँ है. राम आए।", "डॉ . आर . के . वर्मा यहाँ है . | राम आए ।"),
        ("எம். ஜி. ராமச்சந்திரன்", "எம் . ஜி . ராமச்சந்திரன்"),
        ("د. محمد", "د . محمد"),
        ("в г. Москве жил А. С. Пушкин", "в г . Москве жил А . С . Пушкин"),
        ("Ada \u200c left\u200f.\u200b Bo می\u200cرود", "Ada left . | Bo می\u200cرود"),
        ('"Go." She went (see Fig. 2).', '" Go . " | She went ( see Fig. 2 ) .'),
        ("O'Brien's E. coli strain", "O'Brien 's E . coli strain"),
        ("APC-related HIV/AIDS in l'Europe", "APC - related HIV / AIDS in l' Europe"),
        ("Well… Lina left Rome", "Well … | Lina left Rome"),
        (
            "The minister met Angela\nMerkel on the steps of\nthe town hall.",
            "The minister met Angela Merkel on the steps of the town hall .",
        ),
        (
            "Results\nThe trial ended early in all centres\r\n\r\nnext",
            "Results | The trial ended early in all centres | next",
        ),
        (
            "Exclude:\n- asthma\n- gout\n1. Age over 80\n2. Smoker",
            "Exclude : | - asthma | - gout | 1 . Age over 80 | 2 . Smoker",
        ),
        ("他在北京。「好！」用GPU了", "他 在 北 京 。 | 「 好 ！ 」 | 用 GPU 了"),
        ("ที่นี่", "ที่ นี่"),
        ("दिल्ली में है। हाँ", "दिल्ली में है । | हाँ"),
        ("cafe\u0301 🙂Quito", "café 🙂 Quito"),
    ],
)
def test_examples(text, expected):
    assert sentences_of(text) == expected


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Tom Reed\tMaria Fernandez\nAda Berg\t\tOslo", "Tom Reed | Maria Fernandez | Ada Berg | Oslo"),
        ("Tom Reed\nMaria Fernandez", "Tom Reed | Maria Fernandez"),
        ("Tom Reed\rAda Berg\rJan van Dijk\rAcme Inc.", "Tom Reed | Ada Berg | Jan van Dijk | Acme Inc ."),
        (
            "Best regards,\nTom Reed\nSenior engineer\nAcme Corp\ntom@acme.com\ntel: 5",
            "Best regards , | Tom Reed | Senior engineer | Acme Corp | tom@acme.com | tel : 5",
        ),
        ("aspirin\nfolic acid\nibuprofen", "aspirin | folic acid | ibuprofen"),
        ("Tom Reed\nAda Berg Lund\nBo Li\nall of us at Acme", "Tom Reed | Ada Berg Lund | Bo Li all of us at Acme"),
        ("Tom Reed      Ada Berg\nBo  Li         Oslo", "Tom Reed | Ada Berg | Bo Li | Oslo"),
        ("Christopher Alexander Thompson\n" * 4, " | ".join(["Christopher Alexander Thompson"] * 4)),
        (
            "On Monday, Tom Reed of Acme wrote:\n> We met Maria\n> Fernandez in New\n> York last week",
            "On Monday , Tom Reed of Acme wrote : We met Maria Fernandez in New York last week",
        ),
        ("张三\n李四", "张 三 | 李 四"),
        ("From: Tom Reed and all his friends\nTo: Maria", "From : Tom Reed and all his friends | To : Maria"),
        ("Tom Reed<br>Ada Berg said so", "Tom Reed | Ada Berg said so"),
        ("<tr><td>Tom Reed</td><td>Ada Berg</td></tr>", "Tom Reed | Ada Berg"),
        ("<a href=/a>Tom Reed</a><a href=/b>Ada Berg</a>", "Tom Reed | Ada Berg"),
        ("<div><pre>Tom Reed\nAda Berg</pre></div>", "Tom Reed | Ada Berg"),
        ("## All about Tom Reed\nAda Berg wrote this", "All about Tom Reed | Ada Berg wrote this"),
    ],
)
def test_cells_and_short_lines_end_a_name(text, expected):
    assert sentences_of(text) == expected


@pytest.mark.parametrize("width", [24, 30, 40, 72])
def test_wrapped_prose_is_one_sentence(width):
    prose = (
        "On Monday the United Nations Deputy Secretary General Maria Fernandez Lund met Prime Minister Thomas Reed "
        "and Foreign Minister Ada Berg in New York to discuss the North Atlantic Fisheries Agreement ."
    )
    assert sentences_of(textwrap.fill(prose, width)) == prose


@pytest.mark.parametrize(
    "text",
    [
        "We met Maria\nLund in Oslo",
        "Yesterday we met Maria\nFernandez and Thomas\nReed in Oslo .",
        "The speech that was given by President John\nF. Kennedy in Berlin",
        "The goals came from Ada Berg and Mihai\nTararache ( 75th ) and from Maria\nLund",
        "Christopher Thompson, Jesper\nParnevik, Alexandra Berg, Tiger\nWoods",
        "The firm hired Maria\n\tLund in the spring .",
    ],
)
def test_a_name_may_cross_a_short_line(text):
    assert sentences_of(text) == sentences_of(" ".join(text.split()))


@pytest.mark.parametrize(
    "address",
    [
        "https://example.com/a_b/_c_?d=1&e=Oslo#f",
        "www.example.co.uk",
        "example.org/Maria-Lund",
        "http://example.org/wiki/Oslo_(city)",
        "maria.lund+news@mail.example.no",
        "O'Brien@example.ie",
    ],
)
@pytest.mark.parametrize("before, after", ["  ", " .", "()", "<>", "见。"])
def test_an_address_is_one_word(address, before, after):
    (sentence,) = split_text(before + address + after).sentences
    assert sentence.words == f"{before} {address} {after}".split()


def test_only_what_shows_nothing_is_left_out():
    chance = random.Random(0)
    pieces = [*"aZ9.!?'\"() \n\r\t\u00a0\u200e\u0333\u2028北。ก🙂\0", " - ", "Dr.", "U.S.", "l'", "\n\n", "x" * 300]
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 40)))
        sentences = split_text(text).sentences
        assert all(each.words and each.words == [text[a:b] for a, b in each.offsets] for each in sentences)
        kept = "".join(word for each in sentences for word in each.words)
        assert INVISIBLE.sub("", kept) == INVISIBLE.sub("", "".join(text.split()))


def test_compounds_are_joined_for_models_that_learnt_them_whole(write):
    joined = join_compounds(split_text("Jean-Paul J. Li of AT&T - in Côte d'Ivoire -5 北-京 got vitamin D."))
    assert (
        " ".join(joined.sentences[0].words) == "Jean-Paul J. Li of AT&T - in Côte d'Ivoire - 5 北 - 京 got vitamin D ."
    )
    joined = join_compounds(split_text("Norva Inc. left the U.S."))
    assert joined.sentences[0].words == ["Norva", "Inc.", "left", "the", "U.S."]
    assert keeps_compounds(ner.read(write("Jean-Paul B-PER\nsang O\n")))
    assert not keeps_compounds(ner.read(write("Jean B-PER\n- I-PER\nPaul I-PER\n")))
    assert not keeps_compounds(ner.read(write('{"text": "Jean-Paul", "label": [[0, 9, "PER"]]}')))
