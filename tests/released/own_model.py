"""A user's own module and their call of `ner.fit`. The archive was made with it, and the tests resume with it."""

import torch
from torch import nn

import ner

POINTS = [[number / 10, (number / 10 - 1) ** 2] for number in range(30)]


class Curve(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))

    def forward(self, points):
        return (self.layers(points[:, :1]) - points[:, 1:]).square().sum(), len(points)


def fit_curve(out, resume=False):
    """Returns the result of `ner.fit`, with what the model that it leaves predicts."""
    torch.manual_seed(0)
    model, dev = Curve(), torch.tensor(POINTS[::5])
    settings = {"steps": 80, "batch_size": 4, "lr": 0.05, "eval_every": 20, "save_every": 10, "log_every": 10}
    settings |= {"device": "cpu", "precision": "fp32", "resume": resume}
    train = [point for number, point in enumerate(POINTS) if number % 5]
    result = ner.fit(model, train, torch.tensor, out, validate=lambda: -model(dev)[0], **settings)
    return result | {"predicted": model.layers(dev[:, :1]).flatten().tolist()}
