"""CustomResourceDefinitions themselves: what is refused in one, and how its names and versions come and go."""

import json
from functools import partial

import pytest

from tests.support.api import causes
from tests.support.waiting import eventually
from tests.support.widgets import (
    ANYTHING,
    DEFINITIONS,
    GROUP,
    WIDGETS,
    define,
    definition,
    served_version,
    struct,
    widget,
)

OWN = f"{DEFINITIONS}/widgets.{GROUP}"
IN_SPEC = "spec.validation.openAPIV3Schema.properties[spec]"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
LIST_TYPE, KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"
RULE = ".x-kubernetes-validations[0]"
NAMES = {"plural": "widgets", "kind": "Widget"}


def array(items, list_type=None, *keys, **more):
    extensions = ({LIST_TYPE: list_type} if list_type else {}) | ({KEYS: keys} if keys else {})
    return {"type": "array", "items": items, **extensions, **more}


def ruled(rule, **facts):
    return struct({"rule": rule, **facts}, size=NUMBER)


def version_with(**fields):
    return definition(served_version(struct(size=NUMBER, inner=ANYTHING), **fields))


async def problems(api, obj):
    answer = await api.http.post(f"{DEFINITIONS}?dryRun=All", json=json.loads(api.fill(json.dumps(obj))))
    assert answer.status_code in (201, 422), answer.text
    return {} if answer.is_success else causes(answer.json())


KEYED = {**struct(name=TEXT), "required": ["name"]}
# Each schema of a spec, with its problems by their paths below that schema.
SCHEMAS = {
    "structure": [
        ({}, {".type": "Required"}),
        ({"type": "text"}, {".type": "NotSupported"}),
        ({"type": "array"}, {".items": "Required"}),
        (array([TEXT]), {".items": "Forbidden"}),
        ({"x-kubernetes-int-or-string": True, "anyOf": [NUMBER, TEXT]}, {}),
        ({"x-kubernetes-preserve-unknown-fields": True}, {}),
        ({**TEXT, "x-kubernetes-preserve-unknown-fields": False}, {".x-kubernetes-preserve-unknown-fields": "Invalid"}),
        ({**struct(a=TEXT), "additionalProperties": TEXT}, {".additionalProperties": "Forbidden"}),
        ({**struct(a=TEXT), "oneOf": [{"required": ["a"]}]}, {}),
        ({**struct(a=TEXT), "oneOf": [{"properties": {"a": TEXT}}]}, {".oneOf[0].properties[a].type": "Forbidden"}),
        ({**TEXT, "not": {"description": "a"}}, {".not.description": "Forbidden"}),
        ({"type": "object", "x-kubernetes-embedded-resource": True}, {".properties": "Required"}),
        ({**ANYTHING, "x-kubernetes-embedded-resource": True}, {}),
    ],
    "keywords": [
        ({**TEXT, "$ref": "#/a"}, {".$ref": "Forbidden"}),
        ({**TEXT, "pattern": "(?=a)"}, {".pattern": "Invalid"}),
        ({"type": "object", "patternProperties": {"a": TEXT}}, {".patternProperties": "Forbidden"}),
        (array(TEXT, uniqueItems=True), {".uniqueItems": "Forbidden"}),
        ({**TEXT, "x-kubernetes-map-type": "atomic"}, {".type": "Invalid"}),
    ],
    "lists": [
        (array(KEYED, "map", "name"), {}),
        (array(struct(name={**TEXT, "default": "a"}), "map", "name"), {}),
        (array(TEXT, "bag"), {f".{LIST_TYPE}": "NotSupported"}),
        (array(KEYED, "map"), {f".{KEYS}": "Required"}),
        (array(KEYED, None, "name"), {f".{LIST_TYPE}": "Required"}),
        (array(KEYED, "map", "absent"), {f".{KEYS}": "Invalid"}),
        (array(TEXT, "map", "name"), {".items.type": "Invalid"}),
        (array(struct(name=TEXT), "map", "name"), {".items.properties[name].default": "Required"}),
        (array(KEYED, "set"), {".items.x-kubernetes-map-type": "Invalid"}),
        (array({**TEXT, "nullable": True}, "set"), {".items.nullable": "Forbidden"}),
    ],
    "defaults": [
        ({**NUMBER, "default": "a"}, {".default": "TypeInvalid"}),
        ({**NUMBER, "default": 2, "maximum": 1}, {".default": "Invalid"}),
        ({**TEXT, "default": "a", "enum": ["b"]}, {".default": "NotSupported"}),
        ({**struct(a=TEXT), "default": {"b": "1"}}, {".default": "Invalid"}),
        ({**KEYED, "default": {}}, {".default.name": "Required"}),
        ({**ruled("self.size > 1"), "default": {"size": 1}}, {".default": "Invalid"}),
        ({**ruled("self.size > 1"), "default": {"size": 2}}, {}),
    ],
    "rules": [
        (ruled(" "), {f"{RULE}.rule": "Required"}),
        (ruled("self.size"), {f"{RULE}.rule": "Invalid"}),
        (ruled("self.size == 'a'"), {f"{RULE}.rule": "Invalid"}),
        (ruled("self.absent == 1"), {f"{RULE}.rule": "Invalid"}),
        (ruled("true &&\ntrue"), {f"{RULE}.message": "Required"}),
        (ruled("true", message="a\nb"), {f"{RULE}.message": "Invalid"}),
        (ruled("true", messageExpression="self.size"), {f"{RULE}.messageExpression": "Invalid"}),
        (ruled("true", reason="Wrong"), {f"{RULE}.reason": "NotSupported"}),
        (ruled("true", fieldPath=".absent"), {f"{RULE}.fieldPath": "Invalid"}),
        (ruled("true", optionalOldSelf=True), {f"{RULE}.optionalOldSelf": "Invalid"}),
        (ruled("!oldSelf.hasValue()", optionalOldSelf=True), {}),
        (array(ruled("self == oldSelf"), maxItems=1), {f".items{RULE}.rule": "Invalid"}),
        (array(ruled("self.size > 0"), maxItems=10), {}),
    ],
}


