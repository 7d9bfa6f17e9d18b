"""Signals: stopping on one, putting them off while files are moved, and cleaning up after one."""

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

mapped_inputs: dict[Path, os.stat_result] = {}
"""Each file that has been mapped into memory, as it was then."""

_clean_ups: dict[object, Callable[[], object]] = {}
_STOPS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Stopped(BaseException):
    """A signal to stop, raised so that unfinished outputs are removed on the way out."""


def stop_on_signals() -> None:
    """From now on, SIGINT, SIGTERM and SIGHUP raise `Stopped`."""

    def stop(number: int, frame: object) -> NoReturn:
        raise Stopped(number)

    def send_again(dropped: Any) -> None:
        """Python drops what is raised in a finaliser, and the command would carry on."""
        if isinstance(dropped.exc_value, Stopped):
            threading.Timer(0.01, os.kill, (os.getpid(), *dropped.exc_value.args)).start()
        else:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = send_again
    for number in _STOPS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)


def die_by(number: int) -> NoReturn:
    """End by the signal itself, which is how Make and the shell know to stop too."""
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    os._exit(1)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off SIGINT, SIGTERM and SIGHUP until the block has ended."""
    with ExitStack() as stack:
        arrived = stack.enter_context(ExitStack())

        def put_off(number: int, frame: object) -> None:
            arrived.callback(signal.raise_signal, number)

        # Python runs handlers in the main thread alone. A mask would send signals to BLAS's threads.
        if threading.current_thread() is threading.main_thread():
            for number in _STOPS:
                if (handler := signal.getsignal(number)) is not None:
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, put_off)
        yield


@contextmanager
def cleaning_up(action: Callable[[], object]) -> Iterator[None]:
    """Run `action` however the block ends, even by a bus error, which Python cannot unwind."""
    _clean_ups[key := object()] = action
    try:
        yield
    finally:
        with uninterrupted():
            if _clean_ups.pop(key, None):
                action()


def at_exit(action: Callable[[], object]) -> None:
    """Run `action` when the command ends, or else the process."""
    _clean_ups[object()] = action


@atexit.register
def _clean_up() -> None:
    while _clean_ups:
        with suppress(OSError):
            _clean_ups.popitem()[1]()


@contextmanager
def leaving_nothing(program: str) -> Iterator[None]:
    """A command's life. A file cut short while it is mapped ends it with an error and status 1."""
    first = threading.Lock()

    # A handler from `signal.signal` would never run: it waits for the failed read to finish.
    @ctypes.CFUNCTYPE(None, ctypes.c_int)
    def fail(number: int) -> None:
        first.acquire()
        try:
            _clean_up()
            os.write(2, os.fsencode(f"{program}: error: {lost_input()}\n"))
        finally:
            os._exit(1)

    ctypes.CDLL(None).signal(signal.SIGBUS, fail)
    try:
        # A command that is stopped dies by the signal, and so skips `atexit`.
        with cleaning_up(_clean_up):
            yield
    finally:
        # Waits for another thread's bus error, whose clean-up may be why this thread failed.
        with first:
            signal.signal(signal.SIGBUS, signal.SIG_DFL)


def lost_input() -> str:
    """The message for mapped memory that can no longer be read."""

    def has_changed(path: Path) -> bool:
        with suppress(OSError):
            now, before = path.stat(), mapped_inputs[path]
            return (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns)
        return True

    if changed := next(filter(has_changed, reversed(list(mapped_inputs))), None):
        return f"{changed}: changed while the command was running. Run it again."
    return "an input or a working file was cut short while it was being read, or its disk failed."
