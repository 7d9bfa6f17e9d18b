"""From an array or a DataFrame to a scan, with the checks that a `.npy` file gets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hatools.core import shapes
from hatools.core.scan import Frames, Kind, Scan, is_plausible_step, name_in_words
from hatools.errors import HatoolsError, listing, option, require_choice
from hatools.runtime.parallel import chunks, for_each
from hatools.space.layout import Columns, Space
from hatools.space.matching import locate_all, matching
from hatools.space.placement import in_file_order, placed

# Transposing this many columns at a time keeps both sides in cache.
_BLOCK_COLUMNS = 256


def scan_of_array(
    values: Any,
    subject: str,
    run: str,
    placement: Space | None = None,
    kind: Kind | None = None,
    tr: float | None = None,
    columns: Sequence[str] | None = None,
    map_names: Sequence[str] | None = None,
    rows: str | None = None,
) -> Scan:
    """`Scan.from_array`, given the space of the columns, which a cohort then shares."""
    require_choice("kind", kind or "series", ("series", "maps", "connectome"))
    require_choice("kind of rows", rows or "frames", ("frames", "regions", "maps"))
    name = name_in_words(subject, run)
    if not subject.strip():
        raise HatoolsError("`subject` is blank; expected a name or a number.")
    if tr is not None and not is_plausible_step(tr):
        raise HatoolsError(f"{name}: has {option('tr', tr)}; expected the seconds a frame takes.")
    array = _numbers(values, name)
    if rows == "regions":
        array, values = array.T, getattr(values, "T", None)
    names = _names(columns, getattr(values, "columns", None), array.shape[1], name, "columns")
    if placement and placement.size == len(array) != array.shape[1]:
        raise transposed(name, array.shape, placement.size)
    with matching(name):
        space = placed(Columns(array.shape[1], names), placement)
    frames = Frames.whole(len(array))
    scan = Scan(subject, run, space, frames, lambda: by_column(array), in_memory=True)
    if kind == "maps" or (kind is None and (map_names is not None or rows == "maps")):
        index = values.index if hasattr(values, "columns") else None
        map_names = _names(map_names, index, len(array), name, "map_names", distinct=False)
        return _marked(replace(scan, kind="maps", map_names=map_names))
    if map_names is not None:
        raise HatoolsError(f"{name}: `map_names` are for {option('kind', 'maps')}.")
    if kind != "series" and (half := shapes.connectome_kind(array)):
        matrix = shapes.mirrored(array, half)
        return replace(scan, kind="connectome", load=lambda: by_column(matrix)).marked()
    if kind == "connectome":
        raise HatoolsError(
            f"{name}: has shape {array.shape}, and is neither symmetric nor triangular; expected a "
            "connectome, columns x columns."
        )
    if not (kept := shapes.filled_rows(array)).any():
        raise HatoolsError(f"{name}: every value is missing.")
    settled = rows or names or (placement and len(array) != array.shape[1])
    if not settled and (why := shapes.sign_of_regions(array, kept)):
        raise HatoolsError(
            f"{name}: its {len(array):,} rows may be regions and not frames, since {why}. Transpose "
            f"it to frames x columns or, if it is that already, give {option('rows', 'frames')}."
        )
    return _marked(replace(scan, step=tr and float(tr)).keeping(kept))


def reordered(scan: Scan, order: Callable[[Space], Space]) -> Scan:
    """The scan with a mask's voxels `in_file_order` or `in_numpy_order`."""
    if (space := order(scan.space)) == scan.space:
        return scan
    columns = locate_all(space, scan.space)
    return replace(scan, space=space, load=lambda: scan.load().T[columns].T)


def _marked(scan: Scan) -> Scan:
    """With its file's mark, so that either is recognised as the other's training data."""
    same = reordered(scan, in_file_order)
    return scan.marked() if same is scan else replace(scan, origin=same.marked().origin)


def transposed(name: str, shape: tuple[int, ...], width: int) -> HatoolsError:
    return HatoolsError(
        f"{name}: has shape {shape}; expected frames x {width:,} columns. Is it transposed?"
    )


def _numbers(values: Any, name: str) -> np.ndarray:
    """A view of the caller's values, through which they cannot be changed."""
    try:
        if hasattr(values, "columns") and hasattr(values, "astype"):
            values = values.astype(np.float32)  # pandas' own missing value becomes NaN.
        elif isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float32), np.nan)
        array = np.asarray(values).view()
    except (TypeError, ValueError) as error:
        raise HatoolsError(f"{name}: is not a table of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise HatoolsError(
            f"{name}: is a {type(values).__name__} that holds {array.dtype}; expected a dense "
            "array of real numbers, frames x columns."
        )
    if array.ndim != 2 or not array.size:
        remedies = {1: " For one map, give values[None].", 3: " Give one run of one subject."}
        remedy = remedies.get(array.ndim, " For volumes, give values[mask].T." * (array.ndim > 3))
        raise HatoolsError(f"{name}: has shape {array.shape}; expected frames x columns.{remedy}")
    array.flags.writeable = False
    return array


def _names(
    given: Any, own: Any, count: int, name: str, what: str, distinct: bool = True
) -> tuple[str, ...]:
    """The `given` names, else a DataFrame's `own`, unless those only count from 0."""
    if given is None and (own is None or list(own) == list(range(count))):
        return ()
    names = tuple(map(str, own if given is None else given))
    if len(names) != count:
        raise HatoolsError(f"{name}: needs {count:,} names in `{what}`, and has {len(names):,}.")
    if distinct and len(set(names)) < count:
        unique, counts = np.unique(names, return_counts=True)
        raise HatoolsError(
            f"{name}: has several columns called {listing(unique[counts > 1])}. Columns are "
            "matched by name, so give each its own."
        )
    return names


def by_column(array: np.ndarray) -> np.ndarray:
    """As every scan is loaded: float32, with each column's values next to each other."""
    if array.flags.f_contiguous:
        return array.astype(np.float32, copy=False)
    result = np.empty(array.shape, np.float32, order="F")

    def copy(part: slice) -> None:
        result[:, part] = array[:, part]

    for_each(copy, chunks(array.shape[1], _BLOCK_COLUMNS))
    return result
