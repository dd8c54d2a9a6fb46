from tests.support.api import TABLE, causes
from tests.support.objects import names
from tests.support.waiting import eventually
from tests.support.widgets import DEFINITIONS, GROUP, WIDGETS, define, definition, served_version, struct, widget

ONE_IN_V2 = WIDGETS.replace("/v1/", "/v2/") + "/one"
OWN = f"{DEFINITIONS}/widgets.{GROUP}"
TEXT, NUMBER = {"type": "string", "maxLength": 63}, {"type": "integer"}
TRUE_RULES = [
    "[1, 2, 3].isSorted() && [1, 2].sum() == 3 && [5, 6].indexOf(6) == 1",
    "self.text.find('[0-9]+') == '42' && 'a1b2'.findAll('[0-9]') == ['1', '2']",
    "url('https://example.test:8443/a?b=c').getPort() == '8443' && !isURL('nowhere')",
    "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(1) == quantity('1.5')",
    "cidr('10.0.0.0/8').containsIP('10.1.2.3') && ip('::1').isLoopback() && !isIP('1.2.3')",
    "format.dns1123Label().validate('Not_One').hasValue()",
    "semver('1.10.0').isGreaterThan(semver('1.9.0')) && !isSemver('1.0')",
    "sets.contains([1, 2, 3], [2]) && sets.intersects(['a'], ['a', 'b'])",
    "self.?absent.orValue('none') == 'none' && '%s-%d'.format(['a', 1]) == 'a-1'",
    "type(self.text) == string && type(1) != string",
    "self.text.split(' ')[1].matches('^[0-9]+$') && matches(url('/a').getEscapedPath(), '^/a')",
    "{'a': 1}.all(key, value, key == 'a' && value == 1) && duration('1h') > duration('59m')",
]


async def test_objects_are_pruned_defaulted_and_validated(api):
    ports = {"type": "array", "items": NUMBER, "x-kubernetes-list-type": "set"}
    spec = struct(size={**NUMBER, "default": 3, "maximum": 9}, id={"type": "string", "format": "uuid"}, ports=ports)
    await define(api, served_version(spec))
    assert (await api.post(WIDGETS, widget(extra=1)))["spec"] == {"size": 3}
    refusal = await api.post(WIDGETS, widget("two", size=10, id="x", ports=[1, 1]), expect=422)
    assert causes(refusal) == {"spec.size": "Invalid", "spec.id": "TypeInvalid", "spec.ports[1]": "Duplicate"}


async def test_a_stricter_schema_spares_what_an_update_leaves_alone(api):
    async def is_strict():
        return (await api.http.post(api.fill(WIDGETS) + "?dryRun=All", json=probe)).status_code == 422

    await define(api, served_version(struct(size=NUMBER, text=TEXT)))
    await api.post(WIDGETS, widget(size=10))
    probe = widget("probe", group=api.fill(GROUP), size=10)
    await api.patch(OWN, {"spec": {"versions": [served_version(struct(size={**NUMBER, "maximum": 9}, text=TEXT))]}})
    await eventually(is_strict)
    await api.patch(WIDGETS + "/one", {"spec": {"text": "a"}})
    await api.patch(WIDGETS + "/one", {"spec": {"size": 11}}, expect=422)


async def test_a_definition_is_refused_for_its_schema_or_its_rules(api):
    endless = {"type": "array", "items": {"type": "string"}}
    for spec in (
        {"properties": {"size": NUMBER}},
        struct(size={**NUMBER, "default": "three"}),
        struct({"rule": "self.absent > 1"}, size=NUMBER),
        struct({"rule": "self.size +"}, size=NUMBER),
        struct({"rule": "self.all_.all(a, self.all_.all(b, a.contains(b)))"}, all_=endless),
    ):
        assert causes(await api.post(DEFINITIONS, definition(served_version(spec)), expect=422))


async def test_rules_have_kubernetes_libraries(api):
    await define(api, served_version(struct(*({"rule": rule} for rule in TRUE_RULES), text=TEXT, absent=TEXT)))
    await api.post(WIDGETS, widget(text="answer 42"))
    assert len((await api.post(WIDGETS, widget("two", text="answer 7"), expect=422))["details"]["causes"]) == 1


async def test_a_rule_compares_with_the_old_value_and_words_its_own_refusal(api):
    told = {"messageExpression": "'it was ' + oldSelf.text", "fieldPath": ".size", "reason": "FieldValueForbidden"}
    await define(api, served_version(struct({"rule": "self.size >= oldSelf.size", **told}, size=NUMBER, text=TEXT)))
    await api.post(WIDGETS, widget(size=2, text="two"))
    refusal = await api.patch(WIDGETS + "/one", {"spec": {"size": 1}}, expect=422)
    assert causes(refusal) == {"spec.size": "Forbidden"} and "it was two" in refusal["message"]


