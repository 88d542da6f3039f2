"""Making an uncased encoder cased. The result is an ordinary model with a larger vocabulary."""

from dataclasses import replace

import torch
from tokenizers import models, normalizers
from torch import nn

from ner.encoder.model import Encoder
from ner.encoder.subwords import Subwords
from ner.messages import UserError, note

# The length of a mark, as a share of a typical word vector's. From 0.25 to 1 makes no measurable difference.
MARK_SIZE = 0.5


def add_case(encoder: Encoder, subwords: Subwords) -> None:
    """Give "paris" the forms "Paris" and "PARIS". Each starts as its vector plus a mark that all of its kind share.

    The shared mark is what lets training on some capitalised words carry over to all the others.
    """
    tokenizer, normalizer = subwords.tokenizer, subwords.tokenizer.normalizer
    if normalizer is None or "A" in normalizer.normalize_str("A"):
        return
    if not isinstance(normalizer, normalizers.BertNormalizer) or not isinstance(tokenizer.model, models.WordPiece):
        raise UserError("encoder.add_case needs a tokenizer of BERT's kind (WordPiece), and this one is another")

    vocabulary, prefix = tokenizer.get_vocab(), tokenizer.model.continuing_subword_prefix
    old = sorted(vocabulary.items(), key=lambda entry: entry[1])
    vectors = encoder.embeddings.words.weight.detach()[: old[-1][1] + 1]
    # The same bits on any machine, because a resumed run rebuilds these rows if they are frozen.
    signs = 2 * torch.randint(2, (2, vectors.shape[1]), generator=torch.Generator().manual_seed(0)) - 1
    marks = signs * (MARK_SIZE * round(vectors.double().std().item(), 4))
    blocks = [vectors]
    for write, mark in zip((str.capitalize, str.upper), marks, strict=True):
        first = sum(map(len, blocks))
        sources: list[int] = []
        for token, index in old:
            letters = token.removeprefix(prefix)
            form = token.removesuffix(letters) + write(letters)
            if letters.isalnum() and form not in vocabulary and form.lower() == token:
                vocabulary[form] = first + len(sources)
                sources.append(index)
        blocks.append(vectors[sources] + mark)

    tokenizer.model = models.WordPiece(
        vocabulary,
        unk_token=tokenizer.model.unk_token,
        continuing_subword_prefix=prefix,
        max_input_chars_per_word=tokenizer.model.max_input_chars_per_word,
    )
    # Left unset, accent stripping follows lowercasing, and this vocabulary has no accents.
    normalizer.strip_accents, normalizer.lowercase = normalizer.strip_accents is not False, False
    encoder.embeddings.words = nn.Embedding.from_pretrained(torch.cat(blocks), freeze=False)
    encoder.shape = encoder.embeddings.shape = replace(encoder.shape, vocabulary=sum(map(len, blocks)))
    note(f"case: the vocabulary grows from {len(vectors):,} to {encoder.shape.vocabulary:,} entries")
