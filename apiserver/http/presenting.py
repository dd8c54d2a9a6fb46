"""Objects, lists and watch events as bytes, in the format that the client asked for.

Plain JSON is joined from the stored bytes. Every other format decodes them first.
"""

import asyncio
from collections.abc import AsyncGenerator

import msgspec

from apiserver.cacher.records import Record
from apiserver.cacher.watch import Bookmark, Notice
from apiserver.codec import json
from apiserver.http.messages import JSON, Request, Response
from apiserver.http.negotiation import METADATA, METADATA_LIST, TABLE, YAML, Format, negotiate
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.registry import tables
from apiserver.registry.client import as_object
from apiserver.registry.collection import Collection

# A list goes out in pieces of about this size, so that a long one holds little memory and holds up nobody.
CHUNK_BYTES = 256 * 1024
_INCLUDE_OBJECT = ("None", "Metadata", "Object")
_HUMAN_AGENTS = ("curl", "Wget", "Mozilla")


def encode(request: Request, media: str, value: Object, status: int = 200) -> Response:
    if media == YAML:
        from apiserver.codec import yaml

        return Response(status, yaml.encode(value), YAML)
    return _json_response(request, json.encode(value), status)


def failure(request: Request, error: ApiError) -> Response:
    try:
        media = negotiate(request).media
    except ApiError:
        media = JSON
    response = encode(request, media, error.status(), error.code)
    if error.retry_after:
        response.headers.append(("Retry-After", str(error.retry_after)))
    return response


def _is_pretty(request: Request) -> bool:
    if "pretty" in request.query:
        return request.query["pretty"].lower() in ("1", "t", "true")
    return request.headers.get("user-agent", "").startswith(_HUMAN_AGENTS)


def _json_response(request: Request, body: bytes, status: int) -> Response:
    return Response(status, (msgspec.json.format(body) if _is_pretty(request) else body) + b"\n")


class Presenter:
    """Made before a request does anything, so that a write whose answer cannot be given is refused first."""

    def __init__(self, request: Request, collection: Collection) -> None:
        self._request, self._collection = request, collection
        self._format: Format = negotiate(request)
        self._include = request.query.get("includeObject") or "Metadata"
        self._columns_sent = False
        if self._format.shape == TABLE and self._include not in _INCLUDE_OBJECT:
            raise errors.bad_request(
                f"includeObject must be one of {', '.join(_INCLUDE_OBJECT)}, not {quote(self._include)}"
            )

    def one(self, answer: Record | Object, status: int = 200) -> Response:
        if isinstance(answer, Record) and self._format == Format():
            return _json_response(self._request, answer.json(), status)
        return encode(self._request, self._format.media, self._shaped(as_object(answer)), status)

    def many(self, records: list[Record], metadata: Object) -> Response:
        shape, version, resource = self._format.shape, self._format.shape_version, self._collection.resource
        if shape == METADATA:
            raise errors.not_acceptable(f"you requested {METADATA}, but the requested object is a list")
        envelope: Object = {
            "kind": shape or resource.list_kind,
            "apiVersion": version or resource.api_version,
        }
        envelope["metadata"] = metadata
        if shape == TABLE:
            envelope["columnDefinitions"] = self._columns()
        key = "rows" if shape == TABLE else "items"
        if self._format.media != JSON:
            items = [msgspec.json.decode(self._item(record)) for record in records]
            return encode(self._request, self._format.media, {**envelope, key: items})
        opening = b'%b,"%b":[' % (json.encode(envelope)[:-1], key.encode())
        if len(records) < 100 and sum(len(record.value) for record in records) < CHUNK_BYTES:
            return _json_response(self._request, opening + b",".join(map(self._item, records)) + b"]}", 200)
        return Response(200, chunks=self._chunks(opening, records))

    def watch_content_type(self) -> str:
        if self._format.media != JSON:
            raise errors.not_acceptable(f"a watch cannot be sent as {self._format.media}")
        return JSON

    def events(self, notices: list[Notice]) -> bytes:
        if self._format.shape:
            return b"".join(self._event(type_, self._shaped(record.decode())) for type_, record in notices)
        return b"".join([b'{"type":"%b","object":%b}\n' % (type_.encode(), record.json()) for type_, record in notices])

    def bookmark(self, bookmark: Bookmark) -> bytes:
        resource = self._collection.resource
        metadata: Object = {"resourceVersion": str(bookmark.revision)}
        if bookmark.ends_initial_events:
            metadata["annotations"] = {"k8s.io/initial-events-end": "true"}
        blank = (
            {"metadata": metadata} if resource.is_custom else self._collection.rules.normalise({"metadata": metadata})
        )
        return self._event(
            "BOOKMARK", self._shaped({"kind": resource.kind, "apiVersion": resource.api_version, **blank})
        )

    def watch_error(self, error: ApiError) -> bytes:
        return self._event("ERROR", error.status())

    def _event(self, type_: str, obj: Object) -> bytes:
        return json.encode({"type": type_, "object": obj}) + b"\n"

    async def _chunks(self, opening: bytes, records: list[Record]) -> AsyncGenerator[bytes]:
        plain = not self._format.shape and not self._collection.resource.is_custom
        item = Record.json_item if plain else self._item
        pieces, size = [opening], 0
        for index, record in enumerate(records):
            pieces += (b"," if index else b"", item(record))
            size += len(record.value)
            if size > CHUNK_BYTES:
                yield b"".join(pieces)
                pieces, size = [], 0
                await asyncio.sleep(0)
        yield b"".join([*pieces, b"]}\n"])

    def _item(self, record: Record) -> bytes:
        if self._format.shape == TABLE:
            return json.encode(self._row(record.decode()))
        if self._format.shape:
            return json.encode(tables.metadata_only(record.decode(), self._format.shape_version))
        return record.json() if self._collection.resource.is_custom else record.json_item()

    def _shaped(self, obj: Object) -> Object:
        shape, version = self._format.shape, self._format.shape_version
        if not shape or (obj["kind"], obj["apiVersion"]) == ("Status", "v1"):
            return obj
        if shape == METADATA_LIST:
            raise errors.not_acceptable(f"you requested {METADATA_LIST}, but the requested object is not a list")
        if shape == METADATA:
            return tables.metadata_only(obj, version)
        metadata = {key: value for key, value in obj["metadata"].items() if key == "resourceVersion"}
        table = {"kind": TABLE, "apiVersion": version, "metadata": metadata}
        return {
            **table,
            "columnDefinitions": self._columns(),
            "rows": [self._row(obj)] if "name" in obj["metadata"] else [],
        }

    def _columns(self) -> list[Object] | None:
        """A watch sends them with its first event only."""
        sent, self._columns_sent = self._columns_sent, True
        return None if sent else [column.definition() for column in self._collection.rules.columns]

    def _row(self, obj: Object) -> Object:
        return tables.row(self._collection.rules, obj, self._include, self._format.shape_version)
