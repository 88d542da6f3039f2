"""The matcher's features that a cell's vector blurs: the rare words that cells share, and each cell's outward form.

Stored matchers were trained on exactly these features, so a change here needs a new checkpoint format.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ner.ordering.notebook import Notebook

FORMS = 8  # the number of features of a cell's form
MAX_CHARACTERS = 3000  # words are read from only the start of a cell
STEM_LENGTH = 5

IDENTIFIER = re.compile(r"[a-z_][a-z0-9_]+")
CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
WORD = re.compile(r"[a-z]{2,}|\d+|[\u00c0-\u1fff]{3,}")
CJK_BIGRAM = re.compile(r"(?=([\u3040-\ud7ff]{2}))")  # stands in for a word where the script needs no spaces


class Clues(NamedTuple):
    """The features of one notebook, with its cells in the order of `Notebook.markdown` and `Notebook.code`."""

    shared: Tensor  # [markdown, code, 2]: the cosine of two cells' words, and the same with early uses favoured
    among: Tensor  # [markdown, markdown]: the cosine of two cells' words
    markdown_forms: Tensor  # [markdown, FORMS]
    code_forms: Tensor  # [code, FORMS]


def clues_of(notebook: Notebook) -> Clues:
    """Compute a notebook's features, on the CPU."""
    markdown_texts = [notebook.cells[index].text for index in notebook.markdown]
    code_texts = [notebook.cells[index].text for index in notebook.code]
    words = [words_in(text[:MAX_CHARACTERS]) for text in markdown_texts + code_texts]
    markdown, code = Weights(words).of(words).split([len(markdown_texts), len(code_texts)])

    # A name tends to be explained before its first use, so its nth use gets 1 / n of the weight.
    uses_so_far = (code > 0).cumsum(dim=0).clamp(min=1)
    early_code = F.normalize(code / uses_so_far, dim=1)
    code = F.normalize(code, dim=1)
    markdown = F.normalize(markdown, dim=1)
    return Clues(
        shared=torch.stack([markdown @ code.T, markdown @ early_code.T], dim=2),
        among=markdown @ markdown.T,
        markdown_forms=_forms(markdown_texts),
        code_forms=_forms(code_texts),
    )


class Weights:
    """Weighs words by their inverse document frequency within a notebook. It knows those of more than one cell."""

    def __init__(self, cells: list[set[str]]) -> None:
        cells_with = Counter(word for words in cells for word in words)
        vocabulary = sorted(word for word, count in cells_with.items() if count > 1)
        self.column_of = {word: column for column, word in enumerate(vocabulary)}
        self.idf = torch.tensor([math.log(len(cells) / cells_with[word]) for word in vocabulary])

    def of(self, cells: list[set[str]]) -> Tensor:
        """Return [cells, vocabulary]."""
        is_present = np.zeros((len(cells), len(self.idf)), dtype=bool)
        for row, words in enumerate(cells):
            is_present[row, [self.column_of[word] for word in words if word in self.column_of]] = True
        return torch.from_numpy(is_present) * self.idf


def words_in(text: str) -> set[str]:
    """Return a cell's word stems, whole identifiers and CJK bigrams."""
    words = WORD.findall(CAMEL_CASE_BREAK.sub(" ", text).lower())
    stems = {word[:STEM_LENGTH] for word in words}
    return stems.union(IDENTIFIER.findall(text.lower()), CJK_BIGRAM.findall(text))


def _forms(texts: list[str]) -> Tensor:
    return torch.tensor([_form(text) for text in texts]).view(len(texts), FORMS)


def _form(text: str) -> list[float]:
    """Describe a cell's outward form in FORMS numbers, each of a size near 1."""
    text = text.strip()
    heading_level = len(text) - len(text.lstrip("#"))
    return [
        math.log1p(len(text)) / 5,
        math.log1p(text.count("\n")) / 2,
        float(heading_level == 1),
        float(heading_level == 2),
        float(heading_level > 2),
        float(text.endswith((":", "\N{FULLWIDTH COLON}"))),
        float("import " in text),
        float("def " in text or "class " in text),
    ]
