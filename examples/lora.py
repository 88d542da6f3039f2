"""LoRA (Hu et al. 2022): train a low-rank update to each matrix of a frozen encoder, and save the merged tagger.

Run it as `python lora.py [ENCODER]`. It is the plain recipe of ner/tagging/train.py with one more line, so the run in
runs/lora resumes, predicts and exports like any other.
"""

import sys
from pathlib import Path

from torch import Tensor, nn
from torch.nn.utils import parametrize

import ner
from ner import tasks
from ner.runs.run import execute
from ner.tagging import train as plain

RANK = 8


class LowRankUpdate(nn.Module):
    """Turns a weight W into W + BA. B starts at zero, so training starts from the pretrained model."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.a = nn.Parameter(linear.weight.new_empty(RANK, linear.in_features).normal_(std=1 / RANK))
        self.b = nn.Parameter(linear.weight.new_zeros(linear.out_features, RANK))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.b @ self.a


def add_lora(encoder: nn.Module) -> None:
    """Parametrizes each linear layer. A checkpoint stores `layer.weight` as the layer computes it, which is merged."""
    encoder.requires_grad_(False)
    for module in list(encoder.modules()):
        if isinstance(module, nn.Linear):
            parametrize.register_parametrization(module, "weight", LowRankUpdate(module))


def train(run, splits):
    tagger = plain.new_tagger(run, splits, plain.types_in(splits.train))
    add_lora(tagger.model.encoder)
    progress = plain.fit_tagger(run, tagger, splits, splits.train)
    return run.finish(progress, plain.final_scores(run, splits, progress))


encoder = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
config = tasks.read_config({"encoder": {"name": encoder}, "train": {"auto": False, "lr": 2e-3}})
results = execute(config, Path("runs/lora"), plain.load_data, train, resume=True, overwrite=False)
print(f"best dev F1 {results['dev']['micro']['f1']:.3f}")
print(ner.load("runs/lora").predict("Ada Lovelace left London.")["entities"])
