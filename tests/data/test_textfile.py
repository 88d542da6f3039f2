"""Bytes become the same text and the same lines, however they arrive."""

import random

import pytest

from ner.data import textfile
from ner.messages import UserError

SENTENCES = {
    "latin-1": "José Núñez vivió en Málaga y después en A Coruña",
    "cp1250": "Wałęsa żył w Gdańsku, a Dvořák nie mieszkał w Łodzi",
    "cp1251": "Москва стоит на реке, и Иван живёт там",
    "cp1253": "Η Αθήνα είναι η πρωτεύουσα της Ελλάδας",
    "cp1254": "Ayşe Doğan dün İstanbul şehrinde ışık yaktığını söyledi",
    "gb18030": "王明在北京的联通公司工作，他的朋友住在上海。",
    "shift_jis": "田中さんは東京の会社で働いています。",
    "utf-16": "José, 王明 and Иван 🙂",
    "utf-16-be": "José left Málaga",
}


@pytest.mark.parametrize("encoding", SENTENCES)
@pytest.mark.parametrize("plain_lines", [0, 30_000])
def test_other_encodings_are_read_even_after_a_long_start_in_ascii(encoding, plain_lines):
    text = "plain\n" * plain_lines + f"{SENTENCES[encoding]}\n" * 3
    assert textfile.decode(text.encode(encoding), "a.txt").text == text


@pytest.mark.parametrize("stray", [b"\xe9", b"\x92", b"\xf0\x9f\x99"])
@pytest.mark.parametrize("gap", [0, 30_000])
def test_a_stray_byte_in_utf_8_is_refused_with_its_line(stray, gap):
    sound, plain, damaged = "José\n".encode(), b"plain\n" * gap, b"caf" + stray + b" au lait\n"
    for data, line in [(sound + plain + damaged, gap + 2), (b"a\n" + damaged + plain + sound, 2)]:
        with pytest.raises(UserError, match=f"a.txt, line {line}: not valid utf-8"):
            textfile.decode(data, "a.txt")


def test_lines_do_not_depend_on_how_a_text_is_cut():
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(chance.choices(["a", "\n", "\r", "\r\n", "\x85"], k=12))
        cuts = sorted(chance.choices(range(len(text)), k=4))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert list(textfile.Lines(pieces, "a.txt")) == textfile.LINE.findall(text), pieces
