"""CoNLL-U, HIPE, WebAnno TSV 3, BioC and annotation tools' exports, in the shapes that their specifications allow."""

import json

import pytest
from helpers import mentions_of, read, words_of

from ner.messages import UserError
from ner.text.span_limits import count_unreachable


def tabbed(text):
    """Rows are written here with spaces between their cells. Comments keep theirs."""
    lines = (line.strip() for line in text.strip().split("\n"))
    return "".join((line if line.startswith("#") else "\t".join(line.split())) + "\n" for line in lines)


def relations_of(documents):
    return [
        (document.text[head.start : head.end], label, document.text[tail.start : tail.end])
        for document in documents
        for head, tail, label in document.relations
    ]


def kinds_of(corpus):
    return [oddity.kind for oddity in corpus.oddities]


CONLLU = tabbed("""
    # newdoc id = a
    # text = # Ada vive al Prado # O
    1 # _ SYM _ _ 3 dep _ ner=O
    2 Ada _ PROPN _ _ 3 nsubj _ SpaceAfter=No|ner=S-PER
    3 vive _ VERB _ _ 0 root _ ner=O
    3.1 vive _ VERB _ _ _ _ 0:root CopyOf=3
    4-5 al _ _ _ _ _ _ _ ner=B-LOC
    4 a _ ADP _ _ 6 case _ _
    5 el _ DET _ _ 6 det _ _
    6 Prado _ PROPN _ _ 3 obl _ ner=E-LOC

    1 _ _ SYM _ _ 0 root _ ner=O
""")


def test_conllu_has_comments_multiword_tokens_and_empty_nodes(write):
    corpus = read(write(CONLLU))
    assert words_of(corpus.documents) == [["#", "Ada", "vive", "a", "el", "Prado"], ["_"]]
    assert mentions_of(corpus.documents) == [("Ada", "PER"), ("a el Prado", "LOC")]
    assert len(corpus.documents) == 1 and not corpus.oddities


@pytest.mark.parametrize(
    "first, second",
    [
        ("Entity=B-PER", "_"),
        ("B-PER", "O"),
        ("NER=PER", "SpaceAfter=No"),
        ("Chunk=B-NP|Mine=B-PER", "Chunk=B-VP"),
        ("_ B-PER", "_ O"),
    ],
)
def test_conllu_tags_may_stand_under_any_key_or_in_a_column(write, first, second):
    rows = f"1 Ada _ X _ _ 2 dep _ {first}\n2 sang _ X _ _ 0 root _ {second}"
    assert mentions_of(read(write(tabbed(rows))).documents) == [("Ada", "PER")]


def test_conllu_names_a_second_key_and_takes_either(write):
    path = write(tabbed("1 Ada _ X _ _ 0 root _ name=B-PER|fine=B-SINGER"))
    with pytest.raises(UserError, match="under 'name' or 'fine'"):
        read(path)
    assert mentions_of(read(path, tag_column="fine").documents) == [("Ada", "SINGER")]
    assert mentions_of(read(path, tag_column="name").documents) == [("Ada", "PER")]


def test_conllu_plus_names_its_own_columns(write):
    rows = "# global.columns = ID FORM UPOS MY:NE\n1 Ada PROPN B-PER\n2 sang VERB O"
    assert mentions_of(read(write(tabbed(rows))).documents) == [("Ada", "PER")]


@pytest.mark.parametrize("damage", [("\tner=O\n3.1", "\t_\n3.1"), ("\t0\troot\t_\tner=O\n3.1", "\n3.1")])
def test_a_bad_conllu_row_ruins_its_sentence(write, damage):
    assert [document.line for document in read(write(CONLLU.replace(*damage))).documents if document.ruined] == [5]


HIPE = tabbed("""
    TOKEN NE-COARSE-LIT NE-COARSE-METO NE-FINE-LIT NEL-LIT MISC
    # hipe2022:document_id = a
    # hipe2022:applicable_columns = TOKEN NE-COARSE-LIT
    St B-loc _ B-loc.town Q1 NoSpaceAfter
    . I-loc _ I-loc.town Q1 EndOfLine|EndOfSentence
    Gall I-loc _ I-loc.town Q1 _
    " O _ O _ NoSpaceAfter|EndOfSentence
    HASH O _ O _ _
    " O _ O _ EndOfSentence

    # hipe2022:document_id = b
    Ada B-pers _ B-pers.ind NIL _
""").replace("HASH", "#")


