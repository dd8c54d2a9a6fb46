"""The node authorizer and NodeRestriction, as the kubelet of the node `a` meets them."""

import httpx
import pytest

from tests.support.api import connection_settings

CORE = "/api/v1/namespaces/default"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
MERGE = {"Content-Type": "application/merge-patch+json"}
APP = {"name": "app", "image": "app"}


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def pod(node):
    volumes = [
        {"name": "claim", "persistentVolumeClaim": {"claimName": node}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t", "audience": "vault"}}]}},
    ]
    container = {**APP, "envFrom": [{"secretRef": {"name": node}}, {"configMapRef": {"name": node}}]}
    return core(
        "Pod", node, spec={"nodeName": node, "serviceAccountName": node, "containers": [container], "volumes": volumes}
    )


def volume(name):
    secrets = {
        f"{use}PublishSecretRef": {"namespace": "default", "name": f"{name}-{use}"} for use in ("node", "controller")
    }
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "claimRef": {"namespace": "default", "name": name},
    }
    return core("PersistentVolume", name, spec={**spec, "csi": {"driver": "a.test", "volumeHandle": name, **secrets}})


@pytest.fixture
def kubelet(apiserver):
    for name in "ab":
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        objects = [core(kind, name) for kind in ("Node", "Secret", "ConfigMap", "ServiceAccount")]
        objects += [core("Secret", f"{name}-node"), core("PersistentVolumeClaim", name, spec=claim)]
        apiserver.apply([*objects, volume(name), pod(name)])
    with httpx.Client(
        **connection_settings(apiserver.kubeconfig_for("system:node:a", groups=["system:nodes"]))
    ) as http:
        yield http


def test_a_node_reads_what_its_pods_need_and_no_more(apiserver, kubelet):
    paths = [
        f"{CORE}/{plural}/@"
        for plural in ("pods", "secrets", "configmaps", "serviceaccounts", "persistentvolumeclaims")
    ]
    paths += ["/api/v1/nodes/@", "/api/v1/persistentvolumes/@", f"{CORE}/secrets/@-node"]
    paths += ["/api/v1/pods?fieldSelector=spec.nodeName=@", f"{CORE}/secrets?fieldSelector=metadata.name=@"]
    for path in paths:
        assert [kubelet.get(path.replace("@", name)).status_code for name in "ab"] == [200, 403], path
    hidden = ["/api/v1/pods", "/api/v1/nodes", f"{CORE}/secrets", f"{CORE}/secrets/a-controller", f"{CORE}/pods/a/log"]
    for path in (
        *hidden,
        "/api/v1/pods?fieldSelector=spec.nodeName!=a",
        "/api/v1/secrets?fieldSelector=metadata.name=a",
    ):
        assert kubelet.get(path).status_code == 403, path
    assert kubelet.get("/api/v1/services").status_code == 200
    kubelet.request("DELETE", f"{CORE}/pods/a", json={"gracePeriodSeconds": 0}).raise_for_status()
    assert "no relationship found" in kubelet.get(f"{CORE}/secrets/a").json()["message"]


def test_the_name_alone_or_the_group_alone_is_no_node(apiserver, kubelet):
    for user, groups in (("system:node:a", []), ("a", ["system:nodes"])):
        with httpx.Client(**connection_settings(apiserver.kubeconfig_for(user, groups=groups))) as http:
            assert http.get(f"{CORE}/secrets/a").status_code == 403


def test_a_node_writes_only_what_is_its_own(kubelet):
    def patch(path, body):
        return kubelet.patch(path, json=body, headers=MERGE).status_code

    for name, allowed in (("a", True), ("b", False)):
        codes = [
            patch(f"/api/v1/nodes/{name}", {"metadata": {"labels": {"kubernetes.io/os": "linux", "a.test/x": "y"}}}),
            patch(f"/api/v1/nodes/{name}/status", {"status": {"phase": "Running"}}),
            patch(f"{CORE}/pods/{name}/status", {"status": {"phase": "Running"}}),
            patch(f"{CORE}/persistentvolumeclaims/{name}/status", {"status": {"capacity": {"storage": "2Gi"}}}),
            kubelet.post(LEASES, json={"metadata": {"name": name}}).status_code,
            kubelet.post(f"{CORE}/pods/{name}/eviction", json={"metadata": {"name": name}}).status_code,
            kubelet.delete(f"{CORE}/pods/{name}").status_code,
        ]
        assert set(codes) <= ({200, 201} if allowed else {403}), codes
    for label in ("node-role.kubernetes.io/control-plane", "node-restriction.kubernetes.io/a"):
        assert patch("/api/v1/nodes/a", {"metadata": {"labels": {label: ""}}}) == 403
    assert patch("/api/v1/nodes/a", {"spec": {"taints": None}}) == 403
    assert patch(f"{CORE}/pods/a/status", {"metadata": {"labels": {"app": "web"}}}) == 403
    assert patch(f"{CORE}/persistentvolumeclaims/a/status", {"status": {"phase": "Lost"}}) == 403
    assert kubelet.delete("/api/v1/nodes/a").status_code == 403


def test_a_mirror_pod_gains_a_node_nothing(apiserver, kubelet):
    owner = {"apiVersion": "v1", "kind": "Node", "name": "a", "controller": True}
    owner["uid"] = apiserver.get("nodes", "a")["metadata"]["uid"]
    metadata = {"name": "mirror", "annotations": {"kubernetes.io/config.mirror": "1"}, "ownerReferences": [owner]}
    spec = {"nodeName": "a", "containers": [APP]}
    wrong = [
        ({**metadata, "annotations": {}}, spec),
        ({**metadata, "ownerReferences": [{**owner, "uid": "other"}]}, spec),
        (metadata, {**spec, "nodeName": "b"}),
        (metadata, {**spec, "imagePullSecrets": [{"name": "b"}]}),
        (metadata, {**spec, "serviceAccountName": "b"}),
    ]
    codes = [
        kubelet.post(f"{CORE}/pods", json={"metadata": m, "spec": s}).status_code for m, s in (*wrong, (metadata, spec))
    ]
    assert codes == [403] * len(wrong) + [201]


def test_a_node_gets_tokens_only_for_its_pods_and_their_audiences(apiserver, kubelet):
    def request(account, pod_name, *audiences):
        spec = {"audiences": audiences}
        if pod_name:
            uid = apiserver.get("pods", pod_name)["metadata"]["uid"]
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": uid}
        return kubelet.post(f"{CORE}/serviceaccounts/{account}/token", json={"spec": spec}).status_code

    assert request("a", "a", "vault") == 201
    assert [request("a", "a", "other"), request("a", None), request("a", "b", "vault"), request("b", "b", "vault")] == [
        403
    ] * 4
