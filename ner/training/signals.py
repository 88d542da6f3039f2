"""Turns a request to stop into an exception, or into a flag so that the loop can save first."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


class Stopped(KeyboardInterrupt):
    """A signal has ended the work. It unwinds as Ctrl-C does, so that half-written files are cleared away."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + number


@contextmanager
def handled(names: Sequence[str], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Sets the handler for those of the signals that this system has. Only the main thread gets any."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if is_main and hasattr(signal, name)]
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def stop_at_once(number: int, frame: object) -> None:
    raise Stopped("terminated", number)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields a list that collects the signals received. A second Ctrl-C stops at once."""
    received: list[int] = []

    def collect(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with handled(["SIGTERM", "SIGINT", "SIGUSR1"], collect):
        yield received
