"""A call's results and their files, which are checked before the work and placed together after it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hatools.api.calls import Scans, Table, this_call
from hatools.api.inputs import scans_in, subject_choice
from hatools.core.piped import Piped, is_piped
from hatools.core.scan import Scan
from hatools.core.traits import Row
from hatools.errors import UsageError
from hatools.io.disk.atomic import Staging, atomic_file, refuse_replacing, staged, together
from hatools.io.disk.files import writing
from hatools.io.outputs import check_output, is_folder, write_file, write_into
from hatools.io.tables import results as tables


class Results:
    """Gathers results in `table`, and stages those whose parameters name a file or folder."""

    def __init__(self, stagings: dict[str, Staging]) -> None:
        self.stagings, self.call, self.table = stagings, this_call(), Table()

    def path(self, parameter: str, name: str | None = None) -> Path:
        """Where to write a parameter's file, or the file `name` in its folder."""
        return self.stagings[parameter].path(name or Path(self.call[parameter]).name)

    def read(self, source: Scans) -> Iterable[Scan]:
        """The scans to compare, whose files no output may replace."""
        scans = scans_in(source)
        if is_piped(scans):
            return Piped(map(self._protected, scans))
        self.protect([name for scan in scans for name in scan.sources])
        return scans

    def protect(self, sources: Sequence[str | Path]) -> None:
        refuse_replacing((Path(self.call[parameter]) for parameter in self.stagings), sources)
        for staging in self.stagings.values():
            staging.protect(sources)

    def _protected(self, scan: Scan) -> Scan:
        self.protect(scan.sources)
        return scan

    def add_rows(self, rows: Sequence[Row], parameter: str = "output") -> None:
        if main := parameter == "output":
            self.table[:] = rows
        else:
            setattr(self.table, parameter, Table(rows))
        if parameter in self.stagings:
            with writing(self.call[parameter]):
                tables.save(rows, self.path(parameter), main and self.call["json"])

    def add_array(self, values: np.ndarray, parameter: str) -> None:
        setattr(self.table, parameter, values)
        if parameter in self.stagings:
            with self.path(parameter).open("wb") as file:
                np.save(file, values)

    def add_scans(
        self, scans: Scan | Sequence[Scan], name: str, parameter: str | None = None
    ) -> None:
        """Give scans as the table's `name`, and write them where that, or `parameter`, says."""
        step, several = self.call.step(), [scans] if isinstance(scans, Scan) else scans
        excluded = subject_choice().excluded_keys
        made = [replace(scan, history=(*scan.history, step), excluded=excluded) for scan in several]
        setattr(self.table, name, made[0] if isinstance(scans, Scan) else made)
        if staging := self.stagings.get(parameter or name):
            with writing(target := self.call[parameter or name]):
                if is_folder(target):
                    write_into(staging, made, self.call["format"])
                else:
                    write_file(made, len(made), Path(target), staging)


@contextmanager
def results(
    *files: str, scans: Sequence[str] = (), folders: Sequence[str] = (), owner: Path | None = None
) -> Iterator[Results]:
    """Stage `output`, and the parameters that name other `files`, `scans` or `folders`."""
    call, names = this_call(), ("output", *files, *scans, *folders)
    targets = {name: call[name] for name in names if isinstance(call[name], str) and call[name]}
    if targets.get("output") == "-":
        del targets["output"]
    if len({os.path.realpath(target) for target in targets.values()}) < len(targets):
        raise UsageError("two outputs have the same name.")
    with together(), ExitStack() as stack:
        stagings = {}
        for name, target in targets.items():
            if name in scans:
                check_output(target, call["format"])
            if name in folders or (name in scans and is_folder(target)):
                stagings[name] = stack.enter_context(staged(Path(target), target))
            else:
                stagings[name] = stack.enter_context(atomic_file(Path(target), owner=owner))[1]
        outputs = Results(stagings)
        outputs.protect(call.files())
        yield outputs
