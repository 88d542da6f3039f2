"""Column files, in every form that people have."""

import gzip
import random
import re

import pytest
from helpers import mentions_of, read, words_of

import ner
from ner.data import textfile
from ner.messages import UserError
from ner.text.document import Span
from ner.text.tags import tags_to_spans

CLEAN = "José\tB-PER\nMartí\tI-PER\nsang\tO\n\nin\tO\nOslo\tB-LOC\n"
WORDS, MENTIONS = [["José", "Martí", "sang"], ["in", "Oslo"]], [("José Martí", "PER"), ("Oslo", "LOC")]


def rewritten(row, separator="\t"):
    """CLEAN with each line made by `row(index, word, tag)`."""
    sentences = ([line.split("\t") for line in block.split("\n")] for block in CLEAN.strip().split("\n\n"))
    return "\n\n".join(
        "\n".join(separator.join(row(str(i), *cells)) for i, cells in enumerate(s, 1)) for s in sentences
    )


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "latin-1")},
    "gzip": gzip.compress(CLEAN.encode()),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "trailing tabs": CLEAN.replace("\n", "\t\n"),
    "whitespace breaks": CLEAN.replace("\n\n", "\n \t \n\n"),
    "no final newline": CLEAN.strip(),
    "spaces": CLEAN.replace("\t", "   "),
    "one line with a space": CLEAN.replace("sang\t", "sang "),
    "comments": "# sent_id = 4\n# text = José Martí sang O\n" + CLEAN.replace("\n\n", "\n\n# newpar\n"),
    "comments among spaces": "# newpar\n# id = 0\n" + CLEAN.replace("\t", " "),
    "header": "Token\tLabel\n" + CLEAN,
    "header among spaces": "word tag\n" + CLEAN.replace("\t", " "),
    "every cell quoted": rewritten(lambda index, word, tag: (f'"{word}"', f'"{tag}"')),
    "tag first": rewritten(lambda index, word, tag: (tag, word)),
    "index first": rewritten(lambda index, word, tag: (index, word, tag)),
    "spare columns": rewritten(lambda index, word, tag: (word, tag, "_", "0", "NN"), " "),
    "chunks after the tag": rewritten(lambda index, word, tag: (word, tag, "B-NP")),
    "offsets": rewritten(lambda index, word, tag: (word, index + "0", index + "4", tag)),
    "language prefix": rewritten(lambda index, word, tag: ("en:" + word, tag)),
    "ids in place of blank lines": "".join(
        f"{n}\t{row}\n" for n, s in enumerate(CLEAN.split("\n\n")) for row in s.splitlines()
    ),
    "a counter in place of blank lines": rewritten(lambda index, word, tag: (index, word, tag)).replace("\n\n", "\n"),
    "unfamiliar header": "palabra\tetiqueta\n# id = 7\n" + CLEAN,
    "conllu": rewritten(lambda index, word, tag: (index, word, *"______", "root", f"SpaceAfter=No|name={tag}")),
    "suffixes": rewritten(lambda index, word, tag: (word, "-".join(tag.split("-")[::-1]))),
    "invisible marks": CLEAN.replace("B-PER", "B-PER\u00a0").replace("B-LOC", "B-LOC\u200f"),
    "_": CLEAN.replace("\tO\n", "\t_\n"),
    "OUT": CLEAN.replace("\tO\n", "\tOUT\n"),
    "o": CLEAN.replace("\tO\n", "\to\n"),
    "0": CLEAN.replace("\tO\n", "\t0\n"),
    "underscores": CLEAN.replace("-", "_"),
    "lower case": CLEAN.replace("B-PER", "b-per"),
    "bare": CLEAN.replace("B-", "").replace("I-", ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(write, form):
    documents = read(write(FORMS[form])).documents
    assert (words_of(documents), mentions_of(documents)) == (WORDS, MENTIONS)


@pytest.mark.parametrize(
    "scheme, tags",
    [
        ("IOB1", "I-ORG B-ORG I-ORG O I-ORG"),
        ("IOB2", "B-ORG B-ORG I-ORG O B-ORG"),
        ("IOE", "E-ORG I-ORG E-ORG O I-ORG"),
        ("BIOES", "S-ORG B-ORG E-ORG O S-ORG"),
        ("BILOU", "U-ORG B-ORG L-ORG O U-ORG"),
    ],
)
def test_schemes_are_named_and_give_the_same_spans(write, scheme, tags):
    corpus = read(write("".join(f"w{at} {tag}\n" for at, tag in enumerate(tags.split()))))
    assert corpus.documents[0].spans == [Span(0, 1, "ORG"), Span(1, 3, "ORG"), Span(4, 5, "ORG")]
    assert corpus.how["scheme"] == scheme and not corpus.oddities


def encode(spans, length, scheme):
    tags, ends, starts = ["O"] * length, {(s.end, s.label) for s in spans}, {(s.start, s.label) for s in spans}
    for start, end, label in spans:
        first, inner, last, single = {
            "IOB1": "BIIB" if (start, label) in ends else "IIII",
            "IOE1": "IIEE" if (end, label) in starts else "IIII",
            **{"IOB2": "BIIB", "IOE2": "IIEE", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IO": "IIII"},
        }[scheme]
        tags[start:end] = [
            f"{p}-{label}" for p in (single if end - start == 1 else first + inner * (end - start - 2) + last)
        ]
    return tags


@pytest.mark.parametrize("scheme", ["IOB1", "IOB2", "IOE1", "IOE2", "BIOES", "BILOU", "BMES", "IO"])
def test_spans_survive_a_round_trip(write, scheme):
    chance, expected, blocks = random.Random(0), [], []
    for _ in range(200):
        spans, position = [], chance.randint(0, 1)
        for _ in range(chance.randint(1, 5)):
            spans.append(Span(position, position + chance.randint(1, 4), chance.choice(["PER", "cell-line"])))
            position = spans[-1].end + chance.randint(scheme == "IO", 2)  # IO cannot part entities that touch
        tags = encode(spans, position, scheme)
        assert tags_to_spans(tags) == spans
        expected.append(spans)
        blocks.append("".join(f"w{at} {tag}\n" for at, tag in enumerate(tags)))
    assert [document.spans for document in read(write("\n".join(blocks))).documents] == expected


def test_type_names_stay_whole(write):
    assert mentions_of(read(write("a B-creative-work\nb B-cell-line\n")).documents) == [
        ("a", "creative-work"),
        ("b", "cell-line"),
    ]
    assert mentions_of(read(write("a CITY\nb CITY\nc O\nd E-MAIL\n")).documents) == [("a b", "CITY"), ("d", "E-MAIL")]
    assert mentions_of(read(write("a B-CELL\nb B-CELL\n"), scheme="io").documents) == [("a b", "B-CELL")]
    assert mentions_of(read(write("a B\nb I\nc O\nd B\n")).documents) == [("a b", "ENTITY"), ("d", "ENTITY")]


@pytest.mark.parametrize("mark", ["-DOCSTART-\n", "-DOCSTART- -X- -X- O\n\n", "-DOCSTART-\tO\n", "# newdoc id = 3\n"])
def test_document_marks(write, mark):
    documents = read(write(f"{mark}{CLEAN}\n{mark}{CLEAN}")).documents
    assert [words_of([document]) for document in documents] == [WORDS, WORDS]


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize(
    "word", ["#Oslo", "#", "San José", "\u00a0", "a\u0085b", "a\u2028b", '"', ",", "[", "{", "O", "text"]
)
def test_awkward_words_are_one_word_each(write, word, separator):
    documents = read(
        write(f"{word}\tB-LOC\n{word}\tO\nand\tO\nAda\tB-PER\nsang\tO\n".replace("\t", separator))
    ).documents
    assert words_of(documents) == [[word, word, "and", "Ada", "sang"]]
    assert documents[0].spans == [Span(0, 1, "LOC"), Span(3, 4, "PER")]


def test_quotes_that_a_spreadsheet_added_are_removed(write):
    assert words_of(read(write('""""\tO\nAda\tB-PER\n","\tO\n')).documents) == [['"', "Ada", ","]]


def test_where_two_columns_could_be_the_tags_the_choice_is_told(write):
    path = write("Ada B-PER B-SINGER\nsang O O\n")
    assert "took tags from column 3, but column 2" in read(path).how["ambiguity"]
    assert mentions_of(read(path, tag_column="2").documents) == [("Ada", "PER")]


@pytest.mark.parametrize(
    "content, message",
    [
        ("Ada 1\nsang 0\nin 0\nOslo 5\n", "line 1: the tag is 1, a number with no name; .*labels"),
        ("Ada NNP\nsang VBD\n", "no column of tags"),
        ("Ada sang in Oslo all through the night.\n", "reads as plain text"),
        ("doc 0 0 Ada (PER)\ndoc 0 1 sang *\n", "no column of tags"),
        ("\n\n", "empty"),
        (b"\x89PNG\0\0\0\rIHDR", "binary"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
    ],
)
def test_faults_are_named_with_their_line(write, content, message):
    with pytest.raises(UserError, match=f"data.txt.*{message}"):
        read(write(content))


@pytest.mark.parametrize(
    "content, message",
    [
        (CLEAN.replace("sang\tO", "sang"), "3: 'sang' has no tag"),
        (CLEAN.replace("sang\tO", "sang\t"), "3: 'sang' has no tag"),
        (CLEAN.replace("in\tO", "#in"), "5: '#in' has no tag"),
        ("Ada NNP B-PER\nsang VBD\nin IN O\n\nBo NNP B-PER\n", "2: .*no tag"),
        (CLEAN.replace("sang\tO", "San Diego"), "3: 'Diego' is not a tag"),
        (CLEAN.replace("sang\tO", "sang\t7"), "3: '7' is not a tag"),
    ],
)
def test_a_bad_row_ruins_only_its_sentence(write, content, message):
    path = write("-DOCSTART-\n" + content)
    line, _, problem = message.partition(": ")
    (ruined,) = [document for document in read(path).documents if document.ruined]
    assert ruined.line == int(line) + 1 and re.match(problem, ruined.ruined)
    skipping = read(path, skip_bad_rows=True)
    assert skipping.skipped_rows == 1 and len(words_of(skipping.documents)) == 1


@pytest.mark.parametrize(
    "words, encoding",
    [("Wałęsa żył w Gdańsku", "cp1250"), ("Dvořák žil v Plzni", "cp1250"), ("Москва стоит на реке", "cp1251")],
)
def test_other_encodings_are_read_with_a_warning(write, capsys, words, encoding):
    documents = ner.read(write("".join(f"{word} O\n" for word in words.split()).encode(encoding)))
    assert words_of(documents) == [words.split()] and f"read as {encoding}" in capsys.readouterr().err


def test_options_settle_what_detection_cannot(write):
    assert mentions_of(read(write("Москва B-LOC\n".encode("cp1251")), encoding="cp1251").documents) == [
        ("Москва", "LOC")
    ]
    assert mentions_of(read(write("Ada 1\nsang 0\n"), labels=("O", "B-PER")).documents) == [("Ada", "PER")]


def test_accents_side_by_side_are_still_western(write):
    assert words_of(read(write("Conceição B-PER\nações O\n".encode("latin-1"))).documents) == [["Conceição", "ações"]]


def test_limits(write, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_BYTES", 5000)
    monkeypatch.setattr(textfile, "MAX_LINE", 100)
    for content, message in (
        (gzip.compress(b"a O\n" * 2000, mtime=0), "limit of 5,000 bytes"),
        ("a O\n" + "b" * 200 + " O\n", "line 2: past the limit of 100 characters"),
        ('{"text": ' + "[" * 101 + "]" * 101 + "}", "100 levels"),
        ('{"text": ' + "[" * 4000, "100 levels"),
    ):
        with pytest.raises(UserError, match=message):
            read(write(content))
