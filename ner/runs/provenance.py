"""Records what someone needs to know to repeat a run."""

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

from ner.hardware import Hardware
from ner.version import VERSION

PACKAGES = ("torch", "tokenizers", "numpy", "safetensors", "huggingface_hub", "datasets")


def describe_environment(hardware: Hardware, processes: int) -> dict[str, object]:
    """Returns the `versions`, `git` and `hardware` of results.json."""
    cpuinfo = Path("/proc/cpuinfo")
    cpu_model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "versions": {"python": platform.python_version(), "ner-lab": VERSION}
        | {name: _version(name) for name in PACKAGES},
        "git": _git_state(),
        "hardware": {
            "device": str(hardware),
            "processes": processes,
            "cpu": cpu_model[1] if cpu_model else platform.processor(),
            "cores": os.cpu_count(),
            "system": platform.platform(),
        },
    }


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _git_state() -> dict[str, str | bool] | None:
    """Describes the checkout that this code runs from, or else the working folder's."""
    checkout = Path(__file__).parents[2]
    folder = checkout if (checkout / ".git").exists() else Path.cwd()

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=True, timeout=20)
        return done.stdout.strip()

    try:
        changes = git("status", "--porcelain", "--untracked-files=no")
        return {"commit": git("rev-parse", "HEAD"), "uncommitted_changes": bool(changes)}
    except (OSError, subprocess.SubprocessError):
        return None
