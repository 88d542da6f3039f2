"""Choosing the device and the precision, for training and for prediction alike."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from ner.messages import UserError, counted


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """In fp32 on x86, oneDNN does only our GELU, and the kernels that it keeps for each shape grow to 200 MB."""
        before = torch.backends.mkldnn.enabled
        dispensable = not self.bf16 and torch.backends.mkl.is_available()
        torch.backends.mkldnn.enabled = before and not dispensable  # type: ignore[assignment]
        try:
            with torch.no_grad(), self.autocast():
                yield
        finally:
            torch.backends.mkldnn.enabled = before

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        threads = f", {counted(torch.get_num_threads(), 'thread')}" if self.device.type == "cpu" else ""
        return f"{name}{threads}, {'bf16' if self.bf16 else 'fp32'}"


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    if precision not in ("auto", "bf16", "fp32"):
        raise UserError(f"the precision should be auto, bf16 or fp32, not {precision!r}")
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if device == "auto":
        device = next(kind for kind, count in counts.items() if count)
    kind, _, number = device.partition(":")
    if kind == "cuda" and not number:
        number = os.environ.get("LOCAL_RANK", "0")
    if not (number or "0").isdigit() or int(number or 0) >= counts.get(kind, 0):
        present = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        raise UserError(f"there is no device {kind}:{number or 0}; this machine has {present}")
    chosen = torch.device(kind, int(number)) if kind == "cuda" else torch.device(kind)
    if kind == "cuda":
        torch.cuda.set_device(chosen)
    return Hardware(chosen, precision == "bf16" or (precision == "auto" and _has_native_bf16(chosen)))


def _has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def bf16_on_cpu(device: torch.device) -> bool:
    """Whether matmuls now go to oneDNN, which builds and keeps a kernel for each new shape."""
    return device.type == "cpu" and torch.is_autocast_enabled("cpu")


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks. By default it returns them to the kernel, and every step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)
