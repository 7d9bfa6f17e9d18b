"""A group's scores as maps, which can be saved and viewed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hatools.core.scan import Frames, Scan
from hatools.space.layout import Space


def scan_of_maps(maps: Mapping[str, np.ndarray], space: Space, like: Scan, run: str) -> Scan:
    """Named maps on `space`, with the history and format of the scans that they are `like`."""
    values = np.array(list(maps.values()), np.float32)
    return Scan(
        "group",
        run,
        space,
        Frames.whole(len(maps)),
        values.view,
        "maps",
        map_names=tuple(maps),
        history=like.history,
        format=like.format,
    )


@dataclass(frozen=True, eq=False)
class MapRegions:
    """Groups of columns, and for each column of `space` the group whose score it shows, or -1."""

    members: Sequence[np.ndarray]
    space: Space
    shown: np.ndarray

    @classmethod
    def of_parcels(cls, members: Sequence[np.ndarray], space: Space, dense: bool) -> MapRegions:
        """`space` is the parcels themselves or, if `dense`, the columns that they are made of."""
        if not dense:
            return cls(members, space, np.arange(len(members)))
        shown = np.full(space.size, -1)
        for number, columns in enumerate(members):
            shown[columns] = number
        return cls(members, space, shown)

    def scan(self, maps: Mapping[str, np.ndarray], like: Scan, run: str) -> Scan:
        """From a score for each group in each map."""
        spread = {name: np.append(scores, np.nan)[self.shown] for name, scores in maps.items()}
        return scan_of_maps(spread, self.space, like, run)
