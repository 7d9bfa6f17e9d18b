"""What every command shares: its manners, the call of its function, and one error boundary."""

import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from inspect import cleandoc
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from hatools import __version__
from hatools.api.calls import Table
from hatools.cli.options import Argument, Option
from hatools.errors import HatoolsError, UsageError, Wording

EXIT_STATUS = {
    0: "Success.",
    1: "Failure. No output file is written or replaced.",
    2: "Misuse: the options make no sense.",
}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# torch's errors are known by their words, since importing it takes seconds.
_NO_MEMORY = re.compile(r"out of memory|OutOfMemory|DefaultCPUAllocator|ALLOC_FAILED")
_GPU = re.compile(r"cuda|cublas|cudnn|cusolver|nvidia|\bGPU", re.IGNORECASE)


class Tool(click.Command):
    """A command: its function in `hatools.api`, and the words that it has on the command line.

    `examples` are pairs of a purpose and a command line. `has_table` says whether an output of
    some name gets the table. If not, that goes to standard output.
    """

    def __init__(
        self,
        function: Any,
        help: str,
        examples: Sequence[tuple[str, str]],
        options: Sequence[Option | Argument],
        has_table: Callable[[str], bool] = lambda output: True,
    ) -> None:
        self.function, self.examples, self.has_table = function, examples, has_table
        super().__init__(
            function.command.program,
            {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
            params=[option.parameter(function.command) for option in options],
            help=help,
        )
        self.headings = {
            parameter.name: option.section
            for parameter, option in zip(self.params, options, strict=True)
            if isinstance(option, Option)
        }
        self.params += [
            click.Option(
                ["--threads"],
                type=click.IntRange(1),
                metavar="N",
                help="Threads to use. [default: OMP_NUM_THREADS, else the CPUs allowed]",
            ),
            click.Option(
                ["--seed"],
                type=click.IntRange(0),
                default=0,
                metavar="N",
                help="Seed for anything random.",
            ),
            click.Option(["-q", "--quiet"], is_flag=True, help="Show errors only."),
        ]
        click.version_option(__version__, message="%(prog)s (hatools) %(version)s")(self)

    @property
    def summary(self) -> str:
        return cleandoc(self.help or "").partition("\n")[0]

    def sections(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """The options' flags and help, by heading. The few that most people need come first."""
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                heading = self.headings.get(parameter.name, "For every command")
                sections.setdefault(heading, []).append(record)
        return sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, records in self.sections(ctx).items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=22)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for purpose, line in self.examples:
                formatter.write_text(f"{purpose}:")
                formatter.write(f"    {line}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click has no option that takes one value or two, so the second becomes a repeat.
        spread = []
        for place, word in enumerate(args):
            second = (
                place > 1 and args[place - 2] == "--surface" and _is_surface(word, args[place - 1])
            )
            spread += ["--surface", word] if second else [word]
        rest = super().parse_args(ctx, list(spread))
        if not ctx.resilient_parsing:
            _refuse_repeats(ctx, spread)
        return rest

    def invoke(self, ctx: click.Context) -> None:
        from hatools.io.disk.stopping import Stopped, die_by, stop_on_signals

        closed = _plug_closed_streams()
        stop_on_signals()
        try:
            prints = str(ctx.params["output"] or "-") == "-" or ctx.params.get("dry_run")
            if prints and "stdout" in closed:
                raise HatoolsError("standard output: is closed, so the result has nowhere to go.")
            self._run(ctx)
        except Stopped as stop:
            die_by(stop.args[0])
        except BrokenPipeError:
            die_by(signal.SIGPIPE)
        except UsageError as error:
            self._fail(error, 2)
        except (HatoolsError, OSError) as error:
            self._fail(error, 1)
        except MemoryError as error:
            self._fail(f"out of memory. {error}", 1)
        except Exception as error:
            # A signal that comes while a module is being imported is wrapped in another error.
            if isinstance(stopped := error.__cause__ or error.__context__, Stopped):
                die_by(stopped.args[0])
            if not (line := _torch_failure(error)):
                raise
            self._fail(line, 1)

    def _run(self, ctx: click.Context) -> None:
        from hatools.cli.console import console
        from hatools.io.disk.stopping import leaving_nothing
        from hatools.runtime.resources import default_threads, keep_freed_memory

        # Set before NumPy loads, which is when BLAS sizes its own pool.
        threads = ctx.params["threads"] or default_threads()
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        # Idle BLAS and torch threads otherwise spin, and take a core from the next command in the pipe.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        # SciPy imports numpy.testing, which spends a quarter of a second on pytest if it is installed.
        sys.modules.setdefault("pytest", None)  # type: ignore[arg-type]
        keep_freed_memory()
        # Python's last search for garbage among the libraries takes a fifth of a short command's time.
        atexit.register(gc.freeze)
        Wording.flags = True
        with leaving_nothing(str(self.name)), console(str(self.name), ctx.params["quiet"]):
            self._call(ctx)

    def _call(self, ctx: click.Context) -> None:
        """Call the function with what was typed, and send on the rows or scans that it returns."""
        from hatools.core.piped import through
        from hatools.io.disk.files import writing
        from hatools.io.outputs import STANDARD_OUTPUT, check_output, write_scans
        from hatools.io.tables.results import show

        given, command = ctx.params, self.function.command
        typed = {
            name: given[name]
            for name in command.legal
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        output = given["output"] or "-"
        if "transforms" in typed:
            typed["transforms"], given["scans"] = _leading_fits(given["transforms"], given["scans"])
        if "scans" in given:
            typed["scans"] = given["scans"] or (
                () if given["manifest"] or given.get("table") else "-"
            )
        if "output" in command.legal:
            result = self.function(
                **dict.fromkeys(command.required, ()) | typed | {"output": output}
            )
        else:
            check_output(output, given["format"])
            result = self.function(**typed)
            # With files as input, every header is checked before any data are read.
            write_scans(through(iter, result), output, given["format"])
        if isinstance(result, Table) and (
            output == "-" or given.get("dry_run") or not self.has_table(output)
        ):
            with writing(STANDARD_OUTPUT):
                show(result, bool(given.get("json")), bool(given.get("long")))

    def _fail(self, message: object, status: int) -> NoReturn:
        print(f"{self.name}: error: {message}", file=sys.stderr)
        # Python would try again to flush what a full disk refused, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(status)


def _leading_fits(first: str, rest: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """The arguments that are transform files, and the inputs that follow them."""
    from hatools.api.converting import holds_fits

    more = list(takewhile(lambda name: holds_fits(Path(name)), rest))
    return [first, *more], rest[len(more) :]


def _refuse_repeats(ctx: click.Context, args: list[str]) -> None:
    """Refuse two files, subjects, runs or columns for an option that takes one.

    A later setting overrides an earlier, as is usual after a Makefile's variable of options.
    """
    typed = [option for option in ctx.command.params if isinstance(option, click.Option)]
    settings = click.Choice, click.IntRange, click.FloatRange, click.Tuple
    # A copy of the command whose options all collect their values.
    copies: list[click.Parameter] = [click.Argument(["rest"], nargs=-1)]
    for option in typed:
        names = [str(option.name), *option.opts, *option.secondary_opts]
        count = option.is_flag
        copies.append(click.Option(names, count=count, multiple=not count, nargs=option.nargs))
    found = click.Command(None, params=copies).make_context(None, args).params
    for option in typed:
        values, flag = found[str(option.name)], option.opts[-1]
        if option.is_flag or option.multiple or isinstance(option.type, settings):
            continue
        distinct = list({option.type(value, option, ctx): value for value in values}.values())
        if len(distinct) > 1:
            raise click.UsageError(
                f"{flag} takes one value, and was given '{distinct[0]}' and '{distinct[1]}'. "
                "Run the command once for each.",
                ctx,
            )


def _plug_closed_streams() -> list[str]:
    """Point closed output streams at nothing, and name them.

    The next file to be opened would take the descriptor, and messages would end up in it.
    """
    closed = []
    for number, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
            setattr(sys, name, os.fdopen(number, "w"))
            closed.append(name)
    return closed


def _torch_failure(error: Exception) -> str | None:
    """One line for torch's lack of memory or of a working GPU, and nothing for any other error."""
    kind, first = type(error), str(error).strip().partition("\n")[0]
    if not (
        isinstance(error, RuntimeError | AssertionError) or kind.__module__.startswith("torch")
    ):
        return None
    # The sentences after these two are advice to programmers.
    cause = ". ".join(first.split(". ")[:2]).rstrip(".")
    if _NO_MEMORY.search(f"{kind.__name__} {first}"):
        if _GPU.search(first):
            return f"the GPU is out of memory ({cause}). Use --device cpu, or a larger GPU."
        return f"out of memory. {cause}."
    return f"CUDA failed ({cause}). Use --device cpu." if _GPU.search(first) else None


def _is_surface(word: str, first: str) -> bool:
    """Whether `word` is named as the surface `first` is, and not as data."""
    word, first = word.removesuffix(".gz"), first.removesuffix(".gz")
    if re.search(r"(^|/)[lr]h\.(white|pial|midthickness|graymid|smoothwm)$", word):
        return True
    plain = word.endswith(".gii") and not first.endswith(".surf.gii")
    return word.endswith(".surf.gii") or (plain and not word.endswith((".func.gii", ".shape.gii")))
