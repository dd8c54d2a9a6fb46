"""python -m tests.robustness --seeds 1-100 | --control-plane 1-10 | --kills 200 | --outage 20"""

import argparse
import asyncio
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from apiserver.server import loop_factory
from tests.robustness.control_plane import run_control_plane
from tests.robustness.deployment import STORES, deployed
from tests.robustness.kills import run_kills
from tests.robustness.outage import run_outage
from tests.robustness.run import CHECKED, run_seed


def seed_range(text):
    first, _, last = text.partition("-")
    if not (seeds := range(int(first), int(last or first) + 1)):
        raise ValueError(text)
    return seeds


async def outcomes(options, folder):
    if options.kills:
        yield f"{options.kills} kills", await run_kills(folder, options.kills)
    for how in ("killed", "frozen") if options.outage else ():
        yield f"etcd {how}", await run_outage(folder, options.outage, how)
    for seed in options.control_plane or ():
        yield f"control plane, seed {seed}", await run_control_plane(folder / f"seed{seed}", options.store, seed)
    if options.seeds:
        async with deployed(folder, options.store, servers=options.servers, etcd=options.etcd) as deployment:
            for seed in options.seeds:
                yield f"seed {seed}", await run_seed(deployment, seed)


async def report(options, folder):
    """Returns the number of violations."""
    totals, found = Counter(), 0
    try:
        async for name, (violations, counts) in outcomes(options, folder):
            checked = f" in {counts[CHECKED]:,} operations" if CHECKED in counts else ""
            print(f"{name}: {len(violations)} violations{checked}", *violations[:10], sep="\n  ", flush=True)
            totals += counts
            found += len(violations)
    finally:
        for what, count in [*sorted(totals.items()), ("violations", found)]:
            print(f"{count:>10,}  {what}")
    return found


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.robustness", description="See docs/robustness.md.")
    parser.add_argument("--seeds", type=seed_range, metavar="A-B", help="runs clients under faults")
    parser.add_argument("--control-plane", type=seed_range, metavar="A-B", help="runs controllers under faults")
    parser.add_argument("--store", choices=STORES, default="etcd")
    parser.add_argument("--servers", type=int, choices=(1, 2, 3), default=2, help="how many share the etcd")
    parser.add_argument("--etcd", default="etcd", metavar="PROGRAM", help="another etcd, such as etcd-3.4")
    parser.add_argument("--kills", type=int, metavar="N", help="kills a --data-dir server this many times")
    parser.add_argument("--outage", type=float, metavar="SECONDS", help="takes etcd away for this long")
    options = parser.parse_args()
    if not (options.seeds or options.control_plane or options.kills or options.outage):
        parser.error("give --seeds, --control-plane, --kills or --outage")
    folder = Path(tempfile.mkdtemp(prefix="robustness-"))
    print(f"Logs and data are in {folder}, which is kept if the run fails.", flush=True)
    try:
        with asyncio.Runner(loop_factory=loop_factory()) as runner:
            if runner.run(report(options, folder)):
                sys.exit(1)
    except (pytest.skip.Exception, pytest.fail.Exception) as missing_program:
        sys.exit(str(missing_program))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
