"""What a cell's vector blurs: the rare words that it shares with other cells, and its outward form."""

import math
import re
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ner.tasks.ordering.notebook import Notebook

CHARACTERS, STEM, FORMS = 3000, 5, 8
NAME, HUMP = re.compile(r"[a-z_][a-z0-9_]+"), re.compile(r"(?<=[a-z])(?=[A-Z])")
WORD = re.compile(r"[a-z]{2,}|\d+|[\u00c0-\u1fff]{3,}")
PAIR = re.compile(r"(?=([\u3040-\ud7ff]{2}))")  # of Chinese, Japanese or Korean characters, which need no spaces


class Clues(NamedTuple):
    shared: Tensor  # [markdown, code, 2]: the cosine of their words, and the same with a word's early uses favoured
    among: Tensor  # [markdown, markdown]: the cosine of their words
    markdown_forms: Tensor  # [markdown, FORMS]
    code_forms: Tensor  # [code, FORMS]


def clues_of(notebook: Notebook) -> Clues:
    texts = [notebook.cells[at].text for at in (*notebook.markdown, *notebook.code)]
    sizes = [len(texts) - len(notebook.code), len(notebook.code)]
    markdown, code = _weighted_words(texts).split(sizes)
    early = code / (code > 0).cumsum(dim=0).clamp(min=1)  # a name tends to be explained before its first use
    markdown, code, early = (F.normalize(each, dim=1) for each in (markdown, code, early))
    forms = torch.tensor(list(map(_form, texts))).view(len(texts), FORMS).split(sizes)
    return Clues(torch.stack([markdown @ code.T, markdown @ early.T], dim=2), markdown @ markdown.T, *forms)


def _weighted_words(texts: list[str]) -> Tensor:
    """[cells, words that are in several]: a word's rarity within the notebook, where a cell holds it."""
    cells = [_words(text[:CHARACTERS]) for text in texts]
    counts = Counter(word for words in cells for word in words)
    column = {word: index for index, word in enumerate(sorted(word for word in counts if counts[word] > 1))}
    table = torch.zeros(len(cells), len(column))
    for row, words in zip(table, cells, strict=True):
        row[[column[word] for word in words if word in column]] = 1.0
    return table * torch.tensor([math.log(len(cells) / counts[word]) for word in column])


def _words(text: str) -> set[str]:
    stems = {word[:STEM] for word in WORD.findall(HUMP.sub(" ", text).lower())}
    return stems.union(NAME.findall(text.lower()), PAIR.findall(text))


def _form(text: str) -> list[float]:
    text = text.strip()
    level = len(text) - len(text.lstrip("#"))
    marks = (level == 1, level == 2, level > 2, text.endswith((":", "\uff1a")), "import " in text)
    defines = "def " in text or "class " in text
    return [math.log1p(len(text)) / 5, math.log1p(text.count("\n")) / 2, *map(float, (*marks, defines))]
