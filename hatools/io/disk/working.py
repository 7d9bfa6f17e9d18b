"""A fit's working folder: who may use it, and when it is kept."""

import errno
import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hatools.errors import HatoolsError, Interrupted
from hatools.io.disk.files import writing
from hatools.io.disk.stopping import cleaning_up, uninterrupted
from hatools.notices import log
from hatools.runtime.scratch import Scratch

# After an error, work that took less than this is not worth a folder left behind.
_WORTH_KEEPING_SECONDS = 60


def working_path(output: Path, parent: Path | None) -> Path:
    """`OUTPUT.partial/`, or a folder under `parent`."""
    if parent is None:
        return output.with_name(f"{output.name}.partial")
    # Outputs with one name in different folders may share a scratch disk.
    tag = hashlib.sha256(os.fsencode(output.absolute())).hexdigest()[:8]
    return parent / f"{output.name}.{tag}.partial"


@contextmanager
def working_folder(output: Path, parent: Path | None) -> Iterator[Scratch]:
    """The folder for `output`, removed on success and kept if there is work to resume."""
    folder, start = working_path(output, parent), time.monotonic()
    if not output.absolute().parent.is_dir():
        raise HatoolsError(f"{output}: cannot be written: there is no folder {output.parent}.")
    scratch, resumed, stopped, finished = Scratch(folder), True, False, False

    def leave() -> None:
        worth = resumed or stopped or time.monotonic() - start > _WORTH_KEEPING_SECONDS
        if worth and not finished and scratch.files():
            log.info("%s is kept. Run the same command again to carry on", folder)
        else:
            _remove(scratch)

    with writing(folder), ExitStack() as stack:
        # A signal between these steps would leave the folder behind.
        with uninterrupted():
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(folder / "lock"))
            stack.enter_context(cleaning_up(leave))
        scratch.drop_damaged()
        resumed = bool(scratch.files())
        try:
            yield stack.enter_context(scratch)
        except BaseException as error:
            failed = isinstance(error, HatoolsError | OSError)
            stopped = isinstance(error, Interrupted) or not failed
            raise
        finished = True


def _remove(scratch: Scratch) -> None:
    """Remove the folder, or all of ours in it. After a bus error, other threads still add files."""
    while True:
        for path in (*scratch.files(), scratch.folder / "lock"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            return scratch.folder.rmdir()
        if not scratch.files():
            return None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Any other error is a file system without locks, as clusters often have.
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise HatoolsError(f"{path.parent}: another ha-fit is working here.") from None
        yield
