"""python -m benchmarks.fixture [MANIFESTS...]: what a fresh cluster with one write costs a test, and what it leaves."""

import gc
import os
import re
import sys
import threading
import time
from pathlib import Path
from statistics import median

from apiserver.testing import ApiServer

CLUSTERS = 1000


def held():
    gc.collect()
    megabytes = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return f"{threading.active_count()} threads, {len(os.listdir('/proc/self/fd'))} open files, {megabytes:.0f} MB"


def main():
    spans = []
    for number in range(1, CLUSTERS + 1):
        began = time.perf_counter()
        with ApiServer(load=sys.argv[1:]) as server:
            server.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"c{number}"}})
        spans.append((time.perf_counter() - began) * 1e3)
        if number in (1, 100, CLUSTERS):
            print(f"after {number}: {held()}")
    print(f"start, one write and stop: the first {spans[0]:.0f} ms, the median {median(spans):.1f} ms")


if __name__ == "__main__":
    main()
