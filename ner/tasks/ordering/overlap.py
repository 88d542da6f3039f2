"""The words that markdown shares with code. A cell's vector blurs the rare names that tie the two together."""

import math
import re
from collections import Counter

import torch
from torch import Tensor
from torch.nn import functional as F

from ner.tasks.ordering.notebook import Notebook

# Only what an identifier can be made of, so that one is also found in the middle of Chinese text.
WORD, CHARACTERS = re.compile(r"[a-z]{2,}|\d+"), 3000


def word_overlap(notebook: Notebook) -> Tensor:
    """[markdown, code]: the cosine of two cells' sets of words, each weighted by its rarity within the notebook."""
    markdown = notebook.markdown
    cells = [set(WORD.findall(notebook.cells[at].text[:CHARACTERS].lower())) for at in (*markdown, *notebook.code)]
    counts = Counter(word for words in cells for word in words)
    shared = sorted(word for word, count in counts.items() if count > 1)
    column = {word: index for index, word in enumerate(shared)}
    table = torch.zeros(len(cells), len(shared))
    for row, words in zip(table, cells, strict=True):
        row[[column[word] for word in words if word in column]] = 1.0
    table = F.normalize(table * torch.tensor([math.log(len(cells) / counts[word]) for word in shared]), dim=1)
    return table[: len(markdown)] @ table[len(markdown) :].T
