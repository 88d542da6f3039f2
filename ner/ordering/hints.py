"""The reviser's features: which parts of two cells share words, and what numbers or a table of contents say of order.

Stored revisers were trained on exactly these features, so a change here needs a new checkpoint format.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ner.ordering.clues import MAX_CHARACTERS, Weights, words_in
from ner.ordering.notebook import Notebook

WITH_CODE, RESEMBLANCES, ORDERS, MARKDOWN_FORMS, CODE_FORMS = 7, 6, 3, 14, 9  # the number of each kind of feature
EDGE = 120  # characters of a markdown cell's opening and of its ending
GRAM = 4  # characters
GRAM_CHARACTERS = 600  # of a cell, from which its n-grams are taken
SHORTEST_TITLE = 4  # characters
FEWEST_CONTENTS = 3  # titles that make a cell a table of contents

DEFINED = re.compile(r"^[ \t]*(?:def|class) (\w+)|^([\w, ]+)=[^=]", re.MULTILINE)
COMMENT_OR_STRING = re.compile(r"#.*|'[^'\n]*'|\"[^\"\n]*\"")
LIKE_CODE = re.compile(r"`[^`]+`|\*\*[^*]+\*\*|\b\w+[_.(]\w*")
MARKUP = re.compile(r"<[^<>]*>|\]\([^()]*\)")
NUMBERED = re.compile(r"([^\d\n]{0,20})(\d{1,3}(?:[.-]\d{1,3}){0,5})(?!\d)")  # as in "## Step 2.1"
CHINESE_DIGITS = "一二三四五六七八九"
CHINESE_NUMBER = re.compile(f"[{CHINESE_DIGITS}](?=[,\N{FULLWIDTH COMMA}、章节])")
TITLE = re.compile(r"[^\W\d_](?:.*[^\W_])?")


class Hints(NamedTuple):
    """The features of one notebook, with its cells in the order of `Notebook.markdown` and `Notebook.code`."""

    with_code: Tensor  # [markdown, code, WITH_CODE], cosines
    resemblances: Tensor  # [markdown, markdown, RESEMBLANCES], cosines
    orders: Tensor  # [markdown, markdown, ORDERS]: 1 if the row's cell seems to come first, -1 if last, or else 0
    markdown_forms: Tensor  # [markdown, MARKDOWN_FORMS]
    code_forms: Tensor  # [code, CODE_FORMS]


def hints_of(notebook: Notebook) -> Hints:
    """Computes a notebook's features, on the CPU."""
    markdown = [notebook.cells[index].text[:MAX_CHARACTERS].strip() for index in notebook.markdown]
    code = [notebook.cells[index].text[:MAX_CHARACTERS].strip() for index in notebook.code]
    markdown_words, code_words = list(map(words_in, markdown)), list(map(words_in, code))
    weights = Weights(markdown_words + code_words)
    first_uses = _first_uses(code_words)

    def vectors(texts: Iterable[str]) -> Tensor:
        return F.normalize(weights.of(list(map(words_in, texts))))

    whole, whole_code, new = (F.normalize(weights.of(cells)) for cells in (markdown_words, code_words, first_uses))
    opening = vectors(text[:EDGE].split("\n")[0] for text in markdown)
    ending = vectors(text[-EDGE:] for text in markdown)
    quoted = vectors(" ".join(LIKE_CODE.findall(text)) for text in markdown)
    defined = vectors(" ".join(map("".join, DEFINED.findall(text))) for text in code)
    prose = vectors(" ".join(COMMENT_OR_STRING.findall(text)) for text in code)
    all_grams = list(map(_grams, markdown + code))
    grams, code_grams = F.normalize(Weights(all_grams).of(all_grams)).split([len(markdown), len(code)])

    with_code = [(part, whole_code) for part in (opening, ending, quoted)]
    with_code += [(whole, defined), (whole, prose), (whole, new), (grams, code_grams)]
    among = [(whole, whole), (grams, grams), (ending, opening), (opening, ending), (opening, whole), (whole, opening)]
    orders = torch.from_numpy(np.stack([*_numbered_orders(markdown), _listed_order(markdown)], axis=2)).float()

    # Each cell's place in a series of numbers, and in the table of contents.
    series = orders[..., ::2]
    others = series.abs().sum(dim=1)
    places = [others > 0, -series.sum(dim=1) / (others + 1)]
    markdown_forms = torch.tensor(list(map(_markdown_form, markdown))).view(len(markdown), MARKDOWN_FORMS - 4)

    # How much of each code cell is new, and how like the one before it is.
    novelty = torch.tensor([len(first) / (len(words) + 1) for first, words in zip(first_uses, code_words, strict=True)])
    likeness = [(F.pad(cells, (0, 0, 1, 0))[:-1] * cells).sum(dim=1) for cells in (whole_code, code_grams)]
    code_forms = torch.tensor(list(map(_code_form, code))).view(len(code), CODE_FORMS - 3)
    return Hints(
        torch.stack([rows @ columns.T for rows, columns in with_code], dim=2),
        torch.stack([rows @ columns.T for rows, columns in among], dim=2),
        orders,
        torch.column_stack([markdown_forms, *places]),
        torch.column_stack([code_forms, novelty, *likeness]),
    )


