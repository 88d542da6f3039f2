import pytest

DISEASES = """id\talt_ids\tname\tsynonyms
D:1\tOMIM:11\tBreast Neoplasms\tBreast Cancer|Cancer, Breast
D:2\t\tOvarian Neoplasms\tOvarian Cancer
D:3\t\tWilson Disease\tHepatolenticular Degeneration
D:4\t\tDiabetes, Type 1\t
D:5\t\tDiabetes, Type 2\t
D:6\t\tHead and Neck Cancer\t
D:7\t\tAdenosine Deaminase Deficiency\tADA
D:8\t\tPick&apos;s Disease\tLobar Atrophy
D:9\t\tFrontal Dementia\tLobar Atrophy
D:11\t\tViral Hepatitis B\t
D:10\t\tSjögren Syndrome\t
"""


@pytest.fixture(scope="session")
def diseases(tmp_path_factory):
    path = tmp_path_factory.mktemp("vocabulary") / "diseases.tsv"
    path.write_text(DISEASES, encoding="utf-8")
    return path
