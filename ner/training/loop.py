"""The training loop. It never looks inside an example or a batch."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ner import cpu
from ner.config.sections import TrainConfig
from ner.encoder.model import Encoder
from ner.hardware import Hardware, explained_out_of_memory, without_cudnn_attention
from ner.training.batches import Batches, derived_seed
from ner.training.distributed import World
from ner.training.log import Log
from ner.training.signals import Stopped, deferred_signals
from ner.training.state import Progress, StateFile

# The loss is a sum over a few hundred words, so this is about the customary 2**16 for a mean.
INITIAL_LOSS_SCALE = 2.0**8


class Validation(NamedTuple):
    score: float  # higher is better; it chooses the best model
    figures: dict[str, float]  # for the log
    report: Mapping[str, Any]  # kept for the best model


@explained_out_of_memory()
def fit(
    model: nn.Module,
    batches: Batches,
    settings: TrainConfig,
    hardware: Hardware,
    world: World,
    log: Log,
    *,
    state_path: Path | None = None,
    validate: Callable[[], Validation] | None = None,
    save_best: Callable[[], None] = lambda: None,
    penalty: Callable[[float], Tensor] | None = None,
) -> Progress:
    """Trains a model with resolved `settings`, going on from `state_path` if that exists.

    `model(batch)` returns a summed loss and the count that it sums over. `penalty(scale)` returns a term to add to
    the mean loss, and adds `scale` times that term's gradient to the weights' own.
    """
    assert settings.steps and settings.eval_every, "see settings.resolve"
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameter_groups(model, settings), fused=True)  # any optimiser would resume
    scaler = torch.amp.GradScaler(hardware.device.type, INITIAL_LOSS_SCALE, enabled=hardware.precision == "fp16")
    state = StateFile(state_path, model, optimizer, scaler)
    progress = state.load()
    batches.warn_of_fillers(world, settings.accumulation)

    with (
        speed_tricks(model, optimizer, settings),
        deferred_signals() as signals,
        closing(state.writer),
        log.recording(progress),
    ):
        parallel: Any = DistributedDataParallel(model, gradient_as_bucket_view=True) if world.size > 1 else model
        model.train()
        while True:
            if validate and is_evaluation_due(progress, settings):
                validation = validate()
                is_best = progress.add_evaluation(validation.score, validation.report)
                if is_best:
                    world.on_rank_zero(state.writer.run, save_best)
                log.add_evaluation(validation.figures, is_best)
                model.train()
            if progress.step >= settings.steps or progress.evaluations_since_best == settings.patience:
                break

            # Schedule.
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * lr_factor(progress.step, settings)

            # Forward and backward, on the summed loss.
            hardware.seed(derived_seed(batches.seed, progress.step, world.rank))
            examples = batches.at(progress.step)
            loss_sum = torch.zeros((), device=hardware.device)
            count = 0.0  # a weighted loss sums over a count that need not be whole
            # `weight` is 1, or 0 for a filler that keeps a rank without examples in step with the others.
            for number, (batch, weight) in enumerate(batches.micro_batches(examples, world, settings.accumulation), 1):
                with parallel.no_sync() if world.size > 1 and number < settings.accumulation else nullcontext():
                    with hardware.autocast():
                        batch_loss, batch_count = parallel(batch)
                    scaler.scale(batch_loss * weight).backward()
                loss_sum += batch_loss.detach() * weight
                count += float(batch_count) * weight
            scaler.unscale_(optimizer)

            # DDP has averaged the ranks' gradients. Dividing by this gives those of the mean loss of the whole batch.
            # The same exchange tells all ranks whether any of them was asked to stop, and whether it is time to save.
            is_save_due = world.is_rank_zero and state.is_due(progress.step + 1, settings.save_every)
            shared = torch.tensor([count, len(signals), is_save_due], dtype=torch.float64)
            count, stop_requests, save_requests = world.sum(shared).tolist()
            divisor = (count or 1) / world.size
            if penalty:  # it adds its own gradient
                loss_sum += penalty(divisor) * divisor

            # Divide and clip, in one pass over the gradients, and update. In fp16 an overflow skips the update.
            gradients = cpu.gradient_values(parameters)
            grad_norm = torch.stack(torch._foreach_norm(gradients)).norm() / divisor
            clip_factor = (settings.clip / grad_norm).clamp(max=1.0) if settings.clip else 1.0
            torch._foreach_mul_(gradients, clip_factor / divisor)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

            progress.step += 1
            tokens = sum(map(batches.count_tokens, examples))
            log.add_step(loss_sum, count, grad_norm, optimizer.param_groups[0]["lr"], tokens)
            # Saving before an evaluation means that a kill during it loses no step, and best/ is never ahead of last/.
            if stop_requests or save_requests or is_evaluation_due(progress, settings):
                log.flush()
                world.on_rank_zero(state.save, progress)
                hardware.release_graphs()
            elif progress.step % settings.log_every == 0:
                log.flush()
            if stop_requests:
                break
        world.on_rank_zero(state.writer.wait)

    if signal_number := max(world.gather(max(signals, default=0))):
        raise Stopped(f"stopped at step {progress.step} and saved; continue with --resume", signal_number)
    log.check_overflows()
    return progress


def lr_factor(step: int, settings: TrainConfig) -> float:
    """Returns the share of the peak rate for update `step`, counted from 0. No update is wasted on a rate of zero."""
    assert settings.steps
    warmup_steps = round(settings.warmup * settings.steps if settings.warmup < 1 else settings.warmup)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    done = (step - warmup_steps) / max(settings.steps - warmup_steps, 1)
    decay = {"cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done, "constant": 1.0}[settings.schedule]
    return settings.lr_floor + (1 - settings.lr_floor) * decay


def parameter_groups(model: nn.Module, settings: TrainConfig) -> list[dict[str, Any]]:
    """Groups the trained weights by peak rate, the top layer's first. Biases and norms get no weight decay."""
    assert settings.lr
    rates: dict[Tensor, float] = {}
    for encoder in encoders_in(model):
        for depth, module in encoder.from_the_top():
            rates |= dict.fromkeys(module.parameters(), settings.lr * settings.layer_decay**depth)
        rates |= {weight: settings.lr for weight in encoder.parameters() if weight not in rates}
    rates |= {weight: settings.head_lr or settings.lr for weight in model.parameters() if weight not in rates}

    groups = defaultdict(list)
    for weight, peak_lr in rates.items():
        if weight.requires_grad:
            groups[peak_lr, settings.weight_decay if weight.ndim > 1 else 0.0].append(weight)
    return [{"params": weights, "peak_lr": lr, "weight_decay": decay} for (lr, decay), weights in groups.items()]


def is_evaluation_due(progress: Progress, settings: TrainConfig) -> bool:
    assert settings.steps and settings.eval_every
    on_schedule = progress.step % settings.eval_every == 0 or progress.step >= settings.steps
    return on_schedule and progress.evaluated_step < progress.step


@contextmanager
def speed_tricks(model: nn.Module, optimizer: torch.optim.Optimizer, settings: TrainConfig) -> Iterator[None]:
    """Turns on what makes training fast or small. Afterwards the model is an ordinary module again."""
    encoders = encoders_in(model)
    with without_cudnn_attention(), ExitStack() as stack:
        for encoder in encoders:
            stack.enter_context(encoder.training_options(settings))
        stack.enter_context(cpu.sparse_gradients([encoder.embeddings.words for encoder in encoders], optimizer))
        yield


def encoders_in(model: nn.Module) -> list[Encoder]:
    return [module for module in model.modules() if isinstance(module, Encoder)]
