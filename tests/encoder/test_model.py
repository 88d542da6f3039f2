"""The hand-written encoder against transformers, and checkpoints in every form."""

import json
import shutil

import pytest
import torch
import transformers
from helpers import LABELS, TOKENIZER_OF, edit_json, make_checkpoint, started
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

import ner
from ner.config.sections import EncoderConfig
from ner.cpu import dropout
from ner.encoder.collate import collate_tokens
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import load_pretrained
from ner.hardware import choose_hardware
from ner.messages import UserError
from ner.tagging.checkpoint import save_tagger
from ner.text.splitter import split_text

CPU = torch.device("cpu")
REAL = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "dslim/bert-base-NER",
    *(
        pytest.param(name, marks=pytest.mark.slow)
        for name in (
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            "FacebookAI/roberta-base",
            "FacebookAI/xlm-roberta-base",
            "distilbert/distilbert-base-uncased",
            "answerdotai/ModernBERT-base",
        )
    ),
]


def load(name, **settings):
    base = load_pretrained(CheckpointFiles(str(name)), EncoderConfig(**settings))[0]
    base.encoder.eval()
    return base


def sequences(lengths=(60, 3, 17, 2, 17, 5, 4)):
    generator = torch.Generator().manual_seed(1)
    return [torch.randint(5, 150, (length,), generator=generator).tolist() for length in lengths]


@torch.no_grad()
def hidden_states(name, **settings):
    return load(name, **settings).encoder(collate_tokens(sequences(), CPU))


@torch.no_grad()
def assert_same_as_transformers(name, base, rows):
    peer = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    alone = torch.cat([peer(torch.tensor([row])).last_hidden_state[0] for row in rows])
    batch = collate_tokens(rows, CPU)
    padded = peer(batch.ids.masked_fill(~batch.mask, peer.config.pad_token_id), attention_mask=batch.mask.long())
    together, one_by_one = base.encoder(batch), torch.cat([base.encoder(collate_tokens([row], CPU)) for row in rows])
    assert (together - padded.last_hidden_state[batch.mask]).abs().max() < 1e-4
    assert (one_by_one - alone).abs().max() < 1e-4


@pytest.fixture
def copied(checkpoint, tmp_path):
    return lambda *which: shutil.copytree(checkpoint(*which), tmp_path / "copy")


@pytest.mark.parametrize("family", TOKENIZER_OF)
def test_every_family_matches_transformers(checkpoint, family):
    assert_same_as_transformers(checkpoint(family), load(checkpoint(family)), sequences())


@pytest.mark.parametrize(
    "changes",
    [
        {"conv_kernel_size": 3, "conv_act": "gelu"},  # as v2 has it
        {"position_buckets": -1, "max_relative_positions": 20, "norm_rel_ebd": "none"},
        {"position_biased_input": True, "type_vocab_size": 2},
        {"position_buckets": 256, "max_position_embeddings": 512},
    ],
)
def test_the_variants_of_deberta_match_transformers(tmp_path, changes):
    make_checkpoint("deberta-v2", tmp_path, **changes)
    longest = changes.get("max_position_embeddings", 60)
    assert_same_as_transformers(tmp_path, load(tmp_path), sequences((longest, 3, 17, 2)))


def test_a_sentencepiece_model_alone_gives_its_own_ids(copied, tmp_path):
    import sentencepiece

    folder = copied("deberta-v2")
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    sentences = [" ".join(document.sentences[0].words) for document in ner.read("sample:train")]
    special = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    special |= {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_prefix=folder / "spm", vocab_size=300, minloglevel=2, **special
    )
    peer = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    words = [*sentences[0].split(), "Zürich", "ﬁrst", "北京", "New\u00a0York"]
    pretrained = load(folder)
    assert pretrained.subwords.encode(words) == {word: peer.encode(word) for word in words}
    pretrained.save(tmp_path / "saved", "Model", {}, {})
    saved = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert saved(sentences[0])["input_ids"] == [1, *peer.encode(sentences[0]), 2]


@pytest.mark.hub
@pytest.mark.parametrize("name", REAL)
def test_real_checkpoints_match_transformers(hub, name):
    base, peer = load(hub(name)), transformers.AutoTokenizer.from_pretrained(name)
    texts = ["in Lima", "BRCA1 was named in İzmir , not in São Paulo .", "The ferry to Zanzibar leaves at noon . " * 9]
    rows = []
    for words in map(str.split, texts):
        ids = base.subwords.encode(words)
        rows.append([base.subwords.opening, *(piece for word in words for piece in ids[word]), base.subwords.closing])
        spaced = " " * ("roberta-base" in name and "xlm" not in name or "Modern" in name) + " ".join(words)
        assert rows[-1] == peer(spaced)["input_ids"]
    assert_same_as_transformers(name, base, rows)