@pytest.mark.parametrize("topic", SCHEMAS)
async def test_a_schema_is_checked(api, topic):
    found = [(schema, await problems(api, definition(served_version(schema)))) for schema, _ in SCHEMAS[topic]]
    expected = [(schema, {IN_SPEC + path: why for path, why in each.items()}) for schema, each in SCHEMAS[topic]]
    assert found == expected


async def test_a_rule_needs_bounds_to_stay_within_its_estimated_cost(api):
    def with_bounds(**bounds):
        texts = array({**TEXT, "maxLength": 100}, **bounds)
        return definition(served_version(struct({"rule": "self.t.all(a, self.t.all(b, a != b))"}, t=texts)))

    assert await problems(api, with_bounds(maxItems=100)) == {}
    assert (await problems(api, with_bounds()))[f"{IN_SPEC}{RULE}.rule"] == "Forbidden"


async def test_the_root_of_a_schema_has_rules_of_its_own(api):
    for root, path, why in (
        (TEXT, "type", "Invalid"),
        ({"type": "object", "nullable": True}, "nullable", "Forbidden"),
        ({"type": "object", "additionalProperties": TEXT}, "additionalProperties", "Forbidden"),
        (struct(metadata=struct(labels=ANYTHING)), "properties[metadata]", "Forbidden"),
        (struct(kind={**TEXT, "default": "Widget"}), "properties[kind].default", "Forbidden"),
        ({"type": "object", "anyOf": [{"properties": {"a": {"minLength": 1}}}]}, "properties[a]", "Required"),
    ):
        obj = definition({**served_version(), "schema": {"openAPIV3Schema": root}})
        assert await problems(api, obj) == {f"spec.validation.openAPIV3Schema.{path}": why}


async def test_names_versions_and_their_parts_are_checked(api):
    column = {"name": "Size", "type": "integer", "jsonPath": ".spec.size"}
    scale = {"specReplicasPath": ".status.size", "statusReplicasPath": ".status.size"}
    webhook = {"clientConfig": {"url": "http://example.test"}, "conversionReviewVersions": ["v2"]}
    stored_twice = {"spec.versions": "Invalid", "status.storedVersions": "Invalid"}
    cases = [
        (definition(group="undotted"), {"spec.group": "Invalid"}),
        (definition(group="{ns}.k8s.io"), {"metadata.annotations[api-approved.kubernetes.io]": "Required"}),
        (definition(scope="Global"), {"spec.scope": "NotSupported"}),
        (definition(names={**NAMES, "plural": "gadgets"}), {"metadata.name": "Invalid"}),
        (definition(names={**NAMES, "listKind": "Widget"}), {"spec.names.listKind": "Invalid"}),
        (definition(names={**NAMES, "shortNames": ["W"]}), {"spec.names.shortNames[0]": "Invalid"}),
        (definition(preserveUnknownFields=True), {"spec.preserveUnknownFields": "Invalid"}),
        (definition(served_version(storage=False)), stored_twice),
        (definition(served_version(), served_version()), stored_twice),
        (definition(served_version(schema=None)), {"spec.versions[0].schema.openAPIV3Schema": "Required"}),
        (version_with(deprecationWarning="old"), {"spec.versions[0].deprecationWarning": "Invalid"}),
        (version_with(subresources={"scale": scale}), {"spec.subresources.scale.specReplicasPath": "Invalid"}),
        (version_with(additionalPrinterColumns=[column]), {}),
        (
            version_with(additionalPrinterColumns=[{**column, "type": "list"}]),
            {"spec.additionalPrinterColumns[0].type": "Invalid"},
        ),
        (
            version_with(selectableFields=[{"jsonPath": ".spec.inner"}]),
            {"spec.selectableFields[0].jsonPath": "Invalid"},
        ),
        (
            definition(conversion={"strategy": "Webhook", "webhook": webhook}),
            {
                "spec.conversion.webhookClientConfig.url": "Invalid",
                "spec.conversion.conversionReviewVersions": "Invalid",
            },
        ),
    ]
    assert [await problems(api, obj) for obj, _ in cases] == [expected for _, expected in cases]


