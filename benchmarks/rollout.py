"""python -m benchmarks.rollout: the seconds from creating Deployments until their 3,000 pods are on 300 nodes.

Here the pods must be Ready. Under the real controller manager and scheduler, which have no kubelets, they need only be
bound. Both sides are running, and have placed one pod, before the clock starts.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import workload
from benchmarks.servers import PEER, TARGETS, started
from benchmarks.sources import CHECKOUT
from tests.support.control_plane import control_plane

PODS = 3000
NODES = 300
REPLICAS = 100
# Far above what the real programs reach, so that their clients never throttle them. The defaults are 20 and 50.
REAL_QPS = 5000
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 3600


class Rollout(NamedTuple):
    seconds: float
    # Of all the processes that had a part in it.
    cpu_seconds: float
    # Of the API server's process, at the end.
    megabytes: float
    # Of a small GET that is sent again and again meanwhile.
    get_p99_ms: float


def measure(target, folder, pods=PODS, nodes=NODES, source=CHECKOUT):
    with ExitStack() as stack:
        if target == PEER:
            server = stack.enter_context(started(target, folder))
            _add_nodes(server, nodes)
            server.pids += stack.enter_context(control_plane(server.kubeconfig, folder, qps=REAL_QPS)).pids
            is_done = _are_bound
        else:
            flags = ["--controllers=default", f"--nodes={nodes}"]
            server = stack.enter_context(started(target, folder, flags=flags, source=source))
            is_done = _are_ready

        _roll_out(server, is_done, "kube-public", deployments=1, replicas=1)
        cpu = server.cpu_seconds()
        began = time.perf_counter()
        waits = _roll_out(server, is_done, "default", deployments=pods // REPLICAS, replicas=REPLICAS)
        seconds = time.perf_counter() - began
        p99 = sorted(waits)[int(len(waits) * 0.99)]
        return Rollout(seconds, server.cpu_seconds() - cpu, server.megabytes(), p99 * 1e3)


def _roll_out(server, is_done, namespace, *, deployments, replicas):
    """Returns how long each small GET took."""
    for number in range(deployments):
        path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        server.call("POST", path, json=workload.deployment(f"app-{number}", replicas))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    waits = []
    while True:
        waits.append(server.http.get("/api/v1/nodes/node-1").raise_for_status().elapsed.total_seconds())
        if is_done(server, namespace, deployments * replicas):
            return waits
        assert time.monotonic() < deadline, f"the rollout on {server.name} did not end"
        time.sleep(_POLL_SECONDS)


def _add_nodes(server, count):
    room = {"cpu": "32", "memory": "128Gi", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    merge_patch = {"Content-Type": "application/merge-patch+json"}
    for number in range(1, count + 1):
        name = f"node-{number}"
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        server.call("POST", "/api/v1/nodes", json={"metadata": metadata, "status": status})
        # Admission taints a new node as not ready.
        server.call("PATCH", f"/api/v1/nodes/{name}", json={"spec": {"taints": None}}, headers=merge_patch)


def _exist(server, namespace, count):
    """Asks for one pod only, so that looking on costs the server next to nothing."""
    page = server.call("GET", f"/api/v1/namespaces/{namespace}/pods", params={"limit": 1})
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0) >= count


def _are_bound(server, namespace, count):
    if not _exist(server, namespace, count):
        return False
    unbound = {"limit": 1, "fieldSelector": "spec.nodeName="}
    return not server.call("GET", f"/api/v1/namespaces/{namespace}/pods", params=unbound)["items"]


def _are_ready(server, namespace, count):
    if not _exist(server, namespace, count):
        return False
    deployments = server.call("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
    return sum(each["status"].get("readyReplicas", 0) for each in deployments) == count


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rollout", description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=[PEER, "embedded"])
    parser.add_argument("--pods", type=int, default=PODS, help=f"in Deployments of {REPLICAS}")
    parser.add_argument("--nodes", type=int, default=NODES)
    options = parser.parse_args()
    for target in options.targets:
        with tempfile.TemporaryDirectory() as folder:
            rollout = measure(target, Path(folder, target), options.pods, options.nodes)
        print(
            f"{target}: {rollout.seconds:.2f} s, with {rollout.cpu_seconds:.2f} s of CPU, {rollout.megabytes:.0f} MB, "
            f"and a GET's p99 of {rollout.get_p99_ms:.0f} ms"
        )


if __name__ == "__main__":
    main()
