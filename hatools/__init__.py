"""hatools: fMRI hyperalignment, and what it does to reliability and prediction.

`Hyperalignment` is an estimator for arrays and images. `hatools.api` has a function for each
command, and `Scan.from_array` makes their input from an array.
"""

from importlib import import_module

# Not from `typing`, whose import would take longer than all else here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from hatools.core.scan import Scan
    from hatools.errors import HatoolsError
    from hatools.estimator.hyperalignment import Hyperalignment

__version__ = "0.4.0"
__all__ = ["HatoolsError", "Hyperalignment", "Scan"]

# Imported when first used, so that a command's `--help` need not wait for NumPy.
_HOMES = {
    "HatoolsError": "errors",
    "Hyperalignment": "estimator.hyperalignment",
    "Scan": "core.scan",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hatools' has no attribute '{name}'")
    return getattr(import_module(f"hatools.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
