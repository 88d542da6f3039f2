"""What a document is, in files of text."""

import bz2
import io
import textwrap
import zipfile
from email.message import EmailMessage

import pytest

from ner.data.source import Source
from ner.messages import UserError
from ner.serving.stream import stream_corpus

PARAGRAPH = (
    "Ada Lovelace left London on the early train, and reached the coast before noon. There she met Charles Babbage, "
    "who had brought the drawings of his engine from the Royal Society. They talked until the lamps were lit."
)
WRAPPED = f"{textwrap.fill(PARAGRAPH, 60)}\n\n{textwrap.fill(PARAGRAPH, 60)}\n"


def documents_in(*paths, unit=None):
    parts = stream_corpus(*(Source(str(path)) for path in paths), unit=unit)
    return [document for part in parts for document in part.documents]


def texts_in(path, unit=None):
    return [document.text for document in documents_in(path, unit=unit)]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.txt", WRAPPED),
        ("a.txt", WRAPPED.replace("\n", "\r\n")),
        ("a.txt", textwrap.fill(PARAGRAPH, 120)),
        ("a.txt", WRAPPED.upper()),
        ("a.txt", "On Monday in the morning we met Maria\nFernandez at the offices of Royal\nDutch Shell.\n"),
        ("a.txt", "CRICKET\n\nSri Lanka won the third match of the\nSinger World Series.\n\nScores: 228-9\n"),
        (
            "a.txt",
            "Results of the matches that were played\non Friday:\n"
            + "Leeds 2 York 1\n" * 30
            + "There was no play at Hull or at Bath.\n",
        ),
        ("a.txt", "# Title\n\n- Ada\n- Bo\n"),
        ("a.md", "# Title\n\nword,tag\n- Ada\n"),
        ("a.html", "<p>Ada\n<b>Lovelace</b></p>\n"),
        ("page", "<!DOCTYPE html>\n<p>Ada</p>\n"),
        ("mail.txt", "From: ada@example.org\nSubject: Hello\n\nBo sang\n"),
    ],
)
def test_wrapped_prose_and_marked_up_text_are_a_document_a_file(write, name, text):
    assert texts_in(write(text, name)) == [text]


@pytest.mark.parametrize(
    "lines",
    [
        [PARAGRAPH] * 3,
        [f"Order {number} was shipped to St. Louis by Ada Lovelace" for number in range(100, 120)],
        ["find a cheap hotel near the station in oslo", "who directed alien", "is it raining in rome", "play jazz."],
        ["That was the best thing that I have seen all year", "thank you Ada", "Well done."],
        ["she left the house before it was light.", "he stayed at home and read for a while."],
    ],
)
def test_a_file_of_one_text_a_line_stays_so(write, lines):
    assert texts_in(write("\n".join(lines) + "\n")) == lines


def test_the_flag_settles_it(write):
    assert texts_in(write(WRAPPED), "lines") == WRAPPED.splitlines()
    assert texts_in(write(WRAPPED), "paragraphs") == [textwrap.fill(PARAGRAPH, 60)] * 2
    assert texts_in(write("Ada\nBo\n"), "files") == ["Ada\nBo\n"]


def test_a_folder_gives_every_kind_of_text_and_records_name_their_files(write, tmp_path, capsys):
    names = ["README.md", "a.txt", "b.md", "c.html", "deep/d.eml"]
    paths = [write("Ada sang\nBo too\n", f"notes/{name}") for name in names]
    write("%PDF-1.7", "notes/e.pdf")
    documents = documents_in(tmp_path / "notes")
    assert [(item.fields["file"], item.text) for item in documents] == [(name, "Ada sang\nBo too\n") for name in names]
    assert "left out 1 other file (.pdf)" in capsys.readouterr().err
    assert [item.fields["file"] for item in documents_in(*paths[1:3])] == [str(paths[1])] * 2 + [str(paths[2])]


@pytest.mark.parametrize("transfer", ["base64", "quoted-printable", "8bit"])
def test_an_e_mail_is_decoded(write, transfer):
    message = EmailMessage()
    message["From"] = "Zoë Berg <zoe@example.org>"
    message["X-Mailer"] = "Pigeon"
    message.set_content(f"José in Málaga. {PARAGRAPH}", charset="latin-1", cte=transfer)
    message.add_attachment(b"\0", "application", "pdf", filename="bill.pdf")
    (part,) = stream_corpus(Source(str(write(bytes(message), "a.eml"))))
    assert part.documents[0].text == f"From: Zoë Berg <zoe@example.org>\n\nJosé in Málaga. {PARAGRAPH}\n"
    assert [oddity.detail for oddity in part.oddities] == ["'bill.pdf'"]


def test_an_e_mail_with_a_malformed_address_gives_all_its_inline_text(write):
    head = b"From: Ada <ada@\nContent-Type: multipart/mixed; boundary=b\n\n"
    body = b"--b\nContent-Type: text/plain; charset=unknown-8bit\n\nBo sang\n--b\n\nCy too\n--b--\n"
    assert texts_in(write(head + body, "a.eml")) == ["From: Ada <ada@\n\nBo sang\nCy too"]


def test_an_e_mail_gives_the_message_that_it_forwards(write):
    message = "From: ada@example.org\nContent-Type: message/rfc822\n\nFrom: bo@example.org\n\nCy sang"
    assert texts_in(write(message, "a.eml")) == ["From: ada@example.org\n\nFrom: bo@example.org\n\nCy sang"]


@pytest.mark.parametrize("charset", ["no-such", "ascii"])
def test_an_e_mail_that_names_a_wrong_encoding_is_read(write, charset):
    message = f"From: ada@example.org\nContent-Type: text/plain; charset={charset}\n\nZoë sang"
    assert texts_in(write(message, "a.eml")) == ["From: ada@example.org\n\nZoë sang"]


def test_pdf_and_word_files_are_named_with_a_converter(write):
    with zipfile.ZipFile(docx := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "<w/>")
    for content, message in [
        (b"%PDF-1.7\n1 0 obj\n", "a PDF file.*pdftotext"),
        (docx.getvalue(), "a Word file.*pandoc"),
        (b"\xd0\xcf\x11\xe0\0\0", "old Word.*soffice"),
        (bz2.compress(b"Ada"), "a bzip2 file.*bunzip2"),
    ]:
        with pytest.raises(UserError, match=message):
            texts_in(write(content, "letter"))
