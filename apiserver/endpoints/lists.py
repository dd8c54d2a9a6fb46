"""A list's bytes in each media type, made a batch of records at a time."""

from collections.abc import Callable, Iterator
from itertools import chain

import msgspec

from apiserver.cacher.records import Record
from apiserver.codec import json, yaml
from apiserver.endpoints import compression
from apiserver.endpoints.messages import Request, Response
from apiserver.endpoints.protobuf_records import list_ends
from apiserver.meta import Object

# The stored bytes in a batch, by the work that each needs. A batch takes a few milliseconds at most, and between
# two of them others have their turn.
JOINED_BYTES = 256 * 1024
DECODED_BYTES = 64 * 1024
YAML_BYTES = 8 * 1024
Batches = Iterator[list[Record]]
# Gives a batch's items, each as JSON.
Items = Callable[[list[Record]], list[bytes]]


def from_stored_bytes(request: Request, envelope: Object, item_start: bytes, records: list[Record]) -> Response:
    """Plain JSON, which needs no decoding. Each item's head gives way to `item_start`, filled with its revision."""
    chunks = _spliced(envelope, item_start, records)
    first = next(chunks)
    is_whole = len(first) < JOINED_BYTES
    response = Response(200, first) if is_whole else Response(200, pieces=chain([first], chunks))
    return compression.compress(request, response) if len(first) > compression.THRESHOLD_BYTES else response


def _spliced(envelope: Object, item_start: bytes, records: list[Record]) -> Iterator[bytes]:
    """Only the last chunk is shorter than JOINED_BYTES."""
    pieces: list[bytes | memoryview] = [b'%b,"items":[' % json.encode(envelope)[:-1]]
    start = item_start
    later_start = b"," + item_start
    size = 0
    for record in records:
        rest = memoryview(record.value)[record.offset :]
        pieces.append(start % record.revision)
        pieces.append(rest)
        start = later_start
        size += len(rest)
        if size >= JOINED_BYTES:
            yield b"".join(pieces)
            pieces = []
            size = 0
    pieces.append(b"]}\n")
    yield b"".join(pieces)


def respond(
    request: Request, media: str, records: list[Record], batch_bytes: int, write: Callable[[Batches], Iterator[bytes]]
) -> Response:
    size = _size(records, enough=max(batch_bytes, compression.THRESHOLD_BYTES))
    if size <= batch_bytes:
        response = Response(200, b"".join(write(iter([records] if records else []))), media)
        size = len(response.body)
    else:
        response = Response(200, b"", media, pieces=write(_batches(records, batch_bytes)))
    return compression.compress(request, response) if size > compression.THRESHOLD_BYTES else response


def _size(records: list[Record], enough: int) -> int:
    """Counted only until it is more than enough, since to visit every record of a long list would hold others up."""
    size = 0
    for record in records:
        size += len(record.value)
        if size > enough:
            break
    return size


def _batches(records: list[Record], batch_bytes: int) -> Batches:
    start = 0
    size = 0
    for end, record in enumerate(records, 1):
        size += len(record.value)
        if size >= batch_bytes or end == len(records):
            yield records[start:end]
            start = end
            size = 0


def as_json(envelope: Object, key: str, items: Items, batches: Batches) -> Iterator[bytes]:
    before = b'%b,"%b":[' % (json.encode(envelope)[:-1], key.encode())
    batch: list[Record] | None = next(batches, [])
    while batch is not None:
        pieces = items(batch) or [b""]
        batch = next(batches, None)
        pieces[0] = before + pieces[0]
        if batch is None:
            pieces[-1] += b"]}\n"
        yield b",".join(pieces)
        before = b","


def as_pretty_json(envelope: Object, key: str, items: Items, batches: Batches) -> Iterator[bytes]:
    before = msgspec.json.format(json.encode({**envelope, key: []})).removesuffix(b"]\n}")
    closing = before + b"]\n}\n"
    for batch in batches:
        lines = b"\n" + b",\n".join(map(msgspec.json.format, items(batch)))
        yield before + lines.replace(b"\n", b"\n    ")
        before = b","
        closing = b"\n  ]\n}\n"
    yield closing


def as_yaml(envelope: Object, key: str, items: Items, batches: Batches) -> Iterator[bytes]:
    yield yaml.encode({name: value for name, value in envelope.items() if name < key})
    before = b"%b:\n" % key.encode()
    for batch in batches:
        yield before + yaml.encode([msgspec.json.decode(item) for item in items(batch)])
        before = b""
    if before:
        yield b"%b: []\n" % key.encode()
    if rest := {name: value for name, value in envelope.items() if name > key}:
        yield yaml.encode(rest)


def as_protobuf(envelope: Object, items: Items, batches: Batches) -> Iterator[bytes]:
    # The envelope gives the whole list's length, so nothing can be sent until every item is encoded.
    groups: list[list[bytes]] = [[]]
    size = 0
    group_size = 0
    for batch in batches:
        if group_size > JOINED_BYTES:
            groups.append([])
            group_size = 0
        pieces = items(batch)
        groups[-1] += pieces
        added = sum(map(len, pieces))
        size += added
        group_size += added
        yield b""
    opening, closing = list_ends(envelope, size)
    groups[0].insert(0, opening)
    groups[-1].append(closing)
    yield from map(b"".join, groups)