async def test_a_runaway_rule_is_cut_off(api):
    numbers = {"type": "array", "maxItems": 1000, "items": NUMBER}
    await define(api, served_version(struct({"rule": "self.n.all(a, self.n.all(b, a + b >= 0))"}, n=numbers)))
    await api.post(WIDGETS, widget(n=[1] * 100))
    assert "cost" in (await api.post(WIDGETS, widget("two", n=[1] * 1000), expect=422))["message"]


async def test_status_scale_columns_and_selectable_fields(api):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    version = served_version(
        struct(size=NUMBER, text=TEXT),
        subresources={"status": {}, "scale": scale},
        additionalPrinterColumns=[{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}],
        selectableFields=[{"jsonPath": ".spec.text"}],
    )
    await define(api, version)
    assert "status" not in await api.post(WIDGETS, {**widget(size=1, text="a"), "status": {"size": 1}})
    await api.post(WIDGETS, widget("two", size=1, text="b"))
    await api.patch(WIDGETS + "/one/scale", {"spec": {"replicas": 5}})
    updated = await api.patch(WIDGETS + "/one/status", {"spec": {"size": 9}, "status": {"size": 4}})
    assert (updated["spec"]["size"], updated["status"], updated["metadata"]["generation"]) == (5, {"size": 4}, 2)
    assert [row["cells"] for row in (await api.get(WIDGETS, headers=TABLE))["rows"]] == [["one", 5], ["two", 1]]
    assert names(await api.get(WIDGETS, fieldSelector="spec.text=b")) == ["two"]


async def define_size_and_count(api, webhooks):
    """v2 calls `count` what v1 calls `size`. Returns a list: while it has an item, the webhook fails."""
    broken = []

    async def convert(request):
        if broken:
            return {"result": {"status": "Failure", "message": broken[0]}}
        wanted = request["desiredAPIVersion"]
        field = "size" if wanted.endswith("v1") else "count"
        objects = [
            {**each, "apiVersion": wanted, "spec": {field: sum(each["spec"].values())}} for each in request["objects"]
        ]
        return {"result": {"status": "Success"}, "convertedObjects": objects}

    webhook = {"clientConfig": webhooks.add("convert", convert), "conversionReviewVersions": ["v1"]}
    versions = served_version(struct(size=NUMBER)), served_version(struct(count=NUMBER), "v2")
    await define(api, *versions, conversion={"strategy": "Webhook", "webhook": webhook})
    return broken


async def test_a_renamed_field_keeps_its_owner_across_versions(api, webhooks):
    def owners(obj):
        return [each["manager"] for each in obj["metadata"]["managedFields"] if "f:count" in str(each["fieldsV1"])]

    async def count(number):
        return await api.patch(ONE_IN_V2, {"spec": {"count": number}}, fieldManager="bob")

    one = WIDGETS + "/one"
    broken = await define_size_and_count(api, webhooks)
    await api.post(WIDGETS, widget(size=1))
    assert owners(await count(2)) == ["bob"]
    assert owners(await api.patch(one, widget(size=2), "apply", fieldManager="ada")) == ["bob"]
    refusal = await api.patch(one, widget(size=3), "apply", fieldManager="ada", expect=409)
    assert [cause["field"] for cause in refusal["details"]["causes"]] == [".spec.count"]
    assert owners(await api.patch(one, widget(size=3), "apply", fieldManager="ada", force="true")) == []
    await count(4)
    assert owners(await api.patch(one, {"spec": {"size": 5}})) == []
    await count(6)
    broken.append("out of order")
    await api.patch(one, widget(size=7), "apply", fieldManager="ada", expect=500)
    assert (await api.patch(one, {"spec": {"size": 7}}))["spec"] == {"size": 7}
    broken.clear()
    await api.delete(one)
    await api.delete(OWN)


async def test_a_webhook_converts_between_versions(api, webhooks):
    await define_size_and_count(api, webhooks)
    await api.post(WIDGETS, widget(size=1))
    assert (await api.patch(ONE_IN_V2, {"spec": {"count": 2}}))["spec"] == {"count": 2}
    assert (await api.get(WIDGETS))["items"][0]["spec"] == {"size": 2}
    await api.delete(WIDGETS + "/one")
    await api.delete(OWN)


async def test_deleting_a_definition_deletes_its_objects_and_ends_their_watches(api):
    async def is_gone():
        return (await api.http.get(api.fill(OWN))).status_code == 404

    await define(api)
    await api.post(WIDGETS, widget())
    events = await api.watch(WIDGETS)
    await api.delete(OWN)
    assert await events.take(2) == [("ADDED", "one"), ("DELETED", "one")]
    assert await events.next() is None
    await eventually(is_gone)
    await define(api)
    assert names(await api.get(WIDGETS)) == []
