"""Every word gets exactly one prediction, and it is that word's own."""

import itertools
import random
import re
import shutil
import tracemalloc
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import LABELS, edit_json
from tokenizers import Tokenizer

import ner
from ner.encoder.windows import cut_windows, pack_neighbours
from ner.tagging.decoding.scheme import TagScheme, labels_for
from ner.tagging.examples import make_examples
from ner.tagging.model import collate
from ner.text.document import Document, Sentence, Span

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def knowing(tagger, names):
    """Replace the model by one that knows each name by its first subword. All that surrounds the model stays real."""
    table = torch.zeros(tagger.pretrained.encoder.config.vocab_size, dtype=torch.long)
    ids = tagger.pretrained.subwords.encode(names)
    for word, tag in names.items():
        table[ids[word][0]] = tagger.labels.index(tag)

    def encode(tokens, positions):
        assert tokens.ids.shape[1] <= tagger.pretrained.max_length
        return 9.0 * torch.nn.functional.one_hot(table[tokens.ids[tokens.mask][positions]], tagger.hidden_size)

    tagger.model.encoder.forward = encode
    tagger.model.head.forward = lambda hidden, lengths, words: hidden[:, : len(tagger.labels)].log_softmax(-1)
    return tagger


@pytest.fixture(params=["bert", "roberta", "xlm-roberta"])
def tagger(checkpoint, request):
    """WordPiece, byte-level BPE and Unigram. The "names" are words that all three keep whole."""
    loaded = ner.load(checkpoint(request.param, LABELS), device="cpu", precision="fp32")
    return knowing(loaded, {"the": "B-LOC", "in": "B-PER", "of": "I-PER"})


def found(record):
    assert all(record["text"][each["start"] : each["end"]] == each["text"] for each in record["entities"])
    return [(each["start"], each["text"]) for each in record["entities"]]


@pytest.mark.parametrize("ghost", ["\u200b", "\u00ad", "\ufffd", "\u0301", "", " ", "\ud800"])
def test_a_word_without_subwords_keeps_its_place(tagger, ghost):
    assert tagger.tag([["in", ghost, "the"], [ghost]]) == [["B-PER", "O", "B-LOC"], ["O"]]


def test_a_word_that_starts_with_a_bare_space_piece_is_one_span(checkpoint):
    tagger = ner.load(checkpoint("xlm-roberta", LABELS), device="cpu")
    subwords = tagger.pretrained.subwords
    assert subwords.text(subwords.encode(["Qux"])["Qux"][0]) == "▁"
    assert found(knowing(tagger, {"Qux": "B-PER"}).predict("the Qux the")) == [(4, "Qux")]


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_byte_level_words_carry_their_leading_space(checkpoint, family):
    folder = checkpoint(family, LABELS)
    ids = ner.load(folder).pretrained.subwords.encode(["in", "Lima"])
    stored = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert ids["in"] + ids["Lima"] == stored.encode(" in Lima", add_special_tokens=False).ids


def test_special_tokens_in_a_sentence_are_ordinary_text(tagger):
    words = ["<pad>", "</s>", "[SEP]", "[PAD]", "x<s>", "<mask>", "the"]
    subwords = tagger.pretrained.subwords
    assert subwords.control_ids.isdisjoint(piece for ids in subwords.encode(words).values() for piece in ids)
    assert tagger.tag([words]) == [["O"] * 6 + ["B-LOC"]]


def test_repeated_words_are_each_at_their_own_place(tagger):
    assert found(tagger.predict("Bathe and the the")) == [(10, "the"), (14, "the")]


@pytest.mark.parametrize(
    "before", ["🙂", "Well…", unicodedata.normalize("NFD", "café São"), "İzmir", "ﬁx ½", "a\r\n\tb"]
)
def test_offsets_index_the_original_string(tagger, before):
    assert found(tagger.predict(f"{before} the")) == [(len(before) + 1, "the")]


