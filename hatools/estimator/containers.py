"""From a caller's lists and dicts of arrays, images or scans to scans, and back to the same form."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hatools.core.arrays import reordered, scan_of_array, transposed
from hatools.core.scan import UNNAMED, Kind, Scan, name_in_words
from hatools.errors import HatoolsError, UsageError, listing
from hatools.io.formats import gifti
from hatools.io.in_memory import image_like, is_image, scan_of_image
from hatools.io.tables.dataframes import is_pandas
from hatools.names import is_path, subject_key
from hatools.numerics.grouping import grouped
from hatools.space.layout import Columns, Grayordinates, Space, column_names
from hatools.space.matching import matching
from hatools.space.placement import in_numpy_order, placed


class Unpacked(NamedTuple):
    scans: list[Scan]
    repack: Callable[[Iterator[Scan]], Any]
    """Takes a result for each scan, in order, and gives them the form that the scans came in."""


@dataclass(frozen=True)
class Unpacker:
    """What is known of the columns, beyond what arrays and images say of themselves."""

    placement: Space | None = None
    """From `coordinates`, `mesh` or `mask`."""
    mask: Grayordinates | None = None
    """The voxels to take from a volume."""
    rows: str | None = None
    fitted: Callable[[str], Space | None] = lambda subject: None
    """The columns that a fit expects of a subject's arrays."""
    maps: bool = False
    """Whether arrays hold maps, whichever way round they are."""

    def cohort(self, given: Any, names: Callable[[int], Sequence[str]]) -> Unpacked:
        """`names` gives the subjects of a list of that many. Scans have their own."""
        if isinstance(given, Scan):
            return self._run(given, given.subject, given.run)
        if isinstance(given, Mapping):
            subjects = list(map(str, given))
            items = list(given.values())
        else:
            items = _subjects_of(given)
            own = [_own_subject(item) for item in items]
            subjects = list(filter(None, own)) if all(own) else list(names(len(items)))
        if not items:
            raise HatoolsError("X is empty; expected data for each subject.")
        unpacked = _joined(given, map(self._subject, items, subjects, strict=False))
        _refuse_transposed(unpacked.scans)
        return unpacked

    def _subject(self, given: Any, subject: str) -> Unpacked:
        """One run, or a list or dict of runs."""
        if both := self._hemispheres(given, subject, None):
            return both
        if isinstance(given, Mapping):
            runs: list[str | None] = list(map(str, given))
            items = list(given.values())
        elif isinstance(given, list | tuple) and not _is_nested_numbers(given):
            items = list(given)
            runs = [f"{UNNAMED}-{n + 1}" for n in range(len(items))] if items[1:] else [None]
            runs = [None if isinstance(i, Scan) else r for i, r in zip(items, runs, strict=False)]
        else:
            return self._run(given, subject, None)
        if not items:
            raise HatoolsError(f"subject '{subject}': has no runs.")
        return _joined(given, map(self._run, items, [subject] * len(items), runs, strict=False))

    def _run(self, given: Any, subject: str, run: str | None) -> Unpacked:
        if isinstance(given, Scan):
            scan = given.renamed(subject, given.run if run is None else run)
            return Unpacked([self._placed(scan)], next)
        if is_path(given):
            raise UsageError(
                f"{given}: is a path. Open files with hatools.api.read or nibabel.load."
            )
        if both := self._hemispheres(given, subject, run):
            return both
        if is_image(given):
            scan = self._placed(self._image(given, subject, run))
            return Unpacked([scan], lambda results: _as_images(next(results), [given])[0])
        scan = self._array(given, subject, run or UNNAMED)
        return Unpacked([scan], lambda results: self._as_array(next(results), scan, given))

    def _image(self, image: Any, subject: str, run: str | None) -> Scan:
        name = subject, run or UNNAMED
        return scan_of_image(image, name_in_words(*name), self.mask).renamed(*name)

    def _hemispheres(self, given: Any, subject: str, run: str | None) -> Unpacked | None:
        """One run from two GIFTI images, if they say that they are the left and the right."""
        if not (isinstance(given, list | tuple) and len(given) == 2):
            return None
        if not all(hasattr(image, "darrays") for image in given):
            return None
        first, second = (self._image(image, subject, run) for image in given)
        if not (both := gifti.join_hemispheres(first, second)):
            return None
        step = 1 if _is_left(first) else -1

        def repack(results: Iterator[Scan]) -> Any:
            images = _as_images(next(results), given)
            return _like(given, images[::step]) if is_image(images[0]) else images[0]

        return Unpacked([self._placed(both)], repack)

    def _placed(self, scan: Scan) -> Scan:
        expected = self.fitted(scan.subject) if isinstance(scan.space, Columns) else None
        placement = expected if isinstance(expected, Grayordinates) else self.placement
        with matching(scan):
            return replace(scan, space=placed(scan.space, placement))

    def _array(self, given: Any, subject: str, run: str) -> Scan:
        expected = self.fitted(subject)
        # As in a NIfTI file, a single row is a map: it has no spread to be z-scored by.
        one_row = getattr(given, "shape", ())[self.rows == "regions" :][:1] == (1,)
        is_map = self.maps or self.rows == "maps" or one_row
        kind: Kind | None = "maps" if is_map else "series" if expected else None
        scan = scan_of_array(given, subject, run, expected or self.placement, kind, rows=self.rows)
        return replace(scan, space=expected) if expected and not column_names(expected) else scan

    def _as_array(self, result: Scan, scan: Scan, like: Any) -> Any:
        result = reordered(result, in_numpy_order)
        values, turned = result.load(), self.rows == "regions"
        if result.frames.dropped:
            kept = values
            values = np.full((scan.frames.length, result.shape[1]), np.nan, np.float32)
            values[result.frames.numbers] = kept
        if not is_pandas(like):
            return values.T if turned else values
        frames, own = like.axes[:: -1 if turned else 1]
        columns = own if result.space == scan.space else column_names(result.space) or None
        table = type(like)(values, frames, columns)
        return table.T if turned else table


