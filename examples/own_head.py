"""A head of your own: a BiLSTM-CRF (Huang et al. 2015), with an optional gazetteer feature.

    ner train --import own_head.py --set tagging.head=bilstm tagging.options.gazetteer=names.txt --out runs/bilstm
    ner evaluate --import own_head.py --ckpt runs/bilstm
    ner sweep --import own_head.py --set tagging.head=bilstm --grid tagging.options.size=32,128

In Python, import this file before you call `ner.train` or `ner.load`.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import ner
from ner.tagging.heads import CrfHead

BUCKETS = 2**20  # of the table of listed words. Two words seldom share one, and the table's size never changes.


def bucket_of(word: str) -> int:
    return zlib.crc32(word.casefold().encode(errors="replace")) % BUCKETS


class BiLstmCrfHead(CrfHead):
    """Reads each sentence with a BiLSTM. The loss, the decoding and the confidences are the CRF's."""

    @dataclass(frozen=True)
    class Options:
        size: int = 64  # of each direction's state
        gazetteer: str | None = None  # a text file with a name on each line

    default_lr = 2e-3  # the LSTM starts from nothing, so it needs a higher rate than the encoder

    def __init__(self, config, labels, settings):
        super().__init__(config, labels, settings)
        self.lstm = nn.LSTM(config.hidden_size, self.options.size, bidirectional=True)
        self.classifier = nn.Linear(2 * self.options.size, len(labels))
        if self.options.gazetteer:
            self.listed = nn.Parameter(torch.zeros(config.hidden_size))  # added to the vector of a listed word
            # A buffer is saved with the weights, so the checkpoint does not need the file.
            self.register_buffer("is_listed", torch.zeros(BUCKETS, dtype=torch.bool))

    def prepare(self, sentences):
        if self.options.gazetteer:
            words = Path(self.options.gazetteer).read_text(encoding="utf-8-sig").split()
            self.is_listed[list(map(bucket_of, words))] = True

    def forward(self, hidden, lengths, words):
        """Maps [words, hidden_size], with the sentences end to end, to emission scores, [words, labels]."""
        if self.options.gazetteer:
            buckets = [bucket_of(word) for sentence in words for word in sentence]
            hidden = hidden + self.is_listed[buckets, None] * self.listed
        states, _ = self.lstm(pack_sequence(hidden.split(lengths), enforce_sorted=False))
        return super().forward(torch.cat(unpack_sequence(states)), lengths, words)


ner.register_head("bilstm", BiLstmCrfHead)
