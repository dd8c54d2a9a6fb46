"""Objects, lists and watch events as bytes, in the format that the client asked for.

Plain JSON is joined from the stored bytes. Every other format decodes them first.
"""

import base64
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, partial

import msgspec

from apiserver.cacher.history import Notice
from apiserver.cacher.records import Record
from apiserver.cacher.watch import Bookmark
from apiserver.codec import json, yaml
from apiserver.endpoints import compression, lists
from apiserver.endpoints.messages import JSON, Request, Response
from apiserver.endpoints.negotiation import (
    METADATA,
    METADATA_LIST,
    PLAIN_JSON,
    PROTOBUF,
    TABLE,
    YAML,
    Format,
    Offer,
    negotiate,
)
from apiserver.endpoints.protobuf_records import ProtobufRecords, encode_object, frame
from apiserver.endpoints.tables import Tabulator
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.registry import tables
from apiserver.registry.client import as_object
from apiserver.registry.collection import Collection

_PROTOBUF_STREAM = PROTOBUF + ";stream=watch"
# An object of this size can take a twentieth of a second to write as YAML.
_LARGE_OBJECT_BYTES = 32 * 1024
# A custom resource may have thousands.
_MANY_COLUMNS = 50
# Python 3.11 is slow to look up a member of an enum.
_CUSTOM, _BUILT_IN = Offer.CUSTOM, Offer.BUILT_IN


class _Head(msgspec.Struct):
    metadata: msgspec.Raw


_read_head = msgspec.json.Decoder(_Head).decode


def _size_of(answer: Record | Object) -> int:
    return len(answer.value if isinstance(answer, Record) else json.encode(answer))


def serialise(form: Format, value: Object) -> bytes:
    if form.media == YAML:
        return yaml.encode(json.deep_copy(value))
    if form.media == PROTOBUF:
        return encode_object(value)
    return (msgspec.json.format(json.encode(value)) if form.pretty else json.encode(value)) + b"\n"


def encode(request: Request, media: str, value: Object, status: int = 200) -> Response:
    """For pages that have one media type, whatever was asked for."""
    return Response(status, serialise(_format_or_json(request)._replace(media=media), value), media)


def failure(request: Request, error: ApiError) -> Response:
    if request.audit:
        request.audit.answer = error.status()
        request.audit.items = None
    form = _format_or_json(request)
    response = Response(error.code, serialise(form, error.status()), form.media, refusal=error.message)
    if error.retry_after:
        response.headers.append(("Retry-After", str(error.retry_after)))
    return response


def _format_or_json(request: Request) -> Format:
    try:
        return negotiate(request, Offer.UNSHAPED)
    except ApiError:
        return PLAIN_JSON