def _subjects_of(given: Any) -> list[Any]:
    one_run = is_image(given) or is_pandas(given) or getattr(given, "ndim", 3) != 3
    if one_run or is_path(given) or not isinstance(given, Iterable):
        shape = f" of shape {given.shape}" if hasattr(given, "shape") else ""
        raise UsageError(
            f"X is a {type(given).__name__}{shape}; expected a list or dict with frames x columns "
            "for each subject. For one subject, give {name: values}."
        )
    if isinstance(given, np.ndarray) and given.shape[2] < min(given.shape[:2]):
        raise UsageError(
            f"X has shape {given.shape}, so its subjects may be along the last axis. Give a list "
            "with frames x columns for each subject: list(X), if they are along the first."
        )
    return list(given)


def _own_subject(item: Any) -> str | None:
    """The subject of a scan, or of a list of one subject's scans."""
    runs = item if isinstance(item, list | tuple) else [item]
    if not runs or not all(isinstance(run, Scan) for run in runs):
        return None
    if len({subject_key(run.subject) for run in runs}) > 1:
        raise UsageError(f"{listing(runs, 2)}: are listed as the runs of one subject.")
    return runs[0].subject


def _is_nested_numbers(given: Sequence[Any]) -> bool:
    """Whether a list holds rows, as `array.tolist()` gives, and not runs."""
    first = given[0] if given else None
    if isinstance(first, list | tuple) and first:
        return np.isscalar(first[0])
    return getattr(first, "ndim", 2) == 1 or isinstance(first, int | float)


def _is_left(scan: Scan) -> bool:
    return isinstance(scan.space, Grayordinates) and scan.space.structures[0].name == "CORTEX_LEFT"


def _joined(container: Any, parts: Iterable[Unpacked]) -> Unpacked:
    parts = list(parts)
    scans = [scan for part in parts for scan in part.scans]
    return Unpacked(scans, lambda results: _like(container, [p.repack(results) for p in parts]))


def _like(container: Any, items: list[Any]) -> Any:
    if isinstance(container, Mapping):
        return dict(zip(container, items, strict=True))
    if isinstance(container, np.ndarray) and len({item.shape for item in items}) == 1:
        return np.stack(items)
    return tuple(items) if isinstance(container, tuple) else items


def _as_images(result: Scan, likes: Sequence[Any]) -> list[Any]:
    """No image can hold components, so those are an array."""
    if isinstance(result.space, Columns):
        return [result.load()]
    parts = [part for _, part in gifti.split_hemispheres(result)] if likes[1:] else [result]
    return [image_like(part, likes[0]) for part in parts]


def _refuse_transposed(scans: Sequence[Scan]) -> None:
    """An array whose rows are as many as the others' columns, and whose columns are not."""
    widths = [scan.shape[1] for scan in scans]
    usual = max(dict.fromkeys(widths), key=widths.count)
    # Where subjects have columns of their own, all have the same number of frames.
    if len({scan.frames.length for scan in scans}) > 1:
        for scan in scans:
            if scan.in_memory and scan.shape[0] == usual != scan.shape[1]:
                raise transposed(str(scan), scan.shape, usual)


def labels_for(y: Any, scans: Sequence[Scan]) -> Any:
    """`y` as `api.fit` takes labels. It may be shaped like X, or span a subject's joined runs."""
    if y is None or is_path(y) or (is_pandas(y) and y.ndim == 2):
        return y
    runs = grouped(scans, lambda scan: subject_key(scan.subject))
    if not isinstance(y, Mapping):
        y = list(y) if _is_nested(y) else [y] * len(runs)
        if len(y) != len(runs):
            raise UsageError(f"y has labels for {len(y)} subjects, and X has {len(runs)}.")
        y = dict(zip((own[0].subject for own in runs.values()), y, strict=True))
    return {name: _by_run(own, runs.get(subject_key(str(name)), [])) for name, own in y.items()}


def _is_nested(labels: Any) -> bool:
    first = next(iter(labels), "") if isinstance(labels, Iterable) else ""
    return isinstance(first, Iterable) and not isinstance(first, str | bytes)


def _by_run(labels: Any, runs: Sequence[Scan]) -> Any:
    if isinstance(labels, Mapping):
        named = {str(run): own for run, own in labels.items()}
        labels = [named.get(scan.run, ()) for scan in runs]
    if _is_nested(labels):
        labels = [label for own in labels for label in own]
    lengths = [scan.frames.length for scan in runs]
    if len(runs) < 2 or np.shape(labels) != (sum(lengths),):
        return labels
    import pandas

    return pandas.DataFrame(
        {"run": np.repeat([s.run for s in runs], lengths), "label": list(labels)}
    )
