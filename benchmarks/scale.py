"""python -m benchmarks.scale: costs from 5,000 to 150,000 pods on the embedded store, and reads with two servers."""

import argparse
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import charts, rows, workload
from benchmarks.load import Load, fill, finish
from benchmarks.servers import started
from benchmarks.workload import PODS
from tests.support.etcd import running_etcd

SECONDS = 3
LISTS = 10
LOADS = {
    "GET": rows.GET,
    "merge patch": rows.PATCH,
    "LIST of 50": Load("GET", f"{PODS}?labelSelector=chosen%3Dyes", 16),
}


def grow(server, sizes):
    """CPU for each operation at each size. The same 50 pods match the selector throughout."""
    fill(server, "/api/v1/nodes", workload.NODE, 0, workload.NODES)
    costs = {name: [] for name in (*LOADS, "create")}
    for previous, size in zip([0, *sizes], sizes, strict=False):
        cpu = server.cpu_seconds()
        fill(server, PODS, workload.POD, previous, size)
        costs["create"].append((server.cpu_seconds() - cpu) / (size - previous) * 1e6)
        for number in range(50):
            chosen = {"metadata": {"labels": {"chosen": "yes"}}}
            server.call("PATCH", f"{PODS}/pod-{number}", json=chosen, headers=rows.PATCH.headers)
        for name, load in LOADS.items():
            costs[name].append(load.run(server, SECONDS, pods=size)["cpu"])
        print(f"{size:,} pods, µs of CPU:", {name: round(values[-1]) for name, values in costs.items()})
    return costs


def small_gets_during(server, work):
    """The p99 of a GET every 5 ms, the slowest, and the most memory seen, while `work` runs."""
    worker = threading.Thread(target=work)
    latencies, peak = [], 0
    worker.start()
    while worker.is_alive():
        began = time.perf_counter()
        server.call("GET", f"{PODS}/pod-{len(latencies)}")
        latencies.append((time.perf_counter() - began) * 1e3)
        peak = max(peak, server.megabytes())
        time.sleep(0.005)
    latencies.sort()
    return f"p99 {latencies[int(len(latencies) * 0.99)]:.0f} ms, slowest {latencies[-1]:.0f} ms", peak


def disturb(server, size):
    encoded = len(server.http.get(f"{PODS}/pod-{size - 1}").content) * size / 2**20
    before = server.megabytes()
    print(f"memory: {before:.0f} MB for {encoded:.0f} MB of encoded pods ({before / encoded:.2f}×)")

    def lists():
        finish(Load("GET", PODS, LISTS).start(server, 40, pods=size))

    latency, peak = small_gets_during(server, lists)
    print(f"{LISTS} full lists at once: {peak - before:+.0f} MB; a small GET: {latency}")
    server.call("POST", "/debug/cachers/pods/pause")
    began = time.perf_counter()
    latency, _ = small_gets_during(server, lambda: server.call("POST", "/debug/cachers/pods/resume"))
    print(f"rebuilding the cacher: {time.perf_counter() - began:.1f} s; a small GET: {latency}")


def share_an_etcd(folder):
    with ExitStack() as stack:
        etcd = stack.enter_context(running_etcd(folder / "etcd"))
        servers = [stack.enter_context(started("etcd", folder / name, etcd)) for name in ("first", "second")]
        rows.prepare(servers[0])
        for used in (servers[:1], servers):
            cpu = servers[0].cpu_seconds(only_etcd=True)
            runs = [
                finish(process) for process in [rows.GET.start(server, SECONDS, pods=rows.COUNT) for server in used]
            ]
            rate = sum(run["requests"] / run["seconds"] for run in runs)
            share = (servers[0].cpu_seconds(only_etcd=True) - cpu) / SECONDS
            print(f"{len(used)} on one etcd: {rate:,.0f} consistent GETs a second, with etcd using {share:.2f} cores")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5_000, 50_000, 100_000, 150_000])
    parser.add_argument("--chart", type=Path, help="where to write cost against size as SVG")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with started("embedded", Path(folder, "embedded")) as server:
            costs = grow(server, options.sizes)
            disturb(server, options.sizes[-1])
        share_an_etcd(Path(folder))
    if options.chart:
        options.chart.write_text(
            charts.lines("Server CPU for each operation in µs, by number of pods", options.sizes, costs)
        )


if __name__ == "__main__":
    main()
