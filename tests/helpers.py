"""Builders and views that several test files share."""

import itertools
import json
import string
import subprocess
import sys
from collections import Counter
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

import ner
from ner.config.sections import EncoderConfig, TaggingConfig
from ner.data.corpora import SAMPLE, read_corpus
from ner.data.source import Source
from ner.encoder.files import CheckpointFiles
from ner.hardware import choose_hardware
from ner.tagging.checkpoint import start_tagger
from ner.tagging.predictor import WordRules
from ner.training.log import Log

ROOT = Path(__file__).parent.parent
LABELS = ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")
MARKUP = '</script><img src=x onerror="document.title=1"><!--'
TINY_TRAINING = {
    "auto": False,
    "steps": 8,
    "batch_size": 8,
    "lr": 5e-3,
    "eval_every": 4,
    "log_every": 1,
    "device": "cpu",
    "precision": "fp32",
}
TOKENIZER_OF = {
    "bert": "wordpiece",
    "electra": "wordpiece",
    "distilbert": "wordpiece",
    "roberta": "bpe",
    "modernbert": "bpe",
    "xlm-roberta": "unigram",
    "camembert": "unigram",
    "deberta-v2": "unigram",
}
ROLES = ("cls_token", "pad_token", "sep_token", "unk_token", "mask_token")


def make_tokenizer(kind):
    words = [word for document in ner.read(SAMPLE / "train.txt") for word in document.sentences[0].words]
    common = [word for word, _ in Counter(words).most_common(900)]
    letters = sorted({*"".join(words), *string.ascii_letters, *string.digits, *string.punctuation})
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if kind == "wordpiece":
        special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
        pieces = dict.fromkeys([*special, *letters, *(f"##{letter}" for letter in letters), *common])
        tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    elif kind == "bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=700, special_tokens=special, initial_alphabet=alphabet, show_progress=False
        )
        tokenizer.train_from_iterator([" ".join(words)], trainer)
    else:
        scored = [(piece, -5.0) for piece in ["▁", *letters, *(f"▁{word}" for word in common)]]
        tokenizer = Tokenizer(models.Unigram([*((token, 0.0) for token in special), *scored], unk_id=3))
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace("\u200b", "")])
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = processors.BertProcessing((special[2], 2), (special[0], 0))
    return tokenizer, dict(zip(ROLES, special, strict=True))


def make_checkpoint(family, folder, labels=(), **changes):
    """Written by transformers. Every weight is random, norms and biases too, so that none can be mixed up unseen."""
    import transformers

    tokenizer, special = make_tokenizer(TOKENIZER_OF[family])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(special | {"tokenizer_class": "PreTrainedTokenizerFast"}))
    shape = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "max_position_embeddings": 66}
    shape |= {"hidden_dim" if family == "distilbert" else "intermediate_size": 48, "pad_token_id": 1}
    shape |= {"embedding_size": 16} if family == "electra" else {}
    if family == "modernbert":
        shape |= {"local_attention": 8, "global_attn_every_n_layers": 2}
        shape |= {"bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
    if family == "deberta-v2":  # as v3 and mDeBERTa have it, with fewer buckets than a sequence has distances
        shape |= {"relative_attention": True, "position_buckets": 16, "share_att_key": True, "pos_att_type": "p2c|c2p"}
        shape |= {"norm_rel_ebd": "layer_norm", "position_biased_input": False}
    shape |= {"id2label": dict(enumerate(labels))} if labels else {}
    config = transformers.AutoConfig.for_model(family, vocab_size=tokenizer.get_vocab_size(), **shape | changes)
    torch.manual_seed(0)
    model = (transformers.AutoModelForTokenClassification if labels else transformers.AutoModelForMaskedLM).from_config(
        config
    )
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder


def started(folder, labels, head="softmax", **encoder):
    """A new tagger on the encoder or tagger in `folder`."""
    files, hardware = CheckpointFiles(str(folder)), choose_hardware("cpu", "fp32")
    return start_tagger(files, EncoderConfig(**encoder), TaggingConfig(head), list(labels), WordRules(), hardware)


def at_step(monkeypatch, count, action):
    """Calls `action` once, after training has taken `count` steps, over all stages."""
    original, calls = Log.add_step, itertools.count(1)

    def add_step(log, *arguments):
        original(log, *arguments)
        if next(calls) == count:
            action()

    monkeypatch.setattr(Log, "add_step", add_step)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def losses(run):
    return [each["train_loss"] for each in json_lines((run / "metrics.jsonl").read_text()) if "train_loss" in each]


def torchrun(config, out):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node", "2", ROOT / "train.py"]
    subprocess.run([*launch, "--config", config, "--out", out], check=True, timeout=300)


def read(path, **options):
    return read_corpus(Source(str(path), **options))


def words_of(documents):
    return [sentence.words for document in documents for sentence in document.sentences]


def mentions_of(documents):
    """(text, type) of every gold entity."""
    found = []
    for document in documents:
        if document.text is not None:
            found += [(document.text[start:end], label) for start, end, label in document.entities]
        else:
            found += [(" ".join(s.words[a:b]), label) for s in document.sentences for a, b, label in s.spans]
    return found


def curve(run, key="train_loss"):
    return [(each["step"], each[key]) for each in json_lines((run / "metrics.jsonl").read_text()) if key in each]


def zero_the_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
