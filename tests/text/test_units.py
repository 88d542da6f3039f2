"""Entities that start or end inside a word. All sentences and labels here are model-written."""

import json
import re
import unicodedata

import pytest
from helpers import TINY_TRAINING, read, words_of

import ner
from ner.data.corpora import warn_of_oddities
from ner.text.compounds import join_compounds
from ner.text.document import Document, Relation, Sentence, Span, in_characters
from ner.text.projection import project_onto_words
from ner.text.splitter import split_text
from ner.text.units import describe_units, learn_units, split_words

# Each language has a few sentences to learn from, and then the held-out ones. Brackets mark the entities.
TRAINING = {
    "hangul": "[김민수]는 [서울]에서 일한다. | [부산]에 비가 왔다. | [박지영]이 [한빛은행]을 떠났다.",
    "hebrew": "[דנה] גרה ב[ירושלים]. | נסענו ל[חיפה] עם [יוסי]. | הוא חזר מ[צרפת].",
    "arabic": "يعمل [سمير] ب[دمشق]. | زرنا [تونس] و[المغرب]. | أرسلت رسالة ل[أحمد].",
}
HELD_OUT = {
    "hangul": """
        [이서연]은 [대전]으로 이사했다. | [제주도]까지 배로 갔다. | [최준호]에게 편지를 썼다.
        [인천]부터 [수원]까지 걸었다. | [LG]가 새 공장을 지었다. | [정하은]씨는 [광주] 출신이다.
        [프랑스]와 [독일]이 합의했다. | [은평구]는 조용하다. | [누리전자]의 주가가 올랐다.
        [강도윤]과 [윤서아]가 만났다. | [울산]보다 [포항]이 가깝다. | [뉴욕]처럼 붐빈다.
        [한강]에서는 수영을 못 한다. | [오지훈]한테 물어봐라. | [일본]에도 눈이 왔다.
        [KBS]는 [평양]을 취재했다. | 회의는 [2021년 3월]에 열렸다. | 수도는 [하노이]입니다.
        [새솔대학교]로부터 연락이 왔다. | [송가을]님께서 오셨다. | 주[미국] 대사가 귀국했다.
        [한][중] 회담이 끝났다. | [경주]나 [전주]로 가자. | [임태양]조차 몰랐다.
        [가람 출판사]에서 책이 나왔다. | [남아프리카 공화국]의 겨울은 짧다. | [배수진]이라는 사람이 왔다.
        [춘천]행 열차다. | [도쿄]만 남았다. | [유엔]측은 답하지 않았다.
        "[속초]"라고 적혀 있다. | [노을마트]마저 문을 닫았다.
    """,
    "hebrew": """
        [משה] עובד ב[ברלין]. | טסנו מ[לונדון] ל[מדריד]. | [לאה] ו[בנימין] התחתנו. | וב[תל אביב] ירד גשם.
        שמעתי ש[שרה] עזבה. | כש[דוד] הגיע, כולם שתקו. | הוא נאם ב[כנסת]. | ה[ירדן] כמעט יבש.
        המכתב הגיע מה[אוניברסיטה העברית]. | הם גרים ב[ארה"ב]. | נפגשנו ב[ת"א]. | היא גדולה כ[רומא].
        ידוע שב[אילת] חם. | ומ[באר שבע] יצאה רכבת. | [ורד] כתבה ל[הדס]. | וכש[מרים] חזרה, שמחנו.
        הכתבה שודרה ב-[BBC]. | ול[מצרים] יש גבול ארוך. | [כרמל] נולדה ב[בלגיה]. | אמרו של[יעל] יש כלב.
        כשב[פריז] לילה, כאן בוקר. | וה[גליל] ירוק. | הספינה שמ[יוון] עגנה. | [הולנד] ניצחה את [ונצואלה].
        נתתי את הספר ל[לוי]. | וש[אבי] יבוא גם. | עברנו ל[בית שמש]. | הוא עובד ב[Nortex].
        בְּ[חֶבְרוֹן] יש שוק. | מש[רות] עזבה, שקט פה. | לכש[נועם] יגיע, נאכל. | [שלמה] טס ל[שוודיה].
    """,
    "arabic": """
        وب[القاهرة] زحام شديد. | ولد [بشير] في [بيروت]. | سافرت [ليلى] ل[لبنان]. | التقى [وليد] و[فاطمة].
        ف[مصر] بلد كبير. | المدينة جميلة ك[باريس]. | عاد الوفد ل[لرياض]. | ول[سوريا] تاريخ طويل.
        اتصل [كريم] ب[بدر]. | فب[بغداد] مكتبات كثيرة. | زار [الكويت] و[البحرين]. | يعمل ب[جامعة النور].
        وك[الأردن] بلدان أخرى. | قدمت الجائزة ل[مريم]. | رحب [خالد] ب[الأمم المتحدة]. | و[وهران] على البحر.
        فل[عمر] رأي آخر. | تقع [فاس] ب[المغرب]. | قال لـ[رويترز] إنه بخير. | تحدث لـ[BBC] أمس.
        بِ[مَكَّةَ] جبال. | وصل [يوسف] و[لينا] معا. | التحق ب[بنك الشرق]. | ف[فرنسا] رفضت العرض.
        تدرس [هدى] ب[لندن]. | و[إيطاليا] وافقت. | أعجب ب[أبو ظبي]. | كتب ل[كمال] رسالة.
        ول[ليمن] سواحل طويلة. | لعبت [قطر] و[كندا]. | مر القطار ب[طنجة]. | هو شاعر ك[نزار].
    """,
}


def labelled(marked):
    text = ""
    entities = []
    for index, piece in enumerate(re.split(r"[\[\]]", marked)):
        if index % 2:
            entities.append(Span(len(text), len(text) + len(piece), "NAME"))
        text += piece
    document = split_text(text)
    document.entities = entities
    project_onto_words(document)
    return document


