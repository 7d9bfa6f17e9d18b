"""Taking a scan through a map that gives components, or back from them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from hatools.align.methods import method_class
from hatools.align.stored import Mapped, StoredMap, has_data
from hatools.core.scan import Scan
from hatools.core.transform import Arrays, Transforms, groups_in
from hatools.errors import HatoolsError
from hatools.notices import DEAD_COLUMNS, tally
from hatools.numerics.standardize import floor_of, zscored
from hatools.space.matching import locate_all


class _Parts(NamedTuple):
    columns: np.ndarray
    """Those of the subject's space that were aligned, region by region."""
    regions: list[tuple[Arrays, slice, slice]]
    """Each region's arrays, its place among those columns, and its place among the components."""


class ComponentMap(StoredMap):
    """From each region of a subject's columns to its components."""

    @property
    def own_columns(self) -> np.ndarray:
        return self.parts.columns

    def load(self, arrays: Arrays) -> _Parts:
        own, shared = groups_in(arrays, "regions"), groups_in(self.file.shared(), "regions")
        bounds = pairwise(arrays["bounds"].tolist()), pairwise([0, *arrays["sizes"].cumsum()])
        regions = [
            (shared.get(str(number), {}) | own[str(number)], slice(*inputs), slice(*outputs))
            for number, (inputs, outputs) in enumerate(zip(*bounds, strict=True))
        ]
        return _Parts(arrays["columns"], regions)

    def __call__(self, data: np.ndarray) -> np.ndarray:
        """The way back gives all the subject's columns, with zeros in any that the fit left out."""
        method, (columns, regions) = method_class(self.file.settings.method), self.parts
        if not self.reverse:
            parts = method.each(lambda r: method.project(r[0], data[r[1]].T).T, regions)
            return np.concatenate(parts, dtype=np.float32)
        result = np.zeros((self.spaces[1].size, data.shape[1]), np.float32)
        parts = method.each(lambda r: method.invert(r[0], data[r[2]].T).T, regions)
        result[columns] = np.concatenate(parts, dtype=np.float32)
        return result

    def map_scan(self, scan: Scan, onward: Sequence[Self], standardize: bool) -> Mapped:
        linear = method_class(self.file.settings.method).is_linear(self.file.settings)
        if not (
            standardize or scan.zscored or self.reverse or linear or self.file.settings.of_maps
        ):
            raise HatoolsError(
                f"{scan}: {self.file.source} holds nonlinear maps, which are for z-scored time "
                "series alone."
            )
        where, route = locate_all(self.spaces[0], scan.space), [self, *onward]

        def load() -> np.ndarray:
            columns = where if self.reverse else where[self.parts.columns]
            if standardize:
                data, live = zscored(scan.load().T, columns)
            else:
                data = (series := scan.load().T)[columns]
                data[~(live := has_data(data, scan, floor_of(series)))] = 0
            tally(DEAD_COLUMNS, int((~live).sum()), str(scan))
            for each in route:
                data = each(data)
            return (zscored(data)[0] if standardize else data).T

        return route[-1].spaces[1], load

    def _plain_matrix(self) -> Any:
        from scipy import sparse

        method, (columns, regions) = method_class(self.file.settings.method), self.parts

        def block(arrays: Arrays, components: slice) -> np.ndarray:
            """Components x columns, whichever the direction."""
            if not self.reverse:
                return method.weights(arrays).T
            return method.invert(
                arrays, np.eye(components.stop - components.start, dtype=np.float32)
            )

        inner = sparse.block_diag([sparse.coo_array(block(own, part)) for own, _, part in regions])
        shape = inner.shape[0], self.own_space.size
        matrix = sparse.csr_array((inner.data, (inner.row, columns[inner.col])), shape)
        return matrix.T if self.reverse else matrix

    @staticmethod
    def template(file: Transforms, arrays: Arrays) -> np.ndarray:
        regions = groups_in(arrays, "regions")
        in_order = (regions[str(number)] for number in range(len(regions)))
        return np.hstack(list(map(method_class(file.settings.method).shared_response, in_order)))
