"""The matcher's features that a cell's vector blurs: the rare words that cells share, and each cell's outward form.

Stored matchers were trained on exactly these features, so a change here needs a new checkpoint format.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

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
    weights = _word_weights(markdown_texts + code_texts)
    markdown, code = weights.split([len(markdown_texts), len(code_texts)])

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


def _word_weights(texts: list[str]) -> Tensor:
    """Weigh the words of each cell by their inverse document frequency within the notebook: [cells, vocabulary].

    The vocabulary holds only the words that occur in more than one cell.
    """
    words_by_cell = [_words(text[:MAX_CHARACTERS]) for text in texts]
    cells_with = Counter(word for words in words_by_cell for word in words)
    vocabulary = sorted(word for word, count in cells_with.items() if count > 1)
    column_of = {word: column for column, word in enumerate(vocabulary)}

    is_present = torch.zeros(len(texts), len(vocabulary))
    for row, words in enumerate(words_by_cell):
        columns = [column_of[word] for word in words if word in column_of]
        is_present[row, columns] = 1.0
    idf = torch.tensor([math.log(len(texts) / cells_with[word]) for word in vocabulary])
    return is_present * idf


def _words(text: str) -> set[str]:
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
