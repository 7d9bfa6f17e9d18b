"""What happens around every call: its arguments are checked, and kept for its outputs' history."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import wraps
from inspect import signature
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, cast

from hatools import __version__
from hatools.api import values
from hatools.api.values import Legal
from hatools.errors import UsageError, flag, option

if TYPE_CHECKING:
    from hatools.core.scan import Scan, Step
    from hatools.io.subjects import SubjectChoice
    from hatools.space.layout import Space


Name = str | Path
Names = str | Iterable[str]
Scans = Name | Iterable[Name] | Iterable["Scan"]

# Parameters that say where or how fast, and leave the result as it is.
_NOT_HISTORY = {"scans", "output", "format", "json", "scratch", "scheduler"}


class Table(list[dict[str, Any]]):
    """A statistic's rows, which `pandas.DataFrame` takes as they are.

    Further results are attributes, named as their parameters are: `confusion`, `predictions`, `map`.
    """


class Command:
    """A function's parameters, with their defaults and legal values."""

    def __init__(self, program: str, function: Callable[..., Any], legal: dict[str, Legal]) -> None:
        self.program, self.signature = program, signature(function)
        named = [p for p in self.signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        self.defaults = {p.name: None if p.default is p.empty else p.default for p in named}
        self.required = {p.name for p in named if p.default is p.empty}
        self.legal = legal
        for name, default in self.defaults.items():
            usual = values.Switch() if isinstance(default, bool) else Legal()
            self.legal.setdefault(name, values.SHARED.get(name, usual))


class Call:
    """One call of a command's function."""

    def __init__(self, command: Command, arguments: dict[str, Any]) -> None:
        self.command = command
        if unknown := [name for name in arguments if name not in command.legal]:
            raise UsageError(f"there is no parameter {option(unknown[0])}.")
        self.passed = {
            name: legal.checked(name, arguments[name])
            for name, legal in command.legal.items()
            if arguments.get(name) is not None
        }
        """The arguments that the caller gave. `None` stands for the default."""
        self.runs_seen: list[str] = []
        """Every run in the input, chosen or not. A label table's run column is matched with these."""
        self.subjects: SubjectChoice | None = None
        """The subjects that `subject` and `exclude` choose, once they are asked for."""
        self.fitted: Space | None = None
        """The columns of the transform or template that the scans will be read for."""
        self.read_files = False
        """Whether the scans were read from paths by this call, and not made by the caller."""

    def __getitem__(self, name: str) -> Any:
        return self.passed.get(name, self.command.defaults.get(name))

    def given(self, *names: str) -> list[str]:
        """Those of these parameters that were set to something other than their defaults."""
        default = self.command.defaults.get
        return [
            name
            for name in names
            if name in self.passed
            and not (
                isinstance(self[name], str | float | int | tuple) and self[name] == default(name)
            )
        ]

    def _items(self, name: str) -> Iterator[tuple[Legal, Any]]:
        """A parameter's values, leaving out tables and other objects."""
        legal = self.command.legal[name]
        for item in self[name] if isinstance(legal, values.Several) else [self[name]]:
            if isinstance(item, str | PurePath | int | float | values.FrameRange):
                yield getattr(legal, "each", legal), item

    def files(self) -> list[str]:
        """The files that the parameters name for reading."""
        items = (item for name in self.passed for item in self._items(name))
        return [
            item[1:] if legal.is_list(item) else str(item)
            for legal, item in items
            if isinstance(legal, values.Input | values.Atlas) or legal.is_list(item)
        ]

    def step(self) -> Step:
        """The call as its outputs record it: a command line, and its options as JSON values."""
        from hatools.core.scan import Step
        from hatools.names import shareable

        program = self.command.program
        words = [program]
        options: dict[str, Any] = {}
        for name in (
            n for n in self.command.legal if n not in _NOT_HISTORY and self[n] is not None
        ):
            if isinstance(self.command.legal[name], values.Band):
                words += [flag(name, program), *map(str, self[name])]
                options[name] = list(self[name])
                continue
            plain = []
            for legal, item in self._items(name):
                item = f"@{shareable(item[1:])}" if legal.is_list(item) else item
                is_path = isinstance(legal, values.Place) and item is not True
                plain.append(PurePath(item).name if is_path else item)
                if isinstance(item, bool) and self.given(name):
                    words.append(flag(name if item else f"no_{name}"))
                elif name in self.passed and not isinstance(item, bool):
                    words += [] if name in self.command.required else [flag(name, program)]
                    words.append(shareable(item) if is_path else str(item))
            if plain:
                options[name] = (
                    plain if isinstance(self[name], tuple) and name != "frames" else plain[0]
                )
        return Step(shlex.join(words), __version__, program, options)


_current: ContextVar[Call] = ContextVar("call")


def this_call() -> Call:
    """The call that is running. A filter's scans are loaded after it has ended."""
    return _current.get()


def command[F: Callable[..., Any]](program: str, **legal: Legal) -> Callable[[F], F]:
    """Declare a command's function.

    `legal` has the parameters that are neither switches nor in `values.SHARED`, and those that the
    function takes through `**options`.
    """

    def decorate(function: F) -> F:
        declared = Command(program, function, legal)

        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            arguments = declared.signature.bind(*args, **kwargs).arguments
            call = Call(declared, {**arguments.pop("options", {}), **arguments})
            token = _current.set(call)
            try:
                return function(**dict.fromkeys(declared.required) | call.passed)
            finally:
                _current.reset(token)

        checked.command = declared  # type: ignore[attr-defined]
        return cast(F, checked)

    return decorate


def refuse_idle(names: str, idle: object, purpose: str) -> None:
    """Refuse any of these parameters, separated by spaces, if they are `idle` and would do nothing."""
    if idle and (given := this_call().given(*names.split())):
        raise UsageError(f"{option(given[0])} is for {purpose}.")
