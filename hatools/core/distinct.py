"""Refusing a cohort in which the same frames would count twice."""

import re
import threading
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from hatools.core.origin import Origin, keys_of
from hatools.core.scan import Scan
from hatools.errors import HatoolsError, listing, option
from hatools.names import acquisition_key, run_key, split_session, subject_key

Words = tuple[str, ...]
Holders = tuple[tuple[Scan, str], ...]
"""Scans, each with its mark."""

_PHASE_DIRECTIONS = {"lr", "rl", "ap", "pa"}
# BIDS numbers every one of several runs or sessions, so a name without them is suspect. A name
# without a direction or an acquisition label is often just the usual scan, beside a special one.
_NUMBERED, _LABELLED = ("run-", "ses-"), ("dir-", "acq-")
# A join may have lost some frames of each part, such as the first few.
_LOST_SHARE = 0.1


def distinct_names(scans: Iterable[Scan]) -> Iterator[Scan]:
    """Give each subject and run one spelling. Refuse a run twice, or a joined run with its parts."""
    subjects: dict[str, str] = {}
    runs: dict[Words, str] = {}
    seen: dict[tuple[object, ...], dict[Words, list[Scan]]] = {}
    for scan in scans:
        subject = subjects.setdefault(subject_key(scan.subject), scan.subject)
        run = runs.setdefault(run_key(scan.run), scan.run)
        if (subject, run) != (scan.subject, scan.run):
            scan = replace(scan, subject=subject, run=run)
        # One run may come in the anatomy of several other subjects.
        # The hemispheres of an atlas stay apart if each has its own table.
        whose = subject, host_of(scan), scan.space if scan.label_tables else None
        pieces = seen.setdefault(whose, {}).setdefault(run_key(run), [])
        place = bisect(pieces, scan.frames.start, key=lambda piece: piece.frames.start)
        for earlier in pieces[max(place - 1, 0) : place + 1]:
            if _overlap(scan, earlier):
                raise HatoolsError(
                    f"{earlier} and {scan} are both subject '{subject}', run '{run}'. "
                    f"Keep one, or tell them apart with {option('pattern')} or {option('manifest')}."
                )
        pieces.insert(place, scan.described())
        yield scan
    for own in seen.values():
        for whole, parts in joins_among(pieces[0] for pieces in own.values()):
            raise HatoolsError(
                f"{whole}: looks like a concatenation of runs, beside {listing(parts, 4)}, so "
                "their frames would count twice. Leave the concatenated file out, or, if it is a "
                f"run apart, give it a name of its own with {option('manifest')}."
            )


def host_of(scan: Scan) -> str | None:
    """The subject whose anatomy the scan was mapped into, if that is not its own."""
    into = scan.alignment.into if scan.alignment else None
    return into if into and subject_key(into) != subject_key(scan.subject) else None


def joins_among(scans: Iterable[Scan]) -> Iterator[tuple[Scan, list[Scan]]]:
    """Each of a subject's runs that joins others, by their names and lengths, with those parts."""
    runs = {run_key(scan.run): scan for scan in scans}
    parts: dict[tuple[Words, frozenset[str]], list[Scan]] = {}
    for words, scan in runs.items():
        for whole in (whole for whole in _wholes_of(words) if whole in runs):
            # A join's parts all have the same entities.
            entities = frozenset(word.partition("-")[0] for word in words if "-" in word)
            parts.setdefault((whole, entities), []).append(scan)
    for (whole, _), own in parts.items():
        if _is_join(runs[whole], own):
            yield runs[whole], own


@lru_cache(maxsize=4096)
def _wholes_of(words: Words) -> list[Words]:
    """The names that a join of this run with others could have: its own, less some entities.

    A BIDS name has at most four such entities, one of each kind.
    """
    entities = [word for word in words if word.startswith((*_NUMBERED, *_LABELLED))][:4]
    wholes = {
        tuple(word for word in words if word not in missing)
        for count in range(1, len(entities) + 1)
        for missing in combinations(entities, count)
    }
    session, own = split_session(words)
    if len(own) > 1 and own[-1] in _PHASE_DIRECTIONS:
        # HCP's REST1a_PA goes into REST1 and REST.
        stems = own[0], re.sub(r"(?<=\d)\D$", "", own[0]), re.sub(r"\d+\D?$", "", own[0])
        wholes |= {(*session, stem, *own[1:-1]) for stem in stems}
    elif len(own) == 1 and (numbered := re.fullmatch(r"(task-\D+)\d\d", own[0])):
        # DCAN's task-rest01 goes into task-rest.
        wholes.add((*session, numbered[1]))
    return sorted(wholes)