def test_hipe_has_documents_and_never_breaks_a_name(write):
    corpus = read(write(HIPE))
    assert [words_of([document]) for document in corpus.documents] == [
        [["St", ".", "Gall", '"'], ["#", '"']],
        [["Ada"]],
    ]
    assert mentions_of(corpus.documents) == [("St . Gall", "loc"), ("Ada", "pers")]
    assert "NE-FINE-LIT" in corpus.how["ambiguity"]
    assert read(write(HIPE), tag_column="NE-FINE-LIT").type_counts() == {"loc.town": 1, "pers.ind": 1}


WEBANNO = tabbed(r"""
    #FORMAT=WebAnno TSV 3.3
    #T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue
    #T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value
    #T_RL=webanno.custom.Link|label|BT_de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity


    #Sentence.id=s1
    #Text=Bank of Oslo hired 🙂Ada
    1-1 0-4 Bank NN *[1] ORG[1] in 1-3[2_1]
    1-2 5-7 of IN *[1] ORG[1] _ _
    1-3 8-12 Oslo NN *[1]|http://x/Q1[2] ORG[1]|GPE\_LOC[2] _ _
    1-4 13-18 hired VB _ _ _ _
    1-5 19-24 🙂Ada NN _ _ _ _
    1-5.1 21-24 Ada _ * PER employs|likes 1-1[1_0]|2-2

    #Text=\[Bo\]
    2-1 25-26 \[ SYM _ _ _ _
    2-2 26-28 Bo NN * PER _ _
    2-3 28-29 \] SYM _ _ _ _
""")


def test_webanno_has_stacked_spans_parts_of_tokens_and_relations(write):
    corpus = read(write(WEBANNO))
    assert words_of(corpus.documents) == [["Bank", "of", "Oslo", "hired", "🙂Ada"], ["[", "Bo", "]"]]
    assert mentions_of(corpus.documents) == [
        ("Bank of Oslo", "ORG"),
        ("Oslo", "GPE_LOC"),
        ("Ada", "PER"),
        ("Bo", "PER"),
    ]
    assert relations_of(corpus.documents) == [
        ("Oslo", "in", "Bank of Oslo"),
        ("Bank of Oslo", "employs", "Ada"),
        ("Bo", "likes", "Ada"),
    ]
    assert read(write(WEBANNO), tag_column="POS").type_counts()["NN"] == 4


def test_a_webanno_span_without_a_type_ruins_only_its_sentence(write):
    corpus = read(write(WEBANNO.replace("Bo\tNN\t*\tPER", "Bo\tNN\t*\t*")), skip_bad_rows=True)
    assert corpus.skipped_rows == 1 and len(mentions_of(corpus.documents)) == 3
    assert "relation without a type or two entities, not read" in kinds_of(corpus)


def test_a_webanno_layer_without_features_is_its_own_type(write):
    rows = "#FORMAT=WebAnno TSV 3.2\n#T_SP=webanno.custom.Drug|\n\n1-1 0-7 Aspirin *\n1-2 8-13 helps _"
    assert mentions_of(read(write(tabbed(rows))).documents) == [("Aspirin", "Drug")]


BIOC = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE collection SYSTEM "BioC.dtd">
<collection><source>x</source><document><id>7</id>
  <passage><infon key="type">title</infon><offset>0</offset><text>Aspirin &amp; you.</text>
    <annotation id="a"><infon key="MESH">D1</infon><infon key="type">Chemical</infon>
      <location offset="0" length="7"/><text>Aspirin</text></annotation></passage>
  <passage><offset>15</offset>
    <sentence><offset>15</offset><text>It eased β pain.</text>
      <annotation id="b"><infon key="type">Disease</infon><location offset="PAIN" length="4"/><text>pain</text>
      </annotation></sentence></passage>
  <relation id="r"><infon key="type">treats</infon><node refid="a" role="x"/><node refid="b" role="y"/></relation>
  <relation id="s"><infon key="relation">CID</infon><infon key="Chemical">D1</infon></relation>
