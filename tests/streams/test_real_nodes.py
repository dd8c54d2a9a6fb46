"""Who is dialled, and who never is. Each address here is this test's own listener, on loopback."""

import pytest

from apiserver.client.network import is_global_unicast
from apiserver.config import RealNodesConfig, StartupError
from tests.support.certificates import write_certificates
from tests.support.kubelets import cluster_with_kubelets
from tests.support.serving import served

PODS = "/api/v1/namespaces/default/pods"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": "v4.channel.k8s.io"}


async def refusals(cluster, pod_name, node_name):
    """The messages with which each stream of the pod, and its node's proxy, answer 400."""
    pod = await cluster.client.get("pods", pod_name, "default")
    await cluster.client.update_status("pods", pod, {"podIP": "127.0.0.1"})
    streams = ("log", "exec?command=cat&stdout=1", "attach?stdout=1", "portforward")
    paths = [f"{PODS}/{pod_name}/{stream}" for stream in streams]
    paths += [f"{PODS}/{pod_name}:{cluster.kubelet_port}/proxy/", f"/api/v1/nodes/{node_name}/proxy/pods"]
    answers = [await cluster.http.get(path, headers=UPGRADE) for path in paths]
    assert {answer.status_code for answer in answers} == {400}
    assert cluster.far_requests == []
    return {answer.json()["message"] for answer in answers}


async def test_nothing_is_dialled_without_the_flag(tmp_path):
    async with cluster_with_kubelets(tmp_path, real_nodes=None) as cluster:
        (message,) = await refusals(cluster, "far", "real")
    assert "--real-nodes" in message


async def test_a_simulated_node_is_never_dialled(cluster):
    await cluster.add_node("theirs", cluster.kubelet_port, {"apiserver.test/simulated": "true"})
    await cluster.add_pod("simulated", "theirs")
    assert await refusals(cluster, "simulated", "theirs") == {'node "theirs" is simulated by another server'}


async def test_no_proxy_leads_to_this_machines_loopback(cluster):
    pod = await cluster.client.get("pods", "far", "default")
    await cluster.client.update_status("pods", pod, {"podIP": "127.0.0.1"})
    for path in (f"{PODS}/far:{cluster.kubelet_port}/proxy/", "/api/v1/nodes/real/proxy/pods"):
        assert (await cluster.http.get(path)).json()["message"] == "address not allowed"


def test_which_addresses_a_proxy_may_have():
    allowed = ["10.244.1.2", "192.0.2.1", "fd00::1"]
    refused = ["127.0.0.2", "::1", "::ffff:127.0.0.1", "169.254.0.1", "fe80::1", "0.0.0.0", "224.0.0.1"]
    assert list(filter(is_global_unicast, allowed + refused)) == allowed


async def test_the_callers_credentials_do_not_reach_the_kubelet(cluster, transport):
    await cluster.kubectl("exec", "far", "--", "say", "", "", "0", environment=transport)
    (head,) = cluster.far_requests
    assert "authorization" not in head.lower()


async def test_a_kubelet_from_another_authority_is_refused(tmp_path):
    other_authority, _, _ = write_certificates(tmp_path / "other")
    own = {"cert_file": tmp_path / "kubelet/peer.crt", "key_file": tmp_path / "kubelet/peer.key"}
    async with cluster_with_kubelets(tmp_path, real_nodes=RealNodesConfig(ca_file=other_authority, **own)) as cluster:
        assert "certificate verify failed" in (await cluster.http.get(f"{PODS}/far/log")).json()["message"]
        assert (await cluster.http.get(f"{PODS}/far/log?insecureSkipTLSVerifyBackend=true")).status_code == 200


async def test_a_file_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(StartupError, match=r"absent\.crt"):
        async with served(real_nodes=RealNodesConfig(ca_file=tmp_path / "absent.crt")):
            pass
