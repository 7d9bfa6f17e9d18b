"""The stream that commands pass to each other.

After `MAGIC` come messages: eight bytes of length, then JSON. A scan's message is followed by
its float32 values, column after column. A last message counts the scans; a stream without it
was cut short, and its reader fails.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from hatools.errors import HatoolsError
from hatools.io.files import reading, stored_order
from hatools.io.header import header_of, scan_from_header, to_json
from hatools.resources import require_memory
from hatools.scan import Scan
from hatools.space.layout import Record, Space, space_from_record

MAGIC = b"\x89HATOOL1"
_LONGEST_MESSAGE = 1 << 28
_PIPE_BYTES = 1 << 20


def write(scans: Iterable[Scan], stream: BinaryIO) -> None:
    # Linux's default pipe holds 64 kB, which costs a context switch for every 14 grayordinates.
    with suppress(AttributeError, OSError):
        fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def send(message: Record) -> None:
        text = to_json(message).encode()
        stream.write(len(text).to_bytes(8, "little") + text)

    stream.write(MAGIC)
    space, count = None, 0
    for scan in scans:
        data = stored_order(scan.load())
        message = {"header": header_of(scan), "sources": [os.path.abspath(s) for s in scan.sources]}
        send(message if scan.space == space else {**message, "space": scan.space.record()})
        stream.write(data.data)
        stream.flush()
        space, count = scan.space, count + 1
        del data
    send({"end": count})
    stream.flush()


class _Payload:
    """A scan's values. They are read when asked for, so that no one holds them longer than needed."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.stream, self.name = stream, name
        self.unread: tuple[int, int] | None = None
        self.values: np.ndarray | None = None

    def fetch(self) -> None:
        if self.unread:
            self.values, self.unread = np.empty(self.unread[::-1], "<f4"), None
            if self.stream.readinto(self.values.data) != self.values.nbytes:  # type: ignore[attr-defined]
                raise _cut_short(self.name)

    def __call__(self) -> np.ndarray:
        self.fetch()
        values, self.values = self.values, None
        assert values is not None, "a scan from a pipe can be loaded once"
        return values.T


def _cut_short(name: str) -> HatoolsError:
    return HatoolsError(
        f"{name}: ended without its end mark, so the command before this one failed or was "
        "stopped. Nothing was written."
    )


def read(stream: BinaryIO, name: str) -> Iterator[Scan]:
    """The scans of a stream whose `MAGIC` has been read, and of any streams that follow it."""
    space: Space | None = None
    count = 0
    while True:
        with reading(name, "the output of a hatools command"):
            message = _receive(stream, name)
            if "end" in message:
                following = stream.read(len(MAGIC))
                if message["end"] != count or following not in (b"", MAGIC):
                    raise ValueError("its end mark is out of place")
                if not following:
                    return
                count = 0
                continue
            space = space_from_record(message["space"]) if "space" in message else space
            if space is None:
                raise ValueError("its first scan has no space")
            payload = _Payload(stream, name)
            sources = tuple(map(str, message["sources"]))
            scan = scan_from_header(message["header"], space, payload, sources)
        require_memory(4 * scan.shape[0] * scan.shape[1], f"{name}: {scan}", "Is it damaged?")
        payload.unread = scan.shape
        yield scan
        payload.fetch()
        count += 1


def _receive(stream: BinaryIO, name: str) -> Record:
    prefix = stream.read(8)
    length = int.from_bytes(prefix, "little")
    if prefix == MAGIC or len(prefix) < 8:
        raise _cut_short(name)
    if length > _LONGEST_MESSAGE:
        raise ValueError("a message is too long")
    text = stream.read(length)
    if len(text) < length:
        raise _cut_short(name)
    return dict(json.loads(text))
