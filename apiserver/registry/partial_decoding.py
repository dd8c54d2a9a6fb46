"""Decodes a stored object without the parts that the server's own readers have no use for."""

from typing import Any, TypedDict, cast

import msgspec

from apiserver.cacher.records import Record
from apiserver.catalog.resources import Resource
from apiserver.meta import Object


class _Lifetime(TypedDict, total=False):
    name: Any
    namespace: Any
    uid: Any
    ownerReferences: Any
    finalizers: Any
    deletionTimestamp: Any


class _Metadata(_Lifetime, total=False):
    """All of ObjectMeta but managedFields."""

    generateName: Any
    selfLink: Any
    generation: Any
    creationTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any


class _OnlyLifetime(TypedDict):
    metadata: _Lifetime


class _SpecAndStatus(TypedDict, total=False):
    apiVersion: Any
    kind: Any
    metadata: _Metadata
    spec: Any
    status: Any


_decode_lifetime = msgspec.json.Decoder(_OnlyLifetime).decode
_decode_spec_and_status = msgspec.json.Decoder(_SpecAndStatus).decode


def metadata_only(record: Record) -> Object:
    """With only the metadata that says how long the object lives."""
    return _with_version(cast(Object, _decode_lifetime(record.value)), record)


def without_managed_fields(resource: Resource, record: Record) -> Object:
    """They are half of an object's cost to decode and to keep. An update that leaves them out keeps the stored ones."""
    # A built-in kind with a status has no fields but these, so the decoder can skip the managers without reading them.
    if not resource.is_custom and "status" in resource.subresources:
        return _with_version(cast(Object, _decode_spec_and_status(record.value)), record)
    obj = record.decode()
    obj["metadata"].pop("managedFields", None)
    return obj


def _with_version(obj: Object, record: Record) -> Object:
    obj["metadata"]["resourceVersion"] = str(record.revision)
    return obj
