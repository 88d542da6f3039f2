"""The `ner` command: argument parsing and printing. Commands import what they need only when they run."""

import io
import os
import sys
import time

from ner.messages import UserError, leads


def main(arguments: list[str] | None = None) -> int:
    from ner.cli.parser import build_parser

    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A lone surrogate is then written as \udXXX, which is also its JSON escape.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        hint = "; mend that, then continue with --resume" if isinstance(error, OSError) and "resume" in options else ""
        _last_words(f"error: {error}{hint}")
        return 2
    except KeyboardInterrupt as stop:
        _last_words(str(stop) or "interrupted")
        return getattr(stop, "exit_status", 130)
    return 0


def _last_words(message: str) -> None:
    if not leads():
        # If rank 0 has the same to say, torchrun ends this process before it can repeat it.
        time.sleep(3)
        message = f"rank {os.environ['RANK']}: {message}"
    print(message, file=sys.stderr)
