"""Our names for the encoder's modules, and theirs in each family's checkpoints."""

from ner.encoder.architecture import FAMILIES

# Several of theirs for one of ours are stacked in this order. `{}` is the layer's number.
BERT = {
    "embeddings.words": ["embeddings.word_embeddings"],
    "embeddings.positions": ["embeddings.position_embeddings"],
    "embeddings.token_types": ["embeddings.token_type_embeddings"],
    "embeddings.norm": ["embeddings.LayerNorm"],
    "embeddings.project": ["embeddings_project"],
    "qkv": [f"encoder.layer.{{}}.attention.self.{part}" for part in ("query", "key", "value")],
    "attention_output": ["encoder.layer.{}.attention.output.dense"],
    "attention_norm": ["encoder.layer.{}.attention.output.LayerNorm"],
    "up": ["encoder.layer.{}.intermediate.dense"],
    "down": ["encoder.layer.{}.output.dense"],
    "feed_forward_norm": ["encoder.layer.{}.output.LayerNorm"],
}
DISTILBERT = BERT | {
    "qkv": [f"transformer.layer.{{}}.attention.{part}_lin" for part in "qkv"],
    "attention_output": ["transformer.layer.{}.attention.out_lin"],
    "attention_norm": ["transformer.layer.{}.sa_layer_norm"],
    "up": ["transformer.layer.{}.ffn.lin1"],
    "down": ["transformer.layer.{}.ffn.lin2"],
    "feed_forward_norm": ["transformer.layer.{}.output_layer_norm"],
}
MODERNBERT = {
    "embeddings.words": ["embeddings.tok_embeddings"],
    "embeddings.norm": ["embeddings.norm"],
    "qkv": ["layers.{}.attn.Wqkv"],
    "attention_output": ["layers.{}.attn.Wo"],
    "attention_norm": ["layers.{}.attn_norm"],
    "up": ["layers.{}.mlp.Wi"],
    "down": ["layers.{}.mlp.Wo"],
    "feed_forward_norm": ["layers.{}.mlp_norm"],
    "final_norm": ["final_norm"],
}


def their_names(ours: str, family: str) -> list[str]:
    """The checkpoint's names, without the model prefix, for one of our parameters."""
    table = {"distilbert": DISTILBERT, "modernbert": MODERNBERT}.get(family, BERT)
    module, _, kind = ours.rpartition(".")
    layer = ""
    if module.startswith("layers."):
        _, layer, module = module.split(".")
    return [f"{name.format(layer)}.{kind}" for name in table[module]]


def plain_name(stored: str, family: str) -> str:
    """A stored name without its model prefix, and with TensorFlow's `gamma` and `beta` under their torch names."""
    module, _, kind = stored.removeprefix(FAMILIES[family][0] + ".").rpartition(".")
    return f"{module}.{ {'gamma': 'weight', 'beta': 'bias'}.get(kind, kind) }"
