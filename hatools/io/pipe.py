"""The stream that commands pass to each other.

After `MAGIC` come messages: eight bytes of length, then JSON. A scan's message is followed by
its float32 values, column after column. A last message counts the scans; a stream without it
was cut short, and its reader fails.

Each length, JSON text and array is followed by eight bytes of checksum. That covers the whole
stream so far, so nothing can be changed, lost, repeated or moved. Version 1 has no checksums.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_64

from hatools.core.scan import Scan
from hatools.errors import HatoolsError
from hatools.io.disk.files import reading, stored_order, values_of
from hatools.io.metadata.header import header_of, scan_from_header, to_json
from hatools.runtime.checksum import bytes_of
from hatools.runtime.resources import require_memory
from hatools.space.layout import Record, Space, space_from_record

SIGNATURE = b"\x89HATOOL"
MAGIC, _MAGIC_1 = SIGNATURE + b"2", SIGNATURE + b"1"
_LONGEST_MESSAGE = 1 << 28
"""Hundreds of times a whole brain's space. A longer length is damage."""
_PIPE_BYTES = 1 << 20
"""The most that Linux gives an ordinary user by default."""
# Data are summed in pieces that are still in the processor's cache from being copied.
_PIECE_BYTES = 1 << 19


def _pieces(array: np.ndarray) -> list[memoryview]:
    data = bytes_of(array)
    return [data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)]


def write(scans: Iterable[Scan], stream: BinaryIO) -> None:
    # Linux's default pipe holds 64 kB, which costs a context switch for every 14 grayordinates.
    with suppress(AttributeError, OSError):
        fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    state = xxh3_64(MAGIC)

    def sealed(data: bytes) -> bytes:
        state.update(data)
        return data + state.digest()

    def send(message: Record) -> None:
        text = to_json(message).encode()
        stream.write(sealed(len(text).to_bytes(8, "little")) + sealed(text))

    stream.write(MAGIC)
    sent: dict[str, Space | None] = {}
    count = 0
    for scan in scans:
        data = stored_order(values_of(scan))
        message = {"header": header_of(scan), "sources": [os.path.abspath(s) for s in scan.sources]}
        if scan.excluded:
            message["excluded"] = sorted(scan.excluded)
        # A space is sent when it differs from that of the scan before.
        spaces = {"space": scan.space, "targets": scan.targets}
        send(message | {k: own and own.record() for k, own in spaces.items() if own != sent.get(k)})
        for piece in _pieces(data):
            stream.write(piece)
            state.update(piece)
        stream.write(state.digest())
        stream.flush()
        sent, count = spaces, count + 1
        del data, piece
    send({"end": count})
    stream.flush()


class _Receiver:
    """Reads one command's output, and checks it as it comes."""

    def __init__(self, stream: BinaryIO, name: str, magic: bytes) -> None:
        if magic not in (MAGIC, _MAGIC_1):
            raise HatoolsError(f"{name}: is damaged, or is the output of a later hatools.")
        self.stream, self.name = stream, name
        self.state = xxh3_64(magic) if magic == MAGIC else None

    def message(self) -> Record:
        if (length := int.from_bytes(self._take(8), "little")) > _LONGEST_MESSAGE:
            raise ValueError("a message is too long")
        return dict(json.loads(self._take(length)))

    def fill(self, values: np.ndarray) -> None:
        for piece in _pieces(values):
            if self.stream.readinto(piece) != len(piece):  # type: ignore[attr-defined]
                raise self._cut_short()
            if self.state:
                self.state.update(piece)
        self._take(0)

    def _take(self, count: int) -> bytes:
        """Some bytes, and then the checksum that follows them."""
        data = self.stream.read(count)
        # After a command that failed, the next one's output may start.
        if len(data) < count or data in (MAGIC, _MAGIC_1):
            raise self._cut_short()
        if self.state:
            self.state.update(data)
            if (found := self.stream.read(8)) != self.state.digest():
                raise self._cut_short() if len(found) < 8 else self._damaged()
        return data

    def _damaged(self) -> HatoolsError:
        return HatoolsError(
            f"{self.name}: is damaged: it fails its checksum. A command before this one may have "
            "failed, or sent its messages into the pipe with 2>&1 or |&."
        )

    def _cut_short(self) -> HatoolsError:
        return HatoolsError(
            f"{self.name}: ended without its end mark, so the command before this one failed or "
            "was stopped. Nothing was written."
        )


class _Payload:
    """A scan's values. They are read when asked for, so that no one holds them longer than needed."""

    def __init__(self, receiver: _Receiver) -> None:
        self.receiver = receiver
        self.unread: tuple[int, int] | None = None
        self.values: np.ndarray | None = None

    def fetch(self) -> None:
        if self.unread:
            values, self.unread = np.empty(self.unread[::-1], "<f4"), None
            self.receiver.fill(values)
            self.values = values

    def __call__(self) -> np.ndarray:
        self.fetch()
        values, self.values = self.values, None
        assert values is not None, "a scan from a pipe can be loaded once"
        return values.T


def read(stream: BinaryIO, name: str, magic: bytes = MAGIC) -> Iterator[Scan]:
    """The scans of a stream whose `magic` has been read, and of any streams that follow it."""
    while magic:
        if not magic.startswith(SIGNATURE):
            raise HatoolsError(
                f"{name}: has something other than a command's output after its end mark. "
                "Give files as arguments, and keep messages out of the pipe."
            )
        yield from _scans(_Receiver(stream, name, magic))
        magic = stream.read(len(MAGIC))


def _scans(receiver: _Receiver) -> Iterator[Scan]:
    space: Space | None = None
    targets: Space | None = None
    name, count = receiver.name, 0
    shared_set = lru_cache(maxsize=1)(frozenset[str])  # So that a cohort's scans hold one copy.
    while True:
        with reading(name, "the output of a hatools command"):
            message = receiver.message()
            if "end" in message:
                if message["end"] != count:
                    raise ValueError("its end mark is out of place")
                return
            space = space_from_record(message["space"]) if "space" in message else space
            if "targets" in message:
                targets = message["targets"] and space_from_record(message["targets"])
            if space is None:
                raise ValueError("its first scan has no space")
            payload = _Payload(receiver)
            sources = tuple(map(str, message["sources"]))
            scan = scan_from_header(message["header"], space, payload, sources, targets)
            scan = replace(scan, excluded=shared_set(tuple(message.get("excluded", ()))))
        require_memory(4 * scan.shape[0] * scan.shape[1], f"{name}: {scan}", "Is it damaged?")
        payload.unread = scan.shape
        yield scan
        payload.fetch()
        count += 1
