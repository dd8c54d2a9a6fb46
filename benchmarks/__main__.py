"""python -m benchmarks: ours and kube-apiserver take turns at each row, freshly started for every round."""

import argparse
import compileall
import resource
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks import charts, rows
from benchmarks.servers import PEER, TARGETS, require_recent_etcd, started

START, MEMORY = "Start to ready", "Memory with the 5,000 pods"


def measure(options):
    """Each row's results, by target and round."""
    results = defaultdict(lambda: defaultdict(list))
    chosen = {name: row for name, row in rows.ROWS.items() if any(word in name.lower() for word in options.rows)}
    for round_ in range(1, options.rounds + 1):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            servers = [stack.enter_context(started(target, Path(folder, target))) for target in options.targets]
            megabytes = {server.name: rows.prepare(server) for server in servers}
            # A shared machine's speed drifts, so what is compared is measured within the same half minute.
            for (name, row), server in product(chosen.items(), servers):
                results[name][server.name].append(measured := row(server, options.seconds))
                progress = f"{measured['rate']:.1f}/s, {measured['cpu']:.0f} µs"
                print(f"round {round_}, {server.name}, {name}: {progress}", file=sys.stderr)
            for server in servers:
                results[START][server.name].append({"amount": server.start_seconds})
                results[MEMORY][server.name].append({"amount": megabytes[server.name]})
    return {
        name: {target: {key: median(run[key] for run in runs) for key in runs[0]} for target, runs in by_target.items()}
        for name, by_target in results.items()
    }


def ratio(row, target):
    ours, peer = row[target], row[PEER]
    return peer["amount"] / ours["amount"] if "amount" in ours else ours["rate"] / peer["rate"]


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def table(results, targets, cell):
    lines = [["", *targets], ["---", *("---:" for _ in targets)]]
    lines += [[name, *(cell(name, row, target) for target in targets)] for name, row in results.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def throughput(name, row, target):
    shown = figure(row[target].get("rate") or row[target]["amount"]) + {START: " s", MEMORY: " MB"}.get(name, "")
    return shown if target == PEER or PEER not in row else f"{shown} (**{ratio(row, target):.1f}×**)"


def costs(name, row, target):
    return " / ".join(figure(row[target][key]) for key in ("p50", "p99", "cpu"))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="for each row in each round")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    parser.add_argument("--rows", nargs="+", default=[""], help="only the rows with one of these lowercase words")
    parser.add_argument("--chart", type=Path, help="where to write the ratios as SVG")
    options = parser.parse_args()
    if PEER in options.targets:
        require_recent_etcd()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    # As pip does when it installs. Where Python may not write bytecode, each start would otherwise compile the source.
    compileall.compile_dir(Path(__file__).parents[1] / "apiserver", quiet=1)
    results = measure(options)
    print("A second, with the ratio to kube-apiserver:\n\n" + table(results, options.targets, throughput))
    timed = {name: row for name, row in results.items() if name not in (START, MEMORY)}
    print("\np50 in ms / p99 in ms / CPU in µs for each, etcd's included:\n\n" + table(timed, options.targets, costs))
    if options.chart:
        ours = [target for target in options.targets if target != PEER]
        ratios = {name: {target: ratio(row, target) for target in ours} for name, row in results.items()}
        options.chart.write_text(charts.bars("Times better than kube-apiserver 1.34", ratios))


main()
