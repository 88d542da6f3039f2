"""The wording that messages share."""

import pytest

from ner.messages import counted


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((0, "step"), "0 steps"),
        ((1, "step"), "1 step"),
        ((2500, "step"), "2,500 steps"),
        ((1, "node has", "nodes have"), "1 node has"),
        ((2, "node has", "nodes have"), "2 nodes have"),
    ],
)
def test_a_count_agrees_with_its_words(arguments, expected):
    assert counted(*arguments) == expected
