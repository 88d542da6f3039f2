"""Raw text to sentences and words."""

import random

import pytest

import ner
from ner.text.compounds import join_compounds, keeps_compounds
from ner.text.document import INVISIBLE
from ner.text.splitter import split_text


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
        ("cafe\u0301 🙂Quito", "cafe\u0301 🙂 Quito"),
    ],
)
def test_examples(text, expected):
    assert " | ".join(" ".join(sentence.words) for sentence in split_text(text).sentences) == expected


def test_only_what_shows_nothing_is_left_out():
    chance = random.Random(0)
    pieces = [*"aZ9.!?'\"()-_ \n\r\t\u00a0\u200b\u0301\u2028北。ก🙂\0", "Dr.", "U.S.", "l'", "\n\n", "x" * 300]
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
