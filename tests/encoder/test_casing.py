"""Making an uncased encoder cased."""

import json
import shutil

import pytest
import torch
import transformers
from helpers import TINY_TRAINING, edit_json, losses
from tokenizers import Tokenizer, normalizers

import ner
from ner.config.sections import EncoderConfig
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import load_pretrained
from ner.messages import UserError
from ner.text.splitter import split_text


def load(folder, add_case=True):
    return load_pretrained(CheckpointFiles(str(folder)), EncoderConfig(add_case=add_case))[0]


def pieces(base, word):
    return base.subwords.encode([word])[word]


@pytest.fixture
def uncased(checkpoint, tmp_path):
    """With a vocab.txt, and with more rows than tokens."""
    folder = shutil.copytree(checkpoint(), tmp_path / "uncased")
    known = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
    lower = sorted({token.lower() for token in known if token not in special} | {"paris", "cafe", "##ian", "ß"})
    (folder / "vocab.txt").write_text("\n".join(special + lower) + "\n", encoding="utf-8")
    (folder / "tokenizer.json").unlink()
    return folder


def test_a_cased_form_is_its_word_plus_a_mark_that_its_kind_shares(uncased):
    before, after = load(uncased, add_case=False), load(uncased)
    old, new = (base.encoder.embeddings.words.weight for base in (before, after))
    assert pieces(before, "Paris") == pieces(before, "paris") == pieces(after, "paris")
    assert torch.equal(old[pieces(before, "paris")], new[pieces(after, "paris")])
    marks = {word: new[pieces(after, word)] - old[pieces(before, word)] for word in ("Paris", "Café", "PARIS", "CAFE")}
    torch.testing.assert_close(marks["Paris"], marks["Café"])
    torch.testing.assert_close(marks["PARIS"], marks["CAFE"])
    assert marks["Paris"].norm() > 0.1 and (marks["Paris"] - marks["PARIS"]).norm() > 0.1
    assert after.config_json["vocab_size"] == len(new) == after.subwords.tokenizer.get_vocab_size()


@pytest.mark.parametrize("word", ["Parisian", "PARISIAN", "pArIs", "McParis", "İ", "Paris2", "ß", "[SEP]"])
def test_no_word_becomes_unknown_or_changes_its_letters(uncased, word):
    spelt = []
    for base in (load(uncased, add_case=False), load(uncased)):
        spelt.append("".join(base.subwords.text(token).removeprefix("##") for token in pieces(base, word)))
    assert "[UNK]" not in spelt[1] and spelt[1].lower() == spelt[0]


def test_the_new_rows_do_not_depend_on_the_seed(uncased):
    first, second = (load(uncased).encoder.embeddings.words.weight for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_a_cased_encoder_stays_as_it_is(checkpoint, family):
    before, after = load(checkpoint(family), add_case=False), load(checkpoint(family))
    assert (
        before.subwords.tokenizer.to_str() == after.subwords.tokenizer.to_str()
        and before.config_json == after.config_json
    )


def test_another_kind_of_uncased_tokenizer_is_refused(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("roberta"), tmp_path / "lower")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.save(str(folder / "tokenizer.json"))
    with pytest.raises(UserError, match="add_case needs .*WordPiece"):
        load(folder)


def test_the_trained_tagger_sees_case_here_and_in_transformers(uncased, tmp_path):
    edit_json(uncased / "tokenizer_config.json", do_lower_case=True)
    ner.train({"encoder": {"name": str(uncased), "add_case": True}, "train": TINY_TRAINING}, tmp_path / "run")
    assert len(losses(tmp_path / "run")) == 8
    best, text = tmp_path / "run/best", "Paris PARIS paris Café"
    tagger = ner.load(best, device="cpu", precision="fp32")
    ids = transformers.AutoTokenizer.from_pretrained(best)(text, return_tensors="pt")["input_ids"]
    assert len(set(ids[0].tolist())) == 6
    theirs = transformers.AutoModelForTokenClassification.from_pretrained(best)(ids).logits[0, 1:-1].log_softmax(-1)
    ours = torch.as_tensor(next(tagger.sentence_scores([split_text(text)])))
    torch.testing.assert_close(ours, theirs.detach(), atol=1e-4, rtol=0)
    assert (
        len(load(best).encoder.embeddings.words.weight) == json.loads((best / "config.json").read_text())["vocab_size"]
    )