</document></collection>"""


@pytest.mark.parametrize("offset", [26, 27], ids=["characters", "bytes"])
def test_bioc_has_passages_sentences_and_relations(write, offset):
    corpus = read(write(BIOC.replace("PAIN", str(offset))))
    assert corpus.documents[0].text == "Aspirin & you.\nIt eased β pain."
    assert relations_of(corpus.documents) == [("Aspirin", "treats", "pain")]
    assert kinds_of(corpus) == ["relation that does not join two mentions, not read"]


def test_bioc_as_json_and_with_faults(write):
    annotation = {"infons": {"type": "Gene"}, "text": "BRCA1", "locations": [{"offset": 0, "length": 5}]}
    passages = [{"offset": 0, "infons": {}, "text": "BRCA1 is", "annotations": [annotation], "sentences": []}]
    path = write(json.dumps({"source": "", "documents": [{"id": "1", "infons": {}, "passages": passages}]}))
    assert mentions_of(read(path).documents) == [("BRCA1", "Gene")]
    assert "needs a location" in read(write(BIOC)).documents[0].ruined
    with pytest.raises(UserError, match="line 13: not valid XML"):
        read(write(BIOC.replace("</document>", "")))


def region(start, end, text, *labels, **more):
    return {"type": "labels", "value": {"start": start, "end": end, "text": text, "labels": list(labels)}, **more}


def test_label_studio_finds_its_text_its_ground_truth_and_its_relations(write):
    link = {"type": "relation", "from_id": "a", "to_id": "b", "direction": "left"}
    regions = [region(3, 6, "Ada", "PER", id="a"), region(12, 16, "Oslo", "LOC", id="b")]
    annotations = [{"result": []}, {"ground_truth": True, "result": [*regions, link | {"labels": ["home"]}, link]}]
    task = {"id": 1, "data": {"source": "a b c d e f g", "story": "🙂 Ada\r\nleft Oslo"}, "annotations": annotations}
    corpus = read(write(json.dumps([task])))
    assert relations_of(corpus.documents) == [("Oslo", "home", "Ada")] and not corpus.documents[0].ruined
    assert "relation without a type or two entities, not read" in kinds_of(corpus)


def test_label_studio_may_count_an_emoji_once_in_one_task_and_twice_in_the_next(write):
    results = [[region(start, start + 3, "Ada", "PER")] for start in (2, 3, 3)]
    tasks = [{"data": {"text": "🙂 Ada sang"}, "annotations": [{"result": result}]} for result in results]
    assert mentions_of(read(write(json.dumps(tasks))).documents) == [("Ada", "PER")] * 3


def test_label_studio_s_predictions_are_not_gold(write):
    task = {"data": {"text": "Ada"}, "annotations": [], "predictions": [{"result": [region(0, 3, "Ada", "PER")]}]}
    assert "predictions are not gold" in read(write(json.dumps([task]))).documents[0].ruined


TEXT = "Ada left Oslo"
SHAPES = {
    "Label Studio's JSON-MIN": [{"text": TEXT, "id": 1, "label": [region(9, 13, "Oslo", "LOC")["value"]]}],
    "Label Studio's storage": {"result": [region(9, 13, "Oslo", "LOC")], "task": {"data": {"text": TEXT}}},
    "offset and length": {"text": TEXT, "entities": [{"offset": 9, "length": 4, "category": "LOC"}]},
    "Comprehend": {"Text": TEXT, "Entities": [{"BeginOffset": 9, "EndOffset": 13, "Type": "LOC", "Text": "Oslo"}]},
    "PubAnnotation": {"text": TEXT, "denotations": [{"span": {"begin": 9, "end": 13}, "obj": "LOC"}]},
    "topics beside spans": {"text": TEXT, "tags": ["news"], "spans": [[9, 13, "LOC"]]},
    "parts of speech beside spans": {"tokens": TEXT.split(), "tags": ["N", "V", "N"], "ner": [[2, 3, "LOC"]]},
    "type first": {"text": TEXT, "spans": [["LOC", 9, 13]]},
    "mention before type": {"text": TEXT, "spans": [[9, 13, "Oslo", "LOC"]]},
    "by type": {"text": TEXT, "label": {"LOC": [[9, 13]]}},
    "one Dataturks point": {
        "content": TEXT,
        "annotation": [{"label": ["LOC"], "points": [{"start": 9, "end": 12, "text": "Oslo"}]}],
    },
    "a span a record": [{"text": TEXT, "start": 9, "end": 13, "label": "LOC"}],
    "characters beside words": {"text": TEXT, "tokens": TEXT.split(), "entities": [[9, 13, "LOC"]]},
    "words beside characters": {"text": TEXT, "tokens": TEXT.split(), "entities": [[2, 3, "LOC"]]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_json_shapes(write, shape):
    corpus = read(write(json.dumps(SHAPES[shape])))
    (document,) = corpus.documents
    assert "took labels" not in corpus.how.get("ambiguity", "")
    assert mentions_of([document]) == [("Oslo", "LOC")] and not document.ruined and not count_unreachable(document)
