"""The learnt linker, which weighs each candidate's evidence together with the cosine of two learnt vectors.

The mix of n-grams and vectors and the loss are BioSyn's (Sung et al. 2020). Here only the candidates are encoded, and
never the whole vocabulary, so a million names cost no more than a thousand.
"""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.config.sections import LinkingConfig
from ner.encoder.model import encode_windows
from ner.encoder.pretrained import Pretrained
from ner.encoder.windows import NUM_SPECIAL_TOKENS, Window
from ner.hardware import Hardware, to_device, without_autocast
from ner.linking.candidates import Candidate, Evidence, Finder, Query
from ner.linking.linker import Link, Linker
from ner.messages import UserError

LONGEST_NAME = 64  # subwords; the encoder reads no further, though the n-grams do
NUM_FEATURES = 1 + len(Evidence._fields)  # the cosine comes first
HEAD_SIZE = 16
SCALE = 4.0  # of the scores, so that the head's small weights can tell candidates apart
MENTIONS_AT_ONCE = 256


class Example(NamedTuple):
    name: str
    candidates: list[Candidate]
    is_right: Sequence[bool] = ()  # of each candidate. If none is, the right choice is to give no id.
    weight: float = 1.0

    @property
    def tokens(self) -> int:
        """Counts words, for the log's measure of speed."""
        return sum(len(name.split()) for name in (self.name, *(candidate.name for candidate in self.candidates)))


class Head(nn.Module):
    """A weighted sum of the features, corrected by one small layer. It starts from the two similarities alone."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(NUM_FEATURES, 1)
        self.up = nn.Linear(NUM_FEATURES, HEAD_SIZE)
        self.down = nn.Linear(HEAD_SIZE, 1, bias=False)
        nn.init.zeros_(self.down.weight)
        nn.init.zeros_(self.linear.weight)
        nn.init.constant_(self.linear.weight[:, :2], 2.0)
        nn.init.constant_(self.linear.bias, -2.0)  # similarities of a half are then as good as giving no id

    def forward(self, features: Tensor) -> Tensor:
        """Turns [..., NUM_FEATURES] into scores, [...]."""
        return SCALE * (self.linear(features) + self.down(self.up(features).tanh())).squeeze(-1)


class LinkingModel(nn.Module):
    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.encoder = pretrained.encoder
        self.head = Head()

    def forward(self, examples: list[Example]) -> tuple[Tensor, float]:
        """Returns the summed negative log of the probability of all right candidates together, and its count."""
        log_probabilities = self.log_probabilities(examples)
        is_right = np.zeros(log_probabilities.shape, dtype=bool)
        for row, example in zip(is_right, examples, strict=True):
            row[: len(example.is_right)] = example.is_right
            row[-1] = not any(example.is_right)
        weights = np.array([example.weight for example in examples], dtype=np.float32)
        device = log_probabilities.device
        losses = -log_probabilities.masked_fill(to_device(~is_right, device), -torch.inf).logsumexp(dim=1)
        return (losses * to_device(weights, device)).sum(), float(weights.sum())

    def log_probabilities(self, examples: Sequence[Example]) -> Tensor:
        """Returns [examples, most candidates + 1]. The last column is for giving no id, whose score is 0."""
        device = self.head.linear.weight.device
        shape = (len(examples), max(len(example.candidates) for example in examples))
        places: dict[str, int] = {}  # of each distinct name, since one name may be a candidate of many mentions
        mentions = np.array([places.setdefault(example.name.lower(), len(places)) for example in examples])
        names = np.zeros(shape, dtype=np.int64)
        evidence = np.zeros((*shape, len(Evidence._fields)), dtype=np.float32)
        is_padding = np.ones(shape, dtype=bool)
        for row, example in enumerate(examples):
            for column, candidate in enumerate(example.candidates):
                names[row, column] = places.setdefault(candidate.name.lower(), len(places))
                evidence[row, column] = candidate.evidence
                is_padding[row, column] = False

        vectors = self.vectors(list(places), device)
        with without_autocast(device):  # candidates differ by less than half precision can show
            products = vectors[to_device(mentions, device)].unsqueeze(1) * vectors[to_device(names, device)]
            scores = self.head(torch.cat([products.sum(-1, keepdim=True), to_device(evidence, device)], dim=-1))
        return F.pad(scores.masked_fill(to_device(is_padding, device), -torch.inf), (0, 1)).log_softmax(dim=1)

    def vectors(self, names: list[str], device: torch.device) -> Tensor:
        """Returns each name's mean hidden state, scaled to length 1: [names, hidden_size]."""
        subwords = self.pretrained.subwords
        room = min(LONGEST_NAME, self.pretrained.max_length) - NUM_SPECIAL_TOKENS
        by_word = subwords.encode(word for name in names for word in name.split()[:room])
        windows = []
        for name in names:
            ids = list(chain.from_iterable(by_word[word] for word in name.split()[:room]))[:room]
            windows.append(Window([subwords.opening, *ids, subwords.closing], np.arange(len(ids) + NUM_SPECIAL_TOKENS)))
        hidden = encode_windows(self.encoder, windows, device)
        owners = to_device(np.repeat(np.arange(len(names)), [len(window.ids) for window in windows]), device)
        return F.normalize(hidden.new_zeros(len(names), hidden.shape[1]).index_add(0, owners, hidden), dim=1)


class LearntLinker(Linker):
    def __init__(
        self, finder: Finder, types: Collection[str], model: LinkingModel, settings: LinkingConfig, hardware: Hardware
    ) -> None:
        super().__init__(finder, types)
        self.model = model.to(hardware.device)
        self.num_candidates = settings.candidates
        self.threshold = settings.threshold
        self.hardware = hardware

    def choose(self, candidates: dict[Query, list[Candidate]]) -> dict[Query, Link]:
        """Links each query to its likeliest candidate, if that reaches the threshold. The score is its probability."""
        self.model.eval()
        queries = list(candidates)
        links = {}
        for start in range(0, len(queries), MENTIONS_AT_ONCE):
            some = queries[start : start + MENTIONS_AT_ONCE]
            with self.hardware.inference():
                rows = self.model.log_probabilities([Example(query.name, candidates[query]) for query in some])
            if rows.isnan().any():
                raise UserError("the linker's output is non-finite: its weights are damaged, or train.lr was too high")
            for query, probabilities in zip(some, rows.exp().cpu().numpy(), strict=True):
                place = int(probabilities[: len(candidates[query])].argmax())
                best, probability = candidates[query][place].answer, float(probabilities[place])
                links[query] = Link(best if probability >= self.threshold else (), probability, best)
        return links
