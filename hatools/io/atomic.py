"""Outputs appear whole or not at all, and never in place of an input."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hatools.errors import HatoolsError


@contextmanager
def writing(target: object) -> Iterator[None]:
    """Turn a failure to write `target` into an error that names it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise HatoolsError(f"{target}: cannot be written: {cause}.") from error


def refuse_replacing(targets: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    existing = {_file_identity(target): target for target in targets if target.exists()}
    for source in set(inputs) if existing else ():
        if os.path.exists(source) and (target := existing.get(_file_identity(source))):
            raise HatoolsError(f"{target}: is also an input, so it is kept. Choose another output.")


def _file_identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


class Staging:
    """Files written in a hidden folder beside their targets, to be moved into place together."""

    def __init__(self, folder: Path, hidden: Path) -> None:
        self.folder, self.hidden = folder, hidden
        self.names: list[str] = []
        self.inputs: set[str | Path] = set()

    def protect(self, inputs: Iterable[str | Path]) -> None:
        self.inputs.update(inputs)

    def path(self, name: str) -> Path:
        """Where to write the file that will be called `name`."""
        if (self.folder / name).is_dir():
            raise HatoolsError(
                f"{self.folder / name}: is a folder. End it with / to write into it."
            )
        if name not in self.names:
            self.names.append(name)
        return self.hidden / name

    def commit(self) -> None:
        refuse_replacing((self.folder / name for name in self.names), self.inputs)
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in self.names:
            os.replace(self.hidden / name, self.folder / name)


@contextmanager
def staged(folder: Path, shown: object, owner: Path | None = None) -> Iterator[Staging]:
    """Stage files for `folder`, which is made if need be, and commit them if all goes well.

    With an `owner`, a folder that only this process uses, the hidden folder's name is always the
    same, so the next try clears away what a killed one left.
    """
    with writing(shown):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tag = hashlib.sha256(os.fsencode(owner) if owner else os.urandom(8)).hexdigest()[:12]
        hidden = nearest / f".hatools-{tag}.tmp"
        hidden.mkdir(exist_ok=bool(owner))
        try:
            yield (staging := Staging(folder, hidden))
            staging.commit()
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


@contextmanager
def atomic_file(
    target: Path, inputs: Iterable[str | Path] = (), owner: Path | None = None
) -> Iterator[tuple[Path, Staging]]:
    """A path to write in place of `target`, and its staging, which takes sidecars and inputs."""
    if not target.parent.is_dir():
        raise HatoolsError(f"{target}: cannot be written: there is no folder {target.parent}.")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise HatoolsError(f"{target}: is not a regular file. Leave out -o to write to a pipe.")
    with staged(target.parent, target, owner) as staging:
        staging.protect(inputs)
        refuse_replacing([target], staging.inputs)
        yield staging.path(target.name), staging
