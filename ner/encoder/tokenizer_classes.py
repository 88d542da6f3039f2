"""Builds a checkpoint's tokenizer as its `tokenizer_class` does in transformers, or refuses it.

The files alone do not tell: HerBERT's have the names of RoBERTa's, and Japanese BERT's have those of BERT's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from ner.encoder.files import CheckpointFiles
from ner.messages import UserError, import_extra

TokenizerJson = dict[str, Any]  # the content of tokenizer_config.json

GENERIC_CLASSES = ("", "PreTrainedTokenizer", "TokenizersBackend")  # these take a tokenizer.json as it is
BYTE_LEVEL_SPACE = "Ġ"


@dataclass(frozen=True)
class TokenizerClass:
    # The files that stand in for a tokenizer.json, and a function of the settings and their paths.
    filenames: tuple[str, ...] = ()
    read: Callable[..., Tokenizer] | None = None
    # Applies the settings, which win over a tokenizer.json.
    configure: Callable[[Tokenizer, TokenizerJson], None] | None = None


def read_tokenizer(files: CheckpointFiles) -> tuple[Tokenizer, TokenizerJson]:
    """Returns the tokenizer and its settings."""
    settings = files.json("tokenizer_config.json")
    if files.ner_json:  # we save a tokenizer exactly as it was in training
        return _read_files(files, JSON_ONLY, settings), settings
    if "added_tokens_decoder" not in settings:  # older checkpoints keep their tokens in two more files
        settings |= files.json("special_tokens_map.json")
        added = files.json("added_tokens.json")
        settings["added_tokens_decoder"] = {index: {"content": token} for token, index in added.items()}

    tokenizer_class = _class_of(files, settings)
    tokenizer = _read_files(files, tokenizer_class, settings)
    if tokenizer_class.configure:
        tokenizer_class.configure(tokenizer, settings)
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    added_in_order = sorted(settings["added_tokens_decoder"].items(), key=lambda entry: int(entry[0]))
    tokenizer.add_tokens([AddedToken(**token) for _, token in added_in_order if token["content"] not in known])

    # The model has learnt the two tokens that the tokenizer puts around a text, whatever the settings call them.
    if len(frame := tokenizer.encode("").tokens) == 2:
        settings |= {"cls_token": frame[0], "sep_token": frame[1]}
    return tokenizer, settings


def named_token(settings: TokenizerJson, role: str) -> str | None:
    """Returns the token that the settings give for a role, such as "unk_token"."""
    named = settings.get(role)
    return named.get("content") if isinstance(named, dict) else named


def _class_of(files: CheckpointFiles, settings: TokenizerJson) -> TokenizerClass:
    model_type = files.config.get("model_type", "")
    name = settings.get("tokenizer_class") or files.config.get("tokenizer_class") or USUAL_CLASS.get(model_type, "")
    name = name.removesuffix("Fast")
    remedy = "choose another encoder, such as the multilingual FacebookAI/xlm-roberta-base"
    if settings.get("auto_map"):
        raise UserError(f"{files.name}: its tokenizer has code of its own (auto_map), which is never run; {remedy}")
    # transformers ignores the class that a ModernBERT names.
    if (name in GENERIC_CLASSES or model_type == "modernbert") and files.find("tokenizer.json"):
        return JSON_ONLY
    if name in GENERIC_CLASSES:
        return next((each for each in (BERT, ROBERTA, DEBERTA) if all(map(files.find, each.filenames))), JSON_ONLY)
    if name not in CLASSES:
        raise UserError(f"{files.name}: the tokenizer_class {name} is not supported; {remedy}")
    return CLASSES[name]


def _read_files(files: CheckpointFiles, tokenizer_class: TokenizerClass, settings: TokenizerJson) -> Tokenizer:
    if whole := files.find("tokenizer.json"):
        tokenizer = Tokenizer.from_file(str(whole))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
    paths = [files.find(name) for name in tokenizer_class.filenames]
    if tokenizer_class.read and all(paths):
        return tokenizer_class.read(settings, *paths)
    others = f", nor the {' and '.join(tokenizer_class.filenames)} of its tokenizer_class" if paths else ""
    raise files.error(
        f"has no tokenizer.json{others}; "
        "transformers writes a tokenizer.json with AutoTokenizer.from_pretrained(...).save_pretrained(...)"
    )


def _read_wordpiece(settings: TokenizerJson, vocabulary: Path) -> Tokenizer:
    unknown = named_token(settings, "unk_token") or "[UNK]"
    tokenizer = Tokenizer(models.WordPiece.from_file(str(vocabulary), unk_token=unknown))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _configure_bert(tokenizer: Tokenizer, settings: TokenizerJson) -> None:
    if not isinstance(tokenizer.model, models.WordPiece):
        return
    tokenizer.normalizer = normalizers.BertNormalizer(
        lowercase=bool(settings["do_lower_case"]) if "do_lower_case" in settings else _is_uncased(tokenizer),
        strip_accents=settings.get("strip_accents"),
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = None  # the settings name the tokens that go around a text


def _is_uncased(tokenizer: Tokenizer) -> bool:
    """Decides where the settings do not. transformers then always lowers the case, which harms cased vocabularies."""
    if tokenizer.normalizer and tokenizer.normalizer.normalize_str("A") == "a":
        return True
    vocabulary = tokenizer.get_vocab(with_added_tokens=False)
    return not any(token.isalpha() and token.isascii() and not token.islower() for token in vocabulary)


def _read_byte_level(settings: TokenizerJson, vocabulary: Path, merges: Path) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE.from_file(str(vocabulary), str(merges)))
    if tokenizer.token_to_id(BYTE_LEVEL_SPACE) is None:
        raise UserError(f"{vocabulary} is not byte-level; give the right tokenizer_class in tokenizer_config.json")
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _read_herbert(settings: TokenizerJson, vocabulary: Path, merges: Path) -> Tokenizer:
    unknown = named_token(settings, "unk_token") or "<unk>"
    model = models.BPE.from_file(str(vocabulary), str(merges), unk_token=unknown, end_of_word_suffix="</w>")
    tokenizer = Tokenizer(model)
    tokenizer.decoder = decoders.BPEDecoder(suffix="</w>")
    return tokenizer


def _configure_herbert(tokenizer: Tokenizer, settings: TokenizerJson) -> None:
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False, strip_accents=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()


def _read_sentencepiece(settings: TokenizerJson, path: Path) -> Tokenizer:
    """Reads DeBERTa's spm.model. The tokenizers library's own reader needs a module that no package installs."""
    schema = import_extra("sentencepiece.sentencepiece_model_pb2", f"reading {path}", "sentencepiece protobuf")
    model = schema.ModelProto.FromString(path.read_bytes())
    if model.trainer_spec.model_type != model.trainer_spec.UNIGRAM:
        raise UserError(f"{path} is not a Unigram model; convert it to tokenizer.json with transformers")
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    tokenizer = Tokenizer(models.Unigram(pieces, model.trainer_spec.unk_id, model.trainer_spec.byte_fallback))
    character_map = model.normalizer_spec.precompiled_charsmap
    steps = [normalizers.Precompiled(character_map)] if character_map else []
    tokenizer.normalizer = normalizers.Sequence([*steps, normalizers.Strip(), normalizers.Replace(Regex(" +"), " ")])
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def _configure_deberta(tokenizer: Tokenizer, settings: TokenizerJson) -> None:
    if not isinstance(tokenizer.model, models.Unigram):
        return
    lowercase = [normalizers.Lowercase()] if settings.get("do_lower_case") else []
    others = [step for step in steps_of(tokenizer.normalizer) if not isinstance(step, normalizers.Lowercase)]
    tokenizer.normalizer = normalizers.Sequence([*lowercase, *others])
    punctuation = [pre_tokenizers.Punctuation()] if settings.get("split_by_punct") else []
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*punctuation, pre_tokenizers.Metaspace()])


def steps_of(stage: Any) -> list[Any]:
    """Returns the steps of a normalizer or a pre-tokenizer, which may be a sequence, one step or None."""
    if hasattr(stage, "__getitem__"):
        return list(stage)
    return [] if stage is None else [stage]


BERT = TokenizerClass(("vocab.txt",), _read_wordpiece, _configure_bert)
ROBERTA = TokenizerClass(("vocab.json", "merges.txt"), _read_byte_level)
HERBERT = TokenizerClass(("vocab.json", "merges.txt"), _read_herbert, _configure_herbert)
DEBERTA = TokenizerClass(("spm.model",), _read_sentencepiece, _configure_deberta)
JSON_ONLY = TokenizerClass()

# Classes that run Python on the text, such as MeCab for BertJapaneseTokenizer, are left out: no tokenizer.json could
# hold them, so a saved tagger would not tokenize as it did in training.
CLASSES = {
    "BertTokenizer": BERT,
    "ConvBertTokenizer": BERT,
    "DistilBertTokenizer": BERT,
    "ElectraTokenizer": BERT,
    "MobileBertTokenizer": BERT,
    "RobertaTokenizer": ROBERTA,
    "DebertaTokenizer": ROBERTA,
    "HerbertTokenizer": HERBERT,
    "DebertaV2Tokenizer": DEBERTA,
    "AlbertTokenizer": JSON_ONLY,
    "CamembertTokenizer": JSON_ONLY,
    "GPT2Tokenizer": JSON_ONLY,
    "XLMRobertaTokenizer": JSON_ONLY,
}
# For a checkpoint that names no class, by its model_type. Any other is known by its files.
USUAL_CLASS = {
    "bert": "BertTokenizer",
    "distilbert": "BertTokenizer",
    "electra": "BertTokenizer",
    "deberta-v2": "DebertaV2Tokenizer",
}
