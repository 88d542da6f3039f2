"""The encoder as `ner.load_encoder` gives it: a module from lists of words to a vector for each word."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from ner.encoder.collate import TokenBatch, collate_windows
from ner.encoder.files import is_ours
from ner.encoder.pretrained import Pretrained
from ner.encoder.windows import cut_windows
from ner.messages import UserError
from ner.storage import read_json

REPLACED_FILES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")


class WordBatch(NamedTuple):
    tokens: TokenBatch
    label_positions: Tensor  # [words], the packed token that stands for each word: its first subword
    lengths: list[int]  # of the sentences, in words


class WordEncoder(nn.Module):
    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.encoder = pretrained.encoder
        self.hidden_size = self.encoder.config.hidden_size

    def collate(self, sentences: Sequence[Sequence[str]]) -> WordBatch:
        """Tokenizes, pads and masks lists of words, on this module's device. Long ones get overlapping windows."""
        if not isinstance(sentences, Iterable):
            raise UserError(f"collate takes a list of words for each sentence, not {sentences!r:.60}")
        sentences = list(sentences)
        for index, words in enumerate(sentences):
            is_list = isinstance(words, Collection) and not isinstance(words, str)
            if not is_list or not all(isinstance(word, str) for word in words):
                raise UserError(f"sentences[{index}] is {words!r:.60}, but should be a list of words")
        subwords = self.pretrained.subwords
        ids = subwords.encode(word for words in sentences for word in words)
        windows = []
        for words in sentences:
            windows += cut_windows([ids[word] for word in words], subwords, self.pretrained.max_length)
        if not windows:
            raise UserError("a batch needs at least one word")
        tokens, label_positions = collate_windows(windows, self.encoder.embeddings.words.weight.device)
        return WordBatch(tokens, label_positions, [len(words) for words in sentences])

    def forward(self, batch: WordBatch) -> Tensor:
        """Returns [words, hidden_size], with the sentences end to end and no padding."""
        return self.encoder(batch.tokens, batch.label_positions)

    def save(self, folder: str | Path) -> None:
        """Writes a transformers model folder, which `ner.load_encoder` and `encoder.name` both take."""
        if not isinstance(folder, str | os.PathLike):
            raise UserError(f"the folder should be a path, not {folder!r:.60}")
        _check_free(Path(folder))
        self.pretrained.save(Path(folder), "Model", config_keys={}, head_weights={})


def _check_free(folder: Path) -> None:
    """Refuses a folder that holds a model, unless that is a bare encoder from an earlier `save`."""
    present = [name for name in ("ner.json", *REPLACED_FILES) if (folder / name).exists()]
    if present and not _is_saved_encoder(folder):
        raise UserError(f"{folder} holds another model's {present[0]}, and saving would ruin it; choose another folder")


def _is_saved_encoder(folder: Path) -> bool:
    # A checkpoint may keep a second encoder in a subfolder.
    is_in_checkpoint = any((place / "ner.json").exists() for place in (folder, folder.resolve().parent))
    if is_in_checkpoint or not (folder / "config.json").exists():
        return False
    config = read_json(folder / "config.json")
    has_no_head = any(name.endswith("Model") for name in config.get("architectures") or ())
    return is_ours(config) and has_no_head