def test_an_uncased_model_returns_the_text_as_it_was(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("bert", LABELS), tmp_path / "uncased")
    edit_json(folder / "tokenizer_config.json", do_lower_case=True, tokenizer_class="BertTokenizer")
    tagger = knowing(ner.load(folder, device="cpu"), {"izmir": "B-LOC"})
    assert found(tagger.predict("to İzmir or İzmir")) == [(3, "İzmir"), (12, "İzmir")]


def test_stored_truncation_and_padding_are_ignored(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("bert", LABELS), tmp_path / "cut")
    stored = Tokenizer.from_file(str(folder / "tokenizer.json"))
    stored.enable_truncation(4)
    stored.enable_padding(length=4)
    stored.save(str(folder / "tokenizer.json"))
    ids = ner.load(folder).pretrained.subwords.encode(["the", "qxqxqxqxqx"])
    assert list(map(len, ids.values())) == [1, 10]


def test_a_bert_model_with_an_xlm_r_tokenizer_whose_pad_id_differs(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("xlm-roberta", LABELS), tmp_path / "mixed")
    weights = (folder / "model.safetensors").read_bytes()
    (folder / "model.safetensors").write_bytes(weights.replace(b'"roberta.', b'   "bert.'))
    edit_json(folder / "config.json", model_type="bert", pad_token_id=0)  # 0 is <s> to the tokenizer
    tagger = ner.load(folder, device="cpu", precision="fp32")
    short, long = (Document([Sentence(["the", "ferry"] * count)]) for count in (1, 5))
    alone, padded = next(tagger.sentence_scores([short])), next(tagger.sentence_scores([short, long]))
    np.testing.assert_allclose(alone, padded, atol=1e-5)


def test_long_inputs_lose_nothing(tagger):
    assert tagger.tag([["and"] * 2999 + ["the"]]) == [["O"] * 2999 + ["B-LOC"]]
    giant = "q-" * 1000
    assert len(tagger.pretrained.subwords.encode([giant])[giant]) >= 2000
    assert tagger.tag([["in", giant, "the"]]) == [["B-PER", "O", "B-LOC"]]
    for place in range(40, 130):  # across the edges of the first windows
        text = "and " * place + "in of of" + " and" * (150 - place)
        assert found(tagger.predict(text)) == [(4 * place, "in of of")]


def test_an_entity_in_markup_is_the_original_slice(tagger):
    assert found(tagger.predict("<p><b>ｉｎ</b>&nbsp;o&#102; and th-\ne</p>")) == [
        (6, "ｉｎ</b>&nbsp;o&#102;"),
        (30, "th-\ne"),
    ]


def test_data_that_comes_as_words_is_read_in_plain_letters(tagger):
    def ids(*words):
        (example,) = tagger.examples([Document([Sentence(list(words))])])
        assert example.sentences[0].words == list(words)
        return example.windows[0].ids

    assert ids("cafe\u0301", "ｔｈｅ", "ﬁrst", "fer\u00adry") == ids("café", "the", "first", "ferry")


def test_only_text_without_punctuation_is_read_in_short_windows(tagger):
    def window_sizes(words, context=0):
        pretrained = SimpleNamespace(subwords=tagger.pretrained.subwords, max_length=512)
        (example,) = make_examples([Document([Sentence(words)])], [], pretrained, context, False)
        assert sum(len(window.label_positions) for window in example.windows) == len(words)
        return {len(window.ids) - 2 for window in example.windows}

    assert window_sizes(["the"] * 300) == {40}
    assert window_sizes(["the"] * 300, context=202) == {200}
    assert window_sizes(["the"] * 50) == {50}
    assert min(window_sizes((["the"] * 19 + [","]) * 5)) >= 100


def test_empty_inputs(tagger):
    assert tagger.predict(["", " \n"]) == [{"text": "", "entities": []}, {"text": " \n", "entities": []}]
    assert tagger.predict([]) == []
    assert tagger.tag([[], ["the"], []]) == [[], ["B-LOC"], []]


