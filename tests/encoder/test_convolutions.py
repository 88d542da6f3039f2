"""The family of convolutions, against torch's own on one sequence at a time."""

import pytest
import torch
from torch.nn import functional as F

from ner.config.sections import EncoderConfig
from ner.encoder.collate import collate_tokens
from ner.encoder.files import CheckpointFiles
from ner.encoder.pretrained import load_pretrained

CPU = torch.device("cpu")
SEQUENCES = [list(range(5, 5 + length)) for length in (1, 12, 3, 3, 7)]


def load(folder, **settings):
    return load_pretrained(CheckpointFiles(str(folder)), EncoderConfig(**settings))[0]


def alone(encoder, ids):
    hidden = encoder.embeddings.norm(encoder.embeddings.words(torch.tensor(ids)))
    for layer, dilation in zip(encoder.layers, (1, 2, 1, 4, 1), strict=True):
        kernel = layer.mix.weight.unflatten(1, (3, -1)).mT
        mixed = F.conv1d(layer.norm(hidden).T, kernel, layer.mix.bias, padding="same", dilation=dilation)
        hidden = hidden + F.gelu(mixed.T)
    return encoder.final_norm(hidden)


@pytest.mark.parametrize("family", ["bert", "electra", "modernbert"])
def test_a_token_sees_only_its_own_sequence_and_a_saved_model_is_the_same(checkpoint, tmp_path, family):
    pretrained = load(checkpoint(family), convolutions=5)
    encoder = pretrained.encoder.eval()
    assert torch.equal(encoder.embeddings.words.weight, load(checkpoint(family)).encoder.embeddings.words.weight)
    expected = torch.cat([alone(encoder, ids) for ids in SEQUENCES])
    batch = collate_tokens(SEQUENCES, CPU)
    torch.testing.assert_close(encoder(batch), expected)
    wanted = torch.tensor([0, 12, 25])
    torch.testing.assert_close(encoder(batch.in_buckets(), wanted), expected[wanted])

    pretrained.save(tmp_path, "Model", config_keys={}, head_weights={})
    torch.testing.assert_close(load(tmp_path).encoder.eval()(batch), expected)


@pytest.mark.parametrize("key", ["layers", "freeze_layers"])
def test_new_layers_cannot_be_kept_or_frozen(checkpoint, key):
    with pytest.raises(ValueError, match="replaces all layers"):
        load(checkpoint(), convolutions=2, **{key: 1})
