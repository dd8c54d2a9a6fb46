"""The CPU time that test suites cost: a pytest run with the fixture, and the servers under an envtest suite."""

import os
import resource
import shlex
import subprocess
import sys
import time
from importlib import metadata

from benchmarks.servers import process_cpu_seconds
from benchmarks.sources import CHECKOUT
from tests.support.programs import program

_TESTS = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_one_write(apiserver, number):
    data = dict(number=str(number))
    apiserver.apply(dict(apiVersion="v1", kind="ConfigMap", metadata=dict(name="settings"), data=data))
    assert apiserver.get("configmaps", "settings")["data"] == data
"""
_FURTHER_TESTS = 100
_POLL_SECONDS = 0.01


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def pytest_run(source, folder, tests=1):
    """The whole process, with our plugin found as an installed one is. The other plugins here are not a user's cost."""
    file = folder / f"test_{tests}.py"
    if not file.exists():
        file.write_text(_TESTS.format(count=tests))
    others = [f"-pno:{each.name}" for each in metadata.entry_points(group="pytest11") if each.name != "apiserver"]
    command = source.python("-m", "pytest", "-q", *others, file.name)
    before = _children_cpu_seconds()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and f"{tests} passed" in done.stdout, done.stdout + done.stderr
    return _children_cpu_seconds() - before


def fixture_test(source, folder):
    """What each test after the first adds to a run."""
    return (pytest_run(source, folder, 1 + _FURTHER_TESTS) - pytest_run(source, folder)) / _FURTHER_TESTS


def our_programs(folder):
    subprocess.run(CHECKOUT.python("-m", "apiserver", "envtest", folder), check=True, stdout=subprocess.DEVNULL)
    return {name: str(folder / name) for name in ("kube-apiserver", "etcd")}


def real_programs():
    return {name: program(name) for name in ("kube-apiserver", "etcd")}


def envtest_servers(command, programs, assets):
    """Runs the suite, and reads the CPU time of each of `programs` that it starts, for as long as that lives."""
    assets.mkdir(exist_ok=True)
    pids = assets / "pids"
    pids.write_text("")
    for name, path in {**programs, "kubectl": program("kubectl")}.items():
        note = f"echo $$ >>{shlex.quote(str(pids))}\n" if name in programs else ""
        (assets / name).write_text(f'#!/bin/sh\n{note}exec {shlex.quote(os.path.abspath(path))} "$@"\n')
        (assets / name).chmod(0o755)
    living, ended = {}, []
    environment = {**os.environ, "KUBEBUILDER_ASSETS": str(assets)}
    with pids.open() as started, subprocess.Popen(command, shell=True, env=environment, stdout=sys.stderr) as suite:
        while suite.poll() is None:
            living.update(dict.fromkeys(map(int, started.read().split()), 0))
            for pid in list(living):
                try:
                    living[pid] = process_cpu_seconds(pid)
                except OSError:
                    ended.append(living.pop(pid))
            time.sleep(_POLL_SECONDS)
    if suite.returncode:
        sys.exit(f"the suite failed on {programs['kube-apiserver']}, so its CPU time says nothing")
    if not (ended or living):
        sys.exit("the suite started nothing from KUBEBUILDER_ASSETS. If Go's test cache answered, add -count=1")
    return sum(ended) + sum(living.values())