@pytest.mark.parametrize("read_all", [False, True])
def test_windows_read_each_place_once_and_in_order(tagger, read_all):
    chance = random.Random(0)
    for _ in range(200):
        numbers, limit = iter(range(10, 10**6)), chance.randint(8, 40)
        pieces = [[next(numbers) for _ in range(chance.choice([1, 1, 2, 3, 50]))] for _ in range(chance.randint(1, 40))]
        windows = cut_windows(pieces, tagger.pretrained.subwords, limit, read_all)
        expected = [piece for word in pieces for piece in (word if read_all else word[:1])]
        assert [window.ids[place] for window in windows for place in window.label_positions] == expected
        assert max(len(window.ids) for window in windows) <= limit


def test_targets_for_first_and_for_all_subwords(checkpoint):
    pretrained = ner.load(checkpoint("bert", LABELS)).pretrained
    pretrained.max_length = 8
    documents = [Document([Sentence(["qx", "qxq", "qx"], [Span(0, 2, "PER")])])]
    for read_all, tags in ((False, "B-PER I-PER O"), (True, "B-PER I-PER I-PER I-PER I-PER O O")):
        batch = collate(make_examples(documents, ["PER"], pretrained, 0, read_all), torch.device("cpu"))
        _, targets = TagScheme(list(LABELS)).allowed_tags(batch.gold).nonzero()
        assert [LABELS[target] for target in targets] == tags.split()
        assert len(batch.label_positions) == len(targets) and len(batch.tokens.ids) == 2


def test_context_packs_neighbours_within_a_document_only(tagger):
    assert pack_neighbours([3, 4, 2, 20, 1], context=10) == [range(0, 2), range(2, 3), range(3, 4), range(4, 5)]
    tagger.context = 32
    documents = [Document([Sentence(["and", "in"]), Sentence(["the"])]), Document([Sentence(["the"])])]
    assert [example.tokens for example in tagger.examples(documents)] == [5, 3]
    spans = [sentence.spans for document in tagger.annotate(documents) for sentence in document.sentences]
    assert spans == [[Span(1, 2, "PER")], [Span(0, 1, "LOC")], [Span(0, 1, "LOC")]]


@pytest.mark.parametrize(
    "labels, pattern",
    [
        ("O B-X I-X B-Y I-Y", "(O |B-X (I-X )*|B-Y (I-Y )*)*"),
        ("O B-X I-X E-X S-X", "(O |S-X |B-X (I-X )*E-X )*"),
        ("O I-X I-Y", ".*"),
    ],
)
def test_viterbi_equals_brute_force(labels, pattern):
    labels, generator = labels.split(), np.random.default_rng(0)
    paths = itertools.product(range(len(labels)), repeat=4)
    valid = [path for path in paths if re.fullmatch(pattern, "".join(labels[label] + " " for label in path))]
    for scores in generator.normal(size=(40, 4, len(labels))):
        assert tuple(TagScheme(labels).best_valid_path(scores)) == max(
            valid, key=lambda path: scores[range(4), path].sum()
        )


def test_viterbi_never_builds_a_table_of_all_pairs_of_labels():
    labels = labels_for(map(str, range(2000)))
    scores = np.random.default_rng(0).normal(size=(20, len(labels)))
    scheme = TagScheme(labels)
    tracemalloc.start()
    path = scheme.best_valid_path(scores)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert scheme.may_follow(path[:-1], path[1:]).all() and peak < len(labels) ** 2 / 8


def test_a_long_sentence_is_trained_a_window_at_a_time_and_no_entity_is_cut(tagger):
    spans = [Span(start, start + 3, "PER") for start in range(0, 30_000, 4)]
    examples = tagger.examples([Document([Sentence(["in", "of", "of", "and"] * 7500, spans)])])
    assert max(example.tokens for example in examples) <= tagger.pretrained.max_length
    parts = [gold for example in examples for gold in example.gold]
    assert sum(gold.length for gold in parts) == 30_000
    assert [span.end - span.start for gold in parts for span in gold.spans] == [3] * 7500


def test_a_foreign_iob1_tagger_is_decoded_rightly_whatever_comes_with_a_text(tagger):
    iob1, expected = ["of", "and", "of", "of", "in"], ["B-PER", "O", "B-PER", "I-PER", "B-PER"]
    assert tagger.tag([iob1]) == [expected]
    assert tagger.tag([*[["in", "of"]] * 50, iob1])[-1] == expected
