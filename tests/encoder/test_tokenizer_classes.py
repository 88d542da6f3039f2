"""Each layout of tokenizer files gives the ids of transformers, before and after saving, or is refused."""

import json
import pickle
import shutil

import pytest
import transformers
from helpers import edit_json, make_tokenizer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

import ner
from ner.encoder.files import CheckpointFiles
from ner.encoder.subwords import load_subwords
from ner.encoder.tokenizer_classes import BERT, CLASSES, ROBERTA

WORDS = ["Łodzi", "Zürich", "café", "Curie", "東京", "U.S.", "covid", "Jean-Paul"]
WORDPIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<unk>"]
WORDPIECES += ["Łodzi", "łodzi", "Zürich", "zürich", "Zurich", "zurich", "café", "cafe", "Curie", "curie"]
WORDPIECES += ["東", "京", "##京", "U", "S", "u", "s", ".", "-"]
ADDED = {"content": "covid", "lstrip": False, "rstrip": False, "normalized": True, "single_word": False}


@pytest.fixture
def layout(checkpoint, tmp_path):
    """Makes an encoder's folder with these tokenizer settings, and with no other file of a tokenizer."""

    def make(family="bert", **settings):
        folder = shutil.copytree(checkpoint(family), tmp_path / "encoder")
        (folder / "tokenizer.json").unlink()
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        return folder

    return make


def write_wordpiece(folder, filename):
    vocabulary = {piece: index for index, piece in enumerate(WORDPIECES)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    write_as(tokenizer, folder, filename)


def write_herbert(folder, filename):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer = trainers.BpeTrainer(special_tokens=special, end_of_word_suffix="</w>", show_progress=False)
    tokenizer.train_from_iterator(WORDS[:4], trainer)
    write_as(tokenizer, folder, filename)


def write_as(tokenizer, folder, filename):
    if filename == "tokenizer.json":
        tokenizer.save(str(folder / filename))
    else:
        tokenizer.model.save(str(folder))


def our_ids(subwords):
    by_word = subwords.encode(WORDS)
    return [subwords.opening, *(piece for word in WORDS for piece in by_word[word]), subwords.closing]


def their_ids(folder):
    peer = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    return peer(WORDS, is_split_into_words=True)["input_ids"]


def assert_same_as_transformers(folder):
    expected = their_ids(folder)
    encoder = ner.load_encoder(folder)
    assert our_ids(encoder.pretrained.subwords) == expected
    saved = folder.with_name("saved")
    encoder.save(saved)
    assert their_ids(saved) == expected
    assert our_ids(load_subwords(CheckpointFiles(str(saved)))) == expected


@pytest.mark.parametrize("filename", ["tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize(
    "settings",
    [
        {"do_lower_case": True, "strip_accents": False},
        {"do_lower_case": True},
        {"do_lower_case": False},
        {"do_lower_case": False, "strip_accents": True},
        {"do_lower_case": False, "tokenize_chinese_chars": False},
        {"do_lower_case": True, "cls_token": "<s>", "sep_token": "</s>"},
        {"do_lower_case": True, "added_tokens_decoder": {len(WORDPIECES): ADDED}},
    ],
    ids=lambda settings: "+".join(settings),
)
def test_the_settings_of_bert_win_over_its_files(layout, filename, settings):
    folder = layout(**settings)
    write_wordpiece(folder, filename)
    assert_same_as_transformers(folder)


@pytest.mark.parametrize("name", [name for name, each in CLASSES.items() if each is BERT] + ["BertTokenizerFast"])
def test_a_roberta_may_have_a_tokenizer_of_berts_kind(layout, name):
    folder = layout("roberta", tokenizer_class=name, do_lower_case=True, strip_accents=False)
    write_wordpiece(folder, "vocab.txt")
    assert_same_as_transformers(folder)


@pytest.mark.parametrize("name", [name for name, each in CLASSES.items() if each is ROBERTA])
def test_the_classes_of_byte_level_files(layout, name):
    tokenizer, special = make_tokenizer("bpe")
    folder = layout("roberta", tokenizer_class=name, **special)
    tokenizer.model.save(str(folder))
    assert_same_as_transformers(folder)


@pytest.mark.parametrize("family, name", [("bert", "PreTrainedTokenizerFast"), ("modernbert", "BertTokenizer")])
def test_a_generic_class_takes_tokenizer_json_as_it_is(layout, family, name):
    folder = layout(family, tokenizer_class=name, do_lower_case=False, cls_token="<s>", sep_token="</s>")
    write_wordpiece(folder, "tokenizer.json")
    assert_same_as_transformers(folder)


def test_older_checkpoints_name_their_tokens_in_files_of_their_own(layout):
    folder = layout(do_lower_case=False)
    write_wordpiece(folder, "vocab.txt")
    (folder / "special_tokens_map.json").write_text('{"cls_token": "<s>", "unk_token": {"content": "<unk>"}}')
    (folder / "added_tokens.json").write_text(json.dumps({"covid": len(WORDPIECES)}))
    assert_same_as_transformers(folder)


@pytest.mark.parametrize("filename", ["tokenizer.json", "vocab.json"])
@pytest.mark.parametrize("named_in", ["config.json", "tokenizer_config.json"])
def test_herbert_keeps_its_polish_letters(layout, filename, named_in):
    folder = layout()
    edit_json(folder / named_in, tokenizer_class="HerbertTokenizerFast")
    write_herbert(folder, filename)
    assert_same_as_transformers(folder)
    subwords = load_subwords(CheckpointFiles(str(folder)))
    assert list(map(subwords.text, subwords.encode(["Łodzi"])["Łodzi"])) == ["Łodzi</w>"]


@pytest.mark.parametrize("settings", [{}, {"do_lower_case": True}, {"split_by_punct": True}])
def test_the_settings_of_deberta_win_over_its_tokenizer_json(layout, settings):
    tokenizer, special = make_tokenizer("unigram")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.NFC()])
    folder = layout("deberta-v2", **special, **settings, bos_token="<s>", eos_token="</s>")
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_same_as_transformers(folder)


@pytest.mark.parametrize("filename", ["tokenizer.json", "vocab.txt"])
@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"}, "BertJapaneseTokenizer"),
        ({"tokenizer_class": "PhobertTokenizer"}, "PhobertTokenizer"),
        ({"tokenizer_class": "BertTokenizer", "auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}, "auto_map"),
    ],
)
def test_a_tokenizer_that_needs_python_is_refused(layout, cli, tmp_path, filename, settings, cause):
    folder = layout(**settings)
    write_wordpiece(folder, filename)
    assert cause in cli("train", "--set", f"encoder.name={folder}", "--out", tmp_path / "run", status=2).err
    assert not (tmp_path / "run/best").exists()


@pytest.mark.parametrize("family, cause", [("bert", "nor the vocab.txt"), ("roberta", "is not byte-level")])
def test_the_files_of_herbert_are_not_taken_for_another_class(layout, family, cause):
    folder = layout(family)
    write_herbert(folder, "vocab.json")
    with pytest.raises(ValueError, match=cause):
        ner.load_encoder(folder)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_a_pickled_tokenizer_still_reads_special_tokens_as_text(checkpoint, family):
    subwords = load_subwords(CheckpointFiles(str(checkpoint(family))))
    words = ["[SEP]", "</s>", "[UNK]", "<unk>", *WORDS]
    assert pickle.loads(pickle.dumps(subwords)).encode(words) == subwords.encode(words)