def corpus_of(sentences, form="NFC"):
    lines = re.split(r"[|\n]", unicodedata.normalize(form, sentences).strip())
    return [labelled(line.strip()) for line in lines]


def share_missed(documents):
    missed = 0
    for document in documents:
        reached = {in_characters(span, sentence) for sentence in document.sentences for span in sentence.spans}
        missed += len(set(document.entities) - reached)
    return missed / sum(len(document.entities) for document in documents)


def pieces(text, *units):
    return words_of([split_words(split_text(text), units)])[0]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("script", TRAINING)
def test_held_out_entities_come_within_reach(script, form):
    units = learn_units(corpus_of(TRAINING[script], form))
    assert units == (script,)
    held_out = corpus_of(HELD_OUT[script], form)
    divided = [split_words(document, json.loads(json.dumps(units))) for document in held_out]
    assert share_missed(held_out) > 0.5
    assert share_missed(divided) == 0

    for before, after in zip(held_out, divided, strict=True):
        assert split_words(after, units) == after
        assert words_of([split_words(split_text(before.text), units)]) == words_of([after])  # gold plays no part
        for whole, sentence in zip(before.sentences, after.sentences, strict=True):
            assert "".join(sentence.words) == "".join(whole.words)
            assert sentence.words == [
                unicodedata.normalize("NFC", after.text[start:end]) for start, end in sentence.offsets
            ]
            assert not any(unicodedata.category(word[0])[0] == "M" for word in sentence.words)


def test_where_words_are_divided():
    assert pieces("LG에서 2021년 Oslo", "hangul") == ["LG", "에", "서", "2021", "년", "Oslo"]
    assert pieces("ובחיפה ברלין", "hebrew") == ["ו", "ב", "חיפה", "ב", "רלין"]
    assert pieces("وبالقاهرة في", "arabic") == ["و", "ب", "القاهرة", "في"]
    assert pieces("OSLOSSA issa eGoli", "-ssa", "e-") == ["OSLO", "SSA", "issa", "e", "Goli"]


def test_a_letter_keeps_its_marks():
    syllables = [unicodedata.normalize("NFD", syllable) for syllable in "서울은"]
    assert pieces("".join(syllables), "hangul") == list("서울은")
    assert pieces("서\u200d울\u302e은", "hangul") == ["서\u200d", "울\u302e", "은"]
    assert pieces("e\u0301cole", "e-") == ["école"]


def test_other_affixes_are_learnt():
    documents = corpus_of("[Oslo]ssa | [Pori]ssa | [Oulu]ssa | e[Goli] | e[Kapa] | e[Thekwini] | [Turku]un")
    units = learn_units(documents)
    assert units == ("-ssa", "e-")
    assert learn_units([split_words(document, units) for document in documents]) == units
    assert describe_units(("hangul", *units)) == "words divided at Hangul syllables and at -ssa, e-"


def test_a_few_cut_words_change_nothing():
    slips = corpus_of("[tumour]s | [lesion]s | [ulcer]s | [서울]에 | [부산]에")
    assert learn_units(slips + corpus_of("[Ada] left [Oslo].") * 200) == ()
    assert learn_units(corpus_of("[tumour]s") * 50) == ()
    assert learn_units([]) == ()


def test_words_are_left_alone():
    as_words = Document([Sentence(["서울에서"], [Span(0, 1, "LOC")])])
    assert split_words(as_words, ("hangul",)) is as_words


def test_relations_and_compounds_survive():
    document = labelled("[Jean-Paul]은 [서울]에 산다.")
    document.relations = [Relation(*document.entities, "lives_in")]
    sentence = split_words(join_compounds(document), ("hangul",)).sentences[0]
    assert sentence.words[:5] == ["Jean-Paul", "은", "서", "울", "에"]
    assert sentence.relations == [Relation(Span(0, 1, "NAME"), Span(2, 4, "NAME"), "lives_in")]


def test_reading_says_that_training_will_divide_the_words(tmp_path, capsys):
    path = tmp_path / "korean.jsonl"
    records = [{"text": document.text, "label": document.entities} for document in corpus_of(HELD_OUT["hangul"])]
    path.write_text("\n".join(map(json.dumps, records)))
    corpus = read(path)
    warn_of_oddities(corpus)
    said = capsys.readouterr().err
    assert "Hangul syllables" in said
    assert "cuts a word" not in said and "gold span" not in said
    assert words_of(corpus.documents)[0][0] == "이서연은"


def test_a_checkpoint_remembers_its_units_and_hands_them_to_a_student(checkpoint, write, tmp_path):
    rows = [(name, f"we met {name}{ending} today") for name in ("Oslo", "Rome", "Paris") for ending in ("ssa", "")]
    records = [{"text": text, "entities": [{"start": 7, "end": 7 + len(name), "label": "LOC"}]} for name, text in rows]
    data = str(write("".join(json.dumps(record) + "\n" for record in records), "data.jsonl"))
    base = {
        "encoder": {"name": str(checkpoint()), "dropout": 0},
        "train": TINY_TRAINING | {"steps": 40, "eval_every": 40},
    }
    results = ner.train(base | {"data": {"train": data, "dev": data, "test": data}}, tmp_path / "run")
    assert (results["test"]["data"]["micro"]["f1"], results["test"]["data"]["unreachable"]) == (1.0, 0)
    ner.train(base | {"teacher": {"ckpt": str(tmp_path / "run"), "unlabelled": data}}, tmp_path / "student")
    for name in ("run", "student"):
        (entity,) = ner.load(tmp_path / name).predict("we met Romessa today")["entities"]
        assert entity["text"] == "Rome"