@pytest.mark.parametrize("family", ["bert", "modernbert", "deberta-v2"])
def test_gradients_match_transformers(checkpoint, family):
    # A rate too small to drop anything still takes the spelt-out attention of training.
    base = load(checkpoint(family), dropout=1e-9)
    peer = transformers.AutoModel.from_pretrained(checkpoint(family)).eval()
    batch = collate_tokens(sequences(), CPU)
    wanted, direction = torch.arange(1, 100, 3), torch.randn(33, 32)
    (base.encoder.train()(batch, wanted) * direction).sum().backward()
    (
        peer(batch.ids, attention_mask=batch.mask.long()).last_hidden_state[batch.mask][wanted] * direction
    ).sum().backward()
    expected = peer.get_input_embeddings().weight.grad
    torch.testing.assert_close(base.encoder.embeddings.words.weight.grad, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("family", ["bert", "modernbert", "deberta-v2"])
@pytest.mark.parametrize("wanted", [None, torch.arange(1, 100, 3), torch.arange(0)])
def test_bf16_on_a_cpu_rounds_shapes_up_and_the_filler_changes_nothing(checkpoint, family, wanted):
    encoder, batch, rows, results = load(checkpoint(family)).encoder, collate_tokens(sequences(), CPU), [], []
    for layer in (encoder.layers[0], encoder.layers[-1]):
        layer.up.register_forward_hook(lambda module, inputs, output: rows.append(len(output)))
    with choose_hardware("cpu", "bf16").autocast():
        rounded = encoder(batch, wanted)
    assert rows[0] == 128 and rows[1] % 32 == 0
    # The same filler in fp32, where the comparison can be exact.
    for filled in (True, False):
        hidden = encoder(batch.rounded_up() if filled else batch, wanted)[: len(rounded)]
        results.append([hidden, *torch.autograd.grad((hidden**3).sum(), encoder.embeddings.words.weight)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(rounded.float(), hidden, atol=0.2, rtol=0)


def test_keeping_the_first_layers(checkpoint):
    peer, batch = transformers.AutoModel.from_pretrained(checkpoint()), collate_tokens(sequences(), CPU)
    expected = peer(batch.ids, attention_mask=batch.mask.long(), output_hidden_states=True).hidden_states[2][batch.mask]
    torch.testing.assert_close(hidden_states(checkpoint(), layers=2), expected, atol=1e-4, rtol=0)
    with pytest.raises(UserError, match="has only 3"):
        load(checkpoint(), layers=4)


def test_dropout_has_the_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(999, 1001), 0.1, training=True)
    for lane in range(4):  # each quarter of a 64-bit draw
        assert (dropped.flatten()[lane::4] == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.002)


def as_bin(folder, tensors):
    torch.save(tensors, folder / "pytorch_model.bin")


def as_shards(folder, tensors):
    places = {name: f"model-{index % 3}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def as_gamma_and_beta(folder, tensors):
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t for name, t in tensors.items()
    }
    save_file(renamed, folder / "model.safetensors")


def without_prefix(folder, tensors):
    save_file({name.split(".", 1)[1]: t for name, t in tensors.items()}, folder / "model.safetensors")


def as_half(folder, tensors):
    save_file({name: tensor.half() for name, tensor in tensors.items()}, folder / "model.safetensors")


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
@pytest.mark.parametrize("resave", [as_bin, as_shards, as_gamma_and_beta, without_prefix, as_half])
def test_weights_in_other_forms(checkpoint, copied, family, resave):
    folder = copied(family)
    tensors = load_file(checkpoint(family) / "model.safetensors")
    assert any(name.startswith(("cls.", "lm_head.")) for name in tensors)  # a pre-training head, to be ignored
    (folder / "model.safetensors").unlink()
    resave(folder, tensors)
    tolerance = 2e-2 if resave is as_half else 0
    torch.testing.assert_close(hidden_states(folder), hidden_states(checkpoint(family)), atol=tolerance, rtol=0)


def test_a_bin_file_that_holds_more_than_tensors_is_refused(copied):
    folder = copied()
    (folder / "model.safetensors").unlink()
    torch.save({"weight": EncoderConfig()}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="more than tensors"):
        load(folder)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_vocabulary_files_alone_give_the_ids_of_transformers(copied, family):
    folder = copied(family)
    Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    words = ["BRCA1", "in", "Zürich", "U.S."]
    peer = transformers.AutoTokenizer.from_pretrained(folder, do_lower_case=False, add_prefix_space=True)
    subwords = load(folder).subwords
    ids = subwords.encode(words)
    assert [i for word in words for i in ids[word]] == peer(words, is_split_into_words=True)["input_ids"][1:-1]
    assert subwords.tokenizer.decode(ids["BRCA1"]).strip() == "BRCA1"


def test_an_uncased_vocabulary_without_a_config_lowers_the_case(copied):
    folder = copied()
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").unlink()
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nbrca\n##1\n")
    assert load(folder).subwords.encode(["BRCA1"]) == {"BRCA1": [5, 6]}


def test_a_missing_or_damaged_weight_is_named(checkpoint, copied):
    folder, tensors = copied(), load_file(checkpoint() / "model.safetensors")
    del tensors["bert.encoder.layer.1.attention.self.key.bias"]
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(UserError, match=r"lacks the weight encoder\.layer\.1\.attention\.self\.key\.bias"):
        load(folder)
    (folder / "model.safetensors").write_bytes((checkpoint() / "model.safetensors").read_bytes()[:-100])
    with pytest.raises(UserError, match="cannot be read as weights"):
        load(folder)


@pytest.mark.parametrize("change", [{"model_type": "mpnet"}, {"position_embedding_type": "relative_key"}])
def test_an_unsupported_architecture_is_named(copied, change):
    folder = copied()
    edit_json(folder / "config.json", **change)
    with pytest.raises(UserError, match=f"'{next(iter(change.values()))}' is not supported"):
        load(folder)


def test_numbered_labels_need_names(checkpoint, cli, write):
    folder = checkpoint("bert", tuple(f"LABEL_{number}" for number in range(5)))
    assert "--model-labels" in cli("predict", "--ckpt", folder, write("Ada"), status=2).err
    assert cli("predict", "--ckpt", folder, write("Ada"), "--model-labels", ",".join(LABELS)).out
    words = [["Ada", "left", "Oslo", "today"]]
    assert ner.load(folder, labels=LABELS).tag(words) == ner.load(checkpoint("bert", LABELS)).tag(words)


def test_an_encoder_without_a_head_is_no_tagger(checkpoint):
    with pytest.raises(UserError, match="no tagging head"):
        ner.load(checkpoint())


def test_starting_from_a_tagger_keeps_rows_by_name(checkpoint, capsys):
    folder, labels = checkpoint("bert", LABELS), ["O", "B-DRUG", "I-DRUG", "B-PER", "I-PER"]
    old = load_file(folder / "model.safetensors")["classifier.weight"]
    new = started(folder, labels[::-1]).model.head.classifier
    assert torch.equal(new.weight[[4, 1, 0]], old[[0, 3, 4]])
    assert not torch.equal(new.weight[3], old[1])
    said = capsys.readouterr().err
    assert "kept classifier.*" in said and "new labels: I-DRUG, B-DRUG" in said and "has no B-LOC, I-LOC" in said


@pytest.mark.parametrize("family", TOKENIZER_OF)
def test_a_saved_tagger_works_in_the_transformers_pipeline(checkpoint, family, tmp_path):
    tagger = started(checkpoint(family), LABELS, layers=2)
    save_tagger(tagger, tmp_path)
    _, loading = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(loading.values())
    text = "Marie Curie left Warsaw"
    theirs = transformers.pipeline("token-classification", model=str(tmp_path), device="cpu")(text, ignore_labels=[])
    example = tagger.examples([split_text(text)])[0]
    firsts = [theirs[place - 1] for place in example.windows[0].label_positions]
    ours = next(ner.load(tmp_path, device="cpu", precision="fp32").sentence_scores([split_text(text)]))
    assert len(theirs) == len(example.windows[0].ids) - 2
    assert [each["entity"] for each in firsts] == [LABELS[label] for label in ours.argmax(1)]
    assert [each["score"] for each in firsts] == pytest.approx(torch.tensor(ours).exp().amax(1).tolist(), abs=1e-5)


def with_more_weights(tagger, folder, **weights):
    shutil.copytree(tagger, folder)
    save_file(load_file(folder / "model.safetensors") | weights, folder / "model.safetensors")
    return folder


def test_a_tagger_from_elsewhere_never_loses_its_crf_or_lstm_in_silence(checkpoint, tmp_path, capsys):
    tagger = checkpoint("bert", LABELS)
    ner.load(with_more_weights(tagger, tmp_path / "crf", **{"crf.transitions": torch.zeros(5, 5)}))
    assert "does not read: crf.*" in capsys.readouterr().err
    recurrent = with_more_weights(tagger, tmp_path / "lstm", **{"lstm.weight_hh_l0": torch.zeros(64, 16)})
    with pytest.raises(ValueError, match=r"lstm.\*. Without them its tags would be wrong"):
        ner.load(recurrent)
    started(recurrent, LABELS)
    assert "no place for lstm.*" in capsys.readouterr().err
