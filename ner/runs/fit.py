"""The set-up behind `ner.fit`, which trains a user's own module in our loop."""

from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from ner import cpu, schema
from ner.config.changes import FREE_KEYS
from ner.config.sections import Config
from ner.hardware import choose_hardware
from ner.messages import UserError
from ner.runs.folder import RunFolder
from ner.storage import check_format, read_json, write_json
from ner.tensorfile import TensorFile, write_tensors
from ner.training.batches import Batches
from ner.training.distributed import joined_world
from ner.training.log import Log
from ner.training.loop import Validation, encoders_in, fit
from ner.training.settings import resolve

FORMAT = 1
RECORD_FILE = "fit.json"
STATE_FILE = "state.safetensors"
BEST_FILE = "best.safetensors"
METRICS_FILE = "metrics.jsonl"


class FitResult(TypedDict):
    steps: int
    best_step: int | None  # None without validation
    best_score: float | None


def fit_own_model(
    model: nn.Module,
    examples: Sequence[Any],
    collate: Callable[[list[Any]], Any],
    out: Path,
    validate: Callable[[], float] | None,
    resume: bool,
    overwrite: bool,
    config: Config,
) -> FitResult:
    """Trains with the `seed` and the `train` section of the config. Leaves the model in eval mode, at its best."""
    _check_callables(model, collate, validate)
    examples = _by_position(examples)
    if config.train.score_train or (config.train.patience and not validate):
        raise UserError("ner.fit has no score_train, and its patience needs validate")
    if config.train.layer_decay < 1 and not encoders_in(model):
        raise UserError("layer_decay needs an encoder from ner.load_encoder in the model")
    hardware = choose_hardware(config.train.device, config.train.precision)
    cpu.keep_freed_memory()
    model.to(hardware.device)
    batches = Batches(examples, collate, config.train.batch_size, config.seed)
    hidden_size = max((encoder.config.hidden_size for encoder in encoders_in(model)), default=0)
    settings = resolve(config.train, batches.steps_per_epoch, hidden_size)
    record = {"seed": config.seed, "examples": len(examples)} | schema.flatten(schema.plain(settings), "train.")

    def score() -> Validation:
        assert validate
        model.eval()
        with hardware.inference():
            # Rank 0's figure holds for all, so that the ranks cannot disagree on which model is best.
            dev_score = world.gather(_as_score(validate()))[0]
        return Validation(dev_score, {"dev_score": dev_score}, report={})

    def save_best() -> None:
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        write_tensors(out / BEST_FILE, {**trained, **dict(model.named_buffers())}, {"format": "pt"})

    with joined_world(hardware.device.type) as world, ExitStack() as stack:
        if not isinstance(model, torch.jit.ScriptModule):  # which takes no hooks
            stack.enter_context(model.register_forward_hook(_check_loss_and_count))
        world.on_rank_zero(stack.enter_context, RunFolder(out).lock())
        world.on_rank_zero(_prepare_folder, out, record, resume, overwrite)
        assert settings.steps
        log = Log(out / METRICS_FILE, world, settings.steps, batches.steps_per_epoch, hardware.precision == "fp16")
        progress = fit(
            model,
            batches,
            settings,
            hardware,
            world,
            log,
            state_path=out / STATE_FILE,
            validate=score if validate else None,
            save_best=save_best,
        )
        if progress.best_step:
            model.load_state_dict(TensorFile(out / BEST_FILE).read_all(), strict=False)
    model.eval()
    return FitResult(steps=progress.step, best_step=progress.best_step or None, best_score=progress.best_score)


def _check_callables(model: object, collate: object, validate: object) -> None:
    if not isinstance(model, nn.Module):
        raise UserError(f"model should be a torch.nn.Module, not {model!r:.60}")
    if not callable(collate):
        raise UserError(f"collate should be a function from a list of examples to a batch, not {collate!r:.60}")
    if validate is not None and not callable(validate):
        raise UserError(f"validate should be a function that returns a score, not {validate!r:.60}")


def _by_position(examples: Any) -> Sequence[Any]:
    """Returns the examples in a form whose indices are 0, 1, 2 and so on."""
    kind = type(examples).__name__
    if hasattr(examples, "iloc"):  # pandas looks a number up among the labels of its rows or columns
        if examples.ndim > 1:
            raise UserError(f"examples should be a sequence, not a {kind}; give one column, or .to_dict('records')")
        examples = list(examples)
    has_positions = isinstance(examples, Sized) and hasattr(examples, "__getitem__")
    if not has_positions or isinstance(examples, str | Mapping):
        raise UserError(f"examples should be a sequence, such as a list, not a {kind}")
    if not len(examples):
        raise UserError("there are no examples to train on")
    return examples


def _check_loss_and_count(model: nn.Module, inputs: object, output: Any) -> None:
    """Refuses an output that the loop cannot use. In `validate`, the model may return whatever it likes."""
    if not (model.training and torch.is_grad_enabled()):
        return
    is_pair = isinstance(output, tuple | list) and len(output) == 2
    loss, count = output if is_pair else (None, None)
    is_count = isinstance(count, Real) or (isinstance(count, Tensor) and count.numel() == 1)
    if not (isinstance(loss, Tensor) and loss.ndim == 0 and is_count):
        raise UserError(
            "model(batch) should return a summed loss and the count that it sums over, as in "
            f"`return F.cross_entropy(logits, labels, reduction='sum'), len(labels)`, not {output!r:.100}"
        )


def _as_score(returned: Any) -> float:
    try:
        return float(returned)
    except (TypeError, ValueError, RuntimeError):
        raise UserError(f"validate should return one number, such as an F1, not {returned!r:.60}") from None


def _prepare_folder(out: Path, record: dict[str, Any], resume: bool, overwrite: bool) -> None:
    """Starts a folder afresh, or checks that the run in it has the same settings."""
    if resume and overwrite:
        raise UserError("resume and overwrite contradict each other; give one")
    files = [out / name for name in (STATE_FILE, BEST_FILE, METRICS_FILE, RECORD_FILE)]
    stored = read_json(out / RECORD_FILE) if (out / RECORD_FILE).exists() else {}
    has_output = any(path.exists() and path.stat().st_size for path in files[:-1])  # a failed first step leaves none
    if "train.batch_size" not in stored:
        if present := [path.name for path in files if path.exists()]:
            raise UserError(f"{out} holds {present[0]}, which ner.fit did not write; choose another folder")
    elif resume and has_output:
        check_format(stored, FORMAT, out / RECORD_FILE)
        if changed := [key for key in record if key not in FREE_KEYS and stored.get(key, record[key]) != record[key]]:
            changes = (f"{key} was {stored[key]} and is now {record[key]}" for key in changed)
            raise UserError(f"cannot resume {out}: {'; '.join(changes)}. Undo that, or choose another folder")
        return
    elif has_output and not overwrite:
        raise UserError(f"{out} already holds a run; give resume=True, overwrite=True, or another folder")
    for path in files[:-1]:
        path.unlink(missing_ok=True)
    write_json(out / RECORD_FILE, {"format": FORMAT} | record)
