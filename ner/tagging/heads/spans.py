"""A head that scores each span for each type, so that entities may nest.

The scorer is a biaffine (Yu et al. 2020), and its targets have smoothed boundaries (Zhu and Li 2022). Scores are laid
out as a band, [first word, type, width - 1], so their number grows with the words and not with their square.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ner.config.sections import TaggingConfig
from ner.cpu import dropout
from ner.encoder.architecture import ModelConfig
from ner.hardware import to_device
from ner.tagging.decoding.spans import THRESHOLD, WIDTHS, SpanDecoder
from ner.tagging.examples import Gold
from ner.tagging.heads.band import Band, Targets
from ner.tagging.heads.head import Head
from ner.text.document import Span
from ner.text.span_limits import SpanLimits

SPAN_SIZE = 128  # of the vectors that stand for a word as a start and as an end
FIRST_BIAS = -6.0  # nearly no span is an entity, and an untrained head should say so
BLOCK_WORDS = 1024  # starts that are scored at once


class SpanHead(Head):
    reads = ("smoothing",)
    soft_targets = "spans"
    learns_from_partial_labels = True
    type_axes = {"bilinear": (0,), "width_bias": (0,)}
    default_lr = 2e-3

    def __init__(self, config: ModelConfig, labels: list[str], settings: TaggingConfig) -> None:
        if settings.threshold is None:
            settings = replace(settings, threshold=THRESHOLD)
        super().__init__(config, labels, settings)
        self.limits = SpanLimits(max_width=1)
        self.start = nn.Linear(config.hidden_size, SPAN_SIZE)
        self.end = nn.Linear(config.hidden_size, SPAN_SIZE)
        self.bilinear = nn.Parameter(torch.randn(len(self.types), SPAN_SIZE + 1, SPAN_SIZE + 1) * 0.02)
        self.width_bias = nn.Parameter(torch.full((len(self.types), len(WIDTHS) + 1), FIRST_BIAS))

    def widen_limits(self, limits: SpanLimits) -> None:
        self.limits = self.limits.joined(limits)

    def forward(self, hidden: Tensor, lengths: Sequence[int], words: Sequence[list[str]]) -> Tensor:
        """Returns each word's vector as a start, and then as an end: [words, 2 * (SPAN_SIZE + 1)], in fp32."""
        hidden = dropout(hidden, self.config.head_dropout, self.training)
        # The 1 at the end of each vector gives the bilinear form its linear terms.
        vectors = [F.pad(F.gelu(layer(hidden)), (0, 1), value=1.0) for layer in (self.start, self.end)]
        return torch.cat(vectors, dim=1).float()

    def logits(self, vectors: Tensor, num_widths: int) -> Iterator[tuple[int, Tensor]]:
        """Yields each block's first word, and its band of logits: [block's words, types, num_widths].

        Spans that run past the end of their sentence get scores too, which the caller must leave out.
        """
        device = vectors.device
        starts, ends = vectors.chunk(2, dim=1)
        ends = F.pad(ends, (0, 0, 0, num_widths - 1))
        buckets = to_device(np.searchsorted(WIDTHS, np.arange(1, num_widths + 1)), device)
        bias = self.width_bias.index_select(1, buckets)
        for first in range(0, len(starts), BLOCK_WORDS):
            block = starts[first : first + BLOCK_WORDS]
            # bf16 is too coarse for these sums, and on a CPU it would build a kernel for each of their many shapes.
            with torch.autocast(device.type, enabled=False):
                queries = (block @ self.bilinear).transpose(0, 1)  # [words, types, size]
                keys = ends[first : first + len(block) + num_widths - 1]
                keys = keys.unfold(0, num_widths, 1)  # [words, size, widths], a view of each word's next few
                logits = queries @ keys + bias
            yield first, logits

    def loss(self, scores: Tensor, batch: Sequence[Gold]) -> tuple[Tensor, int]:
        targets = []
        for gold in batch:
            annotated = self.types if gold.annotated is None else gold.annotated
            targets.append(Targets(gold.length, self.smoothed(gold), annotated, certain=gold.spans))
        return self.soft_loss(scores, targets, temperature=1.0)

    def smoothed(self, gold: Gold) -> dict[Span, float]:
        """Moves a share of each entity's probability to the four spans that differ from it by one word."""
        share = self.settings.smoothing / 4
        probabilities: dict[Span, float] = defaultdict(float)
        for span in sorted(set(gold.spans)):
            start, end, label = span
            probabilities[span] += 1
            for near_start, near_end in ((start - 1, end), (start + 1, end), (start, end - 1), (start, end + 1)):
                if 0 <= near_start < near_end <= gold.length:
                    probabilities[Span(near_start, near_end, label)] += share
                    probabilities[span] -= share
        return probabilities

    def soft_loss(self, scores: Tensor, batch: Sequence[Targets], temperature: float) -> tuple[Tensor, int]:
        """Returns the summed binary cross-entropy of every span and type that is known."""
        device = scores.device
        longest = max(targets.length for targets in batch)
        num_widths = min(longest, self.limits.max_width or longest)
        band = Band(batch, self.types, self.limits, num_widths)
        total = scores.new_zeros(())
        for first, logits in self.logits(scores, num_widths):
            probabilities, is_known = (to_device(array, device) for array in band.block(first, first + len(logits)))
            total = total + F.binary_cross_entropy_with_logits(
                logits / temperature, probabilities, weight=is_known.float(), reduction="sum"
            )
        return total, len(scores)

    def decoder(self) -> SpanDecoder:
        return self.decoder_of(SpanDecoder, bilinear=self.bilinear, width_bias=self.width_bias)