async def conditions_of(api, path):
    listed = (await api.get(path))["status"]["conditions"] or ()
    return {condition["type"]: condition["status"] for condition in listed}


async def test_an_established_definition_keeps_its_scope_and_its_kind(api):
    await define(api)
    assert await conditions_of(api, OWN) == {"NamesAccepted": "True", "Established": "True"}
    assert (await api.get(OWN))["status"]["acceptedNames"] == {**NAMES, "singular": "widget", "listKind": "WidgetList"}
    refusal = await api.patch(OWN, {"spec": {"scope": "Cluster", "names": {"kind": "Gadget"}}}, expect=422)
    assert causes(refusal) == {"spec.scope": "Invalid", "spec.names.kind": "Invalid"}


async def test_a_definition_whose_kind_is_taken_waits_until_that_is_free(api):
    async def is_established(status):
        return await conditions_of(api, second) == {"NamesAccepted": status, "Established": status}

    second = f"{DEFINITIONS}/gadgets.{GROUP}"
    await define(api)
    gadgets = definition(names={"plural": "gadgets", "singular": "gadget", "kind": "Widget", "listKind": "GadgetList"})
    await api.post(DEFINITIONS, {**gadgets, "metadata": {"name": f"gadgets.{GROUP}"}})
    await eventually(partial(is_established, "False"))
    await api.get(WIDGETS.replace("widgets", "gadgets"), expect=404)
    await api.delete(OWN)
    await eventually(partial(is_established, "True"))


async def test_a_version_that_was_stored_stays_until_the_status_lets_go_of_it(api):
    second = served_version(name="v2", storage=True)
    await define(api)
    moved = await api.patch(OWN, {"spec": {"versions": [served_version(storage=False), second]}})
    assert moved["status"]["storedVersions"] == ["v1", "v2"]
    refusal = await api.patch(OWN, {"spec": {"versions": [second]}}, expect=422)
    assert causes(refusal) == {"status.storedVersions[0]": "Invalid"}
    await api.patch(f"{OWN}/status", {"status": {"storedVersions": ["v2"]}})
    await api.patch(OWN, {"spec": {"versions": [second]}})


async def test_a_version_that_is_not_served_is_absent_and_a_deprecated_one_warns(api):
    await define(
        api, served_version(deprecated=True), served_version(name="v2"), served_version(name="v3", served=False)
    )
    await api.get(WIDGETS.replace("/v1/", "/v3/"), expect=404)
    await api.get(WIDGETS)
    assert api.fill(f"{GROUP}/v1 Widget is deprecated; use {GROUP}/v2 Widget") in api.last.headers["Warning"]


async def test_a_definition_that_is_being_deleted_takes_no_new_objects_and_waits_for_finalizers(api):
    async def refuses_creates():
        answer = await api.http.post(api.fill(f"{WIDGETS}?dryRun=All"), json=widget("two", api.fill(GROUP)))
        return answer.status_code == 403

    async def is_gone():
        return (await api.http.get(api.fill(OWN))).status_code == 404

    await define(api)
    await api.post(WIDGETS, {**widget(), "metadata": {"name": "one", "finalizers": ["example.test/hold"]}})
    await api.delete(OWN)
    await eventually(refuses_creates)
    assert (await conditions_of(api, OWN))["Terminating"] == "True"
    await api.patch(f"{WIDGETS}/one", {"metadata": {"finalizers": None}})
    await eventually(is_gone)
