"""Pods that the API accepts, and that a kubelet does not start."""

import pytest

from tests.node.support import await_event, await_phase, await_state, container, mounted, pod
from tests.support.workloads import core

pytestmark = pytest.mark.apiserver(nodes=1, controllers="default")
NO_SUCH_CONTAINER = {"resourceFieldRef": {"containerName": "typo", "resource": "limits.cpu"}}
EMPTY = [{"name": "v", "emptyDir": {}}]


def sysctl(name):
    return {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}


@pytest.mark.parametrize(
    ("spec", "reason"),
    [({"os": {"name": "windows"}}, "PodOSNotSupported"), (sysctl("net.core.somaxconn"), "SysctlForbidden")],
)
def test_a_scheduled_pod_that_its_node_cannot_run_fails(apiserver, spec, reason):
    apiserver.apply([pod(**spec), pod("safe", os={"name": "linux"}, **sysctl("net/ipv4/tcp_syncookies"))])
    assert await_phase(apiserver, "Failed")["status"]["reason"] == reason
    apiserver.wait_for("pods", "safe", "Ready")


def test_a_full_host_name_must_fit_the_kernels_limit(apiserver):
    apiserver.apply(pod(hostname="h" * 20, subdomain="s" * 20, setHostnameAsFQDN=True))
    assert "too long" in await_event(apiserver, "FailedCreatePodSandBox")["message"]
    await_state(apiserver, "waiting", "ContainerCreating")


def test_a_token_waits_for_its_account(apiserver):
    volume = {"name": "v", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    apiserver.apply(pod("p", container(**mounted("/token")), serviceAccountName="late", volumes=[volume]))
    assert 'serviceaccounts "late" not found' in await_event(apiserver, "FailedMount")["message"]
    apiserver.apply(core("ServiceAccount", "late"))
    apiserver.wait_for("pods", "p", "Ready")


def test_a_block_claim_cannot_be_mounted_as_files(apiserver):
    spec = {"accessModes": ["ReadWriteOnce"], "volumeMode": "Block", "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "disk"}}]
    device = container(volumeDevices=[{"name": "v", "devicePath": "/dev/disk"}])
    apiserver.apply(core("PersistentVolumeClaim", "disk", spec=spec))
    apiserver.apply([pod("p", container(**mounted("/disk")), volumes=volumes), pod("raw", device, volumes=volumes)])
    assert "has volumeMode Block" in await_event(apiserver, "FailedMount")["message"]
    apiserver.wait_for("pods", "raw", "Ready")


def test_a_downward_volume_needs_the_container_that_it_names(apiserver):
    volume = {"name": "v", "downwardAPI": {"items": [{"path": "cpu", **NO_SUCH_CONTAINER}]}}
    apiserver.apply(pod("p", container(**mounted("/about")), volumes=[volume]))
    assert "typo not found" in await_event(apiserver, "FailedMount")["message"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"env": [{"name": "CPU", "valueFrom": NO_SUCH_CONTAINER}]}, "container typo not found"),
        ({"env": [{"name": "A", "value": "a"}], **mounted("/v", subPathExpr="$(A)/$(B)")}, "missing value for B"),
    ],
)
def test_a_reference_to_nothing_holds_its_container(apiserver, fields, message):
    apiserver.apply(pod("p", container(**fields), volumes=EMPTY))
    assert await_state(apiserver, "waiting", "CreateContainerConfigError")["state"]["waiting"]["message"] == message


def test_a_missing_pull_secret_only_warns_and_the_policy_always_pulls(apiserver):
    apiserver.apply(pod("p", container(imagePullPolicy="Always"), imagePullSecrets=[{"name": "registry"}]))
    apiserver.wait_for("pods", "p", "Ready")
    assert "(registry)" in await_event(apiserver, "FailedToRetrieveImagePullSecret")["message"]
    assert await_event(apiserver, "Pulling")["type"] == "Normal"


def test_a_pod_that_is_labelled_for_another_os_fails(apiserver):
    labelled = pod()
    labelled["metadata"]["labels"]["kubernetes.io/os"] = "windows"
    apiserver.apply(labelled)
    status = await_phase(apiserver, "Failed")["status"]
    assert (status["reason"], status["observedGeneration"]) == ("PodOSSelectorNodeLabelDoesNotMatch", 1)


def test_a_node_that_lists_no_huge_pages_has_none(apiserver):
    limits = {"hugepages-2Mi": "2Mi", "cpu": "10m"}
    apiserver.apply(pod("p", container(resources={"limits": limits}), nodeName="node-1"))
    assert await_phase(apiserver, "Failed")["status"]["reason"] == "OutOfhugepages-2Mi"
