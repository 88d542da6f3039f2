"""Spelling out the acronyms of a document."""

import pytest

from ner.text.acronyms import definitions, spelt_out
from ner.text.document import Span


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("Wilson disease (WD) is rare. Late WD too.", ["Late WD"], "Late Wilson disease"),
        ("We saw myotonic dystrophy (DM; type 1).", ["DM"], "myotonic dystrophy"),
        ("WD (Wilson disease) is rare.", ["Wilson disease", "WD"], "Wilson disease"),
        ("Ataxia-telangiectasia (A-T) and A-T-like", ["A-T"], "Ataxia-telangiectasia"),
        ("Renal cell carcinoma (RCC). Some RCCs grow.", ["RCCs"], "Renal cell carcinoma"),
        ("In von Hippel-Lindau (VHL) disease", ["von Hippel-Lindau (VHL) disease"], "von Hippel-Lindau disease"),
        ("Huntington disease is rare, and HD is late.", ["Huntington disease", "HD"], "Huntington disease"),
        ("Uppsala is not in the US.", ["Uppsala", "US"], "US"),
        ("It is a tumour. Big (TB) ones.", ["TB"], "TB"),
    ],
)
def test_a_name_is_spelt_out_as_its_document_has_it(text, names, expected):
    spans = [Span(text.index(name), text.index(name) + len(name), "X") for name in names]
    assert spelt_out(names[-1], definitions(text, spans)).split() == expected.split()
