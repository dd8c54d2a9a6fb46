from tests.support.objects import CONFIGMAPS, PODS, configmap, pod

YAML = {"Content-Type": "application/yaml"}


async def test_malformed_and_mistyped_bodies_are_refused(api):
    good = '{"metadata": {"name": "a"}}'
    for body in (good[:-1], good + good, "", "[]", '{"a": NaN}', {"data": {"n": 1}}, {"metadata": "a"}, pod("a")):
        await api.post(CONFIGMAPS, body, expect=400)
    await api.post(CONFIGMAPS, good, headers={"Content-Type": "text/plain"}, expect=415)
    await api.post(PODS, pod("a", activeDeadlineSeconds=2**63), expect=400)


async def test_unknown_and_repeated_fields_follow_field_validation(api):
    for body in ({**configmap("a"), "colour": "red"}, '{"metadata": {"name": "a"}, "data": {"n": "1", "n": "2"}}'):
        await api.post(CONFIGMAPS, body, fieldValidation="Strict", expect=400)
        for mode, warnings in (("Warn", 1), ("Ignore", 0)):
            assert "colour" not in await api.post(CONFIGMAPS, body, fieldValidation=mode, dryRun="All")
            assert len(api.last.headers.get_list("Warning")) == warnings


async def test_empty_values_take_the_form_that_go_gives_them(api):
    made = await api.post(
        CONFIGMAPS, {"metadata": {"name": "a", "labels": {}}, "data": {"n": None}, "immutable": False}
    )
    assert ("labels" in made["metadata"], made["data"], made["immutable"]) == (False, {"n": ""}, False)


async def test_quantities_are_stored_canonically(api):
    amounts = {"0.5": "500m", "1024Mi": "1Gi", "1.5Gi": "1536Mi", "1000M": "1G", "0.0001": "1m"}
    containers = [
        {"name": f"c{n}", "image": "a", "resources": {"requests": {"cpu": text}}} for n, text in enumerate(amounts)
    ]
    made = await api.post(PODS, pod("a", containers=containers))
    assert [each["resources"]["requests"]["cpu"] for each in made["spec"]["containers"]] == [*amounts.values()]


async def test_broken_text_is_replaced_and_the_rest_survives(api):
    body = b'{"metadata": {"name": "a"}, "data": {"a": "\xff", "b": "\\ud83d", "c": "\\ud83d\\udc08\\u0000"}}'
    assert (await api.post(CONFIGMAPS, body))["data"] == {"a": "\ufffd", "b": "\ufffd", "c": "🐈\0"}


async def test_yaml_is_read_as_kubernetes_reads_it(api):
    text = (
        "metadata: {name: a, annotations: &shared {x: 12:30}}\ndata:\n  <<: *shared\n  day: 2020-01-02\n  k: !!str 1\n"
    )
    for body in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")):
        made = await api.post(CONFIGMAPS, body, headers=YAML, dryRun="All")
        assert made["data"] == {"x": "12:30", "day": "2020-01-02", "k": "1"}
    for scalar in ("yes", "1e3", "010"):
        await api.post(CONFIGMAPS, f"metadata: {{name: a}}\ndata: {{k: {scalar}}}", headers=YAML, expect=400)


async def test_paths_and_methods(api):
    await api.post(CONFIGMAPS + "/", configmap("a"))
    for status, method, path in [
        (200, "GET", CONFIGMAPS + "/%61/"),
        (404, "GET", CONFIGMAPS + "/a/status"),
        (404, "GET", "/api/v1/configmaps/a"),
        (404, "GET", "/apis/absent.example.test/v1/things"),
        (405, "POST", CONFIGMAPS + "/a"),
        (405, "DELETE", "/api/v1/configmaps"),
        (400, "GET", CONFIGMAPS + "/a%25"),
    ]:
        await api.request(method, path, expect=status)


async def test_a_dry_run_may_create_a_copy_that_has_a_resource_version(api):
    copy = {"metadata": {"name": "copy", "resourceVersion": "5"}}
    await api.post(CONFIGMAPS, copy, dryRun="All")
    await api.get(CONFIGMAPS + "/copy", expect=404)


async def test_null_bytes_in_a_map_are_stored_empty(api):
    created = await api.post(CONFIGMAPS, {"metadata": {"name": "a"}, "binaryData": {"a": None}})
    assert created["binaryData"] == {"a": ""}
