"""A checkpoint's tokenizer, used word by word so that no subword can end up on the wrong word."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from ner.encoder.files import CheckpointFiles
from ner.messages import UserError
from ner.storage import write_json, write_text

SPECIAL_TOKENS = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}
SURROGATE = re.compile("[\ud800-\udfff]")


class Subwords:
    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        self.tokenizer = tokenizer
        self.special: dict[str, str] = {}
        for role, usual in SPECIAL_TOKENS.items():
            named = settings.get(role)
            candidates = (named.get("content") if isinstance(named, dict) else named, *usual)
            if known := [token for token in candidates if token and tokenizer.token_to_id(token) is not None]:
                self.special[role] = known[0]
        if missing := [role for role in ("cls_token", "sep_token", "unk_token") if role not in self.special]:
            raise UserError(f"the tokenizer has no {missing[0]}; name it in tokenizer_config.json")
        ids = {role: tokenizer.token_to_id(token) for role, token in self.special.items()}
        self.opening, self.closing, self.unknown = ids["cls_token"], ids["sep_token"], ids["unk_token"]
        self.control = set(ids.values()) - {self.unknown}

        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.add_special_tokens(list(self.special.values()))
        tokenizer.encode_special_tokens = True  # the word "[SEP]" in a sentence is ordinary text
        steps = tokenizer.pre_tokenizer
        for step in steps if hasattr(steps, "__getitem__") else [steps]:
            if isinstance(step, pre_tokenizers.ByteLevel):
                step.add_prefix_space = True  # byte-level vocabularies keep the space as part of the word after it
        if tokenizer.post_processor is None:
            closing, opening = (self.special["sep_token"], self.closing), (self.special["cls_token"], self.opening)
            tokenizer.post_processor = processors.BertProcessing(closing, opening)

    def encode(self, words: Iterable[str]) -> dict[str, list[int]]:
        """The ids of each distinct word. Every word gets at least one, if only the unknown token."""
        distinct = list(dict.fromkeys(words))
        encodings = self.tokenizer.encode_batch_fast(
            [SURROGATE.sub("\ufffd", word) for word in distinct], add_special_tokens=False
        )
        pieces = (encoding.ids or [self.unknown] for encoding in encodings)
        return {
            word: ids if self.control.isdisjoint(ids) else self._spell_out(ids)
            for word, ids in zip(distinct, pieces, strict=True)
        }

    def _spell_out(self, ids: list[int]) -> list[int]:
        """A Unigram model finds "</s>" in its own vocabulary even when special tokens are off."""
        spelt = []
        for token in ids:
            found = map(self.tokenizer.token_to_id, self.text(token)) if token in self.control else [token]
            spelt += [self.unknown if piece is None else piece for piece in found]
        return spelt

    def text(self, token: int) -> str:
        return self.tokenizer.id_to_token(token)

    def save(self, folder: Path, max_length: int) -> None:
        write_text(folder / "tokenizer.json", self.tokenizer.to_str())
        settings: dict[str, Any] = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": max_length,
            "model_input_names": ["input_ids", "attention_mask"],
            "add_prefix_space": True,
        }
        if isinstance(normalizer := self.tokenizer.normalizer, normalizers.BertNormalizer):
            settings |= {"do_lower_case": normalizer.lowercase, "strip_accents": normalizer.strip_accents}
        write_json(folder / "tokenizer_config.json", settings | self.special)


def load_subwords(files: CheckpointFiles) -> Subwords:
    settings = files.json("tokenizer_config.json")
    try:
        tokenizer = _read_tokenizer(files, settings)
    except Exception as error:  # the tokenizers library raises nothing more specific
        raise UserError(f"{files.name}: the tokenizer cannot be read: {error}") from error
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and "do_lower_case" in settings:
        tokenizer.normalizer.lowercase = settings["do_lower_case"]  # as in transformers, this file has the last word
    return Subwords(tokenizer, settings)


def _read_tokenizer(files: CheckpointFiles, settings: dict[str, Any]) -> Tokenizer:
    if whole := files.find("tokenizer.json"):
        return Tokenizer.from_file(str(whole))
    if vocabulary := files.find("vocab.txt"):
        tokenizer = _wordpiece(models.WordPiece.read_file(str(vocabulary)), settings)
    elif (vocabulary := files.find("vocab.json")) and (merges := files.find("merges.txt")):
        tokenizer = Tokenizer(models.BPE.from_file(str(vocabulary), str(merges)))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    else:
        raise UserError(
            "found no tokenizer.json, vocab.txt, or vocab.json with merges.txt; "
            "transformers writes the first with AutoTokenizer.from_pretrained(...).save_pretrained(...)"
        )
    added = files.json("added_tokens.json")
    tokenizer.add_tokens([token for token in sorted(added, key=added.__getitem__) if token not in settings.values()])
    return tokenizer


def _wordpiece(vocabulary: dict[str, int], settings: dict[str, Any]) -> Tokenizer:
    cased = any(token.isalpha() and token.isascii() and not token.islower() for token in vocabulary)
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=not cased,
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    return tokenizer
