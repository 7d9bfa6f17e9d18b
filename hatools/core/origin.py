"""A mark is a short hash of a run's data, by which they are known again under another name.

A series is marked by the order of its values in a few windows of time, in a few columns. Order
survives z-scoring, and nearly always the rounding of another format. The windows are chosen by
what is in them, and not by where they are, so a run that was trimmed or joined to another still
has some of them, and they tell by how many frames it moved.

A mark is text: for each window `KEY@FRAME`, with spaces between. Marks are stored, so a change to
how they are made would stop files from knowing each other.

Maps may come again in any order, or one by one. So their mark goes on, after a `|`, with a few
values of each map, as `VALUES@FRAME`. An array that was taken for a series may be maps too, so its
mark goes on, after a `#`, with a hash of those values of each row, as `HASH@FRAME`.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b

import numpy as np

# Few enough to read next to nothing of a mapped file.
_COLUMNS = 64
# A window is 24 frames of about 192 comparisons, so that 1% of noise gives it another key.
_WINDOW, _COMPARISONS, _MOST_LAGS = 24, 192, 12
# A join of four runs then shares a window with any one of them 97 times in 100.
_KEYS = 12
# With fewer frames or changes of direction than these, two runs could have one order by chance.
_FEWEST_FRAMES, _FEWEST_TURNS = 16, 32
# Other data are marked by groups of rounded values. Another format's rounding spoils few groups.
_GROUPS, _GROUP_VALUES, _FEWEST_DISTINCT, _LEVELS = 4, 16, 10, 1000
# A map is known by this many values, if they differ by under this share of what maps usually do.
_MAP_VALUES, _SAME_MAP = 24, 0.03


class Origin:
    """The mark of the data that a scan was first read from, which may be found only when asked for.

    `name` is the subject and run that it belongs to. `find` gives `None` while it cannot tell.
    """

    def __init__(
        self,
        name: tuple[str, str],
        mark: str | None = None,
        find: Callable[[], str | None] | None = None,
    ) -> None:
        self.name, self.known, self.find = name, mark, find

    @property
    def mark(self) -> str:
        """Empty if the data are too few or too plain to be told from others."""
        if self.known is None and (find := self.find) and (found := find()) is not None:
            self.settle(found)
        return self.known or ""

    def settle(self, mark: str) -> None:
        self.known, self.find = mark, None


@lru_cache(maxsize=64)
def keys_of(mark: str) -> dict[str, int]:
    """The frame at which each of a mark's windows starts."""
    words = mark.partition("|")[0].partition("#")[0].replace("@", " ").split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def shifts(mark: str, other: str) -> set[int]:
    """What to add to a frame's number under `mark` for its number under `other`, if they meet."""
    theirs = keys_of(other)
    return {theirs[key] - frame for key, frame in keys_of(mark).items() if key in theirs}


def mark_of_rows(values: np.ndarray, numbers: np.ndarray) -> str:
    """The mark of a series or of maps, rows x columns, whose rows have these frame `numbers`."""
    sample = values[:, spread(values.shape[1], _COLUMNS)]
    if len(sample) >= _FEWEST_FRAMES and (mark := _text(*_windows(sample, numbers))):
        return mark
    with np.errstate(invalid="ignore", over="ignore"):
        # Changes, since runs that have nothing else in common may share their baselines.
        flat = (sample[1:] - sample[0] if len(sample) > 1 else sample).ravel()
    return _groups(flat[spread(len(flat), _GROUPS * _GROUP_VALUES)], int(numbers[0]))


def mark_of_maps(values: np.ndarray, numbers: np.ndarray) -> str:
    """`mark_of_rows`, and then the values by which each map is known."""
    words = [f"{b64encode(row).decode()}@{n}" for row, n in _telling_rows(values, numbers)]
    return mark_of_rows(values, numbers) + f"|{' '.join(words)}" * bool(words)


def mark_of_array(values: np.ndarray, numbers: np.ndarray) -> str:
    """`mark_of_rows`, and then a hash by which each row is known if it comes again unchanged."""
    mark = mark_of_rows(values, numbers)
    words = [f"{_row_hash(row)}@{n}" for row, n in _telling_rows(values, numbers)]
    return mark + f"#{' '.join(words)}" * bool(mark and words)


def same_rows(mark: str, other: str) -> list[tuple[int, int]]:
    """The numbers, under each mark, of the rows that are exactly alike, if either is an array's."""
    if "#" not in mark and "#" not in other:
        return []
    ours, theirs = _rows_in(mark), _rows_in(other)
    return [(a, b) for key in ours.keys() & theirs.keys() for a in ours[key] for b in theirs[key]]


def _telling_rows(values: np.ndarray, numbers: np.ndarray) -> list[tuple[bytes, int]]:
    """A few values of each row, with its number, unless they are too plain to know it by."""
    sample = np.nan_to_num(values[:, spread(values.shape[1], _MAP_VALUES)], posinf=0, neginf=0)
    ordered = np.sort(sample, axis=1)
    telling = 1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1) >= _FEWEST_DISTINCT
    rows = (row.tobytes() for row in sample[telling].astype("<f4"))
    return list(zip(rows, numbers[telling].tolist(), strict=True))


def _row_hash(row: bytes) -> str:
    return b64encode(blake2b(row, digest_size=6).digest()).decode()


@lru_cache(maxsize=8)
def _rows_in(mark: str) -> dict[str, list[int]]:
    """The numbers of the rows that have each hash."""
    of_maps, rows = "|" in mark, dict[str, list[int]]()
    for word in mark.partition("|" if of_maps else "#")[2].split():
        key, _, number = word.partition("@")
        rows.setdefault(_row_hash(b64decode(key)) if of_maps else key, []).append(int(number))
    return rows


