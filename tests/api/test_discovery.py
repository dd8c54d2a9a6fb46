"""Discovery and OpenAPI."""

import pytest

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
KINDS = "x-kubernetes-group-version-kind"


async def test_both_forms_of_discovery_list_the_same_resources(api):
    legacy = {}
    groups = [group for group in (await api.get("/apis"))["groups"] if not group["name"].endswith(".test")]
    for group_version in ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]:
        listing = await api.get(f"/{'apis' if '/' in group_version else 'api'}/{group_version}")
        legacy[group_version] = {entry["name"]: entry["verbs"] for entry in listing["resources"]}
    aggregated = {}
    for root in ("/api", "/apis"):
        for group in (await api.get(root, headers={"Accept": AGGREGATED}))["items"]:
            for version in group["versions"]:
                verbs = aggregated[f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")] = {}
                for entry in version["resources"]:
                    verbs[entry["resource"]] = entry["verbs"]
                    for sub in entry.get("subresources", ()):
                        verbs[f"{entry['resource']}/{sub['subresource']}"] = sub["verbs"]
    assert [item for item in aggregated.items() if ".test/" not in item[0]] == list(legacy.items())
    assert set((await api.get("/"))["paths"]) >= {"/api/v1", "/apis/coordination.k8s.io/v1", "/openapi/v3"}


@pytest.mark.parametrize(("path", "accept"), [("/api", AGGREGATED), ("/openapi/v3/api/v1", "application/json")])
async def test_an_unchanged_document_is_not_sent_again(api, path, accept):
    await api.get(path, headers={"Accept": accept})
    assert api.last.headers["Content-Type"] == accept
    await api.get(path, headers={"Accept": accept, "If-None-Match": api.last.headers["ETag"]}, expect=304)
    await api.get(path, headers={"Accept": accept, "If-None-Match": '"other"'}, expect=200)


@pytest.mark.parametrize(
    ("method", "path", "accept", "status"),
    [
        ("GET", "/api/v2", "*/*", 404),
        ("GET", "/apis/none.example.test", "*/*", 404),
        ("GET", "/openapi/v3/apis/none.example.test/v1", "*/*", 404),
        ("GET", "/openapi/v3/api/v1?hash=stale", "*/*", 301),
        ("GET", "/openapi/v2", "text/html", 406),
        ("GET", "/version", "application/yaml", 406),
        ("GET", "/apis", AGGREGATED.replace("v=v2", "v=v9"), 406),
        ("POST", "/api", "*/*", 405),
    ],
)
async def test_refusals(api, method, path, accept, status):
    await api.request(method, path, headers={"Accept": accept}, expect=status)


async def test_the_version_has_every_field_that_clients_require(api):
    answer = await api.get("/version/")
    assert (answer["major"], answer["minor"], answer["emulationMinor"]) == ("1", "34", "34")
    assert answer.keys() >= {
        "gitVersion",
        "gitCommit",
        "gitTreeState",
        "buildDate",
        "goVersion",
        "compiler",
        "platform",
    }


async def test_openapi_tells_kubectl_how_to_patch(api):
    url = (await api.http.get("/openapi/v3")).json()["paths"]["api/v1"]["serverRelativeURL"]
    document = await api.get(url)
    patch = document["paths"]["/api/v1/namespaces/{namespace}/pods/{name}"]["patch"]
    assert patch[KINDS] == {"group": "", "version": "v1", "kind": "Pod"}
    assert "fieldValidation" in [parameter["name"] for parameter in patch["parameters"]]
    assert "application/strategic-merge-patch+json" in patch["requestBody"]["content"]
    schemas = document["components"]["schemas"]
    assert schemas["io.k8s.api.core.v1.PodSpec"]["properties"]["containers"]["x-kubernetes-patch-merge-key"] == "name"
    protocol = schemas["io.k8s.api.core.v1.ContainerPort"]["properties"]["protocol"]
    assert (protocol["default"], protocol["enum"]) == ("TCP", ["SCTP", "TCP", "UDP"])


async def test_every_reference_in_openapi_v2_leads_somewhere(api):
    def references(value):
        if isinstance(value, dict) and isinstance(value.get("$ref"), str):
            yield value["$ref"]
        for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            yield from references(child)

    document = await api.get("/openapi/v2")
    found = {tuple(reference.split("/")[1:]) for reference in references(document)}
    assert ("definitions", "io.k8s.api.core.v1.Pod") in found
    assert [name for section, name in found if name not in document[section]] == []


@pytest.mark.parametrize(
    "path", ["/api/v1//x", "/api/v1/watch//x", "/api/v1/namespaces/default//x", "/apis/apps/v1//x"]
)
async def test_a_path_with_an_empty_segment_for_its_resource_is_not_found(api, path):
    await api.get(path, expect=404)


async def test_head_is_refused_on_resources_and_most_documents(api):
    refusing = ["/api/v1/namespaces", "/api/v1/namespaces/default", "/api/v1/namespaces/default/pods/a/log"]
    refusing += ["/version", "/api", "/api/v1", "/apis/apps/v1", "/.well-known/openid-configuration"]
    expected = dict.fromkeys(refusing, 405) | dict.fromkeys(["/apis", "/apis/apps", "/healthz", "/openapi/v3"], 200)
    assert {path: (await api.http.head(path)).status_code for path in expected} == expected
