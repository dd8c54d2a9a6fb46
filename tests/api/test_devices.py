"""The kinds of resource.k8s.io."""

from tests.support.api import TABLE, causes

GROUP = "/apis/resource.k8s.io/v1"
CLASSES, SLICES = GROUP + "/deviceclasses", GROUP + "/resourceslices"
CLAIMS, TEMPLATES = (f"{GROUP}/namespaces/{{ns}}/{plural}" for plural in ("resourceclaims", "resourceclaimtemplates"))
DEVICE = {"driver": "gpu.example.com", "pool": "rack/node-1", "device": "gpu-0"}


def named(**spec):
    return {"metadata": {"name": "{ns}"}, "spec": spec}


def claim(exactly=None, **devices):
    return named(
        devices={"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", **(exactly or {})}}], **devices}
    )


def selecting(expression):
    return named(selectors=[{"cel": {"expression": expression}}])


def device_slice(device=None, **spec):
    usual = {"driver": "gpu.example.com", "nodeName": "{ns}", "pool": {"name": "{ns}", "resourceSliceCount": 1}}
    return named(**usual | spec, devices=[{"name": "gpu-0", **(device or {})}])


EXPRESSION = "spec.selectors[0].cel.expression"
REFUSALS = [
    (CLASSES, selecting("device.driver"), EXPRESSION, "Invalid"),
    (CLASSES, selecting("device.colour == 'red'"), EXPRESSION, "Invalid"),
    (CLASSES, selecting("device.attributes.all(a, " * 5 + "true" + ")" * 5), EXPRESSION, "Forbidden"),
    (
        CLASSES,
        named(config=[{"opaque": {"driver": "a", "parameters": []}}]),
        "spec.config[0].opaque.parameters",
        "Invalid",
    ),
    (CLAIMS, claim({"allocationMode": "All", "count": 1}), "spec.devices.requests[0].exactly.count", "Invalid"),
    (CLAIMS, claim({"adminAccess": True}), "spec.devices.requests[0].adminAccess", "Forbidden"),
    (CLAIMS, claim(requests=[{"name": "gpu"}]), "spec.devices.requests[0]", "Required"),
    (CLAIMS, claim(constraints=[{"matchAttribute": "numa"}]), "spec.devices.constraints[0].matchAttribute", "Invalid"),
    (
        CLAIMS,
        claim(constraints=[{"requests": ["nic"], "matchAttribute": "a/b"}]),
        "spec.devices.constraints[0].requests[0]",
        "Invalid",
    ),
    (CLAIMS, claim(constraints=[{"matchAttribute": "a/b"}] * 33), "spec.devices.constraints", "TooMany"),
    (TEMPLATES, named(metadata={"name": "fixed"}), "spec.metadata.name", "Forbidden"),
    (SLICES, device_slice(allNodes=True), "spec", "Invalid"),
    (
        SLICES,
        device_slice({"attributes": {"v": {"version": "1.02.3"}}}),
        "spec.devices[0].attributes[v].version",
        "Invalid",
    ),
    (SLICES, device_slice({"attributes": {"v": {}}}), "spec.devices[0].attributes[v]", "Required"),
]


async def test_invalid_objects_are_refused(api):
    for path, body, field, reason in REFUSALS:
        assert causes(await api.post(path, body, dryRun="All", expect=422)) == {field: reason}, body


async def test_selectors_may_use_quantities_versions_and_bindings(api):
    for expression in (
        "device.capacity['a.io'].memory.compareTo(quantity('1Gi')) >= 0",
        "device.attributes['a.io'].firmware.isGreaterThan(semver('1.0.0'))",
        "cel.bind(own, device.attributes['a.io'], own.shared && 'model' in own)",
        "device.attributes['a.io'].?model.orValue('') == 'large'",
    ):
        await api.post(CLASSES, selecting(expression), dryRun="All")


async def test_a_labelled_namespace_may_ask_for_admin_access(api):
    await api.patch(
        "/api/v1/namespaces/{ns}", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
    )
    [request] = (await api.post(CLAIMS, claim({"adminAccess": True})))["spec"]["devices"]["requests"]
    assert request["exactly"] == {
        "deviceClassName": "gpu",
        "adminAccess": True,
        "allocationMode": "ExactCount",
        "count": 1,
    }


async def test_a_claim_is_allocated_reserved_and_released(api):
    async def write(expect=200, **status):
        return await api.patch(CLAIMS + "/{ns}/status", {"status": status}, expect=expect)

    def allocation(**changes):
        return {"devices": {"results": [{"request": "gpu", **DEVICE, **changes}]}}

    await api.post(CLAIMS, claim())
    consumers = [{"resource": "pods", "name": "web", "uid": "1"}]
    assert causes(await write(422, reservedFor=consumers)) == {"status.reservedFor": "Forbidden"}
    assert causes(await write(422, devices=[DEVICE])) == {"status.devices[0]": "Invalid"}
    assert causes(await write(422, allocation=allocation(adminAccess=True))) == {
        "status.allocation.devices.results[0].adminAccess": "Forbidden"
    }
    await write(allocation=allocation(), reservedFor=consumers, devices=[DEVICE])
    assert (await api.get(CLAIMS, headers=TABLE))["rows"][0]["cells"][1] == "allocated,reserved"
    assert causes(await write(422, allocation=allocation(device="gpu-1"))) == {"status.allocation": "Invalid"}
    assert (await write(allocation=None, reservedFor=None))["status"] == {}


async def test_slices_are_selected_by_node_and_stay_on_it(api):
    created = await api.post(SLICES, device_slice({"taints": [{"key": "hot", "effect": "NoSchedule"}]}))
    assert created["spec"]["devices"] == [{"name": "gpu-0"}]
    assert len((await api.get(SLICES, fieldSelector="spec.nodeName={ns},spec.driver=gpu.example.com"))["items"]) == 1
    moved = await api.patch(SLICES + "/{ns}", {"spec": {"nodeName": "other"}}, expect=422)
    assert causes(moved) == {"spec.nodeName": "Invalid"}
    assert (await api.delete(SLICES + "/{ns}"))["kind"] == "ResourceSlice"
