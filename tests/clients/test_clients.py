"""Lints and runs the small programs beside this file, and the Go example. Their dependencies are pinned."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.clients.support import HERE, go_test, run
from tests.support.envtest import write_assets
from tests.support.programs import program

ROOT = HERE.parents[1]
OPERATOR = ROOT / "examples" / "go-operator"
# The first run downloads and compiles the libraries.
pytestmark = pytest.mark.timeout(1200)
with_a_node = pytest.mark.apiserver(nodes=1, controllers="default")


@pytest.mark.parametrize(("flags", "collection"), [("", "SKIP"), ("--controllers default", "PASS")])
def test_a_controller_runtime_operator_under_envtest(tmp_path, flags, collection):
    assets = subprocess.check_output([sys.executable, "-m", "apiserver", "envtest", tmp_path], text=True).strip()
    output = go_test(
        OPERATOR, KUBEBUILDER_ASSETS=assets, KUBEBUILDER_ATTACH_CONTROL_PLANE_OUTPUT="true", APISERVER_FLAGS=flags
    )
    assert "apiserver is ready" in output
    assert f"--- {collection}: TestOperator/the_ConfigMap_goes_with_its_greeting" in output


def test_the_sweep_finds_the_bug_of_the_go_example(tmp_path):
    """Its suite starts envtest in TestMain, where Go's test cache does not see what it depends on."""
    run(OPERATOR, "go", "vet", "./sweep")

    def failing_pairs(test):
        flags = ["-j2", "--user-agent=operator", "--fault=conflict,timeout-after-commit", f"--json={tmp_path}/a.json"]
        command = [sys.executable, "-m", "apiserver", "sweep", *flags, "--", program("go"), "test", "./sweep", test]
        done = subprocess.run(command, cwd=OPERATOR, capture_output=True, text=True)
        pairs = json.loads((tmp_path / "a.json").read_text())["pairs"]
        assert len(pairs) == 3 and "0 never came" in done.stdout, done.stdout + done.stderr
        return done.returncode, {pair["pair"]: pair["failure"] for pair in pairs if pair["result"] != "passed"}

    code, failures = failing_pairs("-run=Careless")
    assert code == 1 and all("the greeting has" in failure for failure in failures.values())
    assert "timeout-after-commit:create:jobs.batch:1:admin,agent=operator" in failures
    assert failing_pairs("-run=Careful") == (0, {})


@pytest.mark.parametrize(
    ("flags", "passes", "line"),
    [
        ("--runtime-config=storagemigration.k8s.io/v1alpha1", True, "warning: --runtime-config turns on storagemig"),
        ("--feature-gates=Misspelt=true", False, "cannot start as kube-apiserver: unrecognized feature gate: Misspelt"),
    ],
)
def test_plain_go_test_shows_what_the_server_says(tmp_path, flags, passes, line):
    write_assets(tmp_path, "--kubernetes-version=1.36")
    environment = {**os.environ, "KUBEBUILDER_ASSETS": str(tmp_path), "APISERVER_FLAGS": flags}
    # Both packages start a server. A warning is said once in all, and a refusal beside each failure.
    command = [program("go"), "test", "-count=1", "-run=TestOperator/^$", "./..."]
    done = subprocess.run(command, cwd=OPERATOR, env=environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == passes, output
    assert [output.count(line), output.count("It answers as v1.36")] == ([1, 1] if passes else [2, 0]), output


@with_a_node
def test_client_go(apiserver, shell):
    assert "--- PASS: TestExec/SPDY" in go_test(HERE / "client-go", KUBECONFIG=apiserver.kubeconfig)


@with_a_node
def test_fabric8(apiserver, shell, tmp_path):
    folder = shutil.copytree(HERE / "fabric8", tmp_path / "fabric8")
    output = run(folder, "mvn", "--batch-mode", "checkstyle:check", "test", KUBECONFIG=apiserver.kubeconfig)
    assert "Tests run: 4, Failures: 0, Errors: 0, Skipped: 0" in output


@with_a_node
def test_client_node(apiserver, shell, tmp_path):
    folder = shutil.copytree(HERE / "node", tmp_path / "node")
    run(folder, "npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit")
    run(folder, "npm", "run", "lint")
    assert "pass 4" in run(folder, "npm", "test", KUBECONFIG=apiserver.kubeconfig)


@with_a_node
@pytest.mark.parametrize("library", ["kubernetes", "kubernetes_asyncio", "kr8s", "lightkube"])
def test_python_libraries(apiserver, shell, library):
    output = run(ROOT, sys.executable, "-m", "tests.clients.python_libraries", library, KUBECONFIG=apiserver.kubeconfig)
    assert output == "passed\n"