def same_maps(mark: str, other: str) -> list[tuple[int, int]]:
    """The numbers, under each mark, of the maps that both have, perhaps rounded or in other units."""
    (ours, numbers), (theirs, other_numbers) = _maps_in(mark), _maps_in(other)
    if not (len(ours) and len(theirs)) or ours.shape[1] != theirs.shape[1]:
        return []
    pairs = _alike(ours, theirs)
    if len(ours) == len(theirs) >= _FEWEST_DISTINCT:
        # The whole set may also have had each column centred or z-scored.
        a, b = (x - x.mean(axis=0) for x in (ours, theirs))
        pairs += _alike(*(x / np.where(x.any(axis=0), x.std(axis=0), 1) for x in (a, b)))
    return [(numbers[row], other_numbers[column]) for row, column in pairs]


def _alike(ours: np.ndarray, theirs: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of rows that are the same but for a factor."""
    ours, theirs = (
        x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-300) for x in (ours, theirs)
    )
    # Maps that keep their baseline are all much alike, so the standard is how they differ.
    usual = max(x.var(axis=0).sum() for x in (ours, theirs)) or _SAME_MAP**2
    least = 1 - _SAME_MAP**2 * usual / 2
    return [(n, int(m)) for n, row in enumerate(ours) for m in np.flatnonzero(theirs @ row > least)]


@lru_cache(maxsize=8)
def _maps_in(mark: str) -> tuple[np.ndarray, list[int]]:
    words = mark.partition("|")[2].replace("@", " ").split()
    values = np.array([np.frombuffer(b64decode(word), "<f4") for word in words[::2]], float)
    return values, list(map(int, words[1::2]))


def mark_of_edges(matrix: np.ndarray, first_frame: int) -> str:
    """The mark of a connectome."""
    return _groups(matrix[_some_edges(len(matrix))], first_frame)


def mark_of_profiles(values: np.ndarray, first_frame: int) -> str:
    """The mark of a fine connectome, targets x columns, many of whose targets may be missing."""
    sample = values[:, spread(values.shape[1], _COLUMNS)].T
    sample = sample[np.isfinite(sample)]
    return _groups(sample[spread(len(sample), _GROUPS * _GROUP_VALUES)], first_frame)


def _windows(sample: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least keys among those of all telling windows, and the frames where they start."""
    frames, columns = sample.shape
    lags = min(_COMPARISONS // columns, _MOST_LAGS, frames // 2)
    now, window = sample[:-lags], min(_WINDOW, frames - lags)
    rises = np.hstack([now < sample[lag : lag + len(now)] for lag in range(1, lags + 1)])
    turns = np.count_nonzero(rises[1:, :columns] != rises[:-1, :columns], axis=1)
    telling = np.flatnonzero(
        (_running_sums(turns, window - 1) >= _FEWEST_TURNS)
        # Censored frames that were blanked or interpolated look alike in everyone.
        & (_running_sums(turns > 0, window - 1) >= window // 3)
    )
    keys = _running_sums(_hashes(np.packbits(rises, axis=1)), window)
    keys, places = np.unique(keys[telling], return_index=True)
    return keys[:_KEYS], numbers[telling[places[:_KEYS]]]


def _groups(values: np.ndarray, frame: int) -> str:
    count = max(len(values) // _GROUP_VALUES, 1)
    values = np.where(np.isfinite(values), values, 0)[: count * _GROUP_VALUES]
    if not (largest := float(np.abs(values).max(initial=0))):
        return ""
    levels = np.rint(values / largest * _LEVELS).astype(np.int64).reshape(-1, count).T
    keys = _hashes(levels)[[len(set(group)) >= _FEWEST_DISTINCT for group in levels.tolist()]]
    return _text(keys, np.full(len(keys), frame))


def _hashes(rows: np.ndarray) -> np.ndarray:
    """64 well-mixed bits for each row of whole numbers."""
    return _mixed(rows.astype(np.uint64) @ _weights(rows.shape[1]))


@lru_cache(maxsize=8)
def _weights(count: int) -> np.ndarray:
    return _mixed(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _mixed(words: np.ndarray) -> np.ndarray:
    """The last step of the SplitMix64 generator (Steele et al., 2014)."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _running_sums(values: np.ndarray, length: int) -> np.ndarray:
    totals = values.cumsum()
    sums = totals[length - 1 :].copy()
    sums[1:] -= totals[:-length]
    return sums


def _text(keys: np.ndarray, frames: np.ndarray) -> str:
    # The low 56 bits: choosing the least keys has used up the high ones.
    pairs = zip(keys.tolist(), frames.tolist(), strict=True)
    return " ".join(f"{key % 2**56:x}@{frame}" for key, frame in pairs)


@lru_cache(maxsize=8)
def spread(size: int, most: int) -> np.ndarray:
    """At most so many places, evenly spread over `size`."""
    count = min(size, most)
    return (2 * np.arange(count) + 1) * size // (2 * max(count, 1))


@lru_cache(maxsize=2)
def _some_edges(size: int) -> tuple[np.ndarray, np.ndarray]:
    nodes = spread(size, _COLUMNS)
    rows, columns = np.triu_indices(len(nodes), 1)
    chosen = spread(len(rows), _GROUPS * _GROUP_VALUES)
    return nodes[rows[chosen]], nodes[columns[chosen]]
