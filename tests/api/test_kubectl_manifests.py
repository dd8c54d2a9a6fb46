"""The kubectl commands that depend on OpenAPI."""

import json
import sys

import pytest

from tests.support.objects import CONFIGMAPS, configmap
from tests.support.waiting import eventually

DEPLOYMENT = "/apis/apps/v1/namespaces/{ns}/deployments/web"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def deployment(*container_names):
    containers = [{"name": name, "image": "example.test/app:1"} for name in container_names]
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def listed(*items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


async def run_on(api, manifest, *arguments, **options):
    return await api.kubectl(*arguments, "-f", "-", stdin=json.dumps(manifest), **options)


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
async def test_diff_shows_what_apply_then_does(api, flags):
    await run_on(api, deployment("app", "helper"), "apply", *flags)
    assert await run_on(api, deployment("app", "helper"), "diff", *flags) == ""
    diff = await run_on(api, deployment("app"), "diff", *flags, check=False)
    assert (diff.returncode, "-        name: helper" in diff.stdout) == (1, True)
    await run_on(api, deployment("app"), "apply", *flags)
    assert [each["name"] for each in (await api.get(DEPLOYMENT))["spec"]["template"]["spec"]["containers"]] == ["app"]


async def test_a_list_is_validated_and_applied(api):
    manifest = listed(configmap("a", key="value"), deployment("app"))
    assert (await run_on(api, manifest, "apply")).split()[1::2] == ["created", "created"]
    assert (await run_on(api, manifest, "apply")).split()[1::2] == ["unchanged", "unchanged"]
    refused = await run_on(api, listed({**configmap("b"), "date": {}}), "apply", check=False)
    assert 'unknown field "date"' in refused.stderr


async def test_explain_walks_a_built_in_type(api):
    text = await api.kubectl("explain", "deployments.spec.template.spec.containers")
    assert "FIELD: containers <[]Container>" in text
    assert "name\t<string> -required-" in text
    assert "enum: Always, IfNotPresent, Never" in text
    assert "<[]Object>" in await api.kubectl("explain", "pods.spec.containers", "--output=plaintext-openapiv2")


async def test_edit_saves_a_change(api, monkeypatch, tmp_path):
    editor = tmp_path / "editor.py"
    editor.write_text(
        "import sys, pathlib\nf = pathlib.Path(sys.argv[1])\nf.write_text(f.read_text().replace('old', 'new'))"
    )
    monkeypatch.setenv("KUBE_EDITOR", f"{sys.executable} {editor}")
    await api.post(CONFIGMAPS, configmap("a", key="old"))
    await api.kubectl("edit", "configmap/a")
    assert (await api.get(CONFIGMAPS + "/a"))["data"] == {"key": "new"}


async def test_a_scale_has_columns_of_its_own(api):
    await run_on(api, deployment("app"), "create")
    await api.kubectl("scale", "deployment/web", "--replicas=4")
    shown = await api.kubectl("get", "deployment/web", "--subresource=scale")
    assert shown.split()[:7] == ["NAME", "DESIRED", "AVAILABLE", "AGE", "web", "4", "0"]


async def test_a_custom_resource_is_published_with_its_own_schema(api):
    color = {"type": "string", "description": "What it looks like.", "enum": ["red", "blue"]}
    spec = {"type": "object", "required": ["box"], "properties": {"color": color}}
    spec["properties"]["box"] = {"type": "object", "nullable": True, "properties": {"size": {"type": "integer"}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    names = ["v1alpha1", "other", "v1", "v2beta1", "v10", "v2beta3"]
    versions = [{"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in names]
    definition = {"group": "{ns}.test", "scope": "Namespaced", "names": {"plural": "toys", "kind": "Toy"}}
    await api.post(DEFINITIONS, {"metadata": {"name": "toys.{ns}.test"}, "spec": {**definition, "versions": versions}})

    async def is_published(path):
        return f"test.{api.ns}.v10.Toy" in (await api.http.get(api.fill(path))).text

    try:
        await eventually(lambda: is_published("/openapi/v3/apis/{ns}.test/v10"))
        await eventually(lambda: is_published("/openapi/v2"))
        served = [each["version"] for each in (await api.get("/apis/{ns}.test"))["versions"]]
        assert served == ["v10", "v1", "v2beta3", "v2beta1", "v1alpha1", "other"]
        assert "What it looks like." in await api.kubectl("explain", "toys.spec.color", "--api-version={ns}.test/v10")
        toy = {"apiVersion": "{ns}.test/v1", "kind": "Toy", "metadata": {"name": "a"}, "spec": {"box": None}}
        assert "created" in await run_on(api, listed(toy), "create")
        refused = await run_on(api, listed({**toy, "spec": {"colour": "red"}}), "apply", check=False)
        assert 'unknown field "colour"' in refused.stderr
        toys = "/apis/{ns}.test/v1/namespaces/{ns}/toys"
        answer = await api.get(toys, headers={"Accept": "application/vnd.kubernetes.protobuf,application/*"})
        assert (answer["metadata"]["continue"], answer["items"][0]["kind"]) == ("", "Toy")
    finally:
        await api.delete(DEFINITIONS + "/toys.{ns}.test")
