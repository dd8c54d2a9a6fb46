import contextlib
import random

import pytest

from apiserver.catalog.builtin import schema_of_kind
from apiserver.catalog.normalise import normalise
from apiserver.catalog.resources import builtin_resources
from apiserver.catalog.scalars import MismatchError
from apiserver.catalog.schema import Form
from apiserver.codec import DecodeError, allow_deepest_nesting, json, protobuf
from apiserver.codec.protobuf.wire import delimited

POD = schema_of_kind("v1", "Pod")
DEFINITION = schema_of_kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
SAMPLES = {
    Form.STRING: ["a", "é" * 200, "x" * 20_000],
    Form.BOOLEAN: [True, False],
    Form.INT32: [0, 300, -1, 2**31 - 1],
    Form.INT64: [0, 2**40, -(2**63)],
    Form.DOUBLE: [0, 0.5, -3],
    Form.BYTES: ["AAH/"],
    Form.QUANTITY: ["100m", "1Gi"],
    Form.INT_OR_STRING: [0, 80, "http", ""],
    Form.TIME: ["2024-02-29T01:02:03Z", "1960-01-01T00:00:00Z"],
    Form.MICRO_TIME: ["2024-02-29T01:02:03.000456Z"],
    Form.JSON: [1, "a", {"b": [None]}],
    Form.RAW: [{"a": "<&>"}],
    Form.FIELDS: [{"f:a": {}}],
    Form.SCHEMA_OR_ARRAY: [{"type": "string"}, [{"type": "string"}]],
    Form.SCHEMA_OR_BOOL: [True, False, {"type": "string"}],
    Form.SCHEMA_OR_STRINGS: [["a"], {"type": "string"}],
}


def filled(schema, chance, path=()):
    """A value with every numbered field set, down to where a type contains itself."""
    if schema.form is Form.STRUCT:
        fields = {} if schema in path else schema.fields
        return {name: filled(field.schema, chance, (*path, schema)) for name, field in fields.items() if field.proto}
    if schema.items:
        item = filled(schema.items, chance, path)
        return [item] if schema.form is Form.LIST else {"key": item}
    return chance.choice(SAMPLES[schema.form])


def as_pod(content):
    return protobuf.envelope("v1", "Pod", content)


@pytest.mark.parametrize("resource", builtin_resources(), ids=lambda resource: f"{resource.name}.{resource.version}")
def test_every_field_survives_a_round_trip(resource):
    names = {"apiVersion": resource.api_version, "kind": resource.kind}
    obj = normalise(resource.schema, filled(resource.schema, random.Random(1)) | names)
    assert normalise(resource.schema, protobuf.decode(protobuf.encode(obj, resource.schema), resource.schema)) == obj


def test_unset_fields_are_written_unless_they_are_pointers():
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "a"}, "spec": {"replicas": 3}}
    metadata = b'\n\x01a\x12\x00\x1a\x00"\x00*\x002\x008\x00B\x00'
    content = b"\n\x11" + metadata + b"\x12\x02\x08\x03" + b"\x1a\x04\x08\x00\x12\x00"
    expected = b"k8s\0\n\x17\n\x0eautoscaling/v1\x12\x05Scale\x12\x1d" + content + b'\x1a\x00"\x00'
    assert protobuf.encode(scale, schema_of_kind("autoscaling/v1", "Scale")) == expected
    assert protobuf.type_of(expected) == ("autoscaling/v1", "Scale")


def test_embedded_json_is_escaped_as_go_escapes_it():
    revision = {"apiVersion": "apps/v1", "kind": "ControllerRevision", "data": {"run": "a && b > c"}}
    encoded = protobuf.encode(revision, schema_of_kind("apps/v1", "ControllerRevision"))
    assert rb'{"run":"a \u0026\u0026 b \u003e c"}' in encoded


def test_unknown_fields_are_passed_over_and_packed_numbers_are_read():
    unknown = b"\xc0\x3e\x85\x01" + delimited(900, b"x") + b"\x79" + bytes(8) + b"\x7d" + bytes(4)
    spec = delimited(2, delimited(14, delimited(4, b"\x01\xac\x02")))
    assert protobuf.decode(as_pod(unknown + spec), POD)["spec"] == {"securityContext": {"supplementalGroups": [1, 300]}}


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"k8s\0",
        b"{}",
        as_pod(b"\n"),
        as_pod(b"\n\x05\n\x01a"),
        as_pod(b"\n\x02\n\x05" + delimited(2, bytes(8))),
        as_pod(b"\x08\x01"),
        as_pod(b"\x00\x00"),
        as_pod(b"\x0b\x00"),
        as_pod(b"\n" + b"\xff" * 11),
        as_pod(delimited(1, delimited(8, b"\x08" + b"\xff" * 8 + b"\x7f"))),
        as_pod(delimited(1, delimited(17, delimited(7, delimited(1, b"{"))))),
        as_pod(delimited(1, delimited(17, delimited(7, delimited(1, b"[" * 199 + b"]" * 199))))),
    ],
    ids=lambda raw: raw[15:35].hex(),
)
def test_malformed_data_is_refused(raw):
    with pytest.raises(DecodeError):
        protobuf.decode(raw, POD)


def test_nesting_is_bounded():
    schema = b""
    for _ in range(2000):
        schema = delimited(28, schema)
    content = delimited(2, delimited(7, delimited(4, delimited(1, schema))))
    with pytest.raises(DecodeError, match="nests"):
        protobuf.decode(protobuf.envelope("apiextensions.k8s.io/v1", "CustomResourceDefinition", content), DEFINITION)


def test_damaged_data_is_either_refused_or_can_be_written_again():
    chance = random.Random(2)
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "a", "labels": {"b": "c"}, "creationTimestamp": "2024-01-01T00:00:00Z"},
        "spec": {"overhead": {"cpu": "1"}, "containers": [{"livenessProbe": {"tcpSocket": {"port": 80}}}]},
    }
    intact, survivors = protobuf.encode(pod, POD), 0
    for _ in range(3000):
        damaged = bytearray(intact)
        damaged[chance.randrange(16, len(damaged))] = chance.randrange(256)
        with contextlib.suppress(DecodeError, MismatchError):
            survivors += bool(protobuf.encode(normalise(POD, protobuf.decode(bytes(damaged), POD)), POD))
    assert 0 < survivors < 3000


@pytest.mark.parametrize(
    "nest",
    [
        lambda inner: {"items": inner},
        lambda inner: {"items": [inner]},
        lambda inner: {"not": inner},
        lambda inner: {"additionalProperties": inner},
        lambda inner: {"properties": {"a": inner}},
        lambda inner: {"dependencies": {"a": inner}},
        lambda inner: {"default": {"a": inner.get("default", 1)}},
    ],
)
def test_the_deepest_object_that_json_takes_survives_a_round_trip(nest):
    allow_deepest_nesting()

    def definition(schema):
        spec = {"versions": [{"schema": {"openAPIV3Schema": schema}}]}
        return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}

    schema = {"type": "string"}
    with contextlib.suppress(DecodeError):
        while True:
            json.check_nesting(definition(nest(schema)))
            schema = nest(schema)
    obj = normalise(DEFINITION, definition(schema))
    assert normalise(DEFINITION, protobuf.decode(protobuf.encode(obj, DEFINITION), DEFINITION)) == obj
    with pytest.raises(DecodeError, match="nests more than"):
        protobuf.decode(protobuf.encode(definition(nest(schema)), DEFINITION), DEFINITION)
