"""A command's output files: checked before the work, and put in place together after it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from hatools.cli.options import named_files, read_inputs, this_step
from hatools.cli.tool import options
from hatools.errors import UsageError
from hatools.io import results as tables
from hatools.io.atomic import Staging, atomic_file, refuse_replacing, writing
from hatools.io.outputs import STANDARD_OUTPUT, check_output, write_file
from hatools.scan import Scan


class Results:
    """The files named by a command's options, each staged beside its target."""

    def __init__(self, staged: dict[str, tuple[Path, Staging]]) -> None:
        self.staged = staged
        self.shown: Sequence[tables.Row] = ()

    def __contains__(self, option: str) -> bool:
        return option in self.staged

    def path(self, option: str) -> Path:
        return self.staged[option][0]

    def read_inputs(self) -> Iterable[Scan]:
        """The command's scans, whose files no output may replace."""
        scans = read_inputs()
        if isinstance(scans, list):
            self.protect([source for scan in scans for source in scan.sources])
            return scans
        return map(self._protected, scans)

    def protect(self, sources: Sequence[str | Path]) -> None:
        refuse_replacing((options()[option] for option in self.staged), sources)

    def _protected(self, scan: Scan) -> Scan:
        self.protect(scan.sources)
        return scan

    def table(self, rows: Sequence[tables.Row], option: str = "output") -> None:
        """Save a table. The main one goes to standard output if it has no file."""
        if option in self:
            with writing(options()[option]):
                tables.save(rows, self.path(option), option == "output" and options()["json"])
        elif option == "output":
            self.shown = rows

    def scans(self, scans: Sequence[Scan], option: str) -> None:
        scans = [replace(scan, history=(*scan.history, this_step())) for scan in scans]
        with writing(options()[option]):
            write_file(iter(scans), len(scans), options()[option], self.staged[option][1])


@contextmanager
def results(*others: str, scans: Sequence[str] = ()) -> Iterator[Results]:
    """Stage `--output` and the `others`, and the options that name files of `scans`."""
    paths = {name: options()[name] for name in ("output", *others, *scans) if options()[name]}
    if str(paths.get("output")) == "-":
        del paths["output"]
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError("two outputs have the same name.")
    for name in paths.keys() & set(scans):
        check_output(paths[name])
    with ExitStack() as stack:
        staged = {
            name: stack.enter_context(atomic_file(p, named_files())) for name, p in paths.items()
        }
        yield (outputs := Results(staged))
    if outputs.shown:
        with writing(STANDARD_OUTPUT):
            tables.show(outputs.shown, options()["json"])
