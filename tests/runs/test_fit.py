"""`ner.load_encoder`, `ner.fit`, and the examples that use them."""

import re
import runpy
import signal
import subprocess
import sys

import numpy as np
import pandas
import pytest
import torch
from helpers import ROOT, at_step, losses

import ner
from ner.tensorfile import TensorFile


class Regression(torch.nn.Module):
    """Has no encoder, and keeps running statistics in buffers."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout(0.1), torch.nn.Linear(2, 1))

    def forward(self, batch):
        return (self.layers(batch)[:, 0] - batch.sum(dim=1)).square().sum(), len(batch)


EXAMPLES = list(torch.randn(32, 2, generator=torch.Generator().manual_seed(0)))
SETTINGS = {"steps": 12, "batch_size": 8, "lr": 0.1, "log_every": 1, "device": "cpu", "precision": "fp32"}


def fit(model, out, **changes):
    return ner.fit(model, EXAMPLES, torch.stack, out, **SETTINGS | changes)


def test_an_encoder_gives_each_word_a_vector_whatever_its_batch(checkpoint, tmp_path):
    encoder = ner.load_encoder(checkpoint(), layers=2)
    sentences = [["Ada", "\u200b", "left"], [], ["the", "ferry"] * 100]
    batch = encoder.collate(sentences)
    hidden = encoder(batch)
    assert hidden.shape == (203, encoder.hidden_size) and batch.lengths == [3, 0, 200]
    encoder.save(tmp_path)
    again = ner.load_encoder(tmp_path)
    torch.testing.assert_close(again(again.collate(sentences[:1])), hidden[:3])
    with pytest.raises(ValueError, match=r"sentences\[1\] is 'Ada left'"):
        encoder.collate([["Ada"], "Ada left"])


def test_a_stopped_fit_resumes_to_the_same_bits(tmp_path, monkeypatch):
    whole, broken = Regression(), Regression()
    assert fit(whole, tmp_path / "whole") == {"steps": 12, "best_step": None, "best_score": None}
    at_step(monkeypatch, 5, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt, match="stopped at step 6"):
        fit(Regression(), tmp_path / "broken")
    fit(broken, tmp_path / "broken", resume=True)
    torch.testing.assert_close(broken.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert losses(tmp_path / "broken") == losses(tmp_path / "whole")
    assert losses(tmp_path / "whole")[-1] < losses(tmp_path / "whole")[0] / 2


def test_a_fractional_count_does_not_depend_on_the_micro_batches(tmp_path):
    class Weighted(torch.nn.Linear):
        def forward(self, batch):
            return 0.45 * super().forward(batch).square().sum(), 0.45 * len(batch)

    for accumulation in (1, 4):
        model = Weighted(2, 1)
        model.load_state_dict({"weight": torch.zeros(1, 2), "bias": torch.tensor([2.0])})
        fit(model, tmp_path / str(accumulation), accumulation=accumulation, steps=1)
        assert losses(tmp_path / str(accumulation)) == pytest.approx([4.0])


def test_the_model_is_left_at_its_best_score(tmp_path):
    model, seen = Regression(), []

    def validate():
        seen.append({name: weight.clone() for name, weight in model.state_dict().items()})
        return [0.1, 0.9, 0.5][len(seen) - 1]

    assert fit(model, tmp_path, validate=validate) == {"steps": 12, "best_step": 8, "best_score": 0.9}
    torch.testing.assert_close(model.state_dict(), seen[1])


def test_a_fit_is_never_overwritten_unasked(tmp_path, write):
    fit(Regression(), tmp_path / "run")
    for changes, message in [
        ({}, "already holds a run"),
        ({"resume": True, "lr": 0.2}, "train.lr was 0.1 and is now 0.2"),
        ({"lerning_rate": 1}, "unknown key"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(Regression(), tmp_path / "run", **changes)
    fit(Regression(), tmp_path / "run", overwrite=True, steps=2)
    assert len(losses(tmp_path / "run")) == 2
    with pytest.raises(ValueError, match="which ner.fit did not write"):
        fit(Regression(), write("mine", "other/metrics.jsonl").parent, overwrite=True)


def test_a_score_of_nan_is_never_the_best(tmp_path):
    scores = iter([float("nan"), 0.5, float("nan")])
    assert fit(Regression(), tmp_path, validate=lambda: next(scores)) == {
        "steps": 12,
        "best_step": 8,
        "best_score": 0.5,
    }


def test_weights_that_share_memory_are_saved(tmp_path):
    model = Regression()
    model.register_buffer("tied", model.layers[2].weight.data)
    assert fit(model, tmp_path, validate=lambda: 1)["best_step"] == 12
    stored = TensorFile(tmp_path / "best.safetensors").read_all()
    assert stored["tied"].equal(stored["layers.2.weight"])


def test_a_model_that_returns_only_a_loss_is_told_what_to_return_and_may_try_again(tmp_path):
    class OnlyLoss(Regression):
        def forward(self, batch):
            return super().forward(batch)[0]

    with pytest.raises(ValueError, match="should return a summed loss and the count"):
        fit(OnlyLoss(), tmp_path)
    assert fit(Regression(), tmp_path)["steps"] == 12


def test_wrong_types_raise_value_errors(checkpoint, tmp_path):
    encoder, tagger = ner.load_encoder(checkpoint()), checkpoint(labels=("O", "B-PER", "I-PER"))
    for call, message in [
        (lambda: ner.fit(None, EXAMPLES, list, tmp_path), "model should be"),
        (lambda: ner.fit(Regression(), pandas.DataFrame({"a": [1]}), list, tmp_path), "not a DataFrame"),
        (lambda: ner.fit(Regression(), iter(EXAMPLES), list, tmp_path), "not a list_iterator"),
        (lambda: ner.fit(Regression(), EXAMPLES, None, tmp_path), "collate should be"),
        (lambda: fit(Regression(), None), "out should be a path"),
        (lambda: fit(Regression(), tmp_path, validate=0.5), "validate should be"),
        (lambda: fit(Regression(), tmp_path / "a", validate=lambda: None), "should return one number"),
        (lambda: fit(Regression(), tmp_path / "b", validate=lambda: {"f1": 1}), "should return one number"),
        (lambda: ner.train(out=5), "out should be a path"),
        (lambda: ner.load(None), "ckpt should be text"),
        (lambda: ner.load(tagger, device=0), "device should be"),
        (lambda: ner.score(None, None), "takes documents"),
        (lambda: encoder.collate([None]), r"sentences\[0\] is None"),
        (lambda: encoder.collate(None), "a list of words"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert ner.load(tagger, device=torch.device("cpu"), labels=None).types == ["PER"]


def test_the_types_of_numpy_pandas_and_torch_are_taken_for_what_they_mean(tmp_path):
    plain, other = Regression(), Regression()
    fit(plain, tmp_path / "plain", seed=1)
    series = pandas.Series(range(len(EXAMPLES)), index=range(100, 100 + len(EXAMPLES)))
    settings = SETTINGS | {"lr": np.float64(0.1), "seed": np.int64(1), "device": torch.device("cpu")}
    ner.fit(other, series, lambda rows: torch.stack([EXAMPLES[row] for row in rows]), tmp_path / "other", **settings)
    torch.testing.assert_close(other.state_dict(), plain.state_dict(), atol=0, rtol=0)


def run_example(name, encoder, monkeypatch, capsys):
    """Returns the test F1 that the example prints."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, encoder)])
    runpy.run_path(str(ROOT / "examples" / name))
    return float(re.search(r"test F1 (\S+)", capsys.readouterr().out)[1])


@pytest.mark.hub
@pytest.mark.parametrize("name", ["own_loop.py", "own_model.py"])
def test_an_example_learns_with_no_arguments(hub, name, tmp_path, monkeypatch, capsys):
    hub("sentence-transformers/all-MiniLM-L6-v2")
    monkeypatch.chdir(tmp_path)
    assert run_example(name, [], monkeypatch, capsys) > 0.5


def test_the_own_model_example_runs_under_torchrun_and_is_found_finished(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node", "2"]
    done = subprocess.run(
        [*launch, ROOT / "examples/own_model.py", trained], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    steps_logged = losses(tmp_path / "runs/own-model")
    f1 = run_example("own_model.py", [trained], monkeypatch, capsys)
    assert f1 > 0.1 and done.stdout.count(f"test F1 {f1:.3f}") == 2
    assert losses(tmp_path / "runs/own-model") == steps_logged
