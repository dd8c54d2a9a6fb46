"""What a definition's schema does to its objects: keywords, formats, pruning, defaults, rules, ratcheting and columns.

Each test has one definition, with a field for each case, since kube-apiserver is slow to establish one.
"""

import pytest

from tests.support.api import TABLE, causes
from tests.support.widgets import ANYTHING, GROUP, WIDGETS, define, redefine, served_version, struct, widget

ONE = f"{WIDGETS}/one"
TEXT, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
EMBEDDED = {**ANYTHING, "x-kubernetes-embedded-resource": True}
RESOURCE = {"apiVersion": "v1", "kind": "Pod"}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def keyed(**properties):
    items = {**struct(name=TEXT, **properties), "required": ["name"]}
    return array(items, maxItems=9, **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]})


def mapping(values, **more):
    return {"type": "object", "additionalProperties": values, **more}


def ruled(schema, rule, **facts):
    return {**schema, "x-kubernetes-validations": [{"rule": rule, **facts}]}


def formatted(name, good, bad):
    return {**TEXT, "format": name}, good, bad, "TypeInvalid"


# A schema, a value that fits it, one that does not, and the reason why not.
VALUES = {
    "types": [
        (INTEGER, 1.0, 1.5, "TypeInvalid"),
        (NUMBER, 1, "1", "TypeInvalid"),
        (TEXT, "", 1, "TypeInvalid"),
        ({"type": "boolean"}, False, 0, "TypeInvalid"),
        ({"x-kubernetes-int-or-string": True}, "1%", True, "TypeInvalid"),
        (array(TEXT), [], {}, "TypeInvalid"),
        (array(TEXT), [""], [None], "TypeInvalid"),
        (mapping(TEXT), {"a": ""}, {"a": 1}, "TypeInvalid"),
    ],
    "keywords": [
        ({**INTEGER, "minimum": 1}, 1, 0, "Invalid"),
        ({**NUMBER, "maximum": 1, "exclusiveMaximum": True}, 0.9, 1, "Invalid"),
        ({**NUMBER, "multipleOf": 0.5}, 1.5, 1.2, "Invalid"),
        ({**TEXT, "maxLength": 2}, "éé", "abc", "TooLong"),
        ({**TEXT, "minLength": 2}, "ab", "é", "Invalid"),
        ({**TEXT, "pattern": "b$"}, "ab", "ab\n", "Invalid"),
        ({**TEXT, "enum": ["a"]}, "a", "A", "NotSupported"),
        (array(TEXT, maxItems=1), ["a"], ["a", "b"], "TooMany"),
        (array(TEXT, minItems=1), ["a"], [], "Invalid"),
        (mapping(TEXT, maxProperties=1), {"a": ""}, {"a": "", "b": ""}, "TooMany"),
        ({**struct(a=TEXT), "required": ["a"]}, {"a": ""}, {"a": None}, "Required"),
        ({**INTEGER, "oneOf": [{"minimum": 1}, {"maximum": 2}]}, 3, 2, "Invalid"),
        ({**INTEGER, "anyOf": [{"minimum": 2}, {"maximum": 0}]}, 2, 1, "Invalid"),
        ({**INTEGER, "allOf": [{"minimum": 1}, {"maximum": 2}]}, 2, 3, "Invalid"),
        ({**INTEGER, "not": {"enum": [1]}}, 2, 1, "Invalid"),
    ],
    "formats": [
        formatted("byte", "YQ==", "YQ"),
        formatted("date", "2024-02-29", "2023-02-29"),
        formatted("date-time", "2024-01-02T03:04:05+01:00", "2024-01-02 03:04:05"),
        formatted("duration", "1h30m", "soon"),
        formatted("email", "a@example.test", "a"),
        formatted("hostname", "a.example.test", "a b"),
        formatted("ipv4", "192.0.2.1", "192.0.2"),
        formatted("ipv6", "2001:db8::1", "192.0.2.1"),
        formatted("cidr", "192.0.2.0/24", "192.0.2.0"),
        formatted("mac", "00:00:5e:00:53:01", "00:00"),
        formatted("uri", "https://example.test/a", "a"),
        formatted("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
    ],
    "extensions": [
        (array(TEXT, **{"x-kubernetes-list-type": "set"}), ["a", "b"], ["a", "a"], "Duplicate"),
        (keyed(size=INTEGER), [{"name": "a"}, {"name": "b"}], [{"name": "a"}, {"name": "a", "size": 1}], "Duplicate"),
        (EMBEDDED, RESOURCE, {"apiVersion": "v1"}, "Required"),
        (EMBEDDED, RESOURCE, {**RESOURCE, "metadata": {"labels": {"a b": ""}}}, "Invalid"),
    ],
    "rules": [
        (ruled(INTEGER, "self > 1", reason="FieldValueForbidden"), 2, 1, "Forbidden"),
        (ruled(NUMBER, "type(self) == double && self > 1.0"), 2, 1, "Invalid"),
        (ruled({**TEXT, "format": "duration"}, "self < duration('1h')"), "59m", "61m", "Invalid"),
        (
            ruled({**TEXT, "format": "date-time"}, "self.getFullYear() == 2024"),
            "2024-01-02T03:04:05Z",
            "2025-01-02T03:04:05Z",
            "Invalid",
        ),
        (ruled({**TEXT, "format": "byte"}, "self == b'a'"), "YQ==", "Yg==", "Invalid"),
        (ruled({"x-kubernetes-int-or-string": True}, "type(self) == int"), 1, "1", "Invalid"),
        (ruled(struct(**{"a-b": INTEGER}), "self.a__dash__b > 1"), {"a-b": 2}, {"a-b": 1}, "Invalid"),
        (ruled(struct(a=INTEGER), "self.a > 1"), {"a": 2}, {}, "Invalid"),
        (ruled(struct(a={**INTEGER, "nullable": True}), "!has(self.a)"), {"a": None}, {"a": 1}, "Invalid"),
        (ruled(struct(a={**INTEGER, "default": 2}), "self.a > 1"), {}, {"a": 1}, "Invalid"),
        (ruled(array(INTEGER, **{"x-kubernetes-list-type": "set"}), "self == [1, 2]"), [2, 1], [1], "Invalid"),
        (ruled(array(INTEGER), "self == [1, 2]"), [1, 2], [2, 1], "Invalid"),
        (ruled(EMBEDDED, "self.kind == 'Pod'"), RESOURCE, {**RESOURCE, "kind": "Node"}, "Invalid"),
    ],
}
# A schema, a value that is sent, and what is stored.
STORED = [
    (struct(a=TEXT), {"a": "1", "b": "2"}, {"a": "1"}),
    ({"type": "object"}, {"a": 1}, {}),
    (ANYTHING, {"a": {"b": None}}, {"a": {"b": None}}),
    ({**ANYTHING, "properties": {"a": struct(b=TEXT)}}, {"a": {"c": 1}, "d": 1}, {"a": {}, "d": 1}),
    (array(struct(a=TEXT)), [{"b": 1}], [{}]),
    (mapping(struct(a=TEXT)), {"x": {"b": 1}, "y": None}, {"x": {}}),
    (
        EMBEDDED,
        {**RESOURCE, "metadata": {"name": "a", "b": 1}, "c": 1},
        {**RESOURCE, "metadata": {"name": "a"}, "c": 1},
    ),
    (struct(a=TEXT, b={**TEXT, "nullable": True}), {"a": None, "b": None}, {"b": None}),
    (struct(a={**TEXT, "default": "d"}, b={**TEXT, "default": "d"}), {"a": None, "b": ""}, {"a": "d", "b": ""}),
    (struct(a={**TEXT, "default": "d", "nullable": True}), {"a": None}, {"a": None}),
    (struct(a=struct(b={**TEXT, "default": "d"})), {}, {}),
    (struct(a={**struct(b={**TEXT, "default": "d"}), "default": {}}), {}, {"a": {"b": "d"}}),
    (array({**TEXT, "default": "d"}), [None, "a"], ["d", "a"]),
    (mapping({**TEXT, "default": "d"}), {"a": None}, {"a": "d"}),
]


def numbered(values):
    return {f"f{index}": value for index, value in enumerate(values)}


async def reasons(api, **spec):
    answer = await api.http.post(api.fill(f"{WIDGETS}?dryRun=All"), json=widget(group=api.fill(GROUP), **spec))
    assert answer.status_code in (201, 422), answer.text
    return set() if answer.is_success else set(causes(answer.json()).values())


@pytest.mark.parametrize("topic", VALUES)
async def test_a_value_is_checked(api, topic):
    cases = numbered(VALUES[topic])
    await define(api, served_version(struct(**{name: case[0] for name, case in cases.items()})))
    for name, (schema, good, bad, reason) in cases.items():
        assert await reasons(api, **{name: good}) == set(), schema
        assert reason in await reasons(api, **{name: bad}), schema


async def test_pruning_and_defaults(api):
    schemas, sent, stored = map(numbered, zip(*STORED, strict=True))
    await define(api, served_version(struct(**schemas)))
    assert (await api.post(WIDGETS, widget(**sent)))["spec"] == stored


async def test_an_unknown_field_follows_field_validation(api):
    await define(api, served_version(struct(a=TEXT)))
    refusal = await api.post(WIDGETS, widget(b=1), fieldValidation="Strict", expect=400)
    assert 'unknown field "spec.b"' in refusal["message"]
    await api.post(WIDGETS, widget(b=1))
    assert "spec.b" in api.last.headers["Warning"]


async def test_a_stored_object_is_read_by_todays_schema(api):
    await define(api, served_version(struct(a=TEXT, b=TEXT)))
    await api.post(WIDGETS, widget(a="1", b="2"))
    await redefine(api, served_version(struct(a=TEXT, c={**TEXT, "default": "3"})))
    assert (await api.get(ONE))["spec"] == {"a": "1", "c": "3"}


async def test_a_transition_rule_runs_only_where_there_is_an_old_value(api):
    grows = ruled(INTEGER, "self >= oldSelf")
    starts_at_one = ruled(INTEGER, "oldSelf.hasValue() || self == 1", optionalOldSelf=True)
    await define(api, served_version(struct(size=grows, items=keyed(size=grows), first=starts_at_one)))
    assert causes(await api.post(WIDGETS, widget(first=2), expect=422)) == {"spec.first": "Invalid"}
    await api.post(WIDGETS, widget(first=1, size=2, items=[{"name": "a", "size": 2}]))
    shrunk = {"size": 1, "first": 2, "items": [{"name": "b", "size": 1}, {"name": "a", "size": 1}]}
    refusal = await api.patch(ONE, {"spec": shrunk}, expect=422)
    assert causes(refusal) == {"spec.size": "Invalid", "spec.items[1].size": "Invalid"}
    await api.patch(ONE, {"spec": {"size": None}})
    await api.patch(ONE, {"spec": {"size": 1}})


async def test_ratcheting_spares_only_the_values_that_it_can_pair_with_unchanged_ones(api):
    def schema(size):
        return served_version(struct(other=TEXT, size=size, keyed=keyed(size=size), plain=array(size, maxItems=9)))

    item = {"name": "a", "size": 5}
    await define(api, schema(INTEGER))
    await api.post(WIDGETS, widget(size=5, keyed=[item], plain=[5]))
    await redefine(api, schema(ruled({**INTEGER, "maximum": 3}, "self < 3")))
    await api.patch(ONE, {"spec": {"other": "a", "keyed": [{"name": "b", "size": 1}, item]}})
    assert causes(await api.patch(ONE, {"spec": {"plain": [5, 1]}}, expect=422)) == {"spec.plain[0]": "Invalid"}
    assert causes(await api.patch(ONE, {"spec": {"size": 4}}, expect=422)) == {"spec.size": "Invalid"}


async def test_a_status_is_refused_for_repeats_alone(api):
    ports = array({**struct(port=INTEGER, protocol=TEXT), "required": ["port", "protocol"]})
    ports |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port", "protocol"]}
    schema = {"openAPIV3Schema": struct(spec=ANYTHING, status=struct(ports=ports))}
    await define(api, served_version(schema=schema, subresources={"status": {}}))
    await api.post(WIDGETS, widget())
    tcp, udp = ({"port": 53, "protocol": name} for name in ("TCP", "UDP"))
    await api.patch(f"{ONE}/status", {"status": {"ports": [tcp, udp]}})
    refusal = await api.patch(f"{ONE}/status", {"status": {"ports": [tcp, udp, tcp]}}, expect=422)
    assert causes(refusal) == {"status.ports[2]": "Duplicate"}


async def test_without_the_subresource_a_status_is_a_field_like_any_other(api):
    await define(api)
    assert (await api.post(WIDGETS, {**widget(), "status": {"a": 1}}))["status"] == {"a": 1}
    assert (await api.patch(ONE, {"status": {"a": 2}}))["metadata"]["generation"] == 2
    await api.patch(f"{ONE}/status", {"status": {"a": 3}}, expect=404)


async def test_a_custom_resource_takes_no_strategic_patch_and_no_update_without_a_version(api):
    await define(api)
    await api.post(WIDGETS, widget())
    await api.patch(ONE, {"spec": {"a": 1}}, "strategic", expect=415)
    assert causes(await api.put(ONE, widget(a=1), expect=422)) == {"metadata.resourceVersion": "Invalid"}


async def test_a_cell_is_empty_unless_its_value_has_the_columns_type(api):
    cells = [
        ("string", ".spec.list", '[{"a":1,"b":"x"},{"a":2,"b":"y"}]'),
        ("string", '.spec.list[?(@.b=="y")].a', "2"),
        ("integer", ".spec.list[*].a", 1),
        ("integer", ".spec.half", 0),
        ("number", ".spec.half", 0.5),
        ("boolean", ".spec.half", None),
        ("string", ".spec.absent", None),
        ("date", ".spec.list[0].b", "<invalid>"),
    ]
    columns = [{"name": name, "type": kind, "jsonPath": path} for name, (kind, path, _) in numbered(cells).items()]
    await define(api, served_version(additionalPrinterColumns=columns))
    await api.post(WIDGETS, widget(list=[{"a": 1, "b": "x"}, {"a": 2, "b": "y"}], half=0.5))
    assert (await api.get(ONE, headers=TABLE))["rows"][0]["cells"] == ["one", *(cell for _, _, cell in cells)]


async def test_a_default_that_is_a_broken_resource_is_refused_when_it_is_used(api):
    broken = {"kind": {**RESOURCE, "kind": 1}, "apiVersion": {**RESOURCE, "apiVersion": 1}}
    holders = {name: mapping(struct(inner={**EMBEDDED, "default": default})) for name, default in broken.items()}
    await define(api, served_version(struct(**holders)))
    for name in broken:
        refusal = await api.post(WIDGETS, widget(**{name: {"a": {}}}), expect=422)
        (path,) = causes(refusal)
        assert path.startswith(f"spec.{name}[a].inner.{name}")