def _first_uses(cells: list[set[str]]) -> list[set[str]]:
    """Returns the words of each cell that no cell before it has."""
    seen: set[str] = set()
    first_uses = []
    for words in cells:
        first_uses.append(words - seen)
        seen |= words
    return first_uses


def _grams(text: str) -> set[str]:
    letters = re.sub(r"[\W_]+", " ", text[:GRAM_CHARACTERS].lower())
    return {letters[start : start + GRAM] for start in range(len(letters) - GRAM + 1)}


def _numbered_orders(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Orders cells that open with a number: within a series, as "## 2" and "## 3", and across levels, as 2 and 2.1."""
    by_word = defaultdict(list)
    for row, text in enumerate(texts):
        opening = MARKUP.sub("", text).strip()[:EDGE]
        opening = CHINESE_NUMBER.sub(lambda digit: str(CHINESE_DIGITS.index(digit[0]) + 1), opening)
        if found := NUMBERED.match(opening):
            prefix = found[1].strip().lower()
            by_word[prefix.strip("#* ")].append((row, prefix, tuple(map(int, re.split("[.-]", found[2])))))
    in_series, across_levels = np.zeros((2, len(texts), len(texts)))
    for cells in by_word.values():
        for row, prefix, number in cells:
            for column, other_prefix, other in cells:
                sign = (number < other) - (number > other)
                if len(number) != len(other):
                    across_levels[row, column] = sign
                elif prefix == other_prefix:
                    in_series[row, column] = sign
    return in_series, across_levels


def _listed_order(texts: list[str]) -> np.ndarray:
    """Orders cells by where their first lines stand in the table of contents, which is the cell that quotes most."""
    first_lines = (MARKUP.sub("", text).strip().split("\n")[0].lower() for text in texts)
    titles = [found[0] if (found := TITLE.search(line)) else "" for line in first_lines]
    places = np.full(len(texts), -1)
    most = FEWEST_CONTENTS - 1
    for row, text in enumerate(map(str.lower, texts)):
        own = np.array([text.find(title) if len(title) >= SHORTEST_TITLE else -1 for title in titles])
        own[row] = -1
        if (count := len(set(own[own >= 0]))) > most:
            places, most = own, count
    is_listed = places >= 0
    return np.sign(places - places[:, None]) * (is_listed & is_listed[:, None])


def _markdown_form(text: str) -> list[bool]:
    return [
        text[:1].islower(),
        text.endswith(("?", "\N{FULLWIDTH QUESTION MARK}")),
        text.endswith((".", "。")),
        text.startswith("#") and "\n" not in text,
        text.startswith(("**", "<")),
        "$" in text,
        "`" in text,
        "http" in text,
        "![" in text or "<img" in text,
        "\n-" in text or "\n*" in text,
    ]


def _code_form(text: str) -> list[bool]:
    shows_a_value = "=" not in text.split("\n")[-1].split("(")[0]
    plots = "plt." in text or "plot" in text
    return [shows_a_value, plots, "print" in text, text.startswith("#"), text.startswith(("%", "!")), "\n" not in text]
