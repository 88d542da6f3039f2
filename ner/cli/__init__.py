"""The `ner` command: flags and printing, with a file for each command.

A command imports what it needs only when it runs, so that `--help`, `score` and `inspect` never wait for torch.
"""

import argparse
import importlib.util
import io
import os
import sys
import time
from pathlib import Path

from ner.messages import UserError, is_rank_zero, printable
from ner.training.signals import handled, stop_at_once
from ner.version import VERSION

# Each is a module here, with `add_flags(parser)` and `run(options)`. Its docstring is its line of help.
COMMANDS = (
    *("train", "evaluate", "predict", "label", "suggest", "audit", "export", "graph", "order"),
    *("score", "inspect", "sweep", "curve", "compare"),
)
WITHOUT_A_MODEL = ("label", "score", "inspect", "compare")
LEFT_OUT_FOR_EXPORTS = ("torch", "huggingface_hub")  # an install that only runs exports may lack these
USER_ERROR_STATUS = 2
BROKEN_PIPE_STATUS = 141
INTERRUPTED_STATUS = 130


def build_parser() -> argparse.ArgumentParser:
    description = "Named-entity recognition in plain PyTorch."
    parser = argparse.ArgumentParser("ner", description=description, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"ner-lab {VERSION}")
    parser.set_defaults(imports=[])
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = importlib.import_module(f"ner.cli.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        subparser.set_defaults(command=name, run=command.run)
        subparser.add_argument("--json", action="store_true", help="print JSON, with scores as fractions")
        command.add_flags(subparser)
        if name not in WITHOUT_A_MODEL:
            subparser.add_argument(
                "--import",
                dest="imports",
                action="append",
                default=[],
                metavar="FILE_OR_MODULE",
                help="Python code to run first, which may register a head",
            )
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A lone surrogate is then written as \udXXX, which is also its JSON escape.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE_STATUS
    except (UserError, OSError) as error:
        can_resume = isinstance(error, OSError) and "resume" in options and (options.command == "train" or options.out)
        _print_last_message(f"error: {error}" + ("; mend that, then continue with --resume" if can_resume else ""))
        return USER_ERROR_STATUS
    except ModuleNotFoundError as error:
        if error.name not in LEFT_OUT_FOR_EXPORTS:
            raise
        _print_last_message(f"error: this needs {error.name}: pip install {error.name}")
        return USER_ERROR_STATUS
    except KeyboardInterrupt as stop:
        _print_last_message(str(stop) or "interrupted")
        return getattr(stop, "exit_status", INTERRUPTED_STATUS)
    return 0


def _run(options: argparse.Namespace) -> None:
    try:
        with handled(["SIGTERM"], stop_at_once):
            for name in options.imports:
                _import(name)
            options.run(options)
    except RuntimeError:  # memory can run out outside training and prediction too, as in moving a model to a device
        from ner.hardware import explained_out_of_memory  # only now, since it imports torch

        with explained_out_of_memory():
            raise


def _import(name: str) -> None:
    """Imports a file, which may import its neighbours, or a module that is installed or in the working folder."""
    path = Path(name).expanduser()
    is_file = path.suffix == ".py"
    folder = str(path.parent.absolute() if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    if is_file and path.is_file():
        # Its own name might be that of another module, such as `tokenizers`.
        spec = importlib.util.spec_from_file_location(f"ner_import_{path.stem}", path)
        assert spec and spec.loader
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    elif not is_file and all(map(str.isidentifier, name.split("."))) and importlib.util.find_spec(name.split(".")[0]):
        importlib.import_module(name)
    else:
        raise UserError(f"--import {name}: there is no such Python file or module")


def _print_last_message(message: str) -> None:
    if not is_rank_zero():
        # If rank 0 has the same to say, torchrun ends this process before it can repeat it.
        time.sleep(3)
        message = f"rank {os.environ['RANK']}: {message}"
    print(printable(message), file=sys.stderr)
