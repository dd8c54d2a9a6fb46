"""GET, LIST and WATCH: from a client's options to a read of the cacher."""

import base64
from random import SystemRandom

import msgspec

from apiserver.cacher import reads
from apiserver.cacher.records import Record
from apiserver.cacher.states import Source
from apiserver.cacher.watch import Watch
from apiserver.client.objects import key_of
from apiserver.codec import json
from apiserver.meta import Object, errors
from apiserver.meta.options import ListOptions, parse_revision, refuse_options
from apiserver.registry.calls import Call
from apiserver.storage.protocol import CompactedError, Entry
from apiserver.turns import give_way

# A watch with no timeout of its own ends at a random moment in this span, so that clients do not all return at once.
WATCH_SECONDS = (1800, 3600)
_TOKEN_VERSION = "meta.k8s.io/v1"
# In a continue token, this revision means "whatever is newest".
_NEWEST = -1


class Items(msgspec.Struct):
    records: list[Record]
    metadata: Object
    source: Source


class _Token(msgspec.Struct):
    v: str
    rv: int
    start: str


async def get(call: Call, resource_version: str = "") -> tuple[Record | None, Source]:
    collection = call.collection
    if collection.before_first_use:
        await collection.before_first_use()
    key = collection.key(call.namespace, call.name)
    if not collection.resource.is_stored:
        return next((record for record in await _computed(call) if record.key == key), None), Source.STORAGE
    record, source = await reads.get(collection.cacher, key, parse_revision(resource_version))
    return await collection.show_one(record) if record and collection.converts else record, source


async def select(call: Call, options: ListOptions) -> Items:
    refuse_options("ListOptions", options.problems())
    if call.collection.before_first_use:
        await call.collection.before_first_use()
    collection = call.collection
    selection = collection.selection(call.namespace, options.labels, options.fields)
    if not collection.resource.is_stored:
        return Items(list(filter(selection.matches, await _computed(call))), {}, Source.STORAGE)
    read = _read(options, selection.prefix)
    try:
        listing, source = await reads.select(collection.cacher, selection, read)
    except CompactedError:
        if not options.continue_token:
            raise
        error = errors.expired(
            "The provided continue parameter is too old: storage no longer has that revision. "
            "List again from the start, or go on with the token in this answer and accept an inconsistent list."
        )
        error.metadata = {"continue": _encode_token(_NEWEST, read.after, selection.prefix)}
        raise error from None
    metadata: Object = {"resourceVersion": str(listing.revision)}
    if listing.remaining:
        metadata["continue"] = _encode_token(listing.revision, listing.records[-1].key, selection.prefix)
        if not selection.is_selective:
            metadata["remainingItemCount"] = listing.remaining
    return Items(await collection.show(listing.records), metadata, source)


async def watch(call: Call, options: ListOptions) -> Watch:
    refuse_options("ListOptions", options.problems())
    if call.collection.before_first_use:
        await call.collection.before_first_use()
    revision = parse_revision(options.resource_version)
    initial_events = not revision if options.send_initial_events is None else options.send_initial_events
    opened = Watch(
        call.collection.cacher,
        call.collection.selection(call.namespace, options.labels, options.fields),
        revision=revision,
        initial_events=initial_events,
        mark_initial_end=initial_events and options.bookmarks and call.collection.context.release.has("WatchList"),
        bookmarks=options.bookmarks,
        seconds=options.timeout_seconds if options.timeout_seconds > 0 else SystemRandom().uniform(*WATCH_SECONDS),
    )
    await opened.start()
    return opened


async def _computed(call: Call) -> list[Record]:
    collection = call.collection
    records: list[Record] = []
    for obj in await collection.strategy.computed(call.namespace, call.name):
        records.append(collection.record_of(Entry(collection.key(*key_of(obj)), json.encode(obj), 0)))
        await give_way()
    return records


def _read(options: ListOptions, prefix: str) -> reads.Read:
    limit = max(options.limit, 0)
    if not options.continue_token:
        revision = parse_revision(options.resource_version)
        exact = bool(revision) and (options.match == "Exact" or (not options.match and limit > 0))
        return reads.Read(revision=revision, exact=exact, limit=limit)
    if options.resource_version not in ("", "0"):
        raise errors.bad_request(
            "a continue token has its own revision, so a resource version is not allowed beside it"
        )
    token = _decode_token(options.continue_token)
    after = prefix + token.start.removeprefix("/").removesuffix("\0")
    return reads.Read(revision=token.rv if token.rv > 0 else None, exact=token.rv > 0, after=after, limit=limit)


def _encode_token(revision: int, last_key: str, prefix: str) -> str:
    token = _Token(_TOKEN_VERSION, revision, last_key.removeprefix(prefix) + "\0")
    return base64.urlsafe_b64encode(json.encode(token)).decode().rstrip("=")


def _decode_token(text: str) -> _Token:
    try:
        token = msgspec.json.decode(base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True), type=_Token)
    except (ValueError, RecursionError):
        raise errors.bad_request("invalid continue token: it is not one that a list gave out") from None
    segments = set(token.start.removeprefix("/").split("/"))
    if token.v != _TOKEN_VERSION or not 0 < abs(token.rv) < 2**63 or segments & {"", ".", ".."}:
        raise errors.bad_request("invalid continue token: its version, revision or start is not valid")
    return token