class Presenter:
    """Made before a request does anything, so that a write whose answer cannot be given is refused first."""

    def __init__(self, request: Request, collection: Collection) -> None:
        self._request = request
        self._collection = collection
        form = negotiate(request, _CUSTOM if collection.resource.is_custom else _BUILT_IN)
        self._format = form
        self._large_bytes = _LARGE_OBJECT_BYTES
        if form.shape == TABLE:
            self._table = Tabulator(request, collection, form.shape_version)
            if self._table.width > _MANY_COLUMNS:
                self._large_bytes = 0

    def one(self, answer: Record | Object, status: int = 200) -> Response:
        if self._request.audit:
            self._request.audit.answer = answer
        form = self._format
        if form is PLAIN_JSON and isinstance(answer, Record):
            response = Response(status, answer.json(b"\n"))
            is_large = len(response.body) > compression.THRESHOLD_BYTES
            return compression.compress(self._request, response) if is_large else response
        # A list's shape is refused for one object, and that must happen before the answer begins.
        may_be_slow = form != PLAIN_JSON and form.shape != METADATA_LIST
        size = _size_of(answer) if may_be_slow else 0
        if size > self._large_bytes:
            response = Response(status, b"", form.media, pieces=self._later(answer), needs_thread=True)
        else:
            response = Response(status, self._encoded(answer), form.media)
            size = len(response.body)
        return compression.compress(self._request, response) if size > compression.THRESHOLD_BYTES else response

    def is_slow(self, records: Iterable[Record]) -> bool:
        """Whether one of these alone would hold up the event loop in this format."""
        return self._format != PLAIN_JSON and any(len(record.value) > self._large_bytes for record in records)

    def many(self, records: list[Record], metadata: Object) -> Response:
        media, shape, version, pretty = self._format
        resource = self._collection.resource
        if shape == METADATA:
            raise errors.not_acceptable(f"you requested {METADATA}, but the requested object is a list")
        if resource.is_custom and not shape:
            metadata = {"continue": "", **metadata}
        envelope: Object = {"kind": shape or resource.list_kind, "apiVersion": version or resource.api_version}
        envelope["metadata"] = metadata
        if self._request.audit:
            self._request.audit.answer = {**envelope, "kind": resource.list_kind, "apiVersion": resource.api_version}
            self._request.audit.items = records
        if shape == TABLE:
            envelope["columnDefinitions"] = self._table.columns()
        if shape == METADATA_LIST and not records:
            return Response(200, serialise(self._format, {**envelope, "items": None}), media)
        if self._format == PLAIN_JSON:
            return lists.from_stored_bytes(self._request, envelope, self._item_start, records)
        key = "rows" if shape == TABLE else "items"
        batch_bytes = lists.DECODED_BYTES
        if media == PROTOBUF:
            write = partial(lists.as_protobuf, envelope, self._protobuf.items)
        elif media == YAML:
            write = partial(lists.as_yaml, envelope, key, self._items)
            batch_bytes = lists.YAML_BYTES
        else:
            write = partial(lists.as_pretty_json if pretty else lists.as_json, envelope, key, self._items)
        if not self.is_slow(records):
            return lists.respond(self._request, media, records, batch_bytes, write)
        response = lists.respond(self._request, media, records, min(batch_bytes, self._large_bytes), write)
        response.needs_thread = True
        return response

    def watch_content_type(self) -> str:
        if self._format.media == YAML:
            raise errors.not_acceptable(
                f"only the following media types are accepted: {JSON};stream=watch, {_PROTOBUF_STREAM}"
            )
        return _PROTOBUF_STREAM if self._format.media == PROTOBUF else JSON

    @property
    def shared_view(self) -> Hashable:
        """Watchers with the same one get the same bytes for an event. None for a table, which differs for each."""
        return None if self._format.shape == TABLE else (self._collection.resource.api_version, self._format)

    def events(self, notices: list[Notice]) -> bytes:
        media, shape, _, _ = self._format
        if media == JSON and not shape:
            return b"".join([b'{"type":"%b","object":%b}\n' % (type_.encode(), each.json()) for type_, each in notices])
        if media == PROTOBUF and shape != METADATA_LIST:
            frame = self._protobuf.frame
            return b"".join([frame(type_, record) for type_, record in notices])
        return b"".join([self._event(type_, self._shaped(record.decode())) for type_, record in notices])

    def bookmark(self, bookmark: Bookmark) -> bytes:
        resource = self._collection.resource
        blank: Object = {"metadata": {"resourceVersion": str(bookmark.revision)}}
        if bookmark.ends_initial_events:
            blank["metadata"]["annotations"] = {"k8s.io/initial-events-end": "true"}
            if self._collection.context.release.minor < 34 and self._format.media != PROTOBUF:
                blank["metadata"]["annotations"]["kubernetes.io/initial-events-list-blueprint"] = self._empty_list()
        if not resource.is_custom:
            blank = self._collection.strategy.decoding.normalise(blank)
        named = {"kind": resource.kind, "apiVersion": resource.api_version, **blank}
        return self._event("BOOKMARK", self._shaped(named))

    def _empty_list(self) -> str:
        """The list into which a client may gather the initial events, in base64."""
        resource = self._collection.resource
        _, shape, shape_version, _ = self._format
        kind, api_version = resource.list_kind, resource.api_version
        if shape:
            kind, api_version = METADATA_LIST if shape == METADATA else shape, shape_version
        empty = json.encode({"kind": kind, "apiVersion": api_version, "metadata": {}, "items": None})
        return base64.b64encode(empty + b"\n").decode()

    def watch_error(self, error: ApiError) -> bytes:
        return self._event("ERROR", error.status())

    @cached_property
    def _protobuf(self) -> ProtobufRecords:
        return ProtobufRecords(self._collection, self._format.shape_version)

    @property
    def _item_start(self) -> bytes:
        """How a list's item begins, with a place for its revision. Those of built-in kinds do not name their kind."""
        head = self._collection.head if self._collection.resource.is_custom else b'{"metadata":{'
        return head + b'"resourceVersion":"%d",'

    def _encoded(self, answer: Record | Object) -> bytes:
        form = self._format
        if form.media == PROTOBUF and form.shape != METADATA_LIST and isinstance(answer, Record):
            return self._protobuf.one(answer)
        return serialise(form, self._shaped(as_object(answer)))

    def _later(self, answer: Record | Object) -> Iterator[bytes]:
        yield self._encoded(answer)

    def _event(self, type_: str, obj: Object) -> bytes:
        if self._format.media == PROTOBUF:
            return frame(type_, encode_object(obj))
        return json.encode({"type": type_, "object": obj}) + b"\n"

    def _items(self, records: list[Record]) -> list[bytes]:
        if self._format.shape == TABLE:
            return [json.encode(self._table.row(record.decode())) for record in records]
        if self._format.shape:
            opening = json.encode({"kind": METADATA, "apiVersion": self._format.shape_version})[:-1]
            return [b'%b,"metadata":%b}' % (opening, _read_head(record.json()).metadata) for record in records]
        return [self._item_start % record.revision + record.value[record.offset :] for record in records]

    def _shaped(self, obj: Object) -> Object:
        _, shape, version, _ = self._format
        if not shape or (obj["kind"], obj["apiVersion"]) == ("Status", "v1"):
            return obj
        if shape == METADATA_LIST:
            raise errors.not_acceptable(f"you requested {METADATA_LIST}, but the requested object is not a list")
        return tables.metadata_only(obj, version) if shape == METADATA else self._table.table(obj)
