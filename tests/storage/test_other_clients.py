"""Other programs on the same etcd: a script with the `etcd3` package, and kube-apiserver."""

import asyncio
import base64
import json
import os
import subprocess
import sys

import pytest

from tests.support.api import connected
from tests.support.etcd import running_etcd
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod, version
from tests.support.reference import kube_apiserver
from tests.support.serving import served

ETCD3_SCRIPT = """
import json, sys, uuid
import etcd3

etcd = etcd3.client("127.0.0.1", int(sys.argv[1]), grpc_options=[("grpc.enable_http_proxy", 0)])
value, stored = etcd.get(f"{sys.argv[2]}/pods/default/web")
pod = json.loads(value)
print(pod["spec"]["containers"][0]["image"], stored.mod_revision)
pod["metadata"].update(name="copy", uid=str(uuid.uuid4()))
etcd.put(f"{sys.argv[2]}/pods/default/copy", json.dumps(pod))
"""

SECRETS = "/api/v1/namespaces/{ns}/secrets"
TEMPLATE = {"metadata": {"labels": {"app": "web"}}, "spec": pod("web")["spec"]}
OBJECTS = {
    PODS: pod("", nodeName="node-1"),
    CONFIGMAPS: configmap("", text="héllo <&>"),
    "/api/v1/nodes": {"spec": {"podCIDR": "10.1.0.0/24"}, "status": {"capacity": {"memory": "1Gi"}}},
    "/api/v1/namespaces/{ns}/services": {"spec": {"type": "NodePort", "ports": [{"port": 80, "targetPort": "http"}]}},
    "/api/v1/namespaces/{ns}/events": {"involvedObject": {"kind": "Pod", "namespace": "{ns}"}, "message": "hello"},
    "/apis/apps/v1/namespaces/{ns}/deployments": {
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": TEMPLATE}
    },
    "/apis/coordination.k8s.io/v1/namespaces/{ns}/leases": {"spec": {"renewTime": "2025-01-01T00:00:00.123456Z"}},
}


async def test_a_script_with_the_etcd3_package_reads_a_pod_and_writes_one(shared_etcd):
    config = shared_etcd.config()
    async with served(etcd=config) as api:
        created = await api.post(PODS, pod("web"))
        events = await api.watch(PODS, resourceVersion=version(created))
        done = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-c", ETCD3_SCRIPT, str(shared_etcd.port), config.prefix],
            # The package's stubs are too old for protobuf's compiled implementation.
            env={**os.environ, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
            capture_output=True,
            text=True,
        )
        assert done.stdout.split() == ["example.test/app:1", version(created)], done.stderr
        event = await events.next()
        assert (event["type"], event["object"]["metadata"]["name"]) == ("ADDED", "copy")
        assert event["object"]["spec"] == created["spec"]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """An etcd, and the kubeconfig of a kube-apiserver on it that encrypts Secrets."""
    folder = tmp_path_factory.mktemp("beside")
    providers = [{"aescbc": {"keys": [{"name": "key", "secret": base64.b64encode(os.urandom(32)).decode()}]}}]
    encryption = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    encryption["resources"] = [{"resources": ["secrets"], "providers": providers}]
    (folder / "encryption.json").write_text(json.dumps(encryption))
    with (
        running_etcd(folder) as etcd,
        kube_apiserver(folder, f"--encryption-provider-config={folder}/encryption.json", etcd_url=etcd.url) as path,
    ):
        yield etcd, path


async def test_each_server_reads_watches_and_changes_what_the_other_wrote(real):
    etcd, kubeconfig = real
    async with connected(kubeconfig) as theirs, served(etcd=etcd.config(prefix="/registry")) as ours:
        ours.ns = theirs.ns
        for path, body in OBJECTS.items():
            for name, writer, reader in [("by-theirs", theirs, ours), ("by-ours", ours, theirs)]:
                events = await reader.watch(path, resourceVersion=version(await reader.get(path)))
                created = await writer.post(path, {**body, "metadata": {"name": name}})
                assert await events.next() == {"type": "ADDED", "object": created}
                assert await reader.get(f"{path}/{name}") == created
                changed = await reader.patch(f"{path}/{name}", {"metadata": {"labels": {"seen": "yes"}}})
                assert await writer.get(f"{path}/{name}") == changed
            assert (await ours.get(path))["items"] == (await theirs.get(path))["items"]
        assert etcd.ctl("get", "/registry/minions/by-ours", "--print-value-only").startswith(b"k8s\0")


async def test_a_real_clusters_snapshot_can_be_browsed_but_for_its_encrypted_secrets(real, tmp_path):
    etcd, kubeconfig = real
    async with connected(kubeconfig) as theirs:
        await theirs.post(PODS, pod("web"))
        await theirs.post(SECRETS, {"metadata": {"name": "password"}, "stringData": {"word": "sesame"}})
        roles = await theirs.get("/apis/rbac.authorization.k8s.io/v1/clusterroles")
    etcd.ctl("snapshot", "save", tmp_path / "snapshot")
    with running_etcd(tmp_path) as copy:
        copy.kill()
        copy.restore(tmp_path / "snapshot")
        copy.start()
        before = copy.status()["header"]["revision"]
        async with served(etcd=copy.config(prefix="/registry"), read_only=True, kubeconfig=tmp_path / "config") as ours:
            ours.ns = theirs.ns
            assert (await ours.kubectl("get", "pods", "-o", "name")).split() == ["pod/web"]
            assert (await ours.get("/apis/rbac.authorization.k8s.io/v1/clusterroles"))["items"] == roles["items"]
            assert "encrypted" in (await ours.get(SECRETS, expect=500))["message"]
            cachers = (await ours.get("/debug/cachers"))["items"]
            assert [each["resource"] for each in cachers if each["state"] != "ready"] == ["secrets"]
            assert "--read-only" in (await ours.kubectl("delete", "pod", "web", check=False)).stderr
        assert copy.status()["header"]["revision"] == before
