"""python -m benchmarks.scheduling: the CPU that choosing a pod's node costs, without the writes, as a cluster grows."""

import time

from apiserver.meta.selectors import from_object
from apiserver.scheduler.cycle import Cycle
from apiserver.scheduler.plugins import topology_spread
from apiserver.scheduler.plugins.node_rules import TaintToleration
from apiserver.scheduler.plugins.resources import NodeResourcesFit
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.snapshot import Snapshot
from tests.support.scheduling import ZONE, plain_node, pod, term

PODS_ON_A_NODE = 100
STRICT = {"topologySpreadConstraints": [{**term("app-0"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]}
# For each row: the replicas of a workload, and its pods' spec.
ROWS = {"one workload": (10**6, {}), "spread by host": (10**6, STRICT), "workloads of ten": (10, {})}


class SameLabels:
    def selector(self, info):
        return from_object({"matchLabels": info.labels})


def microseconds_for_a_pod(nodes, replicas, spec):
    snapshot = Snapshot(lambda _: {})
    for number in range(nodes):
        node = plain_node(f"node-{number}", "32", **{ZONE: str(number % 3)})
        node["status"]["allocatable"] |= {"memory": "128Gi", "pods": "110"}
        snapshot.set_node(f"node-{number}", {**node, "spec": {}})
    pods = nodes * PODS_ON_A_NODE
    started = time.process_time()
    for number in range(pods):
        made = pod(f"pod-{number}", f"app-{number // replicas}", "100m", **spec)
        made["metadata"]["namespace"] = "default"
        info = PodInfo({**made, "status": {}})
        spreading = topology_spread.plugins_for(info, snapshot, SameLabels())
        cycle = Cycle(info, snapshot, [TaintToleration(info), NodeResourcesFit(info), *spreading])
        snapshot.add_pod(info, cycle.choose().name)
        snapshot.drop_unused_tallies()
    return (time.process_time() - started) / pods * 1e6


if __name__ == "__main__":
    for name, row in ROWS.items():
        print(name, *(f"{nodes} nodes: {microseconds_for_a_pod(nodes, *row):.0f} µs" for nodes in (10, 1000)), sep="; ")
