"""python -m benchmarks.wall_time: rates and latencies. The servers start anew each round, and take turns."""

import argparse
import resource
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import chain, product
from pathlib import Path
from statistics import median

from benchmarks import charts, first_job, fixture, rollout, rows
from benchmarks.charts import figure
from benchmarks.servers import PEER, TARGETS, require_recent_etcd, started
from benchmarks.sources import CHECKOUT, unpacked

START = "Start to ready"
MEMORY = "Memory with the 5,000 pods"
ROLLOUT = "Rollout of 3,000 pods on 300 nodes"
FIRST_JOB = "From nothing to a Job's log"
FIXTURE_TESTS = {"Fixture test with one write": fixture.write_once, "Fixture test with a rollout": fixture.roll_out}
# The rows that are an amount, where less is better. The others are a rate.
UNITS = {START: " s", MEMORY: " MB", ROLLOUT: " s", FIRST_JOB: " s", **dict.fromkeys(FIXTURE_TESTS, " ms")}


def measure(options, columns):
    """Each row's medians, by target."""
    results = defaultdict(lambda: defaultdict(list))
    for round_ in range(1, options.rounds + 1):
        with tempfile.TemporaryDirectory() as folder:
            parts = requests(options, columns, Path(folder)), clusters(options, columns, Path(folder))
            for name, target, measured in chain(*parts):
                results[name][target].append(measured)
                figures = ", ".join(f"{key} {figure(value)}" for key, value in measured.items())
                print(f"round {round_}, {target}, {name}: {figures}", file=sys.stderr)
    return {
        name: {target: {key: median(run[key] for run in runs) for key in runs[0]} for target, runs in by_target.items()}
        for name, by_target in results.items()
    }


def is_chosen(name, options):
    return any(word in name.lower() for word in options.rows)


def requests(options, columns, folder):
    """The rows of the API server alone."""
    chosen = {name: row for name, row in rows.ROWS.items() if is_chosen(name, options)}
    if not (chosen or is_chosen(START, options) or is_chosen(MEMORY, options)):
        return
    with ExitStack() as stack:
        servers = [
            stack.enter_context(started(target, folder / str(number), source=source))
            for number, (target, source) in enumerate(columns)
        ]
        megabytes = {server.name: rows.prepare(server) for server in servers}
        # A shared machine's speed drifts, so what is compared is measured within the same half minute.
        for (name, row), server in product(chosen.items(), servers):
            yield name, server.name, row(server, options.seconds)
        for server in servers:
            yield START, server.name, {"amount": server.start_seconds}
            yield MEMORY, server.name, {"amount": megabytes[server.name]}


def clusters(options, columns, folder):
    """The rows of a whole cluster, each on servers of its own. Of our stores, only the one in memory takes part."""
    if "embedded" not in options.targets:
        return
    if is_chosen(ROLLOUT, options):
        for number, (target, source) in enumerate(each for each in columns if each[0] in (PEER, "embedded")):
            measured = rollout.measure(target, folder / f"rollout-{number}", source=source)
            yield ROLLOUT, source.label(target), {"amount": measured.seconds, "cpu": measured.cpu_seconds}
    if is_chosen(FIRST_JOB, options):
        yield FIRST_JOB, "embedded", {"amount": first_job.our_seconds(folder / "job")}
        if seconds := first_job.real_seconds(options):
            yield FIRST_JOB, PEER, {"amount": seconds}
    for name, test in FIXTURE_TESTS.items():
        if is_chosen(name, options):
            yield name, "embedded", {"amount": fixture.median_seconds(test) * 1e3}


def ratio(row, target):
    ours, peer = row[target], row[PEER]
    return peer["amount"] / ours["amount"] if "amount" in ours else ours["rate"] / peer["rate"]


def table(results, targets, cell):
    lines = [[name, *(cell(name, row, target) for target in targets)] for name, row in results.items()]
    return charts.table(["", *targets], lines)


def throughput(name, row, target):
    if target not in row:
        return ""
    shown = figure(row[target].get("rate") or row[target]["amount"]) + UNITS.get(name, "")
    return shown if target == PEER or PEER not in row else f"{shown} (**{ratio(row, target):.1f}×**)"


def costs(name, row, target):
    return " / ".join(figure(row[target][key]) for key in ("p50", "p99", "cpu"))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wall_time", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="for each row in each round")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--rows", nargs="+", default=[""], help="only the rows with one of these lowercase words")
    parser.add_argument("--against", nargs="+", default=[], metavar="COMMIT", help="earlier commits, as more columns")
    parser.add_argument("--chart", type=Path, help="where to write the ratios as SVG")
    first_job.add_arguments(parser)
    options = parser.parse_args()
    if PEER in options.targets:
        require_recent_etcd()
    elif options.chart:
        parser.error(f"--chart shows ratios to {PEER}, so that must be among the targets")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        sources = [CHECKOUT.prepare(), *(unpacked(commit, Path(folder)) for commit in options.against)]
        columns = [(target, each) for target in options.targets for each in sources[: 1 if target == PEER else None]]
        results = measure(options, columns)
    names = [source.label(target) for target, source in columns]
    print("A second, with the ratio to kube-apiserver:\n\n" + table(results, names, throughput))
    timed = {name: row for name, row in results.items() if name not in UNITS}
    print("\np50 in ms / p99 in ms / CPU in µs for each, etcd's included:\n\n" + table(timed, names, costs))
    if options.chart:
        compared = {name: row for name, row in results.items() if PEER in row}
        ratios = {name: {each: ratio(row, each) for each in row if each != PEER} for name, row in compared.items()}
        options.chart.write_text(charts.bars("Times better than kube-apiserver 1.34", ratios))


if __name__ == "__main__":
    main()