def _is_join(whole: Scan, parts: Sequence[Scan]) -> bool:
    missing = {word for part in parts for word in run_key(part.run)} - set(run_key(whole.run))
    numbered = any(word.startswith(_NUMBERED) for word in missing)
    is_hcp = bool(missing & _PHASE_DIRECTIONS)
    if not all(scan.knows_frames for scan in (whole, *parts)):
        return is_hcp or numbered or len(parts) > 1
    length, lengths = whole.frames.length, [part.frames.length for part in parts]
    if is_hcp:
        return length > min(lengths)
    adds_up = len(parts) > 1 and abs(length - sum(lengths)) <= _LOST_SHARE * sum(lengths)
    return adds_up or (numbered and length >= 2 * (1 - _LOST_SHARE) * min(lengths))


def distinct_data(scans: Iterable[Scan]) -> Iterator[Scan]:
    """The scans, which refuse to load if they hold frames that another of them does.

    Nothing is read for the purpose: marks come from headers, and from data as they are loaded.
    """
    return map(_SeenMarks().checking, _one_version(scans))


def _one_version(scans: Iterable[Scan]) -> Iterator[Scan]:
    """Echoes and reconstructions of one run differ in their values, and share their noise."""
    firsts: dict[tuple[str, Words], Scan] = {}
    for scan in scans:
        if scan.kind == "labels":  # Keys are no data, whatever the statistic.
            scan.require("series", "maps")
        if (key := (scan.subject, acquisition_key(scan.run))) not in firsts:
            firsts[key] = scan.described()
        elif run_key(firsts[key].run) != run_key(scan.run):
            raise HatoolsError(
                f"{firsts[key]} and {scan} are versions of one acquisition, which would count "
                f"twice. Keep one echo or reconstruction, or tell them apart with {option('manifest')}."
            )
        yield scan


class _SeenMarks:
    """The marks of the scans so far (see `origin.py`), by the keys that they are made of."""

    def __init__(self) -> None:
        self.holders: dict[str, Holders] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A scan that is sent to a worker does not take the whole cohort along."""
        return _SeenMarks, ()

    def checking(self, scan: Scan) -> Scan:
        """The scan, which compares its mark with the others' as soon as that is known."""
        scan = scan.marked()
        described, first = scan.described(), scan.origin
        assert first is not None
        inherited = first.known is not None

        def enter() -> str | None:
            self.add(described, first.mark)
            return first.known

        origin = Origin(first.name, enter()) if inherited else Origin(first.name, find=enter)

        def load() -> np.ndarray:
            values = scan.load()
            # A copy that has lost its header is known by what it holds, and not by its origin.
            self.add(described, scan.mark_of(values) if inherited else first.mark)
            origin.settle(first.mark)
            return values

        return replace(scan, origin=origin, load=load)

    def add(self, scan: Scan, mark: str) -> None:
        keys, entry = keys_of(mark), ((scan, mark),)
        with self.lock:
            added: dict[str, Holders] = dict.fromkeys(keys, entry)
            for key in self.holders.keys() & keys.keys():
                others = tuple(held for held in self.holders[key] if held[0] is not scan)
                for other, theirs in others:
                    _refuse_overlap(scan, other, keys_of(theirs)[key] - keys[key])
                added[key] = others + entry
            self.holders |= added


def _overlap(scan: Scan, other: Scan, shift: int = 0) -> bool:
    ours, theirs = scan.frames, other.frames
    return ours.start + shift < theirs.stop and theirs.start < ours.stop + shift


def _refuse_overlap(scan: Scan, other: Scan, shift: int) -> None:
    if _overlap(scan, other, shift):
        first, second = (
            f"{s.sources[0] if s.sources else 'a scan'} (subject '{s.subject}', run '{s.run}')"
            for s in sorted((scan, other), key=lambda s: s.sort_key)
        )
        whole = not (scan.knows_frames and other.knows_frames) or scan.frames == other.frames
        what = (
            "the same data"
            if whole
            else "some of the same data, as a concatenation and its part do"
        )
        raise HatoolsError(
            f"{first} and {second} come from {what}, which would count twice. Leave one out, or "
            f"correct the {option('manifest')} or {option('pattern')} that names them."
        )
