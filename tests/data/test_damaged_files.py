"""However a file is damaged, it is read or refused with a message. It never ends in a traceback."""

import contextlib
import json
import random
import re

import pytest

from ner.data.source import Source
from ner.data.summary import read_for_inspection, summarise
from ner.messages import UserError
from ner.scoring.passages import pair_up
from ner.scoring.scores import word_scores
from ner.serving.stream import stream_corpus
from tests.data.test_cases import CASES
from tests.data.test_columns import FORMS
from tests.data.test_records_and_tables import FILES
from tests.data.test_standard_formats import BIOC, CONLLU, HIPE, SHAPES, WEBANNO

SAMPLES = [sample for sample in (*FILES.values(), *FORMS.values()) if isinstance(sample, str)]
SAMPLES += [BIOC.replace("PAIN", "26"), CONLLU, HIPE, WEBANNO, *map(json.dumps, SHAPES.values())]
SAMPLES += [path.read_text(encoding="utf-8") for path in sorted(CASES.glob("*.json*")) if path.name != "expected.json"]
SPLINTERS = [*'\n\t ,;"#-', "", "null", "[]", "{}", "7", "-1", "1.5", "true", '"x"', "[[]]", "O", "²", "9" * 5000]


def damaged(chance):
    text = chance.choice(SAMPLES)
    for _ in range(chance.randint(1, 2)):
        parts = list(re.finditer(chance.choice([r'"[^"]*"|\w+|\W', r"\[[^][]*\]|\{[^{}]*\}|.+\n"]), text))
        start, end = chance.choice(parts).span() if parts else (0, 0)
        text = text[:start] + chance.choice(SPLINTERS) + text[end:]
    return text


@pytest.mark.parametrize("seed", range(3))
def test_damaged_files(write, seed):
    chance, readable = random.Random(seed), 0
    for _ in range(300):
        source = Source(str(write(damaged(chance))))
        with contextlib.suppress(UserError):
            list(stream_corpus(source))
        with contextlib.suppress(UserError):
            corpus = read_for_inspection(source)
            readable += 1
            assert word_scores(pair_up(corpus.documents, corpus.documents))["count"] == summarise(corpus)["words"]
    assert readable > 50
