"""The shape of an encoder, read from a checkpoint's config.json."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.nn import functional as F

from ner.messages import UserError

# model_type: (the prefix of its weight names, its class name in transformers)
FAMILIES = {
    "bert": ("bert", "Bert"),
    "roberta": ("roberta", "Roberta"),
    "xlm-roberta": ("roberta", "XLMRoberta"),
    "camembert": ("roberta", "Camembert"),
    "electra": ("electra", "Electra"),
    "distilbert": ("distilbert", "DistilBert"),
    "modernbert": ("model", "ModernBert"),
}
ACTIVATIONS: dict[str, Any] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
}


@dataclass(frozen=True)
class Architecture:
    family: str
    vocabulary: int
    width: int
    embedding_width: int
    inner_width: int
    layers: int
    heads: int
    max_length: int
    activation: str
    norm_eps: float
    embedding_dropout: float
    attention_dropout: float  # of the attention weights
    attention_output_dropout: float
    feed_forward_dropout: float
    head_dropout: float
    first_position: int = 0
    token_types: int = 0
    # The rest is ModernBERT's, with an entry a layer in the tuples.
    rotary_bases: tuple[float, ...] = ()
    reaches: tuple[int | None, ...] = ()  # how far a token sees to each side; None is everything
    norm_bias: bool = True
    attention_bias: bool = True
    feed_forward_bias: bool = True
    head_bias: bool = False
    head_activation: str = "gelu"

    @property
    def modern(self) -> bool:
        return self.family == "modernbert"


def family_of(config: dict[str, Any]) -> str | None:
    """Early checkpoints have no model_type, but may name their class."""
    classes = " ".join(config.get("architectures") or [])
    by_class = (family for family, (_, name) in FAMILIES.items() if classes.startswith((f"{name}For", f"{name}Model")))
    return config.get("model_type") or next(by_class, None)


def read_architecture(config: dict[str, Any], name: str) -> Architecture:
    family = family_of(config)
    if family not in FAMILIES:
        raise UserError(f"{name}: the architecture {family!r} is not supported; use one of {', '.join(FAMILIES)}")
    if family != "modernbert" and config.get("position_embedding_type", "absolute") != "absolute":
        raise UserError(f"{name}: position_embedding_type {config['position_embedding_type']!r} is not supported")
    if config.get("is_decoder"):
        raise UserError(f"{name}: is_decoder is set in config.json, and only bidirectional encoders are supported")
    try:
        architecture = {"distilbert": _distilbert, "modernbert": _modernbert}.get(family, _bert)(config, family)
    except KeyError as error:
        raise UserError(f"{name}: config.json lacks the key {error}; add it") from error
    for activation in (architecture.activation, architecture.head_activation):
        if activation not in ACTIVATIONS:
            raise UserError(f"{name}: the activation {activation!r} is not supported")
    return architecture


def _bert(config: dict[str, Any], family: str) -> Architecture:
    dropout, head_dropout = config.get("hidden_dropout_prob", 0.1), config.get("classifier_dropout")
    # The RoBERTa line numbers its positions from just past the padding id.
    first_position = config.get("pad_token_id", 1) + 1 if FAMILIES[family][0] == "roberta" else 0
    return Architecture(
        family=family,
        vocabulary=config["vocab_size"],
        width=config["hidden_size"],
        embedding_width=config["embedding_size" if family == "electra" else "hidden_size"],
        inner_width=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        max_length=config["max_position_embeddings"] - first_position,
        activation=config.get("hidden_act", "gelu"),
        norm_eps=config.get("layer_norm_eps", 1e-12),
        embedding_dropout=dropout,
        attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
        attention_output_dropout=dropout,
        feed_forward_dropout=dropout,
        head_dropout=dropout if head_dropout is None else head_dropout,
        first_position=first_position,
        token_types=config.get("type_vocab_size", 2),
    )


def _distilbert(config: dict[str, Any], family: str) -> Architecture:
    dropout = config.get("dropout", 0.1)
    return Architecture(
        family=family,
        vocabulary=config["vocab_size"],
        width=config["dim"],
        embedding_width=config["dim"],
        inner_width=config["hidden_dim"],
        layers=config["n_layers"],
        heads=config["n_heads"],
        max_length=config["max_position_embeddings"],
        activation=config.get("activation", "gelu"),
        norm_eps=1e-12,
        embedding_dropout=dropout,
        attention_dropout=config.get("attention_dropout", 0.1),
        attention_output_dropout=0.0,
        feed_forward_dropout=dropout,
        head_dropout=dropout,
    )


def _modernbert(config: dict[str, Any], family: str) -> Architecture:
    layers, every = config["num_hidden_layers"], config.get("global_attn_every_n_layers", 3)
    kinds = config.get("layer_types") or ["sliding_attention" if i % every else "full_attention" for i in range(layers)]
    global_base = config.get("global_rope_theta", 160_000.0)
    bases = {
        "full_attention": global_base,
        "sliding_attention": config.get("local_rope_theta", 10_000.0) or global_base,
    }
    for kind, rotary in (config.get("rope_parameters") or {}).items():
        if not isinstance(rotary, dict) or rotary.get("rope_type", "default") != "default":
            raise UserError(f"the rope_parameters {rotary!r} in config.json are not supported")
        bases[kind] = rotary["rope_theta"]
    reach = config.get("local_attention", 128) // 2
    return Architecture(
        family=family,
        vocabulary=config["vocab_size"],
        width=config["hidden_size"],
        embedding_width=config["hidden_size"],
        inner_width=config["intermediate_size"],
        layers=layers,
        heads=config["num_attention_heads"],
        max_length=config["max_position_embeddings"],
        activation=config.get("hidden_activation", "gelu"),
        norm_eps=config.get("norm_eps", 1e-5),
        embedding_dropout=config.get("embedding_dropout", 0.0),
        attention_dropout=config.get("attention_dropout", 0.0),
        attention_output_dropout=config.get("attention_dropout", 0.0),
        feed_forward_dropout=config.get("mlp_dropout", 0.0),
        head_dropout=config.get("classifier_dropout", 0.0),
        rotary_bases=tuple(bases[kind] for kind in kinds),
        reaches=tuple(reach if kind == "sliding_attention" else None for kind in kinds),
        norm_bias=config.get("norm_bias", False),
        attention_bias=config.get("attention_bias", False),
        feed_forward_bias=config.get("mlp_bias", False),
        head_bias=config.get("classifier_bias", False),
        head_activation=config.get("classifier_activation", "gelu"),
    )


def edit_config(config: dict[str, Any], layers: int | None, dropout: float | None) -> dict[str, Any]:
    """The config.json of the same encoder with only its first `layers`, and one dropout rate throughout."""
    config, family = dict(config), family_of(config)
    if layers is not None:
        config["n_layers" if family == "distilbert" else "num_hidden_layers"] = layers
        if config.get("layer_types"):
            config["layer_types"] = config["layer_types"][:layers]
    if dropout is not None:
        keys = {
            "distilbert": ("dropout", "attention_dropout"),
            "modernbert": ("embedding_dropout", "attention_dropout", "mlp_dropout", "classifier_dropout"),
        }.get(family or "", ("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"))
        config.update(dict.fromkeys(keys, dropout))
    return config
