"""What `kubectl top`, autoscalers and `kubectl debug` see of processes."""

import json
import sys

import pytest

from apiserver.meta.quantity import amount
from apiserver.node.runtimes.process import meter
from apiserver.testing import ApiServer
from tests.node.support import IDLE, await_event, await_state, container, pod, shell
from tests.support.waiting import until
from tests.support.workloads import kubectl, workload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
HOLD = f"{sys.executable} -I -S -c 'import time; held = b\"x\" * (64 << 20); time.sleep(600)'"
BURN = "while :; do :; done"


@pytest.fixture
def cluster(bubblewrap, monkeypatch):
    monkeypatch.setattr(meter, "SAMPLE_SECONDS", 0.5)
    with ApiServer(nodes=1, runtime="process") as server:
        yield server


def usage(server):
    found = json.loads(kubectl(server, "get", "--raw", "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/p"))
    return {each["name"]: {name: amount(used) for name, used in each["usage"].items()} for each in found["containers"]}


def debug(server, name, script, **fields):
    debugger = shell(script, name, **{"targetContainerName": "app", **fields})
    patch = json.dumps({"spec": {"ephemeralContainers": [debugger]}})
    kubectl(server, "patch", "pod", "p", "--subresource=ephemeralcontainers", "--patch", patch)


def test_top_shows_what_each_containers_descendants_use_unless_a_test_says_otherwise(cluster):
    cluster.apply(pod("p", shell(f"({BURN}) & wait", "busy"), shell(f"{HOLD} & wait", "big")))
    cluster.wait_for("pods", "p", "Ready", timeout=60)
    until(lambda: (used := usage(cluster))["busy"]["cpu"] > 0.02 and used["big"]["cpu"] == 0)
    until(lambda: 64 << 20 < usage(cluster)["big"]["memory"] < 96 << 20)
    cluster.set_usage(container="big", cpu="7")
    used = usage(cluster)
    assert used["big"]["cpu"] == 7
    assert used["busy"]["memory"] < 8 << 20 < used["big"]["memory"]


def test_an_autoscaler_follows_a_real_load(cluster):
    deployment = workload("Deployment", "web", replicas=1)
    deployment["spec"]["template"]["spec"]["containers"] = [shell(BURN, resources={"requests": {"cpu": "10m"}})]
    cluster.apply(deployment)
    kubectl(cluster, "autoscale", "deployment", "web", "--max=2")

    def has_scaled():
        cluster.advance_clock(15)
        return cluster.get("deployments", "web")["spec"]["replicas"] == 2

    until(has_scaled)


def test_the_cpu_of_a_start_does_not_count_for_scaling(cluster, monkeypatch):
    monkeypatch.setattr(meter, "SAMPLE_SECONDS", 600)
    deployment = workload("Deployment", "web", replicas=1)
    deployment["spec"]["template"]["spec"]["containers"] = [shell(resources={"requests": {"cpu": "1m"}})]
    cluster.apply(deployment)
    cluster.wait_for("deployments", "web", "Available", timeout=60)
    kubectl(cluster, "autoscale", "deployment", "web", "--max=2")
    cluster.wait_for("hpa", "web", "ScalingActive=False")


@pytest.mark.parametrize(
    ("target", "debugger", "files"), [(0, 0, "mine"), (1000, 1000, "mine"), (1000, 2000, "denied"), (0, 2000, "denied")]
)
def test_a_debugger_sees_its_targets_processes(cluster, target, debugger, files):
    app = shell(f"echo mine > /tmp/file; echo up; {IDLE}", securityContext={"runAsUser": target})
    cluster.apply(pod("p", app, shell("sleep 601", "other")))
    cluster.wait_for("pods", "p", "Ready", timeout=60)
    until(lambda: kubectl(cluster, "logs", "p", "-c", "app"))
    script = """
        id -u; grep CapEff /proc/self/status | cut -f2; cat /proc/1/root/tmp/file 2>/dev/null || echo denied
        grep -c echo /proc/1/cmdline; cat /proc/[0-9]*/cmdline 2>/dev/null | grep -c '60[1]'; ls /tmp; exit 3
    """
    debug(cluster, "d", script, securityContext={"runAsUser": debugger})
    assert await_state(cluster, "terminated", "Error", name="d")["state"]["terminated"]["exitCode"] == 3
    seen = kubectl(cluster, "logs", "p", "-c", "d").split()
    assert seen[:5] == [str(debugger), "0" * 16, files, "1", "0"]
    assert "file" not in seen


def test_a_debugger_takes_commands_and_ends_with_its_target(cluster):
    cluster.apply(pod("p", shell(f"echo up; {IDLE}"), shell(name="other"), restartPolicy="Never"))
    cluster.wait_for("pods", "p", "Ready", timeout=60)
    until(lambda: kubectl(cluster, "logs", "p", "-c", "app"))
    debug(cluster, "d", "sleep 600")
    await_state(cluster, "running", name="d")
    assert "echo up" in kubectl(cluster, "exec", "p", "-c", "d", "--", "cat", "/proc/1/cmdline")
    kubectl(cluster, "exec", "p", "-c", "app", "--", "sh", "-c", "(sleep 0.2; kill 1) >/dev/null 2>&1 &")
    assert await_state(cluster, "terminated", "Error", name="d")["state"]["terminated"]["exitCode"] == 137
    debug(cluster, "late", "true")
    waiting = await_state(cluster, "waiting", "CreateContainerError", name="late")["state"]["waiting"]
    assert "unable to find target container app" in waiting["message"]


def test_a_simulated_target_raises_a_warning(cluster):
    cluster.apply(pod("p", container()))
    cluster.wait_for("pods", "p", "Ready")
    debug(cluster, "d", "true")
    assert "app is simulated" in await_event(cluster, "Unsupported")["message"]
