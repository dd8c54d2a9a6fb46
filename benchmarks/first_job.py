"""python -m benchmarks.first_job: the seconds from nothing to the log of a Job that really ran.

Ours is a new process with three nodes, all controllers and --runtime process. A real cluster needs root and a container
runtime, so this program starts none: it times a command of yours, or takes a figure that you have measured.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.servers import started
from benchmarks.workload import PODS
from tests.support.waiting import until

JOBS = "/apis/batch/v1/namespaces/default/jobs"
# No echo of the command itself contains this.
ANSWER = "the answer is 42"
_CONTAINER = {"name": "main", "image": "busybox", "command": ["sh", "-c", "echo the answer is $((6 * 7))"]}
_FLAGS = ["--nodes=3", "--controllers=all", "--service-account-admission", "--runtime=process"]
JOB = {
    "metadata": {"name": "first"},
    "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [_CONTAINER]}}},
}


def add_arguments(parser):
    real = parser.add_mutually_exclusive_group()
    real.add_argument(
        "--real-job-command",
        metavar="COMMAND",
        help=f"starts a real cluster, runs a Job, prints its log, which must say {ANSWER!r}, and cleans up",
    )
    real.add_argument("--real-job-seconds", type=float, metavar="SECONDS", help="what that took on this machine")


def our_seconds(folder):
    with started("embedded", folder, flags=_FLAGS) as server:
        began = time.perf_counter()
        server.call("POST", JOBS, json=JOB)
        until(lambda: server.call("GET", f"{JOBS}/first")["status"].get("succeeded"))
        [pod] = server.call("GET", PODS)["items"]
        log = server.http.get(f"{PODS}/{pod['metadata']['name']}/log").text
        seconds = time.perf_counter() - began
        assert log == f"{ANSWER}\n", log
        return server.start_seconds + seconds


def real_seconds(options):
    """None if neither flag was given. A command's cleaning up is not timed."""
    if not options.real_job_command:
        return options.real_job_seconds
    began = time.perf_counter()
    with subprocess.Popen(options.real_job_command, shell=True, stdout=subprocess.PIPE, text=True) as process:
        moments = [time.perf_counter() for line in process.stdout if ANSWER in line]
    assert moments, f"the command never printed {ANSWER!r}"
    return moments[0] - began


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_job", description=__doc__)
    add_arguments(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = our_seconds(Path(folder, "ours"))
    print(f"here: {ours:.2f} s")
    if real := real_seconds(options):
        print(f"a real cluster: {real:.2f} s, which is {real / ours:.1f} times as long")


if __name__ == "__main__":
    main()
