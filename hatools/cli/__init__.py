"""The commands. Each file declares one; its help, man page and completion come from that.

Nothing here imports NumPy until a command runs, which keeps `--help` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hatools.cli.tool import Tool

# In the order of a user's work, which is how `hatools` lists them.
COMMANDS = (
    "info",
    "convert",
    "clean",
    "fit",
    "apply",
    "isc",
    "parcellate",
    "connectome",
    "i2c2",
    "fingerprint",
    "predict",
    "report",
    "transfer",
    "group",
    "decode",
    "rsa",
    "reconstruct",
    "simulate",
)


def load(name: str) -> Tool:
    return import_module(f"hatools.cli.{name}").main
