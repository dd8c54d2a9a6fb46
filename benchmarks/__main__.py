"""python -m benchmarks: how much more work this server does for the same CPU time.

The sides of a row take turns. A figure is the median of the turns, and a ratio is the median of each turn's ratio.
`python -m benchmarks.wall_time` gives rates and latencies.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from statistics import median

from benchmarks import request_costs, rollout, rows, suite_costs
from benchmarks.charts import figure, table
from benchmarks.servers import BARE, PEER, require_recent_etcd, started, started_bare
from benchmarks.sources import CHECKOUT, unpacked
from benchmarks.workload import PODS

_WRITES = {
    "create": "Create a pod",
    "patch": "Merge patch",
    "apply": "Server-side apply",
    "cel": "Create a custom resource with CEL",
}
ROWS = {
    "get": "GET",
    **_WRITES,
    **{f"etcd-{name}": f"{title}, on etcd" for name, title in _WRITES.items()},
    "suite": "The servers under an envtest suite",
    "fixture": "A test with the fixture, through pytest",
    "pytest": "A pytest run of one test",
    "rollout": f"Rollout of {rollout.PODS:,} pods on {rollout.NODES} nodes",
}
# A row's result gives the seconds of CPU in each turn for some of these sides, and for BARE or PEER.
OURS, EARLIER = "ours", "earlier"


def requests(options, sources, folder):
    with ExitStack() as stack:

        @cache
        def server(target, source=CHECKOUT):
            place = folder / f"{target}-{source.folder.name}"
            if target == BARE:
                body = server("embedded", CHECKOUT).http.get(f"{PODS}/pod-{options.pods // 2}").content
                return stack.enter_context(started_bare(place, body))
            running = stack.enter_context(started(target, place, source=source))
            rows.prepare(running, options.pods)
            return running

        for load in request_costs.LOADS:
            chosen = {}
            for row, store in ((load, "embedded"), (f"etcd-{load}", "etcd")):
                if row in options.rows:
                    chosen[row] = {side: server(store, source) for side, source in sources.items()}
                    if load == "get":
                        chosen[row][BARE] = server(BARE)
                    elif options.kube_apiserver:
                        chosen[row][PEER] = server(PEER)
            servers = {each.name: each for sides in chosen.values() for each in sides.values()}
            costs = request_costs.measure(load, list(servers.values()), turns=options.turns, pods=options.pods)
            for row, sides in chosen.items():
                yield row, {side: costs[each.name] for side, each in sides.items()}


def in_turns(turns, sides):
    costs = {side: [] for side in sides}
    for turn in range(turns):
        for side in list(sides)[:: -1 if turn % 2 else 1]:
            costs[side].append(sides[side]())
    return costs


def whole_runs(options, sources, folder):
    few_turns = max(1, options.turns // 3)
    for row, cost in (("fixture", suite_costs.fixture_test), ("pytest", suite_costs.pytest_run)):
        if row in options.rows:
            sides = {side: partial(cost, source, folder) for side, source in sources.items()}
            # pytest compiles the tests and its plugins in their first run.
            in_turns(1, sides)
            yield row, in_turns(options.turns, sides)
    if "rollout" in options.rows:

        def roll_out(source):
            return rollout.measure("embedded", Path(tempfile.mkdtemp(dir=folder), "server"), source=source).cpu_seconds

        yield "rollout", in_turns(few_turns, {side: partial(roll_out, source) for side, source in sources.items()})
    if "suite" in options.rows and options.suite_command:
        programs = {OURS: suite_costs.our_programs(folder / "stand-ins")}
        if options.kube_apiserver:
            programs[PEER] = suite_costs.real_programs()
        run = partial(suite_costs.envtest_servers, options.suite_command, assets=folder / "assets")
        yield "suite", in_turns(few_turns, {side: partial(run, each) for side, each in programs.items()})


def cpu_time(turns):
    seconds = median(turns)
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 0.005 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def compared(costs, side):
    if side not in costs:
        return ""
    ratio = median(theirs / ours for theirs, ours in zip(costs[side], costs[OURS], strict=True))
    shown = f"**{ratio:.0%}** of aiohttp alone" if side == BARE else f"**{ratio:.2f}×**"
    return f"{shown} ({cpu_time(costs[side])})"


def cells(row, costs):
    if not costs:
        return [ROWS[row], "not measured: give --suite-command", "", ""]
    return [ROWS[row], cpu_time(costs[OURS]), compared(costs, BARE) or compared(costs, PEER), compared(costs, EARLIER)]


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    add("--against", default="f9c2288", metavar="COMMIT", help="an earlier commit (default: %(default)s)")
    add("--turns", type=positive, default=9, help="the rollout and the suite get a third (default: %(default)s)")
    add("--pods", type=positive, default=rows.COUNT, help="that a server holds at first (default: %(default)s)")
    add("--no-kube-apiserver", dest="kube_apiserver", action="store_false", help="leave it out, which is quicker")
    add("--suite-command", metavar="COMMAND", help="runs an envtest suite on the programs in KUBEBUILDER_ASSETS")
    return parser.parse_args()


def main():
    options = parse_arguments()
    if options.kube_apiserver and any(row.removeprefix("etcd-") in _WRITES for row in options.rows):
        require_recent_etcd()
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = {OURS: CHECKOUT.prepare(), EARLIER: unpacked(options.against, folder)}
        for measure in (requests, whole_runs):
            for row, costs in measure(options, sources, folder):
                results[row] = costs
                print(", ".join(filter(None, cells(row, costs))), file=sys.stderr)
    print("Work for the same CPU time. The other side's CPU time is in brackets, and etcd's is included.\n")
    head = ["", "CPU time here", f"Against {PEER}", f"Against {options.against}"]
    print(table(head, [cells(row, results.get(row)) for row in ROWS if row in options.rows]))


main()
