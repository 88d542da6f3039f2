"""A checkpoint's tokenizer, used word by word so that no subword can end up on the wrong word."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors

from ner.encoder.files import CheckpointFiles
from ner.encoder.tokenizer_classes import TokenizerJson, named_token, read_tokenizer, steps_of
from ner.messages import UserError
from ner.storage import write_json, write_text
from ner.text.letters import whole_characters

USUAL_SPECIAL_TOKENS = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}


class Subwords:
    """Turns words into subword ids, and knows the ids that open and close a sequence."""

    def __init__(self, tokenizer: Any, settings: TokenizerJson) -> None:
        self.tokenizer = tokenizer
        self.special_tokens = _find_special_tokens(tokenizer, settings)
        ids = {role: tokenizer.token_to_id(token) for role, token in self.special_tokens.items()}
        self.opening: int = ids["cls_token"]
        self.closing: int = ids["sep_token"]
        self.unknown: int = ids["unk_token"]
        self.control_ids = set(ids.values()) - {self.unknown}

        tokenizer.add_special_tokens(list(self.special_tokens.values()))
        tokenizer.encode_special_tokens = True  # the word "[SEP]" in a sentence is ordinary text
        for step in steps_of(tokenizer.pre_tokenizer):
            if isinstance(step, pre_tokenizers.ByteLevel):
                step.add_prefix_space = True  # byte-level vocabularies keep the space as part of the word after it
        # We add these two tokens ourselves, but transformers needs a saved tokenizer to do it.
        if tokenizer.encode("").ids != [self.opening, self.closing]:
            tokenizer.post_processor = processors.BertProcessing(
                (self.special_tokens["sep_token"], self.closing), (self.special_tokens["cls_token"], self.opening)
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Subwords, (self.tokenizer, self.special_tokens)  # a pickled tokenizer forgets `encode_special_tokens`

    def encode(self, words: Iterable[str]) -> dict[str, list[int]]:
        """Returns the ids of each distinct word. Every word gets at least one, if only the unknown token."""
        distinct = list(dict.fromkeys(words))
        encodings = self.tokenizer.encode_batch_fast(list(map(whole_characters, distinct)), add_special_tokens=False)
        by_word = {}
        for word, encoding in zip(distinct, encodings, strict=True):
            ids = encoding.ids or [self.unknown]
            by_word[word] = ids if self.control_ids.isdisjoint(ids) else self._spell_out(ids)
        return by_word

    def _spell_out(self, ids: list[int]) -> list[int]:
        """Replaces control tokens by their characters. A Unigram model finds "</s>" even with special tokens off."""
        spelt = []
        for token in ids:
            pieces = map(self.tokenizer.token_to_id, self.text(token)) if token in self.control_ids else [token]
            spelt += [self.unknown if piece is None else piece for piece in pieces]
        return spelt

    def text(self, token: int) -> str:
        return self.tokenizer.id_to_token(token)

    def save(self, folder: Path, max_length: int) -> None:
        write_text(folder / "tokenizer.json", self.tokenizer.to_str())
        settings: TokenizerJson = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": max_length,
            "model_input_names": ["input_ids", "attention_mask"],
            "add_prefix_space": True,
        }
        if isinstance(normalizer := self.tokenizer.normalizer, normalizers.BertNormalizer):
            settings |= {"do_lower_case": normalizer.lowercase, "strip_accents": normalizer.strip_accents}
        write_json(folder / "tokenizer_config.json", settings | self.special_tokens)


def _find_special_tokens(tokenizer: Tokenizer, settings: TokenizerJson) -> dict[str, str]:
    """Returns the token for each role: the one that the settings name, or else a usual one in the vocabulary."""
    found = {}
    for role, usual in USUAL_SPECIAL_TOKENS.items():
        candidates = (named_token(settings, role), *usual)
        if known := [token for token in candidates if token and tokenizer.token_to_id(token) is not None]:
            found[role] = known[0]
        elif role in ("cls_token", "sep_token", "unk_token"):
            raise UserError(f"the tokenizer has no {role}; name it in tokenizer_config.json")
    return found


def load_subwords(files: CheckpointFiles) -> Subwords:
    try:
        return Subwords(*read_tokenizer(files))
    except UserError:
        raise
    except Exception as error:  # the tokenizers library raises nothing more specific
        raise UserError(f"{files.name}: the tokenizer cannot be read: {error}") from error
