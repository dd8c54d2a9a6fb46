"""python -m benchmarks.fixture: what a test with a fresh cluster costs, and what it leaves."""

import argparse
import gc
import os
import re
import threading
import time
from functools import partial
from pathlib import Path
from statistics import median

from apiserver.testing import ApiServer
from benchmarks import workload

REPLICAS = 3


def write_once(load=()):
    with ApiServer(load=load) as server:
        server.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}})


def roll_out(load=()):
    with ApiServer(load=load, nodes=3) as server:
        server.apply(workload.deployment("web", REPLICAS))
        server.wait_for("deployments", "web", lambda web: web["status"].get("readyReplicas") == REPLICAS)


def timed(test):
    """Its seconds, and its seconds of CPU."""
    began = time.perf_counter()
    cpu = time.process_time()
    test()
    return time.perf_counter() - began, time.process_time() - cpu


def median_seconds(test, clusters=50):
    return median(timed(test)[0] for _ in range(clusters))


def held():
    gc.collect()
    megabytes = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return f"{threading.active_count()} threads, {len(os.listdir('/proc/self/fd'))} open files, {megabytes:.0f} MB"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fixture", description=__doc__)
    parser.add_argument("manifests", nargs="*", help="loaded into each cluster")
    parser.add_argument("--clusters", type=int, default=1000)
    parser.add_argument("--rollout", action="store_true", help="in place of one write, a Deployment on three nodes")
    options = parser.parse_args()
    test = partial(roll_out if options.rollout else write_once, options.manifests)
    runs = []
    for number in range(1, options.clusters + 1):
        runs.append(timed(test))
        if number in (1, 100, options.clusters):
            print(f"after {number}: {held()}")
    spans, cpu = zip(*runs, strict=True)
    print(
        f"start, {'rollout' if options.rollout else 'one write'} and stop: the first {spans[0] * 1e3:.0f} ms, "
        f"the median {median(spans) * 1e3:.1f} ms, with {median(cpu) * 1e3:.1f} ms of CPU"
    )


if __name__ == "__main__":
    main()
