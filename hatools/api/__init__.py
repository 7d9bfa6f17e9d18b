"""The commands' work, from Python: a function for each command, with the same options.

Filters take scans and give an iterator of scans, and nothing is read until `Scan.load` is called.
Statistics give a `Table`: rows, as dictionaries with the commands' columns. Wherever scans are
taken, so are paths. docs/python.md is the manual.

A function is imported when it is asked for, and imports what it needs when it is called. The commands
read their options from here, and `--help` would otherwise wait for NumPy.
"""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hatools.api.agreement import isc
    from hatools.api.applying import apply, as_matrix, template_of
    from hatools.api.calls import Table
    from hatools.api.cleaning import clean
    from hatools.api.connectivity import connectomes, parcellate
    from hatools.api.converting import convert
    from hatools.api.decoding import decode
    from hatools.api.files import info, read, read_transforms, write
    from hatools.api.fitting import fit
    from hatools.api.groups import group
    from hatools.api.prediction import predict
    from hatools.api.reconstruction import reconstruct
    from hatools.api.reliability import fingerprint, i2c2
    from hatools.api.reporting import report
    from hatools.api.similarity import rsa
    from hatools.api.simulation import simulate
    from hatools.api.transferring import transfer
    from hatools.core.scan import Scan
    from hatools.core.transform import FitSettings
    from hatools.errors import HatoolsError
    from hatools.runtime.parallel import set_threads

_MODULES = {
    "api.agreement": "isc",
    "api.applying": "apply as_matrix template_of",
    "api.calls": "Table",
    "api.cleaning": "clean",
    "api.connectivity": "connectomes parcellate",
    "api.converting": "convert",
    "api.decoding": "decode",
    "api.files": "info read read_transforms write",
    "api.fitting": "fit",
    "api.groups": "group",
    "api.prediction": "predict",
    "api.reconstruction": "reconstruct",
    "api.reliability": "fingerprint i2c2",
    "api.reporting": "report",
    "api.similarity": "rsa",
    "api.simulation": "simulate",
    "api.transferring": "transfer",
    "errors": "HatoolsError",
    "core.scan": "Scan",
    "core.transform": "FitSettings",
    "runtime.parallel": "set_threads",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hatools.api' has no attribute '{name}'")
    return getattr(import_module(f"hatools.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
