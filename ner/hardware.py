"""The device and the precision, for training and for prediction alike."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ner import cpu
from ner.messages import UserError, counted, warn

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "can't allocate memory")  # in torch's messages
NEWEST_CARD_OF_CUDA_126 = (9, 0)  # torch's CUDA 12.6 build serves the oldest cards and drivers, and ends at the H100
LAUNCHER_VARIABLES = ("LOCAL_RANK", "SLURM_JOB_ID")  # of torchrun and of Slurm
SLURM_CARD_VARIABLES = ("SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS")  # set if the job was given cards
TO_USE_THE_CPU = "To use the CPU instead, set train.device=cpu, or give --device cpu"


class OutOfMemory(UserError, torch.OutOfMemoryError):
    """The device is full. Code that catches torch's own error, to try a smaller batch, catches this one too."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str  # a key of DTYPES. The weights stay in fp32, and autocast lowers the matmuls.

    def autocast(self) -> AbstractContextManager[object]:
        if self.precision == "fp32":
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, dtype=DTYPES[self.precision])

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Sets up prediction: no gradients, and autocast."""
        kernels = without_onednn() if self.precision == "fp32" else nullcontext()
        with torch.no_grad(), self.autocast(), kernels, without_cudnn_attention(), explained_out_of_memory():
            yield

    def seed(self, seed: int) -> None:
        """Seeds the CPU and this device. `torch.manual_seed` spends half a millisecond on the other back ends."""
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def release_graphs(self) -> None:
        """Frees the graphs that MPS has kept, one for each shape that an operation has met."""
        if self.device.type == "mps":
            torch.mps.empty_cache()

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        if self.device.type == "cpu":
            return f"cpu, {counted(torch.get_num_threads(), 'thread')}, {self.precision}"
        return f"{self.device.type}, {self.precision}"


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """Resolves the `train.device` and `train.precision` settings on this machine."""
    if precision != "auto" and precision not in DTYPES:
        raise UserError(f"the precision should be auto or one of {', '.join(DTYPES)}, not {precision!r}")
    chosen = _choose_device(device)
    return Hardware(chosen, _fastest_precision(chosen) if precision == "auto" else precision)


def _choose_device(name: str) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, number = name.partition(":")
    if name == "auto":
        kind = next(kind for kind, count in counts.items() if count)
        if kind != "cuda" and any(map(os.environ.get, SLURM_CARD_VARIABLES)):
            raise UserError(
                f"Slurm gave this job a card, but torch {torch.__version__} sees none; "
                f"check the driver and CUDA_VISIBLE_DEVICES, or {_wheel('cu126')}\n{TO_USE_THE_CPU}"
            )
    if not number:
        number = os.environ.get("LOCAL_RANK", "0") if kind == "cuda" else "0"
    if not number.isdecimal() or int(number) >= counts.get(kind, 0):
        present = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        raise UserError(f"there is no device {kind}:{number}; this machine has {present}")
    if kind != "cuda":
        return torch.device(kind)

    if problem := _why_unusable(int(number)):
        if name != "auto":
            raise UserError(problem)
        # Nobody watches a launched job for a warning, and it would spend days on the CPU.
        if any(map(os.environ.get, LAUNCHER_VARIABLES)):
            raise UserError(f"{problem}\n{TO_USE_THE_CPU}")
        warn(f"using the CPU, because {problem}")
        return torch.device("cpu")
    torch.cuda.set_device(int(number))
    return torch.device(kind, int(number))


def _why_unusable(index: int) -> str | None:
    """Returns why this build of torch cannot run on a card that it counts, and the remedy. None means that it can."""
    # Torch gives its reasons as warnings of many lines. They are folded into our one message.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            reason = str(caught[0].message).partition(". ")[0] if caught else "the NVIDIA driver may be too old"
            return f"torch {torch.__version__} cannot start CUDA ({reason}); update the driver, or {_wheel('cu126')}"
        capability = torch.cuda.get_device_capability(index)
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip or not architectures or any(_runs_on(name, capability) for name in architectures):
        return None
    card = f"{torch.cuda.get_device_name(index)} (sm_{capability[0]}{capability[1]})"
    build = "cu126" if capability <= NEWEST_CARD_OF_CUDA_126 else "cu130"
    return f"torch {torch.__version__} has no kernels for the {card}; {_wheel(build)}"


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Tells whether a card runs this code: "sm_80" serves the rest of its generation, "compute_80" all later cards."""
    kind, _, number = architecture.partition("_")
    built_for = divmod(int(number.rstrip("af")), 10)
    return built_for <= capability and (kind == "compute" or built_for[0] == capability[0])


def _wheel(build: str) -> str:
    release = torch.__version__.partition("+")[0]
    return f"run: pip install torch=={release}+{build} --index-url https://download.pytorch.org/whl/{build}"


def _fastest_precision(device: torch.device) -> str:
    """Chooses bf16 only where it is native, since emulated bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


class SharedSwitch:
    """Lets threads overlap in a context that changes a setting of the whole process.

    The first to enter changes it, and the last to leave restores it. Otherwise a later thread would take the changed
    value for the user's own, and restore that.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[None]]) -> None:
        self.context = context
        self.lock = threading.Lock()
        self.entered = ExitStack()
        self.users = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.users == 0:
                self.entered.enter_context(self.context())
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.entered.close()


without_onednn = SharedSwitch(cpu.without_onednn)


@SharedSwitch
@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Keeps attention away from cuDNN, which torch prefers on an H100 and which builds a plan for every new shape."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def keeps_a_graph_per_shape(device: torch.device) -> bool:
    """Tells whether the device compiles and keeps each operation for each shape. The encoder then uses few shapes."""
    return device.type == "mps"


@contextmanager
def explained_out_of_memory() -> Iterator[None]:
    """Turns a failed allocation into one message. Only CUDA's own allocator has an error class for it."""
    try:
        yield
    except RuntimeError as error:
        is_full = isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in OUT_OF_MEMORY)
        if not is_full or isinstance(error, OutOfMemory):
            raise
        raise OutOfMemory(
            "the device ran out of memory. In training, raise train.accumulation or set "
            "train.activation_checkpointing=true: neither changes the result, and --resume allows both. "
            "Otherwise free the device, or choose another"
        ) from error


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Keeps matmuls in fp32."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copies host data to the device. On CUDA the copy is queued, so the host does not wait for it."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
